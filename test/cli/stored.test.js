import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { CLI, cli, cliJson, cliLoop, cliOnTerminal, execute } from "../support/cli.js";
import { repository } from "../support/git.js";
import { host } from "../support/hanging-host.js";
import { fakeRunner, runBody, untilAborted, verifiedArtifacts, workflow } from "../support/library.js";
import { PACKAGE_ROOT } from "../support/pi-versions.js";
import { program } from "../support/programs.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { IDS, LOCUS_PI_RUNS, LONG_RESULT } from "./locus-pi-runs.js";

const terminal = program("script");
const SHELF = ".locus-pi/workflows";
const STEERING = /(?![\n\t])[\p{Cc}\u202e]/u;
const EVIL = "\x1b]0;title\x07\x9b2J\u202e\r";
const evil = JSON.stringify(EVIL);

test("help teaches with examples and exit codes, and the version is the package's", async () => {
  const cwd = scratch();
  const [help, runHelp, version, misplaced] = await Promise.all(
    [["--help"], ["run", "--help"], ["--version"], ["run", "fan-out", "--version"]].map((args) => cli(cwd, ...args)),
  );
  expect(help).toMatchObject({ code: 0, stdout: expect.stringMatching(/prune[\s\S]*--rehearse[\s\S]*75 /) });
  expect(runHelp.stdout).toMatch(/--detach[\s\S]*git diff \|[\s\S]*Exit codes/);
  expect(version.stdout.trim()).toBe(JSON.parse(readFileSync(join(PACKAGE_ROOT, "package.json"), "utf8")).version);
  expect(misplaced.code).toBe(2);
});

test("no verb takes one of its options as another's value", async () => {
  const cwd = scratch();
  const run = cliLoop();
  const helpOf = async (...verb) => (await run(cwd, [...verb, "--help"])).stdout;
  const valued = [];
  for (const [, verb] of (await helpOf()).matchAll(/^ {2}(?!help|pi-)([a-z]+) /gm))
    for (const [, option] of (await helpOf(verb)).matchAll(/^ {2}(--[\w-]+) </gm))
      valued.push([verb, option, "--json"]);
  expect(valued.length).toBeGreaterThan(50);
  for (const args of [
    ...valued,
    ["run", "fan-out", "--model", "--rehearse"],
    ["run", "fan-out", "--notify", "--max-cost=5"],
    ["run", "fan-out", "--workspace-dir", "--help"],
    ["resume", "last", "--notify", "--rehearse"],
    ["continue", "last", "--answer", "--detach"],
    ["worker", "--queue", "--once"],
    ["prune", "--older-than", "-y"],
  ]) {
    const refusal = { code: 2, stderr: expect.stringContaining(`${args.at(-2)} needs a value`) };
    expect.soft(await run(cwd, args), args.join(" ")).toMatchObject(refusal);
  }
  expect(JSON.parse((await run(cwd, ["run", "--json", "--resume"])).stdout).code).toBe("missing_resume_id");
  expect(readdirSync(cwd)).toEqual([]);
  await run.close();
});

test("other text that starts with dashes is a value, and so is anything after = or --", async () => {
  const cwd = scratch();
  await runBody("return 1;", { cwd });
  for (const out of [["--out", "--rehearse"], ["--out", "--json page"], ["--out=--json"]])
    expect((await cli(cwd, "report", ...out)).code).toBe(0);
  expect(readdirSync(cwd)).toEqual(expect.arrayContaining(["--rehearse", "--json page", "--json"]));
  expect((await cli(cwd, "check", "--", "--mode", "--json")).stderr).not.toContain("needs a value");
});

test("continue takes no new input", async () => {
  expect((await cli(scratch(), "continue", "--help")).stdout).not.toMatch(/--(input|items|arg)/);
});

test("list and info show the catalog, a broken workflow with its problem, and a command that is safe to paste", async () => {
  const meta = `export const meta = { description: "Café" };\n`;
  const cwd = scratch({
    [`${SHELF}/review/review.workflow.mjs`]: meta + workflow(""),
    [`${SHELF}/review/style.workflow.mjs`]: workflow(""),
    [`${SHELF}/twin.workflow.mjs`]: workflow(""),
    [`${SHELF}/twin/twin.workflow.mjs`]: workflow(""),
    [`${SHELF}/it's  $(echo x).workflow.mjs`]: workflow(""),
  });
  const [list, found, info, odd, unknown] = await Promise.all([
    cli(cwd, "list"),
    cliJson(cwd, "list", "CAFE\u0301"),
    cli(cwd, "info", "review"),
    cli(cwd, "info", "it's  $(echo x)"),
    cli(cwd, "info", "reveiw", "--json"),
  ]);
  expect(list.stdout).toMatch(
    /review +\[P\] +Café\n +review\/style[\s\S]*twin +\[P\] +broken: .*\n[\s\S]*fan-out +\[PKG\]/,
  );
  expect(found).toMatchObject({ workflows: [{ name: "review" }], runs: [] });
  expect(info.stdout).toMatch(/Children\n {2}review\/style\nTry it for free: pi-workflows run review --rehearse/);
  const [, word] = odd.stdout.match(/ run (.*) --rehearse/);
  expect((await execute(cwd, "sh", ["-c", `printf %s ${word}`])).stdout).toBe("it's  $(echo x)");
  expect(unknown.code).toBe(2);
  expect(JSON.parse(unknown.stdout)).toMatchObject({ refused: true, error: expect.stringContaining("review") });
});

test("result prints text exactly and other values as JSON, and exits as the run did", async () => {
  const text = await runBody('return "a\\r\\n\\x1b[1mb";');
  const { cwd } = text;
  const failed = await runBody('throw new Error("no good");', { cwd });
  await runBody('phase("scan"); return { rows: [await agent("x")] };', { cwd });
  const [exact, json, failure, status, runs] = await Promise.all([
    cli(cwd, "result", text.runId),
    cli(cwd, "result"),
    cli(cwd, "result", `#${failed.runId.slice(-4)}`),
    cliJson(cwd, "status", "last"),
    cli(cwd, "status"),
  ]);
  expect(exact).toEqual({ code: 0, stdout: "a\r\n\x1b[1mb\n", stderr: "" });
  expect(JSON.parse(json.stdout)).toEqual({ rows: ["re: x"] });
  expect(failure).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringMatching(/no good[\s\S]*Repair the workflow/),
  });
  expect(status).toMatchObject({ status: "completed", exitCode: 0, stages: [{ title: "scan", completed: 1 }] });
  expect(runs.stdout).toMatch(/^\S+ +completed .*\n\S+ +failed .*\n\S+ +completed .*\n$/);
});

test("status --follow and stop reach a run of another process, also through its saved child", async () => {
  const cwd = scratch({ "part.mjs": workflow('await agent("first"); phase("late"); await agent("hang");') });
  let release;
  const held = new Promise((resolve) => {
    release = resolve;
  });
  let childRunId;
  const running = runBody('await dsl.invokeWorkflow({ scriptPath: "part.mjs", key: "k", keys: ["k"] });', {
    cwd,
    answer: (request, signal) => (request.prompt === "first" ? held : untilAborted(request, signal)),
    onLine: (line) => {
      childRunId ??= line.childRunId;
    },
  });
  await until(() => childRunId);
  const follow = cli(cwd, "status", "--follow");
  let shown = "";
  follow.child.stderr.on("data", (text) => {
    shown += text;
  });
  await until(() => shown.includes("running"));
  expect(await cli(cwd, "result")).toMatchObject({ code: 2, stderr: expect.stringMatching(/it is running.*--follow/) });
  release("done");
  const stop = await cliJson(cwd, "stop", childRunId);
  const run = await running;
  expect(stop).toEqual({ runId: run.runId, outcome: "requested" });
  expect(run.disposition).toEqual({ status: "cancelled", reason: "operator_stop" });
  expect(await follow).toMatchObject({ code: 130, stdout: expect.stringMatching(/cancelled[\s\S]*resume/) });
  expect(await cliJson(cwd, "stop", "last")).toEqual({ runId: run.runId, outcome: "already_settled" });
});

test("a second stop says that one was requested, until the run has seen it", async () => {
  const cwd = scratch();
  const runner = fakeRunner(untilAborted);
  const running = runBody('await agent("x");', { cwd, runner });
  await until(() => runner.running);
  // The run is in this process, so it stands still while these block.
  const said = [["stop", "last"], ["stop", "last"], ["status"]].map((args) =>
    execFileSync(process.execPath, [CLI, ...args], { cwd, encoding: "utf8" }),
  );
  expect(said).toEqual(
    ["Stop requested", "already requested", " stopping "].map((text) => expect.stringContaining(text)),
  );
  expect((await running).disposition.status).toBe("cancelled");
});

test("runs that locus-pi wrote are listed and read, and refused for anything else", async () => {
  const cwd = scratch({ ...LOCUS_PI_RUNS, [`${SHELF}/audit.workflow.mjs`]: workflow("") });
  const [{ runs }, failed, child, attempt, stop] = await Promise.all([
    cliJson(cwd, "list"),
    cli(cwd, "status", "a001"),
    cli(cwd, "result", IDS.child),
    cli(cwd, "result", "a003"),
    cli(cwd, "stop", "last"),
  ]);
  expect(runs).toMatchObject([
    { runId: IDS.unended, workflow: "nightly", status: "unknown", foreign: true },
    { runId: IDS.attempt, workflow: "audit", status: "completed", foreign: true },
    { runId: IDS.failed, workflow: "audit", status: "failed", foreign: true },
  ]);
  expect(failed.stdout).toMatch(
    /^workflow audit · run #a001 · failed 5.0s[\s\S]*✓ read[\s\S]*✗ judge.*overloaded �[\s\S]*\$0\.25/,
  );
  expect(failed.stdout).not.toContain("resume");
  expect(JSON.parse(child.stdout)).toEqual({ rows: 2 });
  expect(attempt).toMatchObject({ code: 0, stdout: `${LONG_RESULT}\n` });
  expect(stop).toMatchObject({ code: 2, stderr: expect.stringContaining("locus-pi") });
  for (const resumeFromRunId of Object.values(IDS)) {
    await expect(runWorkflow({ cwd, resumeFromRunId, runner: fakeRunner() })).rejects.toMatchObject({
      code: "resume_refused",
      message: expect.stringContaining("locus-pi wrote it"),
    });
  }
});

async function hostileProject() {
  const meta = `export const meta = { description: ${evil}, phases: [{ title: ${evil}, detail: ${evil} }] };\n`;
  const cwd = scratch({
    [`${SHELF}/a\u202eb.workflow.mjs`]: workflow(""),
    [`${SHELF}/x.workflow.mjs`]: meta + workflow(""),
  });
  const body = `phase("p\\u202e"); log(${evil}); await agent("x").catch(() => {}); await agent("y"); return ${evil};`;
  const run = await runBody(body, { cwd, answer: ({ prompt }) => (prompt === "x" ? { error: EVIL } : EVIL) });
  expect(run.result).toBe(EVIL);
  return cwd;
}

test("text from scripts and models cannot steer a terminal, in any verb", async () => {
  const cwd = await hostileProject();
  const verbs = [["list"], ["info", "x"], ["status", "last"], ["stop", EVIL], ["prune", "--older-than", "1ms"]];
  const lines = [...verbs, ["list", "--json"], ["status", "last", "--json"], ["result", "--json"]];
  for (const { stdout, stderr } of await Promise.all(lines.map((args) => cli(cwd, ...args)))) {
    expect(stdout + stderr).not.toBe("");
    expect(stdout + stderr).not.toMatch(STEERING);
  }
});

terminal.test("a terminal gets colour unless NO_COLOR is set, and an inert result", async () => {
  const cwd = await hostileProject();
  const [coloured, plain, result] = await Promise.all([
    cliOnTerminal(cwd, "status last"),
    cliOnTerminal(cwd, "status last", { NO_COLOR: "1" }),
    cliOnTerminal(cwd, "result", { NO_COLOR: "1" }),
  ]);
  expect(coloured.stdout).toContain("\x1b[31m✗\x1b[0m");
  expect(coloured.stdout.replace(/\p{Cc}\[\d+m/gu, "")).toBe(plain.stdout);
  expect(result.stdout).toContain("title");
  expect((plain.stdout + result.stdout).replaceAll("\r\n", "\n")).not.toMatch(STEERING);
});

test("status gives a branch's key once, and calls no replayed failure an answer", async () => {
  const body = `const calls = [["a", "a"], ["b", "look"]].map(([prompt, label]) => () => agent(prompt, { label }).catch(() => 0));
    return parallel(calls, { keys: ["a", "b"] });`;
  const { cwd, runId } = await runBody(body, { answer: ({ prompt }) => (prompt === "a" ? "ok" : { error: "down" }) });
  const again = await runBody(body, { cwd, resumeFromRunId: runId, keepFailures: true });
  const { stdout } = await cli(cwd, "status", again.runId);
  for (const line of ["✗ look b · ", "↻ a · ", "completed with 1 lost call · 2 calls replayed"])
    expect(stdout).toContain(line);
});

test("status names the ignored files that a worktree's patch lacks", async () => {
  const answer = ({ cwd }) => {
    writeFiles(cwd, { "b.txt": "x\n", "é out.log": "x", "build/a": "x", "build/b": "x" });
    return "done";
  };
  const cwd = repository({ ".gitignore": "*.log\nbuild/" });
  await runBody('return agent("go", { workspaceMode: "temporary-worktree" });', { cwd, answer });
  expect((await cli(cwd, "status", "last")).stdout).toContain("ignored by git and in no patch: build/, é out.log");
});

test("workflows are listed in the order of their names, not of their files'", async () => {
  const { workflows } = await cliJson(scratch(), "list", "task/plan");
  expect(workflows.map(({ name }) => name).slice(-2)).toEqual(["task/plan", "task/plan-light"]);
});

test.each(["status", "status last", "report last", "resume last --plan"])(
  "after a crash, %s fills in the index",
  async (verb) => {
    const run = await host('await agent("quick"); return agent("hang");');
    run.signal("KILL");
    await run.closed;
    await cli(run.cwd, ...verb.split(" "));
    expect(verifiedArtifacts(run).map(({ kind }) => kind)).toEqual(["answer", "transcript", "result"]);
  },
);
