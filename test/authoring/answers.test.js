import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { SCRIPT, workflow } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { blocks, WALK, WALKED } from "./guide.js";

const rehearse = (source, options) => runWorkflow({ cwd: scratch({ [SCRIPT]: source }), target: SCRIPT, ...options });

test("the guide's answers walk a script without Pi, as a rehearsal", async () => {
  const run = await rehearse(WALK, { answers: JSON.parse(blocks("json")[0]) });
  expect(run).toMatchObject({ result: WALKED, rehearsal: true, totals: { lost: 1 } });
  expect(run.warnings).toBeUndefined();
});

test("the guide's test passes on the guide's script", async () => {
  const [script, example] = blocks("js");
  const cwd = scratch({ ".locus-pi/workflows/ship.workflow.mjs": script });
  const bodies = [];
  const define = new Function("runWorkflow", "expect", "test", example.replace(/^import .*/gm, ""));
  define(
    (options) => runWorkflow({ ...options, cwd }),
    expect,
    (_, body) => bodies.push(body),
  );
  expect(bodies).toHaveLength(1);
  await bodies[0]();
});

test("a scripted answer must fit its call, and a label that nothing used is reported", async () => {
  const source = workflow(`return agent("?", { label: "verdict", choice: ["a", "b"] });`);
  expect((await rehearse(source, { answers: { verdict: "c" } })).error).toMatch(/not one of the choices/);
  expect(await rehearse(source, { answers: { verdikt: "b" } })).toMatchObject({
    result: "a",
    warnings: [expect.stringMatching(/"verdikt".*Did you mean "verdict"/)],
  });
  await expect(rehearse(source, { answers: ["b"] })).rejects.toThrow(/keys are labels/);
  await expect(rehearse(source, { answers: { verdict: [] } })).rejects.toThrow(/empty list/);
});

test("the most specific key answers, in whatever order the keys were written", async () => {
  const source = workflow(`return parallel(["a", "lint a", "lint b"].map((label) => () => agent("?", { label })));`);
  const answers = { "*": "any", "lint *": "lint", "lint b": "exact" };
  expect((await rehearse(source, { answers })).result).toEqual(["any", "lint", "exact"]);
});

test("label@key answers one branch, of a call, a command or a question", async () => {
  const source = workflow(`const keys = ["a.js", "src/b.js", "src/c.js", "d.js"];
    return parallel(keys.map(() => async () =>
      [await agent("?", { label: "l" }), (await dsl.sh({ label: "l" })\`true\`).stdout, await dsl.ask("?", { label: "l" })].join()
    ), { keys });`);
  const answers = { l: "any", "l@src/*": "src", "l@src/c.js": "c", "l@a.js": ["1", "2", "3"], "l@e.js": "none" };
  const run = await rehearse(source, { answers, noOperator: false, trust: true });
  expect(run.result).toEqual(["1,2,3", "src,src,src", "c,c,c", "any,any,any"]);
  expect(run.warnings).toEqual([expect.stringContaining('"l@e.js"')]);
});

test("a result lists its calls with their own prompts, in sessions and saved children, and after a resume", async () => {
  const cwd = scratch({
    "child.mjs": workflow('return agent("inner", { label: "in" });'),
    [SCRIPT]: workflow(`phase("p");
      await agent("first", { label: "one", session: "s" });
      await agent("second", { label: "two", session: "s" });
      await dsl.ask("no call");
      await parallel([() => agent("forked", { label: "three", fork: "s" })], { keys: ["k"] });
      await dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "c", keys: ["c"] });
      return agent("falls", { label: "bad" }).catch(() => "caught");`),
  });
  const answers = { one: "1", two: "2", three: "3", "in@c": "4", bad: { error: "fell" } };
  const run = await runWorkflow({ cwd, target: SCRIPT, answers, noOperator: false });
  const made = [
    { label: "one", phase: "p", prompt: "first", answer: "1", status: "completed" },
    { label: "two", prompt: "second", answer: "2" },
    { label: "three", key: "k", prompt: "forked", answer: "3" },
    { label: "in", key: "c", prompt: "inner", answer: "4" },
    { label: "bad", prompt: "falls", status: "failed" },
  ];
  expect(await run.calls()).toMatchObject(made);
  expect(structuredClone(run)).toEqual(run);
  const again = await (await runWorkflow({ cwd, resumeFromRunId: run.runId, rehearse: true })).calls();
  expect(again).toMatchObject(made);
  expect(again.map(({ replayed }) => replayed)).toEqual([true, true, true, true, false]);
});
