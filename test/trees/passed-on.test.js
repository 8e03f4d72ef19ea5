// Trees whose work passes to another script, or outlasts its own.
import { join } from "node:path";
import { expect, test } from "vitest";
import { git, repository } from "../support/git.js";
import { workflow } from "../support/library.js";
import { writeFiles } from "../support/scratch.js";
import { has, inTrees, read } from "./support.js";

const invoke = (input) =>
  `(await dsl.invokeWorkflow({ scriptPath: "kid.workflow.mjs", key: "k", keys: ["k"], input: ${input} })).result`;

test.each([
  ["a saved child's in its parent", "return own;", `await merge(${invoke('"go"')}, { into: "out" });`],
  ["a parent's in its saved child", "return dsl.diff(input);", `${invoke("tree")};`],
])("a handle never names another tree: %s", async (_title, ofChild, ofParent) => {
  const cwd = repository({ "kid.workflow.mjs": workflow(`const own = await dsl.workspace("own"); ${ofChild}`) });
  const run = await inTrees(`const tree = await workspace("t"); await run(tree, "touch junk"); ${ofParent}`, { cwd });
  expect([run.error, git(cwd, "branch", "--list", "out")]).toEqual([has("merge() it and pass the branch"), ""]);
});

/** Asks, has a file added by hand, and gives a function that answers. Only the answer "good" completes. */
async function handedOff(afterAnswer) {
  const body = `const tree = await workspace("t");
    if (!input) {
      await run(tree, "touch draft");
      dsl.awaitOperator({ reason: "look", operatorHandoff: { title: "Look",
        questions: [{ id: "q", kind: "text", prompt: "Which?" }], continuationArtifactRefs: [dsl.publishArtifact("a.md", "a")] } });
      return "asked";
    }
    if (input === "early") throw new Error("failed");
    ${afterAnswer}
    if (input !== "good") throw new Error("failed");
    await merge(tree, { into: "out" });`;
  const { cwd, runId, operatorHandoff, worktrees } = await inTrees(body, {
    cwd: repository({ ".gitignore": "*.log" }),
    noOperator: false,
  });
  const edit = (name) => writeFiles(join(cwd, worktrees[0].path), { [name]: "" });
  edit("hand");
  const continuation = { originRunId: runId, artifactRefs: operatorHandoff.continuationArtifactRefs };
  const answer = (input) => inTrees(body, { cwd, input, continuation });
  return { answer, edit, landed: () => git(cwd, "diff", "--name-only", "main", "out").split("\n") };
}

test.each([
  ["was left in the tree", `await run(tree, "touch " + input);`],
  ["was merged", `await run(tree, "touch " + input); await merge(tree, { into: "out" });`],
])("answering again keeps edits by hand, and drops the failed answer's work that %s", async (_title, steps) => {
  const { answer, landed } = await handedOff(steps);
  for (const input of ["bad", "early", "good"]) expect((await answer(input)).ok).toBe(input === "good");
  expect(landed()).toEqual(["draft", "good", "hand"]);
});

test("edits by hand count while failed answers have left only ignored files", async () => {
  const { answer, edit, landed } = await handedOff(`await run(tree, "touch " + input + ".log");`);
  await answer("bad");
  edit("later");
  await answer("good");
  expect(landed()).toEqual(["draft", "hand", "later"]);
});

test("a call's tree stays for a new ignored file beside an included one, and not for that one alone", async () => {
  const cwd = repository({ ".gitignore": "data/", ".worktreeinclude": "data/seed" });
  writeFiles(cwd, { "data/seed": "" });
  const body = `for (const command of ["cat data/seed", "printf dear > data/report"]) await agent(command, { isolation: "worktree" });`;
  const { worktrees } = await inTrees(body, { cwd });
  expect(worktrees.map(({ path, ignored }) => [ignored, read(cwd, path, "data/report")])).toEqual([
    [["data/report"], "dear"],
  ]);
});

test("a tree is merged although a step has put a link on the way to an included file", async () => {
  const cwd = repository({ ".gitignore": "local.json", ".worktreeinclude": "local.json", "config/a": "" });
  writeFiles(cwd, { "config/local.json": "" });
  const body = `const tree = await workspace("t"); await run(tree, "git mv config settings; ln -s settings config");
    return (await merge(tree, { into: "out" })).merged;`;
  const { result, error } = await inTrees(body, { cwd });
  expect(result, error).toBe(true);
});
