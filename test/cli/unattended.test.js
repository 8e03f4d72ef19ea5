// Runs the job of docs/unattended.md, each time in a fresh clone.
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { CLI, execute } from "../support/cli.js";
import { git, initRepository, repository } from "../support/git.js";
import { STATE } from "../support/layout.js";
import { fakeRunner, runBody, SCRIPT, workflow } from "../support/library.js";
import { PACKAGE_ROOT, piProject } from "../support/pi.js";
import { scratch } from "../support/scratch.js";

const PAGE = readFileSync(join(PACKAGE_ROOT, "docs/unattended.md"), "utf8");
const JOB = PAGE.match(/```sh\n(.*?)```/s)[1];

const AUDIT = workflow(`
  const tree = await dsl.workspace("fix");
  await agent("tree", { workspaceHandle: tree });
  const main = await agent("main");
  return main + (await agent("check", { workspaceHandle: tree }));`);
const COMMANDS = {
  tree: ["echo fixed > fix.txt"],
  main: ["echo one > notes.txt; rm old.txt", "cat notes.txt; ls old.txt 2>/dev/null; true"],
  check: ["cat fix.txt"],
};

function jobsOf(project) {
  const origin = initRepository(project.cwd);
  const bin = scratch({ "pi-workflows": `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n` });
  chmodSync(join(bin, "pi-workflows"), 0o755);
  const env = { ...project.env, PATH: `${project.env.PATH}:${bin}`, KEPT: scratch() };
  async function job(more) {
    const clone = scratch();
    git(clone, "clone", "--quiet", origin, ".");
    const exit = await execute(clone, "sh", ["-c", JOB], { ...env, ...more });
    // Nothing of a job's machine is left but `KEPT`.
    for (const dir of [clone, join(project.home, STATE)]) rmSync(dir, { recursive: true, force: true });
    return exit;
  }
  return { origin, env, job };
}

test("the recipe's second job finishes in a fresh clone what the first left, and repeats no turn", async () => {
  const project = await piProject({
    files: { ".locus-pi/workflows/audit.workflow.mjs": AUDIT, "old.txt": "old" },
    models: [{ id: "m", cost: { input: 1e6, output: 0, cacheRead: 0, cacheWrite: 0 } }],
    // The first turn of `main` costs $20, which uses up the first job's budget.
    script({ prompt, turn, toolResults }) {
      const name = Object.keys(COMMANDS).find((each) => prompt.endsWith(each));
      const command = COMMANDS[name][turn];
      const usage = { prompt_tokens: name === "main" && turn === 0 ? 20 : 1, completion_tokens: 1 };
      return command ? { calls: [["bash", { command }]], usage } : { text: toolResults.at(-1), usage };
    },
  });
  const { origin, env, job } = jobsOf(project);

  expect(await job()).toMatchObject({ code: 1, stderr: expect.stringContaining("limit of $20.00") });
  git(origin, "commit", "--quiet", "--allow-empty", "--message", "The branch moves on");
  const { code, stdout, stderr } = await job();
  expect([code, stdout.trim()], stderr).toEqual([0, "one\nfixed"]);
  expect(stderr).toContain("1 call continued");
  expect(project.model.requests.map(({ turn }) => turn)).toEqual([0, 1, 0, 1, 2, 0, 1]);
  expect(readdirSync(env.KEPT)).toEqual(["events.jsonl"]);
});

test("a plain copy of the runs is no drift in another clone", async () => {
  const cwd = repository();
  await runBody(`await agent("a"); return agent("b");`, { cwd, budget: { totalAgents: 1 } });
  const clone = scratch();
  git(clone, "clone", "--quiet", cwd, ".");
  for (const name of [STATE, SCRIPT]) cpSync(join(cwd, name), join(clone, name), { recursive: true });
  const run = await runWorkflow({ cwd: clone, resumeFromRunId: "last", runner: fakeRunner() });
  expect([run.result, run.totals.replayed]).toEqual(["re: b", 1]);
});

test("the recipe's run waits at a question until a job brings the answer, and pays for nothing twice", async () => {
  const audit = workflow(`await agent("plan"); return agent(await dsl.ask("Land it?"));`);
  const project = await piProject({
    files: { ".locus-pi/workflows/audit.workflow.mjs": audit },
    models: [{ id: "m", cost: { input: 1, output: 0, cacheRead: 0, cacheWrite: 0 } }],
    script: () => "ok",
  });
  const { job } = jobsOf(project);
  expect([(await job()).code, (await job()).code]).toEqual([3, 3]);
  expect(await job({ ANSWER: "land" })).toMatchObject({ code: 0 });
  expect(project.model.requests.map(({ prompt }) => prompt)).toEqual(["plan", "land"]);
});

test("the recipe keeps the branch that a run has merged into", async () => {
  const audit = workflow(`const workspaceHandle = await dsl.workspace("work");
    await agent("write", { workspaceHandle });
    await dsl.merge(workspaceHandle, { into: "feature" });
    await agent("look", { workspaceHandle: await dsl.workspace("view", "feature") });
    return dsl.ask("Land it?");`);
  const project = await piProject({
    files: { ".locus-pi/workflows/audit.workflow.mjs": audit },
    models: [{ id: "m", cost: { input: 1, output: 0, cacheRead: 0, cacheWrite: 0 } }],
    script: ({ prompt, turn }) =>
      prompt.endsWith("write") && turn === 0 ? { calls: [["bash", { command: "touch new" }]] } : "ok",
  });
  const { job } = jobsOf(project);
  expect([(await job()).code, (await job({ ANSWER: "land" })).code]).toEqual([3, 0]);
  expect(project.model.requests).toHaveLength(3);
});
