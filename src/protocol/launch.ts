// The one launch request. The slash command, the tool, the CLI and the library all build this.
import { z } from "zod";
import { Refusal } from "./errors.js";
import { removedFromLaunch } from "./removed.js";
import { check, filledText, positiveInt, text } from "./validate.js";

export const budgetSchema = z
  .strictObject({
    /** Children running at once, across the whole run. */
    concurrency: positiveInt,
    /** Fresh attempts; replays are free. */
    totalAgents: positiveInt,
    runtimeMs: positiveInt,
    /** The defaults of a call's `timeoutMs`, `maxToolCalls` and `maxTurns`. */
    timeoutMs: positiveInt,
    toolCalls: positiveInt,
    turns: positiveInt,
  })
  .partial();

/** An axis that is absent is unbounded. */
export type Budget = z.infer<typeof budgetSchema> & { concurrency: number };
export type BudgetAxis = keyof Budget;
export const BUDGET_AXES = budgetSchema.keyof().options;

export const runIdSchema = text.regex(/^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/, "must be a run id");

const requestSchema = z
  .strictObject({
    /** A saved name or a script's path. */
    target: filledText,
    /** Says which of the two `target` is; by default its form decides. */
    targetKind: z.enum(["name", "scriptPath"]),
    /** A script itself, in place of a target. */
    source: filledText,
    input: text,
    items: z.array(text, "must be a list of strings"),
    budget: budgetSchema,
    runName: text.regex(
      /^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$/,
      "must start with a letter or digit and hold only letters, digits, dots, dashes and underscores",
    ),
    workspaceDir: filledText,
    resumeFromRunId: runIdSchema,
    noOperator: z.boolean(),
    rehearse: z.boolean(),
  })
  .partial();

export type LaunchRequest = z.infer<typeof requestSchema>;

export function checkRequest(value: unknown): LaunchRequest {
  const removed = removedFromLaunch(value);
  if (removed) throw new Refusal("launch_policy_refused", removed);
  const request = check(requestSchema, value, (problem) => new Refusal("invalid_request", `${problem}.`));
  if (request.runName !== undefined && request.workspaceDir !== undefined) {
    throw new Refusal("launch_policy_refused", "A run has one workspace. Give a run name or a workspace folder.");
  }
  if (request.target !== undefined && request.source !== undefined) {
    throw new Refusal("invalid_request", "Give a workflow or its source, not both.");
  }
  if ((request.target ?? request.source) === undefined && request.resumeFromRunId === undefined) {
    throw new Refusal("invalid_request", "Name the workflow to run: a saved name, or the path of a script.");
  }
  // An axis given as `undefined` is not set, so it must not erase a stored or default limit.
  const set = Object.entries(request.budget ?? {}).filter(([, limit]) => limit !== undefined);
  return { ...request, budget: Object.fromEntries(set) };
}
