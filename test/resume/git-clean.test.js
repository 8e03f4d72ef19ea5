// Evidence outlives `git clean -ffdx` and `git stash --all` for as long as its run has work left.
import { exec, execSync } from "node:child_process";
import fs, { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { answerHandoff, runStatus, runWorkflow } from "pi-workflow-host";
import { describe, expect, test, vi } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { holding } from "../support/crashes.js";
import { git, repository } from "../support/git.js";
import { keptIn, pathIn, RUNS, STATE, storedRuns } from "../support/layout.js";
import { fakeRunner, readLines, SCRIPT, storedResult, verifiedArtifacts, workflow } from "../support/library.js";
import { piProject } from "../support/pi.js";
import { refusalOf, resume } from "../support/resume.js";
import { scratch } from "../support/scratch.js";

const CLEAN = "git clean -ffdx";
const STASH = "git stash --all";
const sh = (cwd, command) => execSync(command, { cwd, stdio: "pipe" });
/** Git gives up on a folder in which a live run has just written again. */
const besideRun = (cwd, command) =>
  promisify(exec)(command, { cwd }).catch((error) => expect(error.stderr).toContain("Directory not empty"));
const linksOf = (cwd) => keptIn(git(cwd, "rev-parse", "--absolute-git-dir"));
const CHILD = `await dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "k", keys: ["k"] });`;
const project = (body, child = `return agent("in child");`) =>
  repository({ [SCRIPT]: workflow(body), "child.mjs": workflow(child) });
const FAILS = `await agent("a"); ${CHILD} await agent("b"); await agent("c"); return "done";`;

/** A prompt that starts with `$ ` is run, and `failing` fails. */
async function launch(cwd, { failing, ...request } = {}) {
  const runner = fakeRunner(async ({ prompt }) => {
    if (prompt.startsWith("$ ")) await besideRun(cwd, prompt.slice(2));
    return prompt === failing ? { error: "down" } : `re: ${prompt}`;
  });
  const target = request.resumeFromRunId || request.continuation ? undefined : SCRIPT;
  return { ...(await runWorkflow({ target, cwd, runner, ...request })), cwd, runner };
}

const answersIn = (cwd) =>
  storedRuns(cwd)
    .flatMap(verifiedArtifacts)
    .flatMap(({ kind, text }) => (kind === "answer" ? text : []))
    .sort();

describe.each([CLEAN, STASH, `${STASH} && sleep 0.3 && git stash pop`])("a child that runs `%s`", (command) => {
  test("leaves the run to end with all its evidence, and nothing kept", async () => {
    const child = `await agent("before"); return agent("$ ${command}");`;
    const cwd = project(`dsl.publishArtifact("plan", "text"); ${FAILS}`, child);
    const run = await launch(cwd);
    expect([run.error, storedResult(run).result, existsSync(run.workspaceDir)]).toEqual([undefined, "done", true]);
    expect(answersIn(cwd)).toEqual([`re: $ ${command}`, "re: a", "re: b", "re: before", "re: c"]);
    expect(readLines(pathIn(run, "journal")).at(-1)).toMatchObject({ kind: "run_end", status: "completed" });
    expect([existsSync(linksOf(cwd)), git(cwd, "status", "--porcelain")]).toEqual([false, ""]);
    sh(cwd, "git clean -fdx");
    expect(existsSync(join(cwd, STATE))).toBe(false);
  });
});

test("a saved child that cleans away its own untracked script completes", async () => {
  const cwd = project(FAILS, `return agent("$ ${CLEAN}");`);
  git(cwd, "rm", "--cached", "child.mjs");
  expect([(await launch(cwd)).result, existsSync(join(cwd, "child.mjs"))]).toEqual(["done", false]);
});

test("a wide run, whose files another thread writes, loses none to a clean in its midst", async () => {
  const prompt = `n === 550 ? "$ ${CLEAN} || true" : "" + n`;
  const cwd = project(`return parallel(Array.from({ length: 900 }, (_, n) => () => agent(${prompt})));`);
  const run = await launch(cwd, { budget: { concurrency: 8 } });
  expect([run.error, verifiedArtifacts(run).length]).toEqual([undefined, 2700]);
});

test("a real child's clean leaves its transcript and an earlier one", async () => {
  const pi = await piProject({
    files: { [SCRIPT]: workflow(`await agent("first"); return agent("tidy");`) },
    script: ({ turn }) => (turn === 0 ? { calls: [["bash", { command: CLEAN }]] } : "done"),
  });
  const { cwd } = pi;
  sh(cwd, "git init -q && git add -A && git -c user.name=T -c user.email=t@t commit -qm start");
  const run = JSON.parse((await pi.cli(["run", SCRIPT, "--json"])).stdout);
  const transcripts = verifiedArtifacts({ cwd, runId: run.runId }).filter(({ kind }) => kind === "transcript");
  expect(transcripts.map(({ text }) => text.includes("Removing"))).toEqual([true, true]);
});

describe.each([CLEAN, STASH])("after `%s`", (command) => {
  const pop = (cwd) => command === STASH && git(cwd, "stash", "pop");

  test("a failed run is found and resumed, with its earlier launches and saved children", async () => {
    const cwd = project(FAILS);
    const first = await launch(cwd, { failing: "b" });
    const second = await launch(cwd, { resumeFromRunId: first.runId, failing: "c" });
    const [answers, sessions] = [answersIn(cwd), [first, second].map((run) => readLines(pathIn(run, "sessions")))];
    sh(cwd, command);
    expect((await cli(cwd, "status", "last")).stdout).toContain(second.runId.slice(-4));
    expect(answersIn(cwd)).toEqual(answers);
    expect([first, second].map((run) => readLines(pathIn(run, "sessions")))).toEqual(sessions);
    const third = await resume(first);
    expect([third.result, third.runner.prompts]).toEqual(["done", ["c"]]);
    pop(cwd);
    expect([runStatus("last", cwd), existsSync(linksOf(cwd))]).toEqual(["completed", false]);
  });

  test("a question is answered, and its continuation resumed", async () => {
    const cwd = project(`if (input) return agent(dsl.continuationArtifacts()[0].consumedArtifact.text);
      dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", questions: [{ kind: "text", id: "q", prompt: "?" }],
        continuationArtifactRefs: [dsl.publishArtifact("plan.md", "plan")] } });
      return "asked";`);
    const asked = await launch(cwd, { noOperator: false });
    sh(cwd, command);
    const failed = await launch(cwd, { ...answerHandoff(cwd, asked.runId, ["yes"]), failing: "plan" });
    pop(cwd);
    sh(cwd, command);
    expect((await resume(failed)).result).toBe("re: plan");
    expect(() => answerHandoff(cwd, asked.runId, ["again"])).toThrow(/already continued/);
    expect(existsSync(linksOf(cwd))).toBe(false);
  });
});

describe("a run in another process", () => {
  const BODY = `await agent("a"); ${CHILD} return agent("hold");`;
  const isSaved = (run) => fs.readFileSync(pathIn(run, "manifest"), "utf8").includes('"answers":2');

  test("keeps its workspace, and can be stopped", async () => {
    const cwd = project(BODY);
    const run = await holding(cwd, { target: SCRIPT, runName: "w" }, isSaved);
    await besideRun(cwd, CLEAN);
    expect(await refusalOf(launch(cwd, { runName: "w" }))).toMatch(`workspace_busy: The workspace`);
    await besideRun(cwd, CLEAN);
    expect((await cli(cwd, "stop", run.runId)).code).toBe(0);
    expect(await run.host.next("ended")).toMatchObject({ ok: false });
    expect(storedResult(run).disposition).toEqual({ status: "cancelled", reason: "operator_stop" });
  });

  test("is resumed after a kill", async () => {
    const cwd = project(BODY);
    const run = await holding(cwd, { target: SCRIPT }, isSaved);
    await run.kill();
    sh(cwd, CLEAN);
    expect(runStatus(run.runId, cwd)).toBe("interrupted");
    expect((await resume(run)).runner.prompts).toEqual(["hold"]);
  });
});

test("a linked worktree keeps its runs", async () => {
  const cwd = join(scratch(), "tree");
  git(project(FAILS), "worktree", "add", "--quiet", "--detach", cwd);
  const run = await launch(cwd, { failing: "c" });
  expect(git(cwd, "status", "--porcelain")).toBe("");
  sh(cwd, CLEAN);
  expect((await resume(run)).runner.prompts).toEqual(["c"]);
});

test("where git's folder is on another disk, a run keeps copies once it has ended", async () => {
  const cwd = project(`await agent("$ ${STASH}"); ${FAILS}`);
  const { linkSync } = fs;
  const link = vi.spyOn(fs, "linkSync").mockImplementation((from, to) => {
    if (from.includes("/.git/") === to.includes("/.git/")) return linkSync(from, to);
    throw Object.assign(new Error("cross-device link"), { code: "EXDEV" });
  });
  try {
    const run = await launch(cwd, { failing: "c" });
    sh(cwd, CLEAN);
    expect((await resume(run)).runner.prompts).toEqual(["c"]);
    expect(link.mock.results.map(({ type }) => type)).toContain("throw");
  } finally {
    link.mockRestore();
  }
});

test.each(["!*/", "![a-z]*/", "!.locus*/**"])(
  "git still adds all in a project whose .gitignore has %s",
  async (line) => {
    const cwd = repository({ [SCRIPT]: workflow(`await agent("a");`), ".gitignore": `*.o\n${line}\n` });
    const run = await launch(cwd, { failing: "a" });
    git(cwd, "add", "--all");
    expect(git(cwd, "status", "--porcelain")).toBe("");
    sh(cwd, CLEAN);
    expect(runStatus(run.runId, cwd)).toBe("failed");
  },
);

test("a command typed in a run's folder finds the project", async () => {
  const run = await launch(project(FAILS), { failing: "a" });
  expect(runStatus("last", run.outputsDir)).toBe("failed");
});

test("a run that was pruned or deleted by hand does not come back", async () => {
  const cwd = project(FAILS);
  const pruned = await launch(cwd, { failing: "a" });
  for (const part of ["journal", "result"]) fs.utimesSync(pathIn(pruned, part), 1e9, 1e9);
  const [deleted, kept] = [await launch(cwd, { failing: "a" }), await launch(cwd, { failing: "a" })];
  rmSync(deleted.runDir, { recursive: true });
  await cliJson(cwd, "prune", "--yes");
  sh(cwd, CLEAN);
  expect(runStatus("last", cwd)).toBe("failed");
  expect(storedRuns(cwd).map(({ runId }) => runId)).toEqual([kept.runId]);
  expect([readdirSync(linksOf(cwd)), existsSync(join(cwd, RUNS, ".gitignore"))]).toEqual([[kept.runId], true]);
});

test("a resume whose untracked workflow was cleaned away names the run's copy of it", async () => {
  const cwd = project(FAILS);
  git(cwd, "rm", "--cached", SCRIPT);
  const run = await launch(cwd, { failing: "c" });
  sh(cwd, CLEAN);
  const [, copy] = (await refusalOf(resume(run))).match(/a copy of its script: (.*)/);
  fs.copyFileSync(copy, join(cwd, SCRIPT));
  expect((await resume(run)).runner.prompts).toEqual(["c"]);
});
