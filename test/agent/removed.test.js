import { expect, test } from "vitest";
import { journalOf, runBody, runSource, workflow } from "../support/library.js";

const AGENT = "handoffs validate output repair outputTransport returnVia maxAnswerChars schemaMaxLength".split(" ");
const refusal = (name) => expect.stringMatching(`"${name}" was removed from \\w+\\. \\w+`);

test("a removed name is refused with what to use instead, even where its value is undefined", async () => {
  const uses = [
    ...AGENT.map((name) => [name, `agent("x", { ${name}: undefined })`]),
    ["validate", 'agent("x", { validate: () => true })'],
    ...["schema", "validate"].map((name) => [name, `dsl.fusion("q", { ${name}: undefined })`]),
    ...["memberLimits", "judgeLimits"].map((key) => ["repair", `dsl.fusion("q", { ${key}: { repair: undefined } })`]),
    ...["outputDir", "runWorkspaceDir", "publishPrimaryFile"].map((name) => [name, `dsl.${name}()`]),
    ["workflowSource", 'dsl.publishPrimaryArtifact("a", { workflowSource: "x" })'],
  ];
  const thunks = uses.map(([, code]) => `async () => { try { await ${code}; } catch (e) { return e.message; } }`);
  const run = await runBody(`return parallel([${thunks.join()}]);`);
  expect(run.result).toEqual(uses.map(([name]) => refusal(name)));
  expect(run.runner.prompts).toEqual([]);
});

test.each([
  ["outputDir", 'export const meta = { outputDir: "x" };', {}],
  ["outputDir", "", { outputDir: "x" }],
  ["answerChars", "", { budget: { answerChars: 1 } }],
  ["maxTotalAgentInvocations", "", { budget: { maxTotalAgentInvocations: 1 } }],
])("%s in meta or in a launch refuses the run", async (name, head, options) => {
  const run = runSource(head + workflow("return 1;"), options);
  expect(
    await run.then(
      ({ error }) => error,
      ({ message }) => message,
    ),
  ).toEqual(refusal(name));
});

test("a misspelt option draws one warning with the nearest name, and the call goes on", async () => {
  const run = await runBody('await agent("a", { shema: {} }); return agent("b", { shema: {}, permissionMode: "x" });');
  expect(run.result).toBe("re: b");
  const warnings = journalOf(run).filter(({ message }) => message?.includes("has no option"));
  expect(warnings).toMatchObject([{ message: expect.stringMatching(/"shema".*schema/) }]);
});
