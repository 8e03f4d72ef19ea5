// What a script can use: the DSL's methods, the names that were removed, and what the sandbox lacks.
import { fieldsOf } from "../common/text.js";

/** `opaque` covers a model's text, the input and what the host supplies; a `ref` is a published artifact. */
export type Gives = "opaque" | "ref" | "list" | "child" | "command" | "void";

interface Method {
  gives: Gives;
  promise?: true;
  /** The position of the argument that takes a prompt or other free text. */
  text?: number;
  /** Not for `orchestration-only` scripts. */
  touchesHost?: true;
  /** It is a global in Claude Code's dialect too. */
  claude?: true;
  /** The method only asks for the kind of step that has its name. These are the names of its arguments. */
  step?: string[];
}

export const METHODS = new Map<string, Method>([
  ["agent", { gives: "opaque", promise: true, text: 0, claude: true }],
  ["fusion", { gives: "opaque", promise: true, text: 0 }],
  ["parallel", { gives: "list", promise: true, claude: true }],
  ["pipeline", { gives: "list", promise: true, claude: true }],
  ["workflow", { gives: "opaque", promise: true, claude: true }],
  ["invokeWorkflow", { gives: "child", promise: true }],
  ["promptFile", { gives: "opaque", promise: true, touchesHost: true }],
  ["sh", { gives: "command", promise: true, touchesHost: true, claude: true }],
  ["glob", { gives: "list", promise: true, touchesHost: true, claude: true, step: ["patterns", "options"] }],
  ["readFile", { gives: "opaque", promise: true, touchesHost: true, claude: true, step: ["path", "options"] }],
  ["workspace", { gives: "opaque", promise: true, touchesHost: true, claude: true, step: ["label", "ref", "options"] }],
  ["diff", { gives: "opaque", promise: true, touchesHost: true, claude: true, step: ["workspaceHandle"] }],
  ["merge", { gives: "opaque", promise: true, touchesHost: true, claude: true, step: ["workspaceHandle", "options"] }],
  ["ask", { gives: "opaque", promise: true, text: 0, claude: true, step: ["question", "options"] }],
  ["items", { gives: "list" }],
  ["phase", { gives: "void", claude: true }],
  ["log", { gives: "void", text: 0, claude: true }],
  ["now", { gives: "opaque", touchesHost: true }],
  ["random", { gives: "opaque", touchesHost: true }],
  ["projectRoot", { gives: "opaque", touchesHost: true }],
  ["workspaceDir", { gives: "opaque", touchesHost: true }],
  ["publishArtifact", { gives: "ref", text: 1 }],
  ["publishPrimaryArtifact", { gives: "ref", text: 1 }],
  ["consumeTextArtifact", { gives: "opaque", touchesHost: true }],
  ["continuationArtifacts", { gives: "list", touchesHost: true }],
  ["awaitOperator", { gives: "void" }],
]);

export const CLAUDE_METHODS = [...METHODS].flatMap(([name, { claude }]) => (claude ? name : []));

const IN_PROMPT = "Name the file in the agent's prompt, under workspaceDir().";
const SHAPED = "Use choice or schema.";
const NO_SIZE_LIMIT = "Answers have no size limit; bound a field with maxLength in a schema.";

/** Names that other hosts of this DSL once had. Each is refused with what to use instead. */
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

const LEGACY_STATICS = "$1 $2 $3 $4 $5 $6 $7 $8 $9 $_ $& $+ $` $' input lastMatch lastParen leftContext rightContext";

/** What Node's built-ins have and the sandbox's lack. Reading one of these throws, and the checker says so beforehand. */
export const LACKING = {
  RegExp: {
    members: LEGACY_STATICS.split(" "),
    instead: "Keep the result of match() or exec(), and read its groups",
  },
  crypto: {
    members: ["subtle", "createHash", "createHmac", "randomBytes", "randomInt"],
    instead: 'It has only randomUUID() and getRandomValues(); the rest of "node:crypto" needs full access',
  },
};

export function lackingMessage(owner: keyof typeof LACKING, member: string): string {
  return `The sandbox has no ${owner}.${member}. ${LACKING[owner].instead}.`;
}

export const PHASE_HAS_NO_BODY =
  "phase() takes only a title, and would never call this function. Put its code after the call.";
