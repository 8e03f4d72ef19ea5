// What a resume and a continuation find in a tree.
import { cpSync, existsSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { answerHandoff, planResume } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { holding, startHost } from "../support/crashes.js";
import { git, repository } from "../support/git.js";
import { RUNS } from "../support/layout.js";
import { fakeRunner, journalOf, runBody, SCRIPT, untilAborted, workflow } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { takingTurns } from "../support/taking-turns.js";
import { until } from "../support/until.js";
import { has, inTrees, read, shell, treesOf, withSubmodule } from "./support.js";

const TREE = `const tree = await workspace("w");`;
const inTree = ({ cwd, worktrees }, path) => read(cwd, worktrees[0].path, path);
const breakFragile = (broken) =>
  broken ? writeFiles(process.env.HOME, { broken: "" }) : rmSync(join(process.env.HOME, "broken"));

test("an edited call starts from the step before it, and what is undone stays under a ref", async () => {
  const state = "git status -s; git log --format=%s; cat a.txt sub/s.txt; git -C sub log --format=%s; ls -A . inner";
  const body = (word) => `${TREE}
    await run(tree, "git switch -qc mine; echo base > a.txt; git commit -qam Base; echo 1 > b.txt; git add b.txt; echo 2 > b.txt; echo s > sub/s.txt; git init -q inner");
    const before = await run(tree, ": look ${word}; git branch --show-current; ${state}");
    await run(tree, "echo ${word} | tee -a a.txt sub/s.txt ${word}.txt inner/i; git -C sub commit -qam ${word}; git commit -qam ${word}; git init -q inner-${word}");
    return before;`;
  const earlier = await inTrees(body("v1"), { cwd: withSubmodule() });
  const run = await inTrees(body("v2"), { earlier });
  expect([run.error, run.result, inTree(run, "a.txt")]).toEqual([undefined, earlier.result, "base\nv2\n"]);
  const [ref] = run.warnings[0].match(/refs\/\S+/);
  expect(git(run.cwd, "show", `${ref}:a.txt`)).toBe("base\nv1");
});

test("a fix that was reverted by hand is back for a fresh step, and at the end without one", async () => {
  const body = `${TREE} await run(tree, "echo fixed > a.txt"); return run(tree, ": look fragile; cat a.txt");`;
  breakFragile(true);
  let run = await inTrees(body);
  breakFragile(false);
  for (const fresh of [1, 0]) {
    git(join(run.cwd, run.worktrees[0].path), "checkout", ".");
    run = await inTrees(body, { earlier: run });
    expect([run.result, run.totals.fresh, inTree(run, "a.txt")]).toEqual(["fixed", fresh, "fixed\n"]);
  }
});

test("after clean, a fresh step gets its tree from the snapshot", async () => {
  const body = (more) => `${TREE} await run(tree, "echo fixed | tee a.txt sub/s.txt"); ${more}`;
  const earlier = await inTrees(body(""), { cwd: withSubmodule() });
  await cli(earlier.cwd, "clean", "last");
  const run = await inTrees(body(`return run(tree, "cat a.txt sub/s.txt");`), { earlier });
  expect([run.result, run.totals.fresh]).toEqual(["fixed\nfixed", 1]);
});

test("steps that overlapped are reused together, and undone together", async () => {
  const body = (word) =>
    `${TREE} await parallel([() => run(tree, "echo b >> b.txt"), () => run(tree, "echo ${word} >> a.txt")]);`;
  const overlapping = () => {
    let bothWrote;
    const both = new Promise((resolve) => {
      bothWrote = resolve;
    });
    const runner = fakeRunner(({ prompt, cwd }) => {
      shell(cwd, prompt);
      if (runner.running === 2) bothWrote("done");
      return both;
    });
    return runner;
  };
  const earlier = await inTrees(body("v1"), { runner: overlapping() });
  expect((await inTrees(body("v1"), { earlier })).totals.fresh).toBe(0);
  const run = await inTrees(body("v2"), { earlier });
  expect([inTree(run, "a.txt"), inTree(run, "b.txt")]).toEqual(["one\nv2\n", "b\n"]);
  expect(run.replay.rerunReasons).toMatchObject({ "its worktree is not as it found it then": 1 });
});

test("--redo with --keep-answers keeps what changed nothing, and neither an edit nor a diff", async () => {
  const body = `${TREE} await run(tree, "echo $RANDOM$RANDOM >> a.txt", "edit"); await run(tree, "cat a.txt");
    const patch = await diff(tree); await run(tree, "echo last >> a.txt"); return patch;`;
  const run = await inTrees(body, { earlier: await inTrees(body), redo: ["edit"], keepAnswers: true });
  const [, edit, ...rest] = inTree(run, "a.txt").split("\n");
  expect([run.totals.fresh, rest, run.result]).toEqual([2, ["last", ""], has(`+${edit}`)]);
});

test("a call that a kill cut short starts on the tree as the step before left it", async () => {
  const body = (last) =>
    `const workspaceHandle = await dsl.workspace("w"); return agent("${last}", { workspaceHandle });`;
  const killed = await holding(repository({ [SCRIPT]: workflow(body("hold")), "a.txt": "one\n" }), { target: SCRIPT });
  writeFiles(treesOf(killed.cwd)[0], { "a.txt": "half" });
  await killed.kill();
  const run = await inTrees(body("cat a.txt"), { earlier: killed });
  expect([run.result, treesOf(run.cwd)]).toEqual(["one", []]);
});

test("a kill that leaves a merge's mark empty does not spoil the tree", async () => {
  const body = (last) =>
    `const workspaceHandle = await dsl.workspace("w"); return agent("${last}", { workspaceHandle });`;
  const killed = await holding(repository({ [SCRIPT]: workflow(body("hold")), "a.txt": "one\n" }), { target: SCRIPT });
  shell(treesOf(killed.cwd)[0], 'echo half > a.txt; touch "$(git rev-parse --git-path MERGE_HEAD)"');
  await killed.kill();
  const run = await inTrees(body("cat a.txt"), { earlier: killed });
  expect([run.error, run.result]).toEqual([undefined, "one"]);
});

test("the operator's retry starts on the tree as the step before left it", async () => {
  let controls;
  const runner = fakeRunner((request, signal) => {
    shell(request.cwd, request.prompt);
    if (runner.prompts.length > 1) return "done";
    setImmediate(() => controls.retry(request.callId));
    return untilAborted(request, signal);
  });
  const onStart = (run) => {
    controls = run;
  };
  const run = await inTrees(`${TREE} await run(tree, "echo more >> a.txt");`, { runner, onStart });
  expect([runner.prompts.length, inTree(run, "a.txt")]).toEqual([2, "one\nmore\n"]);
});

test("--keep-answers does not keep a step whose edits were undone with another's", async () => {
  const together = () => {
    const runner = fakeRunner(async ({ prompt, cwd }, _signal, host) => {
      await host.beforeTool({ name: "bash", reads: cwd });
      shell(cwd, `touch ${prompt}`);
      // So all that has been written is in the first one's snapshot.
      if (prompt === "a") await until(() => existsSync(join(cwd, "b")));
      else await until(() => ended > 0);
      return "done";
    });
    return Object.assign(runner, { reportsTools: true });
  };
  let ended = 0;
  const onLine = ({ kind }) => (ended += kind === "agent_end");
  const body = `${TREE} await parallel(["a", "b"].map((name) => () => run(tree, name, name))); await merge(tree, { into: "out" });`;
  const earlier = await inTrees(body, { runner: together(), onLine });
  const touching = fakeRunner(({ prompt, cwd }) => shell(cwd, `touch ${prompt}; echo done`));
  await inTrees(body, { earlier, runner: touching, redo: ["a"], keepAnswers: true });
  expect(git(earlier.cwd, "diff", "--name-only", "main", "out")).toBe("a\nb");
});

test("a retry that has to wait does not undo what another step writes meanwhile", async () => {
  let controls;
  let isRetried = false;
  const runner = fakeRunner(async (request, signal, host) => {
    const write = async (name) => {
      await host.beforeTool({ name: "bash", reads: request.cwd });
      shell(request.cwd, `touch ${name}`);
    };
    if (request.prompt === "good") {
      await until(() => journalOf({ cwd, runId: controls.runId }, "agent_queued").length === 3);
      await write("good");
      void until(() => journalOf({ cwd, runId: controls.runId }, "agent_end").length === 2).then(controls.goOn);
    } else if (!isRetried) {
      await write("stuck");
      await until(() => runner.prompts.length === 2);
      isRetried = true;
      setImmediate(() => {
        controls.pause();
        controls.retry(request.callId);
      });
      return untilAborted(request, signal);
    }
    return "done";
  });
  const cwd = repository();
  const onStart = (run) => {
    controls = run;
  };
  const body = `${TREE} await Promise.all([run(tree, "stuck"), run(tree, "good")]);`;
  const run = await inTrees(body, { cwd, runner: Object.assign(runner, { reportsTools: true }), onStart });
  expect([inTree(run, "good"), run.warnings]).toEqual(["", [expect.stringContaining("starts on its old edits")]]);
});

test("a command that a kill cut short runs again from the snapshot, whatever the user has saved since", async () => {
  const began = join(scratch(), "began");
  const command = `echo more >> a.txt; [ -e ${began} ] || { touch ${began}; sleep 60; }; cat a.txt`;
  const body = `const workspaceHandle = await dsl.workspace("w");
    return (await dsl.sh({ workspaceHandle })\`${command}\`).stdout;`;
  const cwd = repository({ [SCRIPT]: workflow(body), "a.txt": "one\n", "b.txt": "" });
  const host = startHost(cwd);
  host.launch({ target: SCRIPT, trust: true });
  await until(() => existsSync(began));
  host.child.kill("SIGKILL");
  await host.exited;
  writeFiles(cwd, { "b.txt": "the user's" });
  const run = await runBody(body, { cwd, resumeFromRunId: "last", trust: true });
  const notices = journalOf(run, "log").filter(({ message }) => message.includes("b.txt"));
  expect([run.result, notices]).toEqual(["one\nmore\n", []]);
});

describe("a child that was cut short", () => {
  const body = `return agent("a", { workspaceHandle: await dsl.workspace("w"), label: "a" });`;
  const writing = (refuses) =>
    takingTurns(3, async ({ cwd, goOn }, turn, _signal, host) => {
      if (refuses && goOn) return { error: "400 invalid_request_error: Invalid `signature` in `thinking` block" };
      await host.beforeTool({ name: "bash" });
      shell(cwd, `echo ${turn} >> a.txt`);
    });
  const stopped = (source = body) =>
    runBody(source, { cwd: repository(), runner: writing(), budget: { totalTokens: 20 } });
  const goOn = (earlier, options, source = body) =>
    runBody(source, {
      cwd: earlier.cwd,
      resumeFromRunId: earlier.runId,
      runner: writing(),
      budget: { totalTokens: 99 },
      ...options,
    });
  const WHOLE = "one\n1\n2\n3\n";

  test.each([
    ["in its folder", () => {}],
    ["after clean", ({ cwd }) => cli(cwd, "clean", "last")],
  ])("goes on with its edits, %s", async (_name, meanwhile) => {
    const earlier = await stopped();
    await meanwhile(earlier);
    expect((await planResume({ resumeFromRunId: "last" }, earlier.cwd)).fresh).toMatchObject([{ afterTurn: 2 }]);
    const run = await goOn(earlier);
    expect([run.runner.taken, inTree(run, "a.txt")]).toEqual([["a 3"], WHOLE]);
  });

  test("starts afresh in a copy of the project, if its conversation names the original's tree", async () => {
    const source = `const workspaceHandle = await dsl.workspace("w");
      return agent(await agent("where", { workspaceHandle }), { workspaceHandle });`;
    const runner = writing();
    const { run } = runner;
    runner.run = async (request, ...rest) =>
      request.prompt === "where" ? { text: request.cwd } : run(request, ...rest);
    const earlier = await runBody(source, { cwd: repository(), runner, budget: { totalTokens: 20 } });
    const cwd = scratch();
    cpSync(earlier.cwd, cwd, { recursive: true });
    const copy = await goOn({ ...earlier, cwd }, {}, source);
    expect([copy.runner.taken.length, inTree(copy, "a.txt"), inTree(earlier, "a.txt")]).toEqual([
      3,
      WHOLE,
      "one\n1\n2\n",
    ]);
  });

  test("loses its edits if it is redone", async () => {
    expect(inTree(await goOn(await stopped(), { redo: ["a"] }), "a.txt")).toBe(WHOLE);
  });

  test.each([body, `return agent("a", { workspaceMode: "worktree" });`])(
    "loses them if it starts afresh after all: %s",
    async (source) => {
      const run = await goOn(await stopped(source), { runner: writing(true) }, source);
      expect([run.runner.taken.length, inTree(run, "a.txt")]).toEqual([3, WHOLE]);
    },
  );
});

test("a continuation has the tree that was approved, and so has its resume", async () => {
  const body = `${TREE} if (input) return run(tree, ": look fragile; cat a.txt b.txt");
    await run(tree, "echo approved > a.txt");
    dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", questions: [{ kind: "text", id: "q", prompt: "?" }],
      continuationArtifactRefs: [dsl.publishArtifact("patch.md", await diff(tree))] } });
    return "asked";`;
  const { cwd, runId, error } = await inTrees(body, { noOperator: false });
  expect(error).toBeUndefined();
  writeFiles(treesOf(cwd)[0], { "b.txt": "by hand" });
  breakFragile(true);
  const earlier = await inTrees(body, { cwd, ...answerHandoff(cwd, runId, ["yes"]) });
  breakFragile(false);
  expect([(await inTrees(body, { earlier })).result, treesOf(cwd).length]).toEqual(["approved\nby hand", 1]);
  await cli(cwd, "clean", "last");
  expect(treesOf(cwd)).toEqual([]);
});

test("a project that has moved takes its trees along, with their submodules and ignored files", async () => {
  const body = (more) => `${TREE} await run(tree, "echo work | tee sub/s.txt out.log"); ${more}`;
  const earlier = await inTrees(body(""), { cwd: withSubmodule({ ".gitignore": "*.log" }) });
  const cwd = join(scratch(), "moved");
  renameSync(earlier.cwd, cwd);
  const run = await inTrees(body(`return run(tree, "git -C sub status -s; cat out.log");`), { earlier, cwd });
  expect([run.result, run.warnings, treesOf(cwd)]).toEqual([
    "M s.txt\nwork",
    undefined,
    [join(cwd, run.worktrees[0].path)],
  ]);
});

test("a resume in another clone never touches the first repository", async () => {
  const body = `${TREE} await run(tree, "echo work >> a.txt"); return run(tree, ": fragile; git switch -qc made; cat a.txt");`;
  breakFragile(true);
  const earlier = await inTrees(body);
  breakFragile(false);
  const cwd = scratch();
  git(cwd, "clone", "--quiet", "--no-local", earlier.cwd, ".");
  cpSync(join(earlier.cwd, RUNS), join(cwd, RUNS), { recursive: true });
  const before = git(earlier.cwd, "for-each-ref");
  const run = await inTrees(body, { earlier, cwd });
  expect([run.result, git(cwd, "branch", "--list", "made")]).toEqual(["one\nwork", "+ made"]);
  expect([git(earlier.cwd, "for-each-ref"), inTree(earlier, "a.txt")]).toEqual([before, "one\nwork\n"]);
});

test("the plan and the summary name the steps that run again on their old edits in the main checkout", async () => {
  const body = (
    word,
  ) => `await agent(": look ${word}", { label: "study" }); await agent("echo ${word} >> a.txt", { label: "edit" });
    await agent("echo >> b.txt", { label: "next" }); await run(await workspace("w"), "echo > c.txt", "apart");`;
  const earlier = await inTrees(body("v1"));
  const { stdout } = await cli(earlier.cwd, "resume", "last", "--plan", "--redo", "edit");
  expect(stdout).toContain("Would run again on top of old edits in the main checkout: edit\n");
  await inTrees(body("v2"), { earlier });
  expect((await cli(earlier.cwd, "status", "last")).stdout).toContain("old edits in the main checkout: edit, next\n");
});

test("a tree that goes back to before a branch's first commit leaves that branch, which has moved on", async () => {
  const body = (word) => `${TREE} await run(tree, "git switch -q --orphan pages");
    return run(tree, "echo ${word} > p.txt; git add p.txt; git commit -qm ${word}; git log --format=%s");`;
  const earlier = await inTrees(body("v1"));
  const { cwd } = earlier;
  await cli(cwd, "clean", "last");
  shell(cwd, "git switch -q pages; git commit -q --allow-empty -m Mine; git switch -q main");
  expect([(await inTrees(body("v2"), { earlier })).result, git(cwd, "log", "--format=%s", "pages")]).toEqual([
    "v2",
    "Mine\nv1",
  ]);
});

test("a resume that ends in a question hands on the tree without the step that was taken out", async () => {
  const body = (more) => `${TREE} if (input) return run(tree, ": look; cat a.txt");
    await run(tree, "echo good > a.txt"); ${more}
    dsl.awaitOperator({ reason: "r", operatorHandoff: { title: "t", questions: [{ kind: "text", id: "q", prompt: "?" }],
      continuationArtifactRefs: [dsl.publishArtifact("note.md", "good")] } });`;
  const earlier = await inTrees(body('await run(tree, "echo bad > a.txt"); throw 1;'), { noOperator: false });
  const { cwd, runId } = await inTrees(body(""), { earlier, noOperator: false });
  expect((await inTrees(body(""), { cwd, ...answerHandoff(cwd, runId, ["yes"]) })).result).toBe("good");
});

test("putting back keeps a copy of the files whose rule to ignore them it undoes", async () => {
  const body = (command) => `${TREE} await run(tree, "${command}"); return run(tree, "ls . sub");`;
  const write = "touch built; for dir in . sub; do echo data >> $dir/.gitignore; echo work $dir > $dir/data; done";
  const earlier = await inTrees(body(write), { cwd: withSubmodule({ ".gitignore": "built\n" }) });
  const { result, warnings } = await inTrees(body("true"), { earlier });
  const [, copy] = warnings.join("\n").match(/What it held is in (.*)/);
  expect([read(copy, "data"), read(copy, "sub/data")]).toEqual(["work .\n", "work sub\n"]);
  expect(result).not.toMatch(/data|built/);
});
