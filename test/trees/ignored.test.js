// The files that git ignores follow a tree's steps, although no snapshot has them.
import fs, { existsSync, readdirSync, rmSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { dirname, join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { cli } from "../support/cli.js";
import { git, repository } from "../support/git.js";
import { writeFiles } from "../support/scratch.js";
import { has, inTrees, read, treesOf } from "./support.js";

const project = () => repository({ "a.txt": "one\n", ".gitignore": "dist\n*.log\nnode_modules\nconfig\n" });
const LOOK = "grep -r . dist node_modules config *.log 2>/dev/null | sort";
const HUGE = "truncate -s 101M";

/** Runs the commands in turn in one tree, and gives what the last one printed. */
const steps = (...commands) =>
  `const tree = await workspace("w"); let said;
  for (const [n, command] of ${JSON.stringify(commands)}.entries()) said = await run(tree, command, "step" + n);
  return said;`;

test("a fresh step sees those of the steps that hold, and none of an undone step's", async () => {
  const build = "mkdir -p dist/empty; echo 1 | tee dist/a dist/b kept.log; chmod +x dist/a; ln -s a dist/link";
  const undone = "echo 2 | tee dist/a dist/c new.log; rm -r dist/b dist/link dist/empty kept.log";
  const earlier = await inTrees(steps(build, undone), { cwd: project() });
  const look = `test -x dist/a -a -L dist/link -a -d dist/empty; ${LOOK}`;
  const run = await inTrees(steps(build, look), { earlier });
  expect([run.totals.fresh, run.result]).toEqual([1, "dist/a:1\ndist/b:1\nkept.log:1"]);
  expect(read(run.warnings[0].match(/What it held is in (.*)/)[1], "new.log")).toBe("2\n");
  const again = await inTrees(steps(build, look), { earlier: run });
  expect([again.totals.fresh, again.warnings]).toEqual([0, undefined]);
  expect((await inTrees(steps(`true; ${LOOK}`), { earlier: again })).result).toBe("done");
});

test("so it is with changes to the packages and the files that a tree was given", async () => {
  const cwd = project();
  writeFiles(cwd, { ".worktreeinclude": "config/key", "config/key": "0" });
  writeFiles(cwd, { "node_modules/a/i": "0", "node_modules/b/i": "0", "node_modules/c/i": "0" });
  const install = "git switch -qc mine; cd node_modules; mkdir d; echo 1 | tee d/i a/i ../config/new; rm -r b";
  const undone =
    "git commit --allow-empty -qm Undone; echo 2 | tee config/* node_modules/{a,e}/i || rm -r node_modules/c";
  const earlier = await inTrees(steps(install, undone), { cwd });
  const run = await inTrees(steps(install, `git branch --show-current; ${LOOK}`), { earlier });
  expect(run.result).toBe(
    "mine\nconfig/key:0\nconfig/new:1\nnode_modules/a/i:1\nnode_modules/c/i:0\nnode_modules/d/i:1",
  );
  expect(git(cwd, "rev-parse", "mine")).toBe(git(cwd, "rev-parse", "main"));
});

test("--keep-answers builds again behind an edit that is redone", async () => {
  const body = steps(
    "echo $RANDOM$RANDOM > a.txt",
    "mkdir -p dist; cp a.txt dist",
    "echo >> b.txt; cmp a.txt dist/a.txt",
  );
  const earlier = await inTrees(body, { cwd: project() });
  const run = await inTrees(body, { earlier, redo: ["step0"], keepAnswers: true });
  expect([run.error, run.totals.fresh]).toEqual([undefined, 3]);
});

test("what is too large to copy stays while it is untouched, and is named once it is lost", async () => {
  const build = `mkdir dist; ${HUGE} dist/big; echo 1 > kept.log`;
  const earlier = await inTrees(steps(build, "echo 2 > kept.log"), { cwd: project() });
  const run = await inTrees(steps(build, "ls dist; cat kept.log; touch dist/stale"), { earlier });
  expect(run.result).toBe("big\n1");
  const last = await inTrees(steps(build, "ls"), { earlier: run, allowDrift: true });
  expect([last.result, last.warnings.at(-1)]).toEqual(["a.txt\nkept.log", has("no copy has: dist.")]);
});

test("a run's earlier copies keep to a tenth of the free disk, and the oldest go first", async () => {
  const free = vi.spyOn(fs, "statfsSync").mockReturnValue({ blocks: 1e9, bavail: 25e6, bsize: 1 });
  syncBuiltinESMExports();
  onTestFinished(() => syncBuiltinESMExports(free.mockRestore()));
  const builds = [1, 2, 3, 4, 5].map(
    (n) => `mkdir -p dist; echo ${n} > dist/a; truncate -s 1M dist/a; echo ${n} > a.txt`,
  );
  builds[0] += "; truncate -s 3M same.log";
  const earlier = await inTrees(steps(...builds), { cwd: project() });
  const [tree] = treesOf(earlier.cwd);
  const copies = join(tree, "../../ignored", earlier.runId, "1-w");
  const kept = readdirSync(copies).flatMap((id) => (id.endsWith(".json") ? [] : read(copies, id, "dist/a")[0]));
  expect(kept.sort()).toEqual(["3", "4", "5"]);
  const near = await inTrees(steps(...builds.slice(0, 3), "head -1 dist/a"), { earlier });
  expect(near.result).toBe("3");
  const far = await inTrees(steps(builds[0], "ls"), { earlier: near });
  expect(far.error).toEqual(has("no copy has: dist. To make them again, --redo"));
});

test("a merged tree's come back with it, and outlive it until its run is pruned", async () => {
  const body = (more) => `const tree = await workspace("w"); await run(tree, "echo notes | tee a.txt notes.log");
    await merge(tree, { into: "out" }); await run(await workspace("other"), "true"); ${more}`;
  const earlier = await inTrees(body(""), { cwd: project() });
  const { cwd } = earlier;
  const [{ ignoredPath }] = earlier.worktrees;
  expect([treesOf(cwd), read(cwd, ignoredPath, "notes.log")]).toEqual([[], "notes\n"]);
  expect((await cli(cwd, "status", "last")).stdout).toContain(ignoredPath);
  const run = await inTrees(body('return run(tree, "cat notes.log");'), { earlier });
  expect([run.result, run.warnings]).toEqual(["notes", undefined]);
  await inTrees("", { cwd });
  await cli(cwd, "prune", "--older-than", "1ms", "--yes");
  expect(existsSync(join(cwd, ignoredPath))).toBe(false);
});

test("a copy that is gone is named, with the way to make its files again", async () => {
  const earlier = await inTrees(steps("mkdir dist; touch dist/a"), { cwd: project() });
  rmSync(treesOf(earlier.cwd)[0], { recursive: true });
  const between = await inTrees(steps("mkdir dist; touch dist/a"), { earlier });
  rmSync(dirname(join(earlier.cwd, between.worktrees[0].ignoredPath)), { recursive: true });
  const run = await inTrees(steps("mkdir dist; touch dist/a", "ls"), { earlier: between });
  expect([run.error, run.totals.fresh]).toEqual([has("no copy has: dist/. To make them again, --redo"), 0]);
  const redone = await inTrees(steps("mkdir dist; touch dist/a", "ls dist"), { earlier: run, redo: ["step0"] });
  expect(redone.result).toBe("a");
});

test("clean keeps a copy of those in a call's own tree", async () => {
  const { cwd } = await inTrees(`await agent("echo notes > notes.log", { workspaceMode: "worktree" });`, {
    cwd: project(),
  });
  const [{ ignoredPath }] = JSON.parse((await cli(cwd, "clean", "last", "--json")).stdout).removed;
  expect([treesOf(cwd), read(ignoredPath, "notes.log")]).toEqual([[], "notes\n"]);
});

test("a merged tree stays if only it has a child's files, unless they are a cache", async () => {
  const body = `for (const name of ["data", "CACHEDIR.TAG"]) {
    const tree = await workspace(name); await run(tree, "mkdir dist; ${HUGE} dist/" + name); await merge(tree, { into: "out" });
  }`;
  const { cwd } = await inTrees(body, { cwd: project() });
  await inTrees("", { cwd });
  await cli(cwd, "prune", "--older-than", "1ms", "--yes");
  expect(treesOf(cwd)).toEqual([has("1-data")]);
});
