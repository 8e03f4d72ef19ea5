import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { answerHandoff, runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { cli, cliJson, cliOnTerminal } from "../support/cli.js";
import { shared } from "../support/enclosure.js";
import { commitAll, git, repository } from "../support/git.js";
import { IN_RUN, namesIn, pathIn, RUN_IDS, RUNS } from "../support/layout.js";
import { fakeRunner, runBody, untilAborted, workflow } from "../support/library.js";
import { program } from "../support/programs.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { IDS, LOCUS_PI_RUNS } from "./locus-pi-runs.js";

const terminal = program("script");
const ASK = `if (input) return input;
  dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", questions: [{ kind: "text", id: "q", prompt: "?" }],
    continuationArtifactRefs: [dsl.publishArtifact("plan.md", "plan")] } });
  return "asked";`;

const ids = (runs) => runs.map(({ runId }) => runId).sort();
const reasons = ({ kept }) => Object.fromEntries(kept.map(({ runId, reason }) => [runId, reason]));
const resume = ({ cwd, runId }) => runWorkflow({ cwd, resumeFromRunId: runId, runner: fakeRunner() });

/** Makes every run so far look a year old. */
function age(cwd) {
  const runs = join(cwd, RUNS);
  const then = new Date(Date.now() - 365 * 86_400_000);
  for (const path of readdirSync(runs, { recursive: true }))
    if (path.endsWith(IN_RUN.journal) || path.endsWith(IN_RUN.result)) utimesSync(join(runs, path), then, then);
}

describe("old runs", () => {
  shared(async () => {
    const cwd = scratch({ "part.mjs": workflow("return 1;") });
    const body = 'await dsl.invokeWorkflow({ scriptPath: "part.mjs", key: "k", keys: ["k"] }); return agent("x");';
    const group = await runBody(body, { cwd, answer: () => ({ error: "down" }) });
    expect((await resume(group)).childRuns).toHaveLength(1);
    const worked = await runBody("return 1;", { cwd });
    writeFiles(worked.workspaceDir, { "notes.md": "mine" });
    const named = await runBody("return 1;", { cwd, runName: "named" });
    const revived = await runBody("return 1;", { cwd });
    writeFiles(cwd, { [`${RUNS}/notes/keep.md`]: "mine", [`${RUNS}/.removing-x/left`]: "" });
    age(cwd);
    const attempt = await resume(revived);
    const before = namesIn(cwd);

    const shown = await cli(cwd, "prune");
    const afterListing = namesIn(cwd);
    const pruned = await cliJson(cwd, "prune", "--yes");
    return { cwd, group, worked, named, revived, attempt, before, shown, afterListing, pruned };
  });

  test("are only listed without --yes", ({ group, before, shown, afterListing }) => {
    expect(shown).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(group.runId),
      stderr: expect.stringContaining("--yes"),
    });
    expect(afterListing).toEqual(before);
  });

  test("go whole, with their ids, unless they were resumed lately", ({
    cwd,
    group,
    worked,
    named,
    revived,
    attempt,
    pruned,
  }) => {
    expect(pruned.removed.sort()).toEqual(ids([group, worked, named]));
    expect(readdirSync(join(cwd, RUNS)).sort()).toEqual([".gitignore", basename(RUN_IDS), revived.runId, "notes"]);
    expect(namesIn(cwd, RUN_IDS).sort()).toEqual(ids([revived, attempt]));
  });

  test("take along only an empty workspace that was made for them", ({ group, worked, named, revived }) => {
    expect([group, worked, named, revived].map(({ workspaceDir }) => existsSync(workspaceDir))).toEqual([
      false,
      true,
      true,
      true,
    ]);
    expect(readFileSync(join(worked.workspaceDir, "notes.md"), "utf8")).toBe("mine");
  });

  test.for([
    ["30", /unit/],
    ["6M", /minutes or months/],
  ])("are not told by the age %s", async ([age, said], { cwd }) => {
    expect(await cli(cwd, "prune", "--older-than", age, "--yes")).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(said),
    });
  });
});

test("a run stays while it is live, interrupted, unreadable, linked, asking, or tied to one that stays", async () => {
  const cwd = scratch(LOCUS_PI_RUNS);
  const [interrupted, damaged] = [await runBody("return 1;", { cwd }), await runBody("return 1;", { cwd })];
  rmSync(pathIn(interrupted, "result"));
  writeFileSync(pathIn(damaged, "result"), "{");
  const elsewhere = scratch({ [IN_RUN.journal]: "" });
  symlinkSync(elsewhere, join(cwd, RUNS, "20200101-000000-11aa"));
  const ask = () => runBody(ASK, { cwd, noOperator: false });
  const answer = ({ runId }) => runBody(ASK, { cwd, ...answerHandoff(cwd, runId, ["yes"]) });
  const [open, answered, origin] = [await ask(), await ask(), await ask()];
  const continuation = await answer(answered);
  const stop = new AbortController();
  const runner = fakeRunner(untilAborted);
  const running = runBody('await agent("x");', { cwd, runner, signal: stop.signal });
  await until(() => runner.running);
  age(cwd);
  const recent = await answer(origin);

  const pruned = await cliJson(cwd, "prune", "--yes");
  stop.abort();
  const live = await running;
  expect(pruned.removed.sort()).toEqual([IDS.failed, ...ids([answered, continuation])]);
  expect(reasons(pruned)).toEqual({
    [live.runId]: expect.stringContaining("running"),
    [interrupted.runId]: expect.stringContaining("interrupted"),
    [damaged.runId]: expect.stringContaining("not known"),
    [IDS.unended]: expect.stringContaining("not known"),
    "20200101-000000-11aa": expect.stringContaining("symbolic link"),
    [open.runId]: expect.stringContaining("waits for an answer"),
    [origin.runId]: expect.stringContaining(recent.runId),
  });
  expect(namesIn(cwd).sort()).toEqual([...Object.keys(reasons(pruned)), recent.runId].sort());
});

test("a run that was stopped with a question open stays", async () => {
  const stop = new AbortController();
  const runner = fakeRunner(untilAborted);
  const cwd = scratch();
  const running = runBody('await Promise.all([dsl.ask("Which?"), agent("x")]);', {
    cwd,
    runner,
    signal: stop.signal,
    noOperator: false,
  });
  await until(() => runner.running);
  stop.abort();
  const { runId, disposition } = await running;
  age(cwd);
  expect([disposition.status, reasons(await cliJson(cwd, "prune", "--yes"))]).toEqual([
    "cancelled",
    { [runId]: "it waits for an answer" },
  ]);
});

test("a worktree with changes keeps its run, even changes made later, and git forgets the trees that go", async () => {
  const cwd = repository({ ".gitignore": "*.mjs\n", "a.txt": "one\n" });
  const runs = [];
  while (runs.length < 4) runs.push(await runBody('await agent("a", { workspaceMode: "worktree" });', { cwd }));
  const [clean, edited, committed, deleted] = runs;
  const tree = ({ worktrees }) => join(cwd, worktrees[0].path);
  writeFiles(tree(edited), { "new.txt": "mine" });
  commitAll(tree(committed));
  rmSync(tree(deleted), { recursive: true });
  age(cwd);

  const pruned = await cliJson(cwd, "prune", "--yes");
  expect(pruned.removed.sort()).toEqual(ids([clean, deleted]));
  expect(Object.values(reasons(pruned))).toEqual(Array(2).fill(expect.stringContaining("worktree has changes")));
  const listed = git(cwd, "worktree", "list", "--porcelain").match(/(?<=^worktree ).*/gm);
  expect(listed.sort()).toEqual([cwd, tree(edited), tree(committed)].sort());
});

terminal.test("a terminal is asked first, and a run that is resumed meanwhile stays", async () => {
  const first = await runBody("return 1;");
  const { cwd } = first;
  await runBody("return 1;", { cwd });
  age(cwd);
  const answer = async (typed, meanwhile) => {
    const pruning = cliOnTerminal(cwd, "prune");
    let shown = "";
    pruning.child.stdout.on("data", (text) => {
      shown += text;
    });
    await until(() => shown.includes("Remove 2 runs for good?"));
    expect(shown).toContain(first.runId);
    await meanwhile?.();
    pruning.child.stdin.write(typed);
    return (await pruning).stdout;
  };
  expect(await answer("\r")).toContain("Nothing was removed");
  expect(await answer("Y\r", () => resume(first))).toMatch(/in the meantime[\s\S]*Removed 1 run/);
  expect(namesIn(cwd)).toEqual([first.runId]);
});
