// What a resume makes of things that the user has put right, or changed their mind about, since the run.
import { planResume } from "pi-workflow-host";
import { expect, test } from "vitest";
import { commitAll, git, repository } from "../support/git.js";
import { writeFiles } from "../support/scratch.js";
import { has, inTrees } from "./support.js";

function commit(cwd, files) {
  writeFiles(cwd, files);
  commitAll(cwd);
}

test("a tree whose every step runs again starts from its ref as it is now", async () => {
  const body = `return run(await workspace("t"), "cat a.txt", "look");`;
  const earlier = await inTrees(body, { cwd: repository({ "a.txt": "one" }) });
  commit(earlier.cwd, { "a.txt": "two" });
  const kept = await inTrees(body, { earlier });
  expect([kept.result, kept.totals.fresh]).toEqual(["one", 0]);
  expect((await inTrees(body, { earlier: kept, redo: ["look"] })).result).toBe("two");
});

test("so does one whose only step failed, but not one with a step to reuse", async () => {
  const body = `const [bare, used] = [await workspace("bare"), await workspace("used")];
    await run(used, "touch work");
    return parallel([bare, used].map((tree) => () => run(tree, "cat new.txt").catch(() => "missing")));`;
  const earlier = await inTrees(body);
  commit(earlier.cwd, { "new.txt": "found" });
  const run = await inTrees(body, { earlier });
  expect([earlier.result, run.result, run.totals.replayed]).toEqual([["missing", "missing"], ["found", "missing"], 1]);
});

test.each([
  ["a file to include", { ".worktreeinclude": ".env\n.other" }, ".other", "other"],
  ["a change to one", { ".env": "two" }, ".env", "two"],
  ["a package", { "node_modules/@new/y/index.js": "y" }, "node_modules/@new/y/index.js", "y"],
])("a tree gets %s before a fresh step, and keeps its work", async (_title, files, path, content) => {
  const cwd = repository({ ".gitignore": ".env\n.other\nnode_modules\nbuilt", ".worktreeinclude": ".env" });
  writeFiles(cwd, { ".env": "one", ".other": "other", "node_modules/x/index.js": "x" });
  const start = `const tree = await workspace("t"); await run(tree, "printf work | tee work built");`;
  const earlier = await inTrees(start, { cwd });
  writeFiles(cwd, files);
  const run = await inTrees(`${start} return run(tree, "cat work built ${path}");`, { earlier });
  expect([run.result, run.totals.fresh]).toEqual([`workwork${content}`, 1]);
});

test("a merge that is refused again makes no later call run again", async () => {
  const body = `for (const into of ["main", "out"]) {
    const tree = await workspace(into);
    await run(tree, "touch " + into);
    await merge(tree, { into }).catch(() => {});
  }`;
  const earlier = await inTrees(body);
  expect(await planResume({ resumeFromRunId: earlier.runId }, earlier.cwd)).toMatchObject({ recorded: 2 });
  expect((await inTrees(body, { earlier })).totals).toMatchObject({ fresh: 0, replayed: 2 });
});

test("a merge that a resume has undone draws a warning, until it is withdrawn", async () => {
  const start = `const tree = await workspace("t"); await run(tree, "touch work");`;
  const earlier = await inTrees(`${start} await merge(tree, { into: "out" });`);
  const dropped = await inTrees(start, { earlier });
  expect(dropped.warnings).toContainEqual(has("The branch out still has a merge of 1-t"));
  const withdrawn = await inTrees(`${start} await merge(tree, { into: "out", withdraw: true });`, { earlier: dropped });
  expect([withdrawn.warnings, git(earlier.cwd, "diff", "main", "out")]).toEqual([undefined, ""]);
});

test("the calls of a tree that is new to the script do not count as run again", async () => {
  const body = (...names) =>
    `for (const name of ${JSON.stringify(names)}) await run(await workspace(name), "touch x");`;
  const run = await inTrees(body("a", "b"), { earlier: await inTrees(body("a")) });
  expect(Object.keys(run.replay.rerunReasons ?? {})).not.toContainEqual(has("new worktree"));
  expect(run.totals).toMatchObject({ fresh: 1, replayed: 1 });
});
