// What a resume makes of things that the user has put right, or changed their mind about, since the run.
import { chmodSync, rmSync } from "node:fs";
import { join } from "node:path";
import { planResume } from "pi-workflow-host";
import { expect, test } from "vitest";
import { commitAll, git, repository } from "../support/git.js";
import { writeFiles } from "../support/scratch.js";
import { has, inTrees, withSubmodule } from "./support.js";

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
  const redone = await inTrees(body, { earlier: kept, redo: ["look"] });
  expect([redone.result, redone.warnings]).toEqual(["two", [has("starts over, since HEAD has moved")]]);
});

test.each([
  ["HEAD", ["switch", "--quiet", "--create", "experiment"]],
  ["main", ["branch", "--move", "renamed"]],
])("but not from %s after git %j", async (ref, args) => {
  const body = `return run(await workspace("t", "${ref}"), "cat a.txt", "look");`;
  const earlier = await inTrees(body, { cwd: repository({ "a.txt": "one" }) });
  git(earlier.cwd, ...args);
  commit(earlier.cwd, { "a.txt": "two" });
  expect((await inTrees(body, { earlier, redo: ["look"] })).result).toBe("one");
});

test("a tree starts over if its only step failed, but not one with a step to reuse", async () => {
  const body = `const [bare, used] = [await workspace("bare"), await workspace("used")];
    await run(used, "touch work");
    return parallel([bare, used].map((tree) => () => run(tree, "cat new.txt").catch(() => "missing")));`;
  const earlier = await inTrees(body);
  commit(earlier.cwd, { "new.txt": "found" });
  const run = await inTrees(body, { earlier });
  expect([earlier.result, run.result, run.totals.replayed]).toEqual([["missing", "missing"], ["found", "missing"], 1]);
});

async function withPackages(command) {
  const cwd = repository({ ".gitignore": ".env\n.other\nnode_modules", ".worktreeinclude": ".env" });
  writeFiles(cwd, { ".env": "one", ".other": "other", "node_modules/x/index.js": "x", "node_modules/old/a.js": "" });
  const start = `const tree = await workspace("t"); await run(tree, "printf work > work; mkdir empty; ${command}");`;
  const earlier = await inTrees(start, { cwd });
  const look = (paths, options) =>
    inTrees(`${start} return run(tree, "test -d empty; cat work ${paths}", "look");`, { earlier, ...options });
  return { cwd, look };
}

test.each([
  ["a file to include", { ".worktreeinclude": ".env\n.other" }, ".other", "other"],
  ["a change to one", { ".env": "two" }, ".env", "two"],
  ["a package", { "node_modules/@new/y/index.js": "y" }, "node_modules/@new/y/index.js", "y"],
])("a tree gets %s before a fresh step, in every resume, and keeps its work", async (_title, files, path, content) => {
  const { cwd, look } = await withPackages("mkdir node_modules/.vite; touch node_modules/.vite/results");
  writeFiles(cwd, files);
  const run = await look(path);
  expect([run.result, run.totals.fresh, run.warnings]).toEqual([`work${content}`, 1, undefined]);
  expect((await look(path, { earlier: run, redo: ["look"] })).result).toBe(`work${content}`);
});

test.each([
  ["patched a package", "printf patched > node_modules/x/index.js", "node_modules/x/*", "patched"],
  ["removed one", "rm -r node_modules/old; mkdir node_modules/.vite", "<(ls node_modules)", "x"],
  ["has staged an included file", "git add -f .env", ".env", "one"],
])("a tree in which a reused step %s keeps what it has, with a warning", async (_title, command, path, content) => {
  const { cwd, look } = await withPackages(command);
  writeFiles(cwd, { "node_modules/x/lib.js": "new", ".env": "two" });
  const run = await look(path);
  expect([run.result, run.warnings]).toEqual([`work${content}`, [has("lacks your newer")]]);
});

test("a file that is no longer included leaves the tree", async () => {
  const { cwd, look } = await withPackages("true");
  writeFiles(cwd, { ".worktreeinclude": ".other" });
  const run = await look("<(ls -A | grep -Fx -e .env -e .other)");
  expect([run.result, run.warnings]).toEqual(["work.other", undefined]);
});

test("but not one that a step has committed", async () => {
  const { cwd, look } = await withPackages("git add -f .env; git commit -qm Meant");
  writeFiles(cwd, { ".worktreeinclude": "" });
  expect((await look(".env")).result).toBe("workone");
});

test.each([
  ["touch data/model", "model"],
  ["true", "done"],
])("nor does a later resume miss it in its folder: %s", async (command, left) => {
  const cwd = repository({ ".gitignore": "data/", ".worktreeinclude": "data/seed" });
  writeFiles(cwd, { "data/seed": "" });
  const start = `const tree = await workspace("t"); await run(tree, "touch work; ${command}");`;
  const earlier = await inTrees(start, { cwd });
  rmSync(join(cwd, "data/seed"));
  const body = `${start} return run(tree, "ls data", "look");`;
  const first = await inTrees(body, { earlier });
  const second = await inTrees(body, { earlier: first, redo: ["look"] });
  expect([first.result, second.result, second.error]).toEqual([left, left, undefined]);
});

test("a submodule gets its new packages", async () => {
  const cwd = withSubmodule();
  writeFiles(cwd, { "sub/.gitignore": "node_modules", "sub/node_modules/x/a.js": "" });
  for (const dir of [join(cwd, "sub"), cwd]) commitAll(dir);
  const start = `const tree = await workspace("t"); await run(tree, "touch work");`;
  const earlier = await inTrees(start, { cwd });
  writeFiles(cwd, { "sub/node_modules/y/a.js": "" });
  expect((await inTrees(`${start} return run(tree, "ls sub/node_modules");`, { earlier })).result).toBe("x\ny");
});

const PACKAGE = { "node_modules/x/a.js": "" };

test.each([
  [
    "a step made a cache where there were none",
    {},
    `await run(tree, "mkdir -p node_modules/.vite/a; touch node_modules/.vite/b");`,
  ],
  [
    "a step added one, and the folder is made anew",
    PACKAGE,
    `await run(tree, "touch work node_modules/mine"); await merge(tree, { into: "out" });`,
  ],
  ["the hook has run", { ...PACKAGE, ".git/hooks/post-checkout": "#!/bin/sh" }, `await run(tree, "touch work");`],
])("every resume warns of packages that a tree cannot get, as %s", async (_title, files, steps) => {
  const cwd = repository({ ".gitignore": ".env\nnode_modules", ".worktreeinclude": ".env" });
  writeFiles(cwd, files);
  for (const path of Object.keys(files)) chmodSync(join(cwd, path), 0o755);
  const body = `const tree = await workspace("t"); ${steps} await run(tree, "test -e node_modules/y");`;
  const earlier = await inTrees(body, { cwd });
  writeFiles(cwd, { "node_modules/y/a.js": "", ".env": "" });
  const first = await inTrees(body, { earlier });
  const lacks = [expect.stringMatching(/lacks your newer .*node_modules/)];
  expect([first.warnings, (await inTrees(body, { earlier: first })).warnings]).toEqual([lacks, lacks]);
});

test.each([
  ["another included file changes", ".env\ndata/seed", { ".env": "two" }],
  ["a file in that folder is newly included", "", { ".worktreeinclude": "data/seed" }],
])("a step's ignored file outlives its folder although %s", async (_title, included, change) => {
  const cwd = repository({ ".gitignore": ".env\ndata/", ".worktreeinclude": included });
  writeFiles(cwd, { ".env": "one", "data/seed": "" });
  const start = `const tree = await workspace("t"); await run(tree, "touch work; mkdir -p data; echo dear > data/model");`;
  const earlier = await inTrees(start, { cwd });
  writeFiles(cwd, change);
  const rest = `${start} await run(tree, "touch more"); await merge(tree, { into: "out" });`;
  const merged = await inTrees(rest, { earlier });
  expect((await inTrees(`${rest} return run(tree, "cat data/model");`, { earlier: merged })).result).toBe("dear");
});

test("a package that the user has removed is missed by no later resume", async () => {
  const { cwd, look } = await withPackages("mkdir node_modules/.vite; touch node_modules/.vite/results");
  rmSync(join(cwd, "node_modules/old"), { recursive: true });
  writeFiles(cwd, { "node_modules/.package-lock.json": "{}" });
  const again = await look("<(ls node_modules)", { earlier: await look("<(ls node_modules)"), redo: ["look"] });
  expect([again.result, again.warnings]).toEqual(["workx", undefined]);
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

test("it draws one too where other work has gone to another branch", async () => {
  const body = (into) =>
    `const tree = await workspace("t"); await run(tree, "touch ${into}"); await merge(tree, { into: "${into}" });`;
  const run = await inTrees(body("second"), { earlier: await inTrees(body("first")) });
  expect(run.warnings).toContainEqual(has("The branch first still has a merge"));
});

test("the calls of a tree that is new to the script do not count as run again", async () => {
  const body = (...names) =>
    `for (const name of ${JSON.stringify(names)}) await run(await workspace(name), "touch x");`;
  const run = await inTrees(body("a", "b"), { earlier: await inTrees(body("a")) });
  expect(Object.keys(run.replay.rerunReasons ?? {})).not.toContainEqual(has("new worktree"));
  expect(run.totals).toMatchObject({ fresh: 1, replayed: 1 });
});
