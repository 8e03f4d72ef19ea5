// diff() and merge().
import { chmodSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { planResume, runWorkflow } from "pi-workflow-host";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { cli } from "../support/cli.js";
import { git, repository } from "../support/git.js";
import { pathIn } from "../support/layout.js";
import { journalOf, SCRIPT } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { has, inTrees, read, shell, shellRunner, treesOf, withSubmodule } from "./support.js";

const show = (cwd, path) => git(cwd, "show", `out:${path}`);
const subjects = (cwd) => git(cwd, "log", "--first-parent", "--format=%s", "main..out").split("\n").sort();
const INTO = `{ into: "out" }`;
const CAUGHT = ".catch((error) => error.message)";

/** Each item writes its name to its file, and lands. Then a tree is started at the branch. */
const landing = (edit = "") => `await parallel(items().map((name) => async () => {
    const tree = await workspace(name);
    await run(tree, "echo " + name + (name === "a" ? "${edit}" : "") + " > " + name + ".txt");
    return merge(tree, { into: "out", message: name });
  }), { keys: items() });
  return run(await workspace("check", "out"), ": look; cat *.txt");`;

test("diff gives all since the base, names binary files, and refuses what is huge, in Claude Code's dialect too", async () => {
  const source = `export const meta = { name: "d", description: "d" };
    const workspaceHandle = await workspace("my tree"), patches = [await diff(workspaceHandle)];
    for (const command of ["echo two > a.txt; git commit -qam Two; head -c 9 /dev/zero > b.bin", "seq 1500000 > c.txt"]) {
      await agent(command, { workspaceHandle });
      patches.push(await diff(workspaceHandle)${CAUGHT});
    }
    return [...patches, await diff("other")${CAUGHT}, (await merge(workspaceHandle, ${INTO})).merged];`;
  const run = await runWorkflow({
    cwd: repository({ "d.js": source, "a.txt": "one\n" }),
    target: "d.js",
    runner: shellRunner(),
  });
  const patch = expect.stringMatching(/-one\n\+two\n.*Binary files .*b\.bin differ/s);
  expect(run.result, run.error).toEqual(["", patch, has("larger than 8 MiB"), has("is not a handle"), true]);
  expect(journalOf(run, "step_end").find(({ step }) => step === "diff")).toMatchObject({ subject: "my tree" });
});

test("a tree is made, written in and merged with few git processes", async () => {
  const [cwd, trace] = [repository(), join(scratch(), "trace")];
  vi.stubEnv("GIT_TRACE2", trace);
  onTestFinished(() => void vi.unstubAllEnvs());
  const body = `for (const name of "abcd") {
    const tree = await workspace(name); await run(tree, "echo > " + name); await merge(tree, ${INTO});
  }`;
  expect((await inTrees(body, { cwd })).result).toBe("end");
  // The main checkout is watched by the clock, and by other settings.
  const starts = read(trace).match(/ start (?!.*--ignore-submodules=all).*/g);
  expect(starts.length / 4).toBeLessThanOrEqual(35);
});

test("an edit that keeps a file's size and time is merged all the same", async () => {
  const edit = (text) => `await run(tree, "echo ${text} > b.txt; touch -t 200001010000 b.txt");`;
  const { cwd } = await inTrees(`const tree = await workspace("w"); ${edit(1)} ${edit(2)} await merge(tree, ${INTO});`);
  expect(show(cwd, "b.txt")).toBe("2");
});

test("merges take turns, leave the checkout alone, and their trees go and share folders", async () => {
  const cwd = repository({ ".gitignore": "*.mjs\n*.log" });
  const items = [..."abcdefgh"];
  let most = 0;
  const onLine = ({ kind }) => {
    if (kind === "agent_start") most = Math.max(most, treesOf(cwd).length);
  };
  const run = await inTrees(landing(" | tee cache.log"), { cwd, items, onLine, budget: { concurrency: 2 } });
  expect([run.result, subjects(cwd)]).toEqual([items.join("\n"), items]);
  const left = run.worktrees.map(({ removed, ignored }) => [removed, ignored]);
  expect(left).toEqual([[true, ["cache.log"]]]);
  expect([treesOf(cwd), git(cwd, "status", "-sb"), most]).toEqual([[], "## main", 2]);
});

describe("a conflict", () => {
  const clash = (first, second) => `const [a, b] = [await workspace("a"), await workspace("b")];
    await run(a, "${first}"); await run(b, "${second}"); await merge(a, ${INTO});
    const said = [await merge(b, ${INTO})];`;

  test("is left in the tree, holds while markers do, and lands once it is resolved", async () => {
    const body = `${clash("echo a | tee a.txt n.txt", "echo b > a.txt")}
      for (const command of ["git status -s", "echo more >> a.txt; git commit -qam Left", "echo both > a.txt"])
        said.push(await run(b, command), await merge(b, ${INTO}));
      return said;`;
    const run = await inTrees(body);
    const conflict = { merged: false, conflicts: ["a.txt"] };
    const landed = { merged: true, commit: git(run.cwd, "rev-parse", "out") };
    expect(run.result).toEqual([conflict, "UU a.txt\nA  n.txt", conflict, "done", conflict, "done", landed]);
    expect([show(run.cwd, "a.txt"), show(run.cwd, "n.txt"), treesOf(run.cwd)]).toEqual(["both", "a", []]);
    const ends = journalOf(run, "step_end").filter(({ step }) => step === "merge");
    expect(ends[1]).toMatchObject({ subject: "out", setback: "1 conflict", durationMs: expect.any(Number) });
  });

  test("is named from the working folder", async () => {
    const body = `${clash("echo a | tee in.txt ../out.txt", "echo b | tee in.txt ../out.txt")} return said[0];`;
    const cwd = join(repository({ "app/in.txt": "one", "out.txt": "one" }), "app");
    const { result } = await inTrees(body, { cwd, target: `app/${SCRIPT}` });
    expect(result).toEqual({ merged: false, conflicts: ["in.txt", "../out.txt"] });
  });

  test("holds where its markers are moved to another file", async () => {
    const body = `${clash("echo a > a.txt", "echo b > a.txt")} await run(b, "mv a.txt z.txt"); return merge(b, ${INTO});`;
    expect((await inTrees(body)).result).toEqual({ merged: false, conflicts: ["z.txt"] });
  });

  test("without markers holds until a child has chosen", async () => {
    const body = `${clash("echo a > a.txt", "rm a.txt")} said.push(await merge(b, ${INTO}));
      await run(b, "git add a.txt"); return [...said, await merge(b, ${INTO})].map(({ merged }) => merged);`;
    expect((await inTrees(body)).result).toEqual([false, false, true]);
  });

  test("in a submodule is resolved there, and the user can switch to the branch", async () => {
    const body = `${clash("echo a | tee sub/s.txt sub/t.txt", "echo b > sub/s.txt")} said.push(await merge(b, ${INTO}));
      await run(b, "grep -c '<<<' sub/s.txt; echo both > sub/s.txt"); said.push((await merge(b, ${INTO})).merged);
      const c = await workspace("c"); await run(c, "echo c > sub/new.txt"); return [...said, (await merge(c, ${INTO})).merged];`;
    const { cwd, result, error } = await inTrees(body, { cwd: withSubmodule() });
    const conflict = { merged: false, conflicts: ["sub/s.txt"] };
    expect([error, result, treesOf(cwd)]).toEqual([undefined, [conflict, conflict, true, true], []]);
    git(join(cwd, "sub"), "gc", "--quiet", "--prune=now");
    git(cwd, "switch", "--quiet", "--recurse-submodules", "out");
    expect(["s", "t", "new"].map((name) => read(cwd, `sub/${name}.txt`))).toEqual(["both\n", "a\n", "c\n"]);
  });

  test("that was resolved loses nobody's work when the tree's first call is edited", async () => {
    const body = (word) => `${clash("echo a | tee a.txt n.txt", `echo ${word} | tee a.txt ${word}.txt`)}
      await run(b, "echo a ${word} > a.txt"); return (await merge(b, ${INTO})).merged;`;
    const { cwd, result } = await inTrees(body("v2"), { earlier: await inTrees(body("v1")) });
    expect([result, show(cwd, "a.txt"), git(cwd, "ls-tree", "--name-only", "out")]).toEqual([
      true,
      "a v2",
      "a.txt\nn.txt\nv2.txt",
    ]);
  });
});

test.each([
  ["main", 'the branch "main" is checked out in'],
  ["Main", 'the branch "Main" is checked out in', (cwd) => git(cwd, "config", "core.ignoreCase", "true")],
  ["a..b", "not a valid name"],
  ["--force", "not a valid name"],
  ["main/under", "cannot have a branch"],
  [
    "out",
    "gpg failed to sign",
    (cwd) => git(cwd, "config", "commit.gpgSign", "true") + git(cwd, "config", "gpg.program", "false"),
  ],
  [
    "out",
    "aborted by hook",
    (cwd) => {
      writeFiles(cwd, { ".git/hooks/reference-transaction": "#!/bin/sh\nexit 1" });
      chmodSync(join(cwd, ".git/hooks/reference-transaction"), 0o755);
    },
  ],
])("a merge into %s is refused with %s, and the tree keeps its work", async (into, problem, prepare) => {
  const cwd = repository();
  prepare?.(cwd);
  const body = `const tree = await workspace("w"); await run(tree, "echo work > a.txt");
    return merge(tree, { into: "${into}" })${CAUGHT};`;
  const { result, worktrees } = await inTrees(body, { cwd });
  expect([result, read(cwd, worktrees[0].path, "a.txt"), git(cwd, "branch")]).toEqual([
    has(problem),
    "work\n",
    "* main",
  ]);
});

test("a tree can be merged again and again, even where git knows no identity", async () => {
  const cwd = repository();
  git(cwd, "config", "--remove-section", "user");
  git(cwd, "config", "user.useConfigOnly", "true");
  const body = `const tree = await workspace("w");
    for (const n of [1, 2, 2]) { await run(tree, "echo " + n + " > a.txt"); await merge(tree, { into: "out", message: "v" + n }); }
    await run(tree, "echo 3 > a.txt");`;
  const { worktrees } = await inTrees(body, { cwd });
  expect([subjects(cwd), show(cwd, "a.txt"), read(cwd, worktrees[0].path, "a.txt")]).toEqual([
    ["v1", "v2"],
    "2",
    "3\n",
  ]);
});

test("a tree that goes back to its base between merges takes nothing off the branch, also on a resume", async () => {
  const body = (...names) => `const tree = await workspace("w");
    for (const name of ${JSON.stringify(names)}) {
      await run(tree, "git checkout -q --detach main; echo 1 > " + name);
      await merge(tree, ${INTO});
    }`;
  const files = ({ cwd }) => git(cwd, "ls-tree", "--name-only", "out").split("\n").slice(1);
  const first = await inTrees(body("k", "l", "m"));
  expect(files(first)).toEqual(["k", "l", "m"]);
  expect(files(await inTrees(body("k", "x", "y"), { earlier: first }))).toEqual(["k", "x", "y"]);
});

test.each([
  ["staged", "git add -A", false],
  [
    "in an earlier commit",
    "git add -A; git commit -qm All; git rm -qr --cached .env node_modules; git commit -qm Less",
    false,
  ],
  ["left alone", "git add new.txt", true],
  ["ignored, and added by force", "echo .env > .gitignore; git add -f .env", true],
])("a secret that only the checkout ignores is not merged by accident: %s", async (_how, command, lands) => {
  const cwd = repository();
  writeFiles(cwd, {
    ".gitignore": ".env\nnode_modules",
    ".worktreeinclude": ".env",
    ".env": "KEY",
    "node_modules/a": "",
  });
  const body = `const tree = await workspace("w"); await run(tree, "echo > new.txt; ${command}"); return merge(tree, ${INTO});`;
  const earlier = await inTrees(body, { cwd });
  expect(earlier.error).toEqual(lands ? undefined : expect.stringMatching(/staged or committed node_modules.*\.env/));
  await cli(cwd, "clean", "last");
  expect([(await inTrees(body, { earlier })).ok, git(cwd, "branch", "--list", "out") !== ""]).toEqual([lands, lands]);
});

test.each([
  ["staged", "git add -A", ["new.txt"]],
  ["committed", "git add -A; git commit -qm All", ["new.txt"]],
  ["ignored, and added by force", "echo .env > .gitignore; git add -f .env", [".env", ".gitignore", "new.txt"]],
])("nor is it in a patch, with or without the tree's folder: %s", async (_how, command, files) => {
  const cwd = repository();
  const given = { ".env": "KEY", "node_modules/a": "" };
  writeFiles(cwd, { ".gitignore": ".env\nnode_modules", ".worktreeinclude": ".env", ...given });
  const work = `const tree = await workspace("w"); await run(tree, "echo > new.txt; ${command}");`;
  const filesIn = (patch) => [...patch.matchAll(/^diff --git a\/(\S+)/gm)].map(([, path]) => path);
  const patchesOf = (run) => [run.result, readFileSync(join(cwd, run.worktrees[0].patchPath), "utf8")].map(filesIn);
  const earlier = await inTrees(`${work} return diff(tree);`, { cwd });
  expect(patchesOf(earlier)).toEqual([files, files]);
  await cli(cwd, "clean", "last");
  expect(patchesOf(await inTrees(`${work} await diff(tree); return diff(tree);`, { earlier }))).toEqual([files, files]);
});

describe("a resume", () => {
  const options = () => ({ cwd: repository({ "c.txt": "c\n" }), items: ["a", "b"] });

  test("reuses the steps of merged trees, and makes no folder for them", async () => {
    const earlier = await inTrees(landing(), options());
    const { cwd } = earlier;
    writeFiles(cwd, { ".git/hooks/post-checkout": `#!/bin/sh\ntouch ${cwd}/.git/made` });
    chmodSync(join(cwd, ".git/hooks/post-checkout"), 0o755);
    expect((await planResume({ resumeFromRunId: "last" }, cwd)).fresh).toEqual([]);
    const run = await inTrees(landing(), { earlier });
    expect([run.result, run.runner.prompts, existsSync(join(cwd, ".git/made"))]).toEqual(["a\nb\nc", [], false]);
    expect(subjects(cwd)).toEqual(["a", "b"]);
  });

  test("replaces merged work that it does anew, and tests the branch as it then is", async () => {
    const earlier = await inTrees(landing("1"), options());
    const run = await inTrees(landing("2"), { earlier });
    expect([run.result, run.runner.prompts.length, treesOf(run.cwd)]).toEqual(["a2\nb\nc", 2, []]);
  });

  test("merges again into a branch that was deleted", async () => {
    const earlier = await inTrees(landing(), options());
    git(earlier.cwd, "branch", "-D", "out");
    const run = await inTrees(landing(), { earlier });
    expect([run.result, subjects(run.cwd)]).toEqual(["a\nb\nc", ["a", "b"]]);
    expect(run.runner.prompts.filter((prompt) => prompt.startsWith("echo"))).toEqual([]);
  });

  test("does not bring back, through a resolved conflict, what the branch has lost", async () => {
    const body = `const tree = await workspace("w"); await run(tree, "echo b > a.txt");
      if (!(await merge(tree, ${INTO})).merged) await run(tree, "echo both > a.txt").then(() => merge(tree, ${INTO}));`;
    const cwd = repository();
    shell(cwd, "git switch -qc out; echo a | tee a.txt bad.txt; git add .; git commit -qm Bad; git switch -q main");
    const earlier = await inTrees(body, { cwd });
    git(cwd, "branch", "-D", "out");
    await inTrees(body, { earlier });
    expect([git(cwd, "ls-tree", "--name-only", "out"), show(cwd, "a.txt")]).toEqual(["a.txt", "b"]);
  });

  test("after a kill between a branch's move and its answer gives the same commit", async () => {
    const body = `const tree = await workspace("w"); await run(tree, "echo work | tee a.txt sub/s.txt"); return merge(tree, ${INTO});`;
    const earlier = await inTrees(body, { cwd: withSubmodule() });
    const record = readFileSync(pathIn(earlier, "record"), "utf8");
    writeFileSync(
      pathIn(earlier, "record"),
      record.slice(0, record.lastIndexOf("\n", record.indexOf('"merged":true')) + 1),
    );
    rmSync(pathIn(earlier, "result"));
    const run = await inTrees(body, { earlier });
    expect([run.result, run.runner.prompts, git(run.cwd, "rev-parse", "out")]).toEqual([
      earlier.result,
      [],
      earlier.result.commit,
    ]);
    expect(journalOf(run, "step_end").at(-1)).toMatchObject({ step: "merge", replayed: false });
  });
});

test.each([
  ["out", "out/mine"],
  ["out/mine", "out"],
])("no child starts for a branch that git cannot have beside %s", async (existing, into) => {
  const cwd = repository();
  git(cwd, "branch", existing);
  const run = await inTrees(`await run(await workspace("t", "HEAD", { into: "${into}" }), "true");`, { cwd });
  expect([run.error, run.totals.fresh]).toEqual([has(`cannot have a branch "${into}" beside "${existing}"`), 0]);
});
