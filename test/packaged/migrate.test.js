import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { commitAll, git, repository } from "../support/git.js";
import { scratch } from "../support/scratch.js";

const ODD = "b $(exit 1) 'c'.txt";
const project = () => repository({ "a.txt": "old\n", [ODD]: "old\n", "d.md": "old\n" });

/** Each change or fix adds a line to its file. `approves(n)` judges the nth review. */
async function migrate(cwd, options, approves = () => true) {
  const labels = [];
  const runner = {
    async run({ label, prompt, history = [], cwd: tree }, _signal, host) {
      labels.push(label);
      if (label === "review") {
        const approved = approves(labels.filter((each) => each === label).length);
        await host.submit({ calls: [{ value: { approved, reason: "It is half done." } }] });
      } else appendFileSync(join(tree, (history[0]?.prompt ?? prompt).match(/^Change (.*) as instructed/)[1]), "new\n");
      return { text: "Done." };
    },
  };
  const target = options.resumeFromRunId ? undefined : "migrate";
  return { ...(await runWorkflow({ target, cwd, runner, ...options })), labels };
}

test.each([
  ["on one line", { input: 'Add a line; files: *.txt; test: grep -q new "{file}"; true && grep -q new {file}' }],
  ["on several lines", { input: "Add a line\r\nFiles: *.txt\r\n\r\nTEST: grep -q new {file}\r\n" }],
  ["as JSON", { input: JSON.stringify({ instruction: "Add a line", files: ["*.txt"], test: "grep -q new {files}" }) }],
  ["for an inner shell", { input: `Add a line; files: *.txt; test: sh -c 'grep -q new "$@"' sh {file}` }],
  ["with items", { input: "Add a line; test: grep -q new {file}", items: ["a.txt", ODD, "a.txt"] }],
])("takes its input %s, and a path is never shell text", async (_title, options) => {
  const cwd = project();
  const { result } = await migrate(cwd, options);
  expect(result.summary).toBe("2 of 2 files landed on migrate/add-a-line, where the tests pass");
  expect(git(cwd, "show", `${result.branch}:${ODD}`)).toBe("old\nnew");
});

test.each([
  ["files: *.txt; test: true", "There is no instruction"],
  ["Add a line; files: *.txt", "There is no test command"],
  ['{ "instruction": "Add", "files": "*.txt", "test": ["npm", "test"] }', "There is no test command"],
  ["Add a line; files: a.txt; tests: true", "There is no test command"],
  ['{ "instruction": "Add", }', "not valid JSON"],
  ["Add a line; test: true", "There is no file"],
  ["Add a line; files: *.none; test: true", "No file matches *.none."],
  ["Add a line; files: a.txt; test: sh -c 'node --check {file}'", "inside a longer quoted text"],
  ['Add a line; files: a.txt; test: sh -c "node --check {file}"', "inside a longer quoted text"],
  ["Add a line; files: a.txt, b.txt; test: true", "No file matches b.txt."],
])("%j starts no child", async (input, problem) => {
  const { summary, exitCode, labels } = await migrate(project(), { input });
  expect([summary, exitCode, labels]).toEqual([expect.stringContaining(problem), 1, []]);
});

test("instructions that begin alike, or are not in Latin letters, get branches of their own", async () => {
  const cwd = project();
  const start = "Port this file to use the new";
  const branches = [];
  for (const instruction of [`${start} logger`, `${start} router`, "Переведи на vitest"])
    branches.push((await migrate(cwd, { input: `${instruction}; files: a.txt; test: true` })).result.branch);
  expect([new Set(branches).size, branches[2]]).toEqual([3, "migrate/переведи-на-vitest"]);
});

test("a file that is not committed starts no child, until it is", async () => {
  const cwd = project();
  appendFileSync(join(cwd, "new.md"), "old\n");
  const { result, labels, runId } = await migrate(cwd, { input: "Add a line; files: *.md; test: true" });
  expect(result.notLanded).toEqual([{ file: "new.md", reason: expect.stringContaining("that is committed") }]);
  expect(labels).toEqual(["change", "review"]);
  commitAll(cwd);
  const resumed = await migrate(cwd, { resumeFromRunId: runId });
  expect([resumed.result.notLanded, resumed.labels]).toEqual([[], ["change", "review"]]);
});

test("a change that the review rejects is fixed, and one that it keeps rejecting does not land", async () => {
  const input = "Add a line; files: a.txt; test: true";
  const fixed = await migrate(project(), { input }, (n) => n > 1);
  expect([fixed.ok, fixed.labels]).toEqual([true, ["change", "review", "fix", "review"]]);
  const rejected = await migrate(project(), { input }, () => false);
  expect([rejected.ok, rejected.result.notLanded]).toEqual([
    false,
    [{ file: "a.txt", reason: "The reviewer rejects the change: It is half done." }],
  ]);
});

test("fails where the files pass alone, and the branch does not", async () => {
  const { ok, result } = await migrate(project(), { input: "Add; files: *.txt; test: test $(cat *.txt | wc -l) = 3" });
  expect([ok, result.landed.length, result.testFailure]).toEqual([false, 2, "The tests exit with 1:\n"]);
});

test("a resume with more files does only those, and tests the branch with all", async () => {
  const cwd = project();
  const input = (files) => `Add a line; files: ${files}; test: for f in {file}; do grep -q new "$f" || exit 1; done`;
  const first = await migrate(cwd, { input: input("a.txt") });
  const second = await migrate(cwd, { resumeFromRunId: first.runId, input: input("a.txt d.md") });
  expect([second.summary, second.labels]).toEqual([expect.stringMatching(/^2 of 2 .* pass$/), ["change", "review"]]);
  expect(git(cwd, "diff", "--numstat", "main", second.result.branch)).toBe("1\t0\ta.txt\n1\t0\td.md");
});

test("a branch that is checked out starts no child, in a first run or a resume", async () => {
  const cwd = project();
  const input = (branch) => `Add a line; files: a.txt; test: true; branch: ${branch}`;
  const refused = { ok: false, labels: [], summary: expect.stringContaining("is checked out in") };
  expect(await migrate(cwd, { input: input("main") })).toMatchObject(refused);
  const { runId } = await migrate(cwd, { input: input("out") });
  git(cwd, "worktree", "add", "--quiet", join(scratch(), "reading"), "out");
  expect(await migrate(cwd, { resumeFromRunId: runId, redo: ["change"] })).toMatchObject(refused);
});

test("a file that fails when it is redone comes off the branch, and lands again when it passes", async () => {
  const cwd = project();
  const onBranch = () => git(cwd, "diff", "--numstat", "main", "out");
  const redo = ({ runId }, approved) =>
    migrate(cwd, { resumeFromRunId: runId, redo: ["change@a.txt"] }, () => approved);
  const first = await migrate(cwd, { input: "Add a line; files: a.txt d.md; test: true; branch: out" });
  const failed = await redo(first, false);
  expect([failed.summary, onBranch()]).toEqual([expect.stringMatching(/^1 of 2 .* pass$/), "1\t0\td.md"]);
  const passed = await redo(failed, true);
  expect([passed.ok, onBranch()]).toEqual([true, "1\t0\ta.txt\n1\t0\td.md"]);

  const reading = join(scratch(), "reading");
  git(cwd, "worktree", "add", "--quiet", reading, "out");
  appendFileSync(join(reading, "a.txt"), "mine\n");
  git(reading, "commit", "--quiet", "--all", "--message=Mine");
  git(reading, "switch", "--quiet", "--detach");
  const stuck = await redo(passed, false);
  expect([stuck.ok, stuck.summary]).toEqual([false, expect.stringContaining("still has an earlier version of a.txt")]);
  expect(git(cwd, "show", "out:a.txt")).toBe("old\nnew\nmine");
});

test("a rehearsal walks it to its end, and makes no branch", async () => {
  const cwd = project();
  const input = "Add a line; files: a.txt; test: touch ran";
  const { totals, exitCode } = await runWorkflow({ target: "migrate", cwd, input, rehearse: true });
  expect([totals.fresh, exitCode, git(cwd, "branch", "--format=%(refname)")]).toEqual([2, 0, "refs/heads/main"]);
});

test("an absolute path, which would lead a child into the checkout, starts none", async () => {
  const cwd = project();
  const { summary, labels } = await migrate(cwd, { input: "Add; test: true", items: [join(cwd, "a.txt")] });
  expect([summary, labels]).toEqual([expect.stringContaining("is an absolute path"), []]);
});
