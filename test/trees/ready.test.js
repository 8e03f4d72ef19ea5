// Where trees are, what they start with, and what keeps them.
import { chmodSync, existsSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { git, initRepository, repository } from "../support/git.js";
import { STATE } from "../support/layout.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { has, inTrees, read, shell, treesOf, withSubmodule } from "./support.js";

const alone = (command) => `return agent(${JSON.stringify(command)}, { workspaceMode: "temporary-worktree" });`;
const REFUSAL = `return workspace("w").catch((error) => error.message);`;

function addHook(cwd, body) {
  writeFiles(cwd, { ".git/hooks/post-checkout": `#!/bin/sh\n${body}\n` });
  chmodSync(join(cwd, ".git/hooks/post-checkout"), 0o755);
}

describe("a new tree", () => {
  test("is private, and outside the project, where no test runner finds it", async () => {
    const { cwd, worktrees } = await inTrees(alone("echo > b.test.js"));
    const dir = join(cwd, worktrees[0].path);
    expect([dir.startsWith(process.env.HOME), shell(cwd, "find . -name b.test.js")]).toEqual([true, ""]);
    expect(statSync(dirname(dir)).mode & 0o077).toBe(0);
  });

  test("is ready where the folder of trees lies behind a link", async () => {
    symlinkSync(scratch(), join(process.env.HOME, STATE));
    const cwd = repository({ ".gitignore": "node_modules" });
    writeFiles(cwd, { "node_modules/dep.js": "dep" });
    expect((await inTrees(alone("cat node_modules/dep.js"), { cwd })).result).toBe("dep");
  });

  test("has its own packages, whose links lead into it", async () => {
    const files = { ".gitignore": "node_modules\n", "packages/lib/index.js": "module.exports = 'whole';" };
    const cwd = repository(files);
    writeFiles(cwd, { "node_modules/dep/index.js": "dep", "packages/lib/node_modules/own.js": "own" });
    const outside = scratch({ "index.js": "module.exports = 'far';" });
    symlinkSync("../packages/lib", join(cwd, "node_modules/lib"));
    symlinkSync(join(cwd, "packages/lib"), join(cwd, "node_modules/absolute"));
    shell(cwd, `ln -sr ${outside} node_modules/far`);
    const command = `sed -i s/whole/broken/ packages/lib/index.js; echo > node_modules/dep/index.js
      cat packages/lib/node_modules/own.js; node -p '["lib", "absolute", "far"].map(require).join()'`;
    const run = await inTrees(alone(command), { cwd });
    expect([run.result, read(cwd, "node_modules/dep/index.js")]).toEqual(["ownbroken,broken,far", "dep"]);
  });

  test("has its submodules, included files and the hook's work, none of which is a change", async () => {
    const cwd = withSubmodule({
      "a.txt": "one\n",
      ".gitignore": ".env\n*.log\nconf/\n",
      ".worktreeinclude": ".env\nconf/*.key",
    });
    writeFiles(cwd, { ".env": "secret\n", "other.log": "", "conf/a.key": "key\n", "conf/b.txt": "" });
    addHook(cwd, 'echo "hook $3" > made.txt; echo hooked >> a.txt; echo > hook.log');
    const looked = await inTrees(alone("cat sub/s.txt .env conf/* made.txt; ls *.log"), { cwd });
    expect([looked.result, looked.worktrees, treesOf(cwd)]).toEqual([
      "one\nsecret\nkey\nhook 1\nhook.log",
      undefined,
      [],
    ]);
    const body = `const tree = await workspace("w"); await run(tree, "echo new > b.txt; rm .gitignore *.log");
      await merge(tree, { into: "out" }); return run(tree, "cat made.txt a.txt .env");`;
    expect((await inTrees(body, { cwd })).result).toBe("hook 1\none\nhooked\nsecret");
    expect(git(cwd, "diff", "--name-only", "main", "out")).toBe(".gitignore\nb.txt");
  });

  test("runs no hook in a rehearsal, which moves no branch and can still start a tree there", async () => {
    const cwd = repository();
    addHook(cwd, "exit 1");
    const body = `const { merged } = await merge(await workspace("w"), { into: "out" });
      return [merged, await diff(await workspace("check", "out"))];`;
    const run = await inTrees(body, { cwd, rehearse: true, runner: undefined });
    expect([run.result, git(cwd, "branch", "--list", "out"), treesOf(cwd)]).toEqual([
      [true, has("[rehearsal]")],
      "",
      [],
    ]);
  });

  test.each([
    ["the post-checkout hook failed: no disk", (cwd) => addHook(cwd, "echo no disk >&2; exit 1")],
    [
      "names .env, a link that leads outside the project",
      (cwd) => symlinkSync(join(scratch({ key: "" }), "key"), join(cwd, ".env")),
    ],
    [
      "need git 2.38 or later, and this is git 2.34.1",
      () => {
        const { PATH } = process.env;
        const bin = scratch({
          git: `#!/bin/sh\n[ "$1" = version ] && echo git version 2.34.1 || PATH='${PATH}' exec git "$@"`,
        });
        chmodSync(join(bin, "git"), 0o755);
        process.env.PATH = `${bin}:${PATH}`;
        onTestFinished(() => Object.assign(process.env, { PATH }) && undefined);
      },
    ],
  ])("is refused, and leaves nothing: %s", async (problem, prepare) => {
    const cwd = repository({ ".gitignore": ".env", ".worktreeinclude": ".env" });
    prepare(cwd);
    expect([(await inTrees(REFUSAL, { cwd })).result, treesOf(cwd)]).toEqual([has(problem), []]);
  });

  describe("and a process that an earlier step left running", () => {
    const LINGER = "cd src; (until [ -e ~/go ]; do sleep 0.02; done; touch late; touch ~/done) &>/dev/null &";
    const LOOK = "touch ~/go; until [ -e ~/done ]; do sleep 0.02; done; rm ~/go ~/done; ls src";
    const resultOf = async (body) => (await inTrees(body, { cwd: repository({ "src/b.txt": "" }) })).result;

    test("do not meet in a folder that is used again", async () => {
      const body = `await agent("${LINGER}", { isolation: "worktree" }); return run(await workspace("w"), "${LOOK}");`;
      expect(await resultOf(body)).toBe("b.txt");
    });

    test("stay together after a merge", async () => {
      const body = `const first = await workspace("first"); await run(first, "echo > a.txt; ${LINGER}");
        await merge(first, { into: "out" });
        return [await run(await workspace("second"), "${LOOK}"), await run(first, "ls src")];`;
      expect(await resultOf(body)).toEqual(["b.txt", "b.txt\nlate"]);
    });
  });

  test("in a folder that was used before has nothing left over", async () => {
    const cwd = withSubmodule({ "a.txt": "one\n", "src/b.txt": "", ".gitignore": "*.log\nnode_modules" });
    writeFiles(cwd, { "node_modules/dep.js": "dep" });
    const look = "stat -c %i src/b.txt; git status -s --ignored; ls -A . src sub; cat a.txt node_modules/* sub/s.txt";
    const body = `const first = await workspace("first"), before = await run(first, "${look}");
      await run(first, "echo two | tee a.txt sub/s.txt x.log node_modules/dep.js new.txt; mkdir src/empty");
      await merge(first, { into: "out" });
      const after = await run(await workspace("second"), "${look}");
      return [before, after, await run(first, "cat a.txt sub/s.txt new.txt")];`;
    const { result, error } = await inTrees(body, { cwd });
    expect([error, result[1], result[2]]).toEqual([undefined, result[0], "two\ntwo\ntwo"]);
  });
});

describe("work that git is slow to see", () => {
  const files = { "a.txt": "one\n", "in/a.txt": "", "out/a.txt": "" };

  test.each([
    ["a file in a submodule", "echo work > sub/new.txt", "sub/new.txt"],
    [
      "an edit in a submodule that is set to be ignored",
      "echo work > sub/s.txt",
      "sub/s.txt",
      "submodule.sub.ignore all",
    ],
    ["a commit in a submodule", "cd sub; echo work > s.txt; git commit -qam Work", "sub/s.txt"],
    ["an edit under core.ignoreStat", "echo work > a.txt", "a.txt", "core.ignoreStat true"],
    ["an edit that the index hides", "git update-index --skip-worktree a.txt; echo work > a.txt", "a.txt"],
    ["a nested repository", "git init -q inner; echo work > inner/n.txt", "inner/n.txt"],
    ["an edit outside a sparse cone", "git sparse-checkout set in; mkdir out; echo work > out/a.txt", "out/a.txt"],
    ["a file outside a sparse cone", "git sparse-checkout set in; mkdir out; echo work > out/n.txt", "out/n.txt"],
  ])("keeps its tree, and is in the patch: %s", async (_name, command, path, setting) => {
    const cwd = withSubmodule(files);
    if (setting) git(cwd, "config", ...setting.split(" "));
    const { worktrees, warnings } = await inTrees(alone(command), { cwd });
    expect([warnings, read(cwd, worktrees[0].path, path)]).toEqual([undefined, "work\n"]);
    expect(git(cwd, "apply", "--numstat", worktrees[0].patchPath).split("\t").slice(2)).toEqual([path]);
    git(cwd, "apply", worktrees[0].patchPath);
    expect(read(cwd, path)).toBe("work\n");
  });

  test("a commit that was left by a checkout keeps its tree, from prune too", async () => {
    const command = "echo work > a.txt; git commit -qam Work; git rev-parse HEAD; git checkout -q HEAD~1";
    const { cwd, result } = await inTrees(alone(command));
    expect((await cliJson(cwd, "prune", "--older-than", "1ms", "--yes")).kept).toHaveLength(1);
    const [{ refs }] = (await cliJson(cwd, "clean", "last")).removed;
    expect([git(cwd, "rev-parse", ...refs), treesOf(cwd)]).toEqual([result, []]);
  });

  test("a file in a submodule that is not checked out is named, and nothing removes it", async () => {
    const cwd = withSubmodule();
    git(cwd, "submodule", "deinit", "--quiet", "sub");
    const { worktrees, warnings } = await inTrees(alone("echo work > sub/new.txt"), { cwd });
    expect(warnings).toEqual([has("cannot see the files in sub")]);
    expect(await cli(cwd, "clean", "last")).toMatchObject({ code: 1, stdout: has("cannot see the files in sub") });
    expect(read(cwd, worktrees[0].path, "sub/new.txt")).toBe("work\n");
  });
});

test("a tree whose snapshot fails, as on a full disk, is kept with the reason, and a resume works on in it", async () => {
  const cwd = repository({ ".gitattributes": "*.bin filter=full" });
  git(cwd, "config", "filter.full.clean", "echo No space left on device >&2; false");
  git(cwd, "config", "filter.full.required", "true");
  const body = (more) => `const tree = await workspace("w"); await run(tree, "echo work > a.bin"); ${more}`;
  const earlier = await inTrees(body(""), { cwd });
  expect([earlier.ok, earlier.warnings]).toEqual([true, [has("No space left")]]);
  git(cwd, "config", "--remove-section", "filter.full");
  const { result, totals } = await inTrees(body("return diff(tree);"), { earlier });
  expect([result, totals.fresh]).toEqual([has("+work"), 0]);
});

test("clean removes the folders that caches or work keep, prints the refs, and lets prune go on", async () => {
  const cwd = initRepository(scratch({ ".gitignore": "__pycache__\n" }));
  const body = `await agent("mkdir __pycache__; echo > __pycache__/a", { workspaceMode: "temporary-worktree" });
    await run(await workspace("w"), "echo work > b.txt");`;
  await inTrees(body, { cwd });
  const [folder] = treesOf(cwd).map(dirname);
  expect(readdirSync(folder)).toHaveLength(2);
  const { stdout } = await cli(cwd, "clean", "last");
  expect([stdout, treesOf(cwd), existsSync(folder)]).toEqual([has("ignored by git: __pycache__/"), [], false]);
  expect((await cliJson(cwd, "prune", "--older-than", "1ms", "--yes")).removed).toHaveLength(1);
  const [ref] = stdout.match(/refs\/\S+/);
  expect([
    git(cwd, "show", `${ref}:b.txt`),
    git(cwd, "for-each-ref", "--format=%(refname)", "refs/pi-workflows"),
  ]).toEqual(["work", ref]);
});
