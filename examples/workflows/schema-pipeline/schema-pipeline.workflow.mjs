export const meta = {
  name: "schema-pipeline",
  description: "Example: find suspected bugs as data, then let a fresh agent try to refute each.",
};

const SUSPECTS = {
  type: "array",
  items: {
    type: "object",
    required: ["file", "line", "claim"],
    properties: { file: { type: "string" }, line: { type: "integer", minimum: 1 }, claim: { type: "string" } },
  },
};
const VERDICT = {
  type: "object",
  required: ["real", "evidence"],
  properties: { real: { type: "boolean" }, evidence: { type: "string" } },
};

export default async function run({ agent, pipeline }, input = "this project") {
  const suspects = await agent(`Find likely bugs in ${input}. Each claim names an input and what goes wrong with it.`, {
    label: "find",
    schema: SUSPECTS,
    readOnly: true,
  });
  const judged = await pipeline(
    suspects,
    async (suspect) => {
      const prompt = `Try to refute this bug from the code and its callers. Quote what decides it.\n${JSON.stringify(suspect)}`;
      return { ...suspect, ...(await agent(prompt, { label: "verify", schema: VERDICT, readOnly: true })) };
    },
    async (bug) => {
      if (!bug.real) return null;
      const prompt = `Describe the smallest fix for this bug, and a test for it.\n${JSON.stringify(bug)}`;
      return { ...bug, fix: await agent(prompt, { label: "propose", readOnly: true }) };
    },
  );
  const bugs = judged.filter(Boolean);
  return { summary: `${bugs.length} of ${suspects.length} confirmed`, bugs };
}
