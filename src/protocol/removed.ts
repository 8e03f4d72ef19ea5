// Names that other hosts of this DSL once had. Each is refused with what to use instead.
import { fieldsOf } from "./outcome.js";

const IN_PROMPT = "Name the file in the agent's prompt, under workspaceDir().";
const SHAPED = "Use choice or schema.";
const NO_SIZE_LIMIT = "Answers have no size limit; bound a field with maxLength in a schema.";

export const REMOVED = {
  agent: {
    handoffs: "Use a schema with an array, or have the agent write a file.",
    validate: "Put the rule in a schema, or check the answer in the script.",
    output: SHAPED,
    repair: "A choice or schema call is corrected once by itself.",
    outputTransport: SHAPED,
    returnVia: SHAPED,
    maxAnswerChars: NO_SIZE_LIMIT,
    schemaMaxLength: "Use maxLength in the schema.",
  },
  fusion: {
    schema: "A panel returns text; pass it to an agent() with a schema.",
    validate: "Check the judge's text in the script.",
  },
  budget: { answerChars: NO_SIZE_LIMIT, maxTotalAgentInvocations: "Use totalAgents." },
  dsl: {
    outputDir: "Use workspaceDir().",
    runWorkspaceDir: "Use workspaceDir().",
    publishPrimaryFile: `Use publishPrimaryArtifact(name, text). ${IN_PROMPT}`,
  },
  publishPrimaryArtifact: { workflowSource: "Pass the text itself." },
  meta: { outputDir: IN_PROMPT },
  launch: { outputDir: "Use workspaceDir.", "--output-dir": "Use --workspace-dir." },
} as const;

/** The refusal for the first of `names` that was removed from `where`. */
export function removedName(where: keyof typeof REMOVED, names: readonly string[]): string | undefined {
  const table: Record<string, string> = REMOVED[where];
  const name = names.find((each) => Object.hasOwn(table, each));
  return name && `"${name}" was removed from ${where}. ${table[name]}`;
}

export function removedFromLaunch(request: unknown): string | undefined {
  const fields = fieldsOf(request);
  return removedName("launch", Object.keys(fields)) ?? removedName("budget", Object.keys(fieldsOf(fields.budget)));
}
