import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { SCRIPT, storedResult, workflow } from "../support/library.js";
import { PACKAGE_ROOT, PI, piProject } from "../support/pi.js";
import { scratch } from "../support/scratch.js";

const GUIDE = readFileSync(join(PACKAGE_ROOT, "docs/authoring.md"), "utf8");
const blocks = (language) =>
  [...GUIDE.matchAll(new RegExp(`\`\`\`${language}\\n(.*?)\`\`\``, "gs"))].map((match) => match[1]);

const WALK = workflow(`
  const verdict = () => agent("?", { label: "verdict", choice: ["other", "ship", "fix"] });
  return [
    await agent("?", { label: "summary" }),
    await verdict(), await verdict(), await verdict(),
    await agent("?", { label: "facts", schema: { type: "object" } }),
    await agent("?", { label: "list", schema: { type: "array" } }),
    await agent("?", { label: "lint src" }).catch((error) => [error.result.failureCause, error.message]),
    await agent("?", { label: "unscripted", choice: ["first", "second"] }),
  ];`);
const WALKED = [
  "Any text",
  "fix",
  "ship",
  "ship",
  { files: 3 },
  ["a", "b"],
  ["provider-error", "the model fell over"],
  "first",
];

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

describe(PI.name, () => {
  test("--answers rehearses from a file as Windows saves it, and asks no model", async () => {
    const answers = `\ufeff${blocks("json")[0].replaceAll("\n", "\r\n")}`;
    const project = await piProject({ files: { [SCRIPT]: WALK, "answers.json": answers } });
    const { end } = await project.headless(`/workflows run ${SCRIPT} --answers answers.json`);
    expect(storedResult(end)).toMatchObject({ result: WALKED, rehearsal: true });
    expect(project.model.requests).toEqual([]);
  });
});
