// The options of agent(), fusion() and invokeWorkflow().
import * as z from "zod";
import { artifactName, filledText, json, label, positiveInt, text } from "../common/validate.js";
import { BadRestriction, RESTRICTING_OPTIONS, type Restrictions, readRestrictions } from "./restrictions.js";

export const THINKING_LEVELS = ["off", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Thinking = (typeof THINKING_LEVELS)[number];

const flag = z.boolean("must be true or false");
const distinct = (values: unknown[]) => new Set(values).size === values.length;
const mode = z.enum(["tool-free", "agent"]);
const limits = { timeoutMs: positiveInt, maxTurns: positiveInt, attempts: positiveInt };

const agentFields = z
  .object(
    {
      label: text,
      title: label,
      phase: text,
      artifact: artifactName,
      agent: filledText,
      model: filledText,
      modelRole: filledText,
      requireModelRole: flag,
      thinking: z.enum(THINKING_LEVELS),
      attempts: positiveInt,
      workspaceMode: z.enum(["project", "worktree", "temporary-worktree"]),
      workspaceHandle: filledText,
      cwd: filledText,
      session: filledText,
      fork: filledText,
      ask: flag,
      choice: z
        .array(filledText, "must be a list")
        .min(2, "needs two or more members")
        .refine(distinct, "repeats a member"),
      choiceFallback: text,
      schema: z.unknown(),
      result: z.literal("report", 'must be "report"'),
    },
    "options must be an object",
  )
  .partial();

export type AgentOptions = z.infer<typeof agentFields>;
export type WorkspaceMode = NonNullable<AgentOptions["workspaceMode"]>;

const PLAIN_OPTIONS = Object.keys(agentFields.shape);
export const AGENT_OPTION_NAMES = [...PLAIN_OPTIONS, ...RESTRICTING_OPTIONS];

export function workspaceModeOf({ workspaceHandle, workspaceMode }: AgentOptions): WorkspaceMode | undefined {
  return workspaceHandle === undefined ? workspaceMode : "worktree";
}

function conflict(options: AgentOptions): string | undefined {
  const { choice, choiceFallback, schema, result, attempts = 1 } = options;
  if ([choice, schema, result].filter((shape) => shape !== undefined).length > 1)
    return "give only one of choice, schema and result";
  if (choiceFallback !== undefined && !choice?.includes(choiceFallback))
    return "choiceFallback must be a member of choice";
  if (attempts > 1 && (workspaceModeOf(options) ?? "project") !== "project")
    return "attempts must be 1 in a worktree, where a second would meet the first's changes";
  return undefined;
}

export const agentOptionsSchema = agentFields.superRefine((options, context) => {
  const problem = conflict(options);
  if (problem) context.addIssue(problem);
});

/** Parts a call's restrictions from its other options, which are yet to be checked. Throws a `BadRestriction`. */
export function splitOptions(given: Record<string, unknown>): [Restrictions, Record<string, unknown>] {
  // This value of `sandbox` is only another name for a `workspaceMode`, which wins over it.
  const fields =
    given.sandbox === "workspace-write"
      ? { ...given, sandbox: undefined, workspaceMode: given.workspaceMode || "worktree" }
      : given;
  const [restrictions, { agentType, ...rest }] = readRestrictions(fields, [...PLAIN_OPTIONS, "agentType", "effort"]);
  if (agentType && rest.agent && agentType !== rest.agent)
    throw new BadRestriction("agentType", "and agent name two personas. Give one");
  if (agentType) rest.agent = agentType;
  if (restrictions.isolated) rest.workspaceMode ||= "temporary-worktree";
  return [restrictions, rest];
}

const legFields = {
  model: text.regex(/.\/./, "must be provider/id; use modelRole for a role").optional(),
  modelRole: filledText.regex(/^[^/]+$/, "must be a role; use model for provider/id").optional(),
  agent: filledText.optional(),
};
const legLabel = label.max(120, "must be at most 120 characters");
const legLimits = z.strictObject(limits).partial().optional();
const hasOneModel = (leg: { model?: string; modelRole?: string }) =>
  (leg.model === undefined) !== (leg.modelRole === undefined);
const ONE_MODEL = "needs exactly one of model and modelRole";

export const fusionSchema = z
  .strictObject({
    question: filledText,
    mode,
    members: z
      .array(
        z.strictObject({ ...legFields, label: legLabel, lens: filledText.optional() }).refine(hasOneModel, ONE_MODEL),
      )
      .min(2, "needs two or more entries"),
    judge: z.strictObject({ ...legFields, label: legLabel.optional() }).refine(hasOneModel, ONE_MODEL),
    strategy: z.enum(["replicate", "roles"]).optional(),
    context: z
      .discriminatedUnion("mode", [
        z.strictObject({ mode: z.literal("prompt-only") }),
        z.strictObject({ mode: z.literal("provided"), text: filledText }),
      ])
      .optional(),
    output: filledText.optional(),
    memberLimits: legLimits,
    judgeLimits: legLimits,
  })
  .refine(({ members }) => distinct(members.map((member) => member.label)), "members must have different labels")
  .refine(
    ({ members, judge }) => distinct([...members, judge].map((leg) => (leg.model ?? leg.modelRole)?.toLowerCase())),
    "the members and the judge must each have a different model or role",
  )
  .refine(
    ({ members, strategy }) => members.every(({ lens }) => (lens !== undefined) === (strategy === "roles")),
    'each member needs a lens under strategy "roles", and none may have one otherwise',
  );

export type FusionOptions = z.infer<typeof fusionSchema>;

/** A member's or a judge's options are a call's, with the panel that it is on. */
export const legSchema = z.looseObject({ panel: z.object({ id: text, mode }) });

type Leg = { prompt: string; options: AgentOptions & z.infer<typeof legSchema> };

/** What the guest needs to run a panel. The judge's prompt goes on with the members' answers. */
export interface Panel {
  id: string;
  members: (Leg & { name: string })[];
  judge: Leg;
}

const key = text.regex(
  /^[A-Za-z0-9][A-Za-z0-9._:-]{0,199}$/,
  "must be letters, digits, dots, colons, dashes and underscores: up to 200, starting with a letter or digit",
);

export const invokeSchema = z
  .strictObject({
    child: filledText.optional(),
    name: filledText.optional(),
    scriptPath: filledText.optional(),
    packageName: filledText.optional(),
    input: text.optional(),
    inputValue: json.optional(),
    items: z.array(text, "must be a list of strings").default([]),
    key,
    keys: z.array(key, "must list every key that the run may use"),
  })
  .refine(
    ({ child, name, scriptPath, packageName }) => [child, name, scriptPath, packageName].filter(Boolean).length === 1,
    "give exactly one of child, name, scriptPath and packageName",
  )
  .refine(
    ({ input, inputValue }) => input === undefined || inputValue === undefined,
    "give input or inputValue, not both",
  );
