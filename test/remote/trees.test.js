import { createHash, randomBytes } from "node:crypto";
import { chmodSync, existsSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { startWorker } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { commitAll, git, repository } from "../support/git.js";
import { fakeRunner, journalOf, runBody, storedResult } from "../support/library.js";
import { inWorkspace, NO_VALKEY, runAway, sharedValkey } from "../support/near-workers.js";
import { scratch, writeFiles } from "../support/scratch.js";

const NEW_EACH_TIME = { once: true };
const DATED = "export GIT_AUTHOR_DATE='1000000000 +0000' GIT_COMMITTER_DATE='1000000000 +0000'";
/** All that a step can see of its tree. */
const STATE = `git status --porcelain=v2 --branch; git log --format='%H %an %s'; git ls-files --stage
git rev-parse -q --verify MERGE_HEAD || true
find . -name .git -prune -o -type l -printf '%p -> %l\\n' -o -type f -perm -100 -print | sort
find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 sha256sum`;

const stepsOf = (commands) =>
  `const said = []; for (const each of ${JSON.stringify(commands)}) said.push(await run(each)); return said;`;
const treeOf = (run) => join(run.cwd, storedResult(run).worktrees[0].path);
const warningsOf = (run) => storedResult(run).warnings ?? [];

function resultOf(run) {
  const { result, error } = storedResult(run);
  expect(error).toBeUndefined();
  return result;
}

/** Runs the commands here, and each on a new worker, in two like projects. Both must print the same. */
async function alike(make, commands) {
  const [near, far] = [scratch(), scratch()];
  const made = make();
  for (const cwd of [near, far]) git(made, "-c", `alias.copy=!cp -a . '${cwd}'`, "copy");
  const body = stepsOf(commands.map((each) => `${DATED}\n${each}`));
  const [here, away] = await Promise.all([
    runBody(inWorkspace(body), { cwd: near, trust: true }),
    runAway(body, { cwd: far, worker: NEW_EACH_TIME }),
  ]);
  expect(resultOf(away)).toEqual(resultOf(here));
  expect(new Set(journalOf(away).flatMap(({ worker }) => worker ?? [])).size).toBe(commands.length);
  return { here, away, said: resultOf(away) };
}

function withSubmodule(files) {
  const cwd = repository(files);
  git(cwd, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", repository(), "sub");
  git(join(cwd, "sub"), "config", "user.name", "Test");
  git(join(cwd, "sub"), "config", "user.email", "test@example.invalid");
  commitAll(cwd);
  return cwd;
}

describe.skipIf(NO_VALKEY)("a tree on workers", () => {
  sharedValkey();

  test("keeps unpushed commits, binaries, deletions, modes, links, odd names, staged files and a branch", async () => {
    const make = () => {
      const cwd = repository({ "gone.txt": "x", "run.sh": "x", "crlf.txt": "a\r\nb\r\n", "dir/file": "x" });
      writeFileSync(join(cwd, "data.bin"), randomBytes(5000));
      chmodSync(join(cwd, "run.sh"), 0o755);
      symlinkSync("run.sh", join(cwd, "link"));
      commitAll(cwd, "Unpushed");
      return cwd;
    };
    const { here, away, said } = await alike(make, [
      `${STATE}; git switch -qc work; rm gone.txt; printf '\\0\\377' >> data.bin; git commit -qam Mine`,
      `chmod -x run.sh; chmod +x crlf.txt; ln -sf nowhere link; rm -r dir; echo > dir; echo > $'ü "a"\\n*'
       echo staged > new; git add new; echo later >> new`,
      STATE,
    ]);
    expect(said[2]).toMatch(/branch.head work.*1 AM .* new.*Test Mine.*Test Unpushed.*link -> nowhere/s);
    const status = (run) => git(treeOf(run), "status", "--porcelain=v2", "--branch");
    expect([status(away), warningsOf(away)]).toEqual([status(here), []]);
  });

  test("keeps a half-done merge, and the branches and tags that steps make", async () => {
    const { away, here, said } = await alike(repository, [
      `git switch -qc side; echo side > a.txt; git commit -qam Side; git tag -a v2 -m Two
       git switch -q --detach main; echo own > a.txt; git commit -qam Own`,
      "git merge side > /dev/null || true; git describe side",
      `${STATE}; echo both > a.txt; git commit -qam Merged; git log -1 --format=%p | wc -w`,
    ]);
    expect([said[1], said[2]]).toEqual(["v2", expect.stringMatching(/^u UU .*\n2$/ms)]);
    expect(git(away.cwd, "show-ref", "--heads", "--tags")).toBe(git(here.cwd, "show-ref", "--heads", "--tags"));
  });

  test("has the trunk, the user's branch and its history's tags, and no other branch's commits", async () => {
    const cwd = repository();
    git(cwd, "tag", "-a", "v1", "-m", "One");
    const commits = {};
    for (const branch of ["private", "topic", "main"]) {
      git(cwd, "switch", "-qC", branch, "v1");
      writeFiles(cwd, { [branch]: branch });
      commits[branch] = commitAll(cwd, branch);
    }
    git(cwd, "switch", "-q", "topic");
    const commands = ["git diff --name-only main --; git describe --abbrev=0; git diff topic --"];
    const run = await runAway(stepsOf([...commands, `git cat-file -e ${commits.private} || echo absent`]), { cwd });
    expect(resultOf(run)).toEqual(["main\ntopic\nv1", "absent"]);
  });

  test("never moves the user's own branch, and keeps what a step put there or in a stash", async () => {
    const cwd = repository();
    const before = git(cwd, "rev-parse", "main");
    const command = "git switch -q main; echo b > a.txt; git commit -qam B; echo c > a.txt; git stash -q";
    const run = await runAway(stepsOf([command, "cat a.txt"]), { cwd });
    expect([resultOf(run)[1], git(cwd, "rev-parse", "main"), git(cwd, "diff", "HEAD")]).toEqual(["b", before, ""]);
    const kept = warningsOf(run).map((warning) => git(cwd, "show", `${warning.split(" ").at(-1)}:a.txt`));
    expect(kept).toEqual(["b", "c"]);
  });

  test("finds the user's branch where it now is, in a folder that is used again", async () => {
    const body = `const subject = () => run("git log -1 --format=%s main");
      const first = await subject();
      await dsl.sh\`git commit -q --allow-empty -m Moved\`;
      return [first, await subject()];`;
    expect(resultOf(await runAway(body, { cwd: repository() }))).toEqual([expect.not.stringMatching("Moved"), "Moved"]);
  });

  test("follows steps that change only files, whatever becomes of those", async () => {
    const { here, away } = await alike(
      () => repository({ "a.txt": "a", "b.txt": "b", "dir/file": "x" }),
      [
        "echo 1 > a.txt; rm b.txt; mkdir new; echo n > new/n; ln -s a.txt link",
        "printf a > a.txt; chmod +x a.txt; rm -r new dir link; echo > dir; mkdir link; echo > link/in",
        STATE,
      ],
    );
    const status = (run) => git(treeOf(run), "status", "--porcelain=v2", "--branch", "-uall");
    expect([status(away), existsSync(join(treeOf(away), "new")), warningsOf(away)]).toEqual([status(here), false, []]);
  });

  test("leaves a worker few caches, however many projects it has served", async () => {
    const [queue, runner] = ["many", fakeRunner()];
    const worker = await startWorker({ queue, runner, slots: 1 });
    const body = inWorkspace('return run("ls ../caches | wc -l");');
    const counts = [];
    for (let n = 0; n < 7; n++)
      counts.push(resultOf(await runBody(body, { cwd: repository(), remote: queue, trust: true, runner })));
    await worker.stop();
    expect(counts.map(Number)).toEqual([1, 2, 3, 4, 5, 5, 5]);
  });

  test("works from a shallow clone, which stays as deep as it was", async () => {
    const make = () => {
      const [origin, cwd] = [repository(), scratch()];
      for (const message of ["Two", "Three"]) commitAll(origin, message);
      git(cwd, "clone", "-q", "--depth=2", "-c", "user.name=T", "-c", "user.email=t@t", `file://${origin}`, ".");
      return cwd;
    };
    const commands = ["echo b > b; git add b; git commit -qm Four", "git log --format=%s; git diff --stat origin/main"];
    const { away, said } = await alike(make, commands);
    expect(said[1]).toMatch(/^Four\nThree\nTwo\n b /);
    expect(git(away.cwd, "fsck", "--no-dangling")).toBe("");
  });

  test("works from a partial clone, and downloads none of its history", async () => {
    const [origin, cwd] = [repository(), scratch()];
    for (const text of ["two", "three"]) {
      writeFiles(origin, { "a.txt": text });
      commitAll(origin, text);
    }
    git(origin, "config", "uploadpack.allowFilter", "true");
    git(cwd, "clone", "-q", "--filter=blob:none", `file://${origin}`, ".");
    const body = `return [await run("cat a.txt; echo > b"), await run("cat a.txt", await dsl.workspace("old", "HEAD~"))];`;
    expect(resultOf(await runAway(body, { cwd }))).toEqual(["three", "two"]);
    expect(git(cwd, "rev-list", "--objects", "--missing=print", "HEAD").match(/^\?/gm)).toHaveLength(1);
  });

  test("carries 20 MB each way, and leaves nothing in the server", async ({ valkey }) => {
    const [cwd, data] = [repository(), randomBytes(20e6)];
    git(cwd, "config", "core.compression", "0");
    writeFileSync(join(cwd, "in.bin"), data);
    commitAll(cwd);
    const run = await runAway(stepsOf(["head -c 20000000 /dev/urandom > out.bin; sha256sum in.bin out.bin"]), { cwd });
    const sums = [data, readFileSync(join(treeOf(run), "out.bin"))].map((bytes) =>
      createHash("sha256").update(bytes).digest("hex"),
    );
    expect(resultOf(run)[0].match(/\w{64}/g)).toEqual(sums);
    expect(valkey.keys().filter((key) => Number(valkey.cli("memory", "usage", key)) > 1e5)).toEqual([]);
  });

  test("keeps the work in submodules and nested repositories, also through git's pruning", async () => {
    const { away, said } = await alike(withSubmodule, [
      `(cd sub; echo two >> a.txt; git commit -qam Inner; echo loose > loose)
       git init -qb main nest; cd nest; echo n > n; git add n; git -c user.name=N -c user.email=n@n commit -qm Nested; echo m > m`,
      `for each in . sub nest; do (cd $each; ${STATE}); done`,
    ]);
    expect(said[1]).toMatch(/Test Inner.*loose.*N Nested/s);
    const tree = treeOf(away);
    for (const home of [".", "sub"]) git(join(away.cwd, home), "gc", "--quiet", "--prune=now");
    const subjects = ["sub", "nest"].map((inner) => git(join(tree, inner), "log", "-1", "--format=%s"));
    expect(subjects).toEqual(["Inner", "Nested"]);
  });

  test("lets readers work beside a writer, and writers take turns", async () => {
    const marks = scratch();
    const meet = (own, other) => `touch ${marks}/${own}; until [ -e ${marks}/${other} ]; do sleep 0.05; done`;
    const body = `const read = (command) => agent(command, { workspaceHandle: w, readOnly: true });
      const [, seen] = await Promise.all([run("${meet("w", "r")}; echo 0 >> log"), read("${meet("r", "w")}; cat a.txt")]);
      await Promise.all([1, 2, 3].map((n) => run("echo " + n + " >> log")));
      return [seen.trim(), (await read("sort log")).trim()];`;
    const run = await runAway(body, { cwd: repository(), worker: { slots: 3 } });
    expect([resultOf(run), warningsOf(run)]).toEqual([["one", "0\n1\n2\n3"], []]);
  });

  test("shows nothing of another tree in a folder that is used again", async () => {
    const look = `pwd -P | rev; ${STATE}; git stash list; git config --get mine.key || true; ls -A; ls .git/hooks || true`;
    const mess = `echo x > built.log; echo y > loose; echo z >> a.txt; git stash -q; git config mine.key 1; mkdir empty
      mkdir -p .git/hooks ro/in; touch .git/hooks/pre-commit ro/in/f.log; chmod 500 ro/in; echo w >> a.txt`;
    const body = `const first = await run(${JSON.stringify(look)}); await run(${JSON.stringify(mess)});
      return [first, await run(${JSON.stringify(look)}, await dsl.workspace("other", "HEAD"))];`;
    const cwd = repository({ "a.txt": "one\n", ".gitignore": "*.log\n" });
    const [first, second] = resultOf(await runAway(body, { cwd }));
    expect(second).toBe(first);
  });

  test("keeps what is edited on the host: between steps it is sent, and during one it is put aside", async () => {
    const cwd = repository({ "a.txt": "one\n", ".gitignore": "*.log\n" });
    const tree = () => git(cwd, "worktree", "list", "--porcelain").match(/(?<=\nworktree ).*/)[0];
    const answer = ({ prompt, cwd: at }) => {
      writeFiles(tree(), { "a.txt": prompt, "x.log": prompt, "other.log": prompt });
      if (prompt === "during") writeFiles(at, { "a.txt": "worker", "x.log": "worker" });
      return "ok";
    };
    const body = `await run("true"); await agent("between"); const sent = await run("cat a.txt; ls *.log 2>/dev/null || true");
      await agent("during", { workspaceHandle: w }); return [sent, await run("cat a.txt *.log")];`;
    const run = await runAway(body, { cwd, answer });
    expect(resultOf(run)).toEqual(["between", "workerworker"]);
    expect(warningsOf(run)[0]).toBe("Workers are not sent other.log, x.log, which git ignores. Add --send-ignored.");
    const [ref, copy] = warningsOf(run)
      .slice(1)
      .map((warning) => warning.split(" ").at(-1));
    expect([git(cwd, "show", `${ref}:a.txt`), readFileSync(join(copy, "x.log"), "utf8")]).toEqual(["during", "during"]);
  });

  test.for([
    ["lfs", "Git LFS"],
    ["git-crypt", 'git\'s filter "git-crypt"'],
  ])("is refused by name if files go through the filter %s", async ([filter, name]) => {
    const cwd = repository({ "big.bin": "real", ".gitattributes": `*.big filter=${filter}\n` });
    for (const way of ["clean", "smudge"]) git(cwd, "config", `filter.${filter}.${way}`, "tr a-z n-za-m");
    const run = await runAway(stepsOf(["echo real > new.big", "cat new.big"]), { cwd });
    expect(storedResult(run).error).toContain(`go through ${name}: new.big. Use --remote off.`);
  });

  describe("files that git ignores", () => {
    const project = () => {
      const cwd = repository({ ".gitignore": ".env\nnode_modules\ndist\n*.log\n", ".worktreeinclude": ".env\n" });
      writeFiles(cwd, { ".env": "SECRET", "node_modules/p": "p", "dist/old": "old" });
      return cwd;
    };

    test("stay on the host, but for those that --send-ignored sends to each step", async () => {
      const body = stepsOf(["LC_ALL=C ls -A; cat .env || true", "echo mine > .env", "cat .env || true"]);
      const plain = await runAway(body, { cwd: project() });
      expect(resultOf(plain)).toEqual([".git\n.gitignore\n.worktreeinclude", "", ""]);
      expect(warningsOf(plain)).toEqual([
        "Workers are not sent .env, which git ignores. Add --send-ignored.",
        expect.stringContaining("what one made of .env"),
      ]);
      const sent = await runAway(body, { cwd: project(), sendIgnored: true });
      expect(resultOf(sent)).toEqual([".env\n.git\n.gitignore\n.worktreeinclude\nSECRET", "", "SECRET"]);
      expect(warningsOf(sent)).toEqual([expect.stringContaining("what one changed in .env")]);
    });

    test("are sent as they are at a resume, and not at all once they are no longer included", async () => {
      const cwd = repository({ ".gitignore": "*.env\n" });
      writeFiles(cwd, { "test.env": "old", "production.env": "SECRET", ".worktreeinclude": "*.env" });
      const body = 'await run("touch work"); return run("cat *.env");';
      const earlier = await runAway(body, { cwd });
      writeFiles(cwd, { "test.env": "new", ".worktreeinclude": "test.env" });
      const run = await runAway(body, { cwd, resumeFromRunId: earlier.runId, sendIgnored: true });
      expect([earlier.ok, run.result]).toEqual([false, "new"]);
    });

    test("are put aside if a person left them in the host's folder, and a step drops their rule", async () => {
      const cwd = project();
      const tree = () => git(cwd, "worktree", "list", "--porcelain").match(/(?<=\nworktree ).*/)[0];
      const answer = () => writeFiles(tree(), { "notes.log": "mine" }) ?? "ok";
      const body = 'await run("true"); await agent("note"); await run("git rm -q .gitignore");';
      const ref = warningsOf(await runAway(body, { cwd, answer }))
        .at(-1)
        .split(" ")
        .at(-1);
      expect(git(cwd, "show", `${ref}:notes.log`)).toBe("mine");
    });

    test("go with the tree if steps made them", async () => {
      const show = `${STATE}; find dist -type d | sort; stat -c '%Y %a' dist/a`;
      const { away, said } = await alike(
        () => repository({ ".gitignore": "dist\n*.log\n" }),
        [
          `mkdir -p dist/empty dist/d said; seq 400000 > dist/a; touch -d @5000 dist/a dist/none dist/d/f; chmod 750 dist/a
           ln -s a dist/l; echo 1 > said/x.log; echo 2 > y.log`,
          `${show}; rm -r dist/d dist/none; echo > dist/d; mkdir dist/none; echo 3 > y.log; echo dist > .gitignore`,
          `${show}; cat y.log`,
        ],
      );
      expect([said[2], warningsOf(away)]).toEqual([expect.stringMatching(/dist\/empty.*5000 750\n3$/s), []]);
    });

    test("name the folder that they are in now", async () => {
      const commands = [
        'mkdir dist; echo "cat $PWD/dist/link" > dist/run; ln -s "$PWD/a.txt" dist/link',
        "echo two > a.txt; sh dist/run",
      ];
      const run = await runAway(stepsOf(commands), { cwd: project(), worker: NEW_EACH_TIME });
      expect(resultOf(run)[1]).toBe("two");
      expect(readFileSync(join(treeOf(run), "dist/run"), "utf8")).toBe(`cat ${treeOf(run)}/dist/link\n`);
    });

    test("are named if they are too large, and then no later step finds them", async () => {
      const commands = ["mkdir dist; truncate -s 40M dist/big; echo > small.log", "ls"];
      const run = await runAway(stepsOf(commands), { cwd: repository({ ".gitignore": "dist\n*.log\n" }) });
      expect(resultOf(run)[1]).toBe("small.log");
      expect(warningsOf(run)).toEqual([expect.stringMatching(/^Later steps will not find dist: .* 32 MiB/)]);
    });

    test("and the hook's work are not put in the host's folder until a step runs there", async () => {
      const cwd = project();
      const hook = "#!/bin/sh\necho hook >> hook.log; echo hook > generated\n";
      writeFiles(cwd, { ".git/hooks/post-checkout": hook });
      chmodSync(join(cwd, ".git/hooks/post-checkout"), 0o755);
      const first = 'await run("echo work > work; mkdir dist; echo built > dist/b");';
      const away = await runAway(`${first} throw new Error("halt");`, { cwd });
      const has = (path) => existsSync(join(treeOf(away), path));
      expect(["work", "dist/b", "node_modules", "hook.log"].map(has)).toEqual([true, true, false, false]);
      expect(warningsOf(away)).toContainEqual(expect.stringContaining("post-checkout"));
      const rest = `await run("true"); return [await run("cat work dist/b hook.log generated node_modules/p .env"), await dsl.diff(w)];`;
      const here = await runBody(inWorkspace(first + rest), {
        cwd,
        resumeFromRunId: away.runId,
        remote: "off",
        trust: true,
      });
      const [files, patch] = resultOf(here);
      expect([files, patch.match(/^\+\+\+.*/gm)]).toEqual(["work\nbuilt\nhook\nhook\npSECRET", ["+++ b/work"]]);
    });
  });

  describe("the set-up", () => {
    const project = () => repository({ "package-lock.json": "1", ".gitignore": "node_modules\ndist\n*.log\n" });

    test("runs once for each state of the lock file, and no step spoils it for another tree", async () => {
      const log = join(scratch(), "log");
      const setup = `cat package-lock.json >> ${log}; mkdir node_modules; cp package-lock.json node_modules/v; echo > litter`;
      const body = `const others = []; for (const name of "abc") others.push(await dsl.workspace(name, "HEAD"));
        const said = await Promise.all(others.map((each) => run("cat node_modules/v; echo spoilt > node_modules/v", each)));
        said.push(await run("cat node_modules/v; printf 2 > package-lock.json; echo > own.log"), await run("cat node_modules/v"));
        const last = await dsl.workspace("last", "HEAD");
        await run("printf 2 > package-lock.json", last);
        return [...said, await run("ls", last), await run("ls; git status --short")];`;
      const run = await runAway(body, { cwd: project(), worker: { setup, slots: 2 } });
      expect(resultOf(run)).toEqual([
        ...["1", "1", "1", "1", "2"],
        "node_modules\npackage-lock.json",
        "node_modules\nown.log\npackage-lock.json\n M package-lock.json",
      ]);
      expect([readFileSync(log, "utf8"), existsSync(join(treeOf(run), "node_modules"))]).toEqual(["12", false]);
    });

    test("has a warning where a step changes its build", async () => {
      const worker = { setup: "mkdir dist node_modules; echo 1 > dist/a" };
      const run = await runAway(stepsOf(["echo 2 > dist/a; touch node_modules/cache"]), { cwd: project(), worker });
      expect(warningsOf(run)).toEqual([expect.stringContaining("what one changed in dist: that came from --setup")]);
    });

    test("is named, with its worker and its words, when it fails", async () => {
      const setup = "echo no such package >&2; exit 7";
      const run = await runAway(stepsOf(["true"]), { cwd: project(), worker: { setup } });
      const said = `On the worker w0: its set-up, \`${setup}\`, exited with code 7: no such package`;
      expect(storedResult(run).error).toContain(said);
    });
  });
});
