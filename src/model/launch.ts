// The one launch request. The slash command, the tool, the CLI and the library all build this.
import * as z from "zod";
import { invalidRequest, Refusal } from "../common/errors.js";
import { check, filledText, json, positiveAmount, positiveInt, text } from "../common/validate.js";
import { removedFromLaunch } from "./dsl.js";
import { continuationSchema } from "./handoff.js";
import { repliesSchema } from "./questions.js";
import { queueName } from "./worker.js";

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
    /** Checked before every model turn. */
    totalTokens: positiveInt,
    costUsd: positiveAmount,
  })
  .partial();

/** A budget as a launch or a `set` gives it. A cost of `none` is no limit, and no hold or ceiling either. */
export const givenBudgetSchema = budgetSchema.extend({
  costUsd: z.union([positiveAmount, z.literal("none")], 'must be a number above 0, or "none"').optional(),
});

export type GivenBudget = z.infer<typeof givenBudgetSchema>;

/** An axis given as `undefined` is not set, so it must not erase a stored or default limit. */
export function givenAxes(given: GivenBudget = {}): GivenBudget {
  return Object.fromEntries(Object.entries(given).filter(([, limit]) => limit !== undefined));
}

export function withGiven(budget: Budget, given: GivenBudget = {}): Budget {
  const { costUsd = budget.costUsd } = given;
  return { ...budget, ...given, costUsd: costUsd === "none" ? undefined : costUsd };
}

/** An axis that is absent is unbounded. */
export type Budget = z.infer<typeof budgetSchema> & { concurrency: number };
export type BudgetAxis = keyof Budget;

/** Every axis, as a result and the journal show it. */
export function appliedBudget(budget: Budget): Record<BudgetAxis, number | "unbounded"> {
  const applied = budgetSchema.keyof().options.map((axis) => [axis, budget[axis] ?? "unbounded"]);
  return Object.fromEntries(applied);
}

export const requestSchema = z
  .strictObject({
    /** A saved name or a script's path. */
    target: filledText,
    /** Says which of the two `target` is; by default its form decides. */
    targetKind: z.enum(["name", "scriptPath"]),
    /** A script itself, in place of a target. */
    source: filledText,
    input: text,
    /** The input of a script with `meta.inputSchema`. */
    inputValue: json,
    /** The `args` of a script in Claude Code's dialect. A module with `meta.inputSchema` takes them as its value. */
    args: json,
    /** Each `name=value` sets a field of that value, typed by the schema. */
    namedArgs: z.array(text.regex(/^[^=]+=/, "must be name=value")),
    /** Allow a project's script its commands, and full access to Node, for this one launch. It is never stored. */
    trust: z.boolean(),
    items: z.array(text, "must be a list of strings"),
    budget: givenBudgetSchema,
    /** Commands running at once. By default, as many as there are cores. */
    commandConcurrency: positiveInt,
    /** The queue whose workers run the steps in worktrees, or `off`. */
    remote: queueName,
    /** Send workers the ignored files that `.worktreeinclude` names. */
    sendIgnored: z.boolean(),
    runName: text.regex(
      /^[A-Za-z0-9][A-Za-z0-9._-]{0,199}$/,
      "must start with a letter or digit and hold only letters, digits, dots, dashes and underscores",
    ),
    workspaceDir: filledText,
    /** A whole id, its end, or `last`. */
    resumeFromRunId: filledText,
    /** Replay the failures that the script caught, instead of trying them again. */
    keepFailures: z.boolean(),
    /** Reuse each answer whose own request is unchanged, even behind a step that ran again. */
    keepAnswers: z.boolean(),
    /** Run these steps afresh, and what waited on them: a label, a call's id or `label@key`, with `*` as a wildcard. */
    redo: z.array(filledText, "must be a list of patterns"),
    /** Resume although files that reused steps could have seen have changed. */
    allowDrift: z.boolean(),
    /** Only work out what a resume would reuse. */
    plan: z.boolean(),
    /** Accepted for callers that know it: an interrupted run resumes like any other. */
    recoverInterrupted: z.boolean(),
    continuation: continuationSchema,
    /** A person's answers to the `ask()`s that the run to resume left open. */
    replies: repliesSchema,
    /** A shell command that hears of the run's start, its end and its need for a person. It is never stored. */
    notify: filledText,
    /** Take a workspace from a run that has written its result but is still there. */
    force: z.boolean(),
    /** Keep trying an exhausted provider this long before giving up. */
    waitForQuotaMs: positiveInt,
    noOperator: z.boolean(),
    rehearse: z.boolean(),
    /** Scripts a rehearsal by label, and implies one. */
    answers: z.record(
      z.string(),
      z
        .json()
        .refine(
          (entry) => !Array.isArray(entry) || entry.length > 0,
          'must not be an empty list; give { "value": [] }',
        ),
      "must be an object whose keys are labels",
    ),
  })
  .partial();

export type LaunchRequest = z.infer<typeof requestSchema>;

export function checkRequest(value: unknown): LaunchRequest {
  const removed = removedFromLaunch(value);
  if (removed) throw new Refusal("launch_policy_refused", removed);
  const request = check(requestSchema, value, (problem) => invalidRequest(`${problem}.`));
  if (request.runName !== undefined && request.workspaceDir !== undefined) {
    throw new Refusal("launch_policy_refused", "A run has one workspace. Give a run name or a workspace folder.");
  }
  if (request.target !== undefined && request.source !== undefined) {
    throw invalidRequest("Give a workflow or its source, not both.");
  }
  if (request.inputValue !== undefined && (request.input !== undefined || request.args !== undefined)) {
    throw invalidRequest("Give the input once: inputValue (--input-json) goes with neither text nor args.");
  }
  if (request.answers && request.rehearse === false) {
    throw invalidRequest("Answers script a rehearsal. Leave them out for a real run.");
  }
  const resuming = request.resumeFromRunId !== undefined;
  if (resuming && request.continuation) throw invalidRequest("A run is a resume or a continuation, not both.");
  if (!resuming && request.replies) throw invalidRequest("replies go with resumeFromRunId.");
  if (!resuming && request.recoverInterrupted) throw invalidRequest("recoverInterrupted goes with resumeFromRunId.");
  if (
    !resuming &&
    (request.keepFailures || request.keepAnswers || request.redo?.length || request.allowDrift || request.plan)
  ) {
    throw invalidRequest("--plan, --redo, --allow-drift, --keep-answers and --keep-failures go with --resume <id>.");
  }
  if ((request.target ?? request.source ?? request.continuation) === undefined && !resuming) {
    throw invalidRequest("Name the workflow to run: a saved name, or the path of a script.");
  }
  if (request.answers) request.rehearse = true;
  return { ...request, budget: givenAxes(request.budget) };
}
