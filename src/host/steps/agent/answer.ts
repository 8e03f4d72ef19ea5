// What an attempt at a call comes to: its files, its last line in the journal, and what the script is given.
import { randomUUID } from "node:crypto";
import type { FailureCause, PlainError } from "../../../common/errors.js";
import { nonBlank, pick } from "../../../common/text.js";
import { type EndFields, timestamp } from "../../../model/journal.js";
import type { Reply } from "../../../model/record.js";
import type { CallFailure } from "../../../model/result.js";
import type { BudgetStop } from "../../limits/budgets.js";
import { effectsAllowedBy } from "../../runners/tools.js";
import { type CallFacts, plainEntries } from "../../store/writer.js";
import type { Attempt, Ended } from "../kind.js";
import type { Call } from "./call.js";
import type { Child } from "./child.js";
import { weighEvidence } from "./persona-file.js";
import type { ShapedAnswer } from "./shaped.js";
import type { Starts } from "./starts.js";

/** Failures of the model itself, which a report describes instead of throwing. */
const REPORTED = ["provider-error", "empty-answer", "tool-loop"];
/** Only silence is worth a new child; any other failure would repeat. */
const RETRIED = ["call-timeout", "host-turn-timeout"];
const ERROR_NAMES: Partial<Record<FailureCause, string>> = {
  "output-contract-exhausted": "SchemaValidationError",
  "output-contract-unavailable": "WorkflowOutputCapabilityError",
};

/** What a child has left. */
interface ChildEnd extends Pick<Ended, "files"> {
  line: EndFields;
  /** Its last message. */
  text?: string;
  shaped?: ShapedAnswer;
  answerPath?: string;
  canGoOn?: boolean;
}

/** Leaves a call's session whole in the log, for the calls that will add to it. */
function logExchange({ session, request, call, attempt }: Child, facts: CallFacts, answer: string | undefined): void {
  const { prompt, cwd } = request;
  const fail = (error: unknown) => {
    throw error;
  };
  if (!session.hasOwn)
    for (const entry of plainEntries(facts, { prompt, cwd }, answer, session.entries)) session.add(entry, fail);
  if (!attempt.failure && call.options.session !== undefined)
    session.mark({ said: { prompt: attempt.step.text ?? "", answer: answer ?? "" } });
}

/** Starts a child, and saves its files. It rejects only if evidence cannot be written. */
export async function runChild(starts: Starts): Promise<ChildEnd> {
  const { child } = starts;
  const { call, setup, attempt, request, session } = child;
  const { script, name, fields, round } = call;
  const { runner } = setup;
  const { callId, displayName, prompt, cwd, model = runner.model } = request;
  const started = { model, round, displayName, worktreePath: request.worktree };
  const { unfinished } = starts.from;
  const goneOn = unfinished && { ...started, goesOnFrom: unfinished.attemptId, afterTurn: unfinished.turns };
  attempt.start(goneOn ?? started, runner.reportsTools);
  const startedAt = performance.now();
  const result = await starts.run();
  if (!runner.reportsTools && child.toolCalls === 0) attempt.did(effectsAllowedBy(result.tools));
  const durationMs = Math.round(performance.now() - startedAt);
  const { failure } = attempt;
  const { shaped } = child;
  const inSession = call.options.session !== undefined || starts.from.followed !== undefined;
  const text = nonBlank(result.text) ?? shaped?.text;
  const executedModel = result.answeredBy ?? result.model;
  const evidence = setup.persona && weighEvidence(setup.persona, [...child.toolsUsed], result.text);
  for (const warning of result.warnings ?? []) script.warn(warning);
  // The rehearsal model uses no tools, and a failed call has worse to report.
  if (!failure && !runner.rehearsal)
    for (const warning of evidence?.warnings ?? []) script.warn(`${name} (${fields.agent}): ${warning}`);
  const facts = {
    callId,
    name,
    stage: fields.phase,
    sessionId: result.sessionId ?? randomUUID(),
    displayName,
    endedAt: timestamp(),
    shaped: shaped && true,
    plain: session.entries.length === 0 && !inSession ? { prompt, cwd } : undefined,
    body: {
      status: failure?.status ?? "completed",
      reason: failure?.message ?? "The child finished.",
      failureCause: failure?.cause,
      agentName: fields.agent,
      parentSessionId: runner.parentSessionId,
      workingDirectory: cwd,
      baseCommit: child.worktree?.baseCommit,
      executedModel,
      executedThinking: result.thinking,
      activeToolNames: result.tools,
      diagnostics: result.warnings,
      rejectedSubmissions: shaped?.rejected,
    },
  };
  const answer = shaped?.accepted && !failure ? JSON.stringify(shaped.accepted.value) : text;
  const canGoOn = failure && starts.leave(failure);
  if (inSession && !canGoOn) logExchange(child, facts, answer);
  if (inSession || failure) session.flush();
  const { transcript, html } = result;
  const {
    line: saved,
    files,
    answerPath,
  } = await script.evidence.addCall({ facts, answer, session, transcript, html });
  const { error = "" } = child.recovery;
  const line: EndFields = {
    providerError: failure && !failure.message.includes(error) ? error : undefined,
    ...started,
    worker: child.worker,
    durationMs,
    usage: attempt.usage,
    usageByModel: child.usageByModel && Object.fromEntries(child.usageByModel),
    turns: child.turns,
    toolCalls: child.toolCalls,
    executedModel,
    thinking: result.thinking,
    modelRoleFallback: setup.fallback,
    evidenceWarnings: result.warnings,
    evidence,
    schemaValidation: shaped?.validation,
    corrected: (!failure && shaped?.corrected) || undefined,
    ...saved,
  };
  return { line, files, text, shaped, answerPath, canGoOn };
}

function errorOf({ id: callId, fields }: Attempt, { line, text, shaped }: ChildEnd, failure: CallFailure): PlainError {
  const { status, message, cause } = failure;
  const result = {
    ok: false,
    status,
    summary: message,
    failureCause: cause,
    diagnostics: [message, ...(line.evidenceWarnings ?? [])],
    callId,
    label: fields.label,
    agent: fields.agent,
    text,
    ...pick(line, "childSessionId", "childTrace", "resultArtifact", "worktreePath", "executedModel", "usage"),
  };
  const submitted = shaped && pick(shaped, "errors", "attempts", "rejected");
  return { name: ERROR_NAMES[cause] ?? "WorkflowAgentExecutionError", message, result, ...submitted };
}

/** A successful report holds nothing of this run, so that the calls it feeds keep their keys. */
function reportOf({ fields: { label = "unnamed", title }, failure }: Attempt, { line, text }: ChildEnd): string {
  const facts = (entries: Record<string, string | undefined>) =>
    Object.entries(entries).flatMap(([name, value]) => (value === undefined ? [] : [`${name}: ${value}`]));
  const head = facts({ Label: label, Title: title, Execution: failure?.status ?? "completed" });
  const body = failure
    ? [
        ...facts({ Cause: failure.cause, Summary: failure.message }),
        "The agent gave no answer.",
        ...[failure.message, ...(line.evidenceWarnings ?? [])].map((each) => `Diagnostic: ${each}`),
        ...facts({ "Result artifact": line.resultArtifact, "Child trace": line.childTrace?.path }),
      ]
    : ["The agent finished; that does not show that its task succeeded.", "", "Agent answer:", text];
  return ["Agent execution report", ...head, ...body].join("\n");
}

/** `child` is absent if no child was started. */
export function endOf(call: Call, attempt: Attempt, stop?: BudgetStop, child?: ChildEnd): Ended {
  const left: ChildEnd = child ?? { line: { round: call.round } };
  const { failure, id: callId, usage } = attempt;
  const { line, text, shaped, answerPath } = left;
  const { result, choice, choiceFallback, schema } = call.options;
  const reported = result === "report" && (!failure || REPORTED.includes(failure.cause));
  let reply: Reply = { value: shaped ? shaped.accepted?.value : text };
  if (reported) reply = { value: reportOf(attempt, left) };
  else if (failure?.cause === "output-contract-exhausted" && choiceFallback !== undefined)
    reply = { value: choiceFallback };
  else if (failure?.cause === "run-budget" && stop) reply = { error: stop.error.toPlain() };
  else if (failure) reply = { error: errorOf(attempt, left, failure) };
  if (choice && !reply.error) {
    const { label, phase } = call.fields;
    const source = failure ? "fallback" : "validated";
    const choiceDecision = { value: reply.value, source, attempts: shaped?.attempts, reason: failure?.cause };
    attempt.defer(() => call.script.evidence.note("choice", "", { callId, label, phase, choiceDecision }));
  }
  return {
    reply,
    canGoOn: left.canGoOn || undefined,
    model: line.executedModel,
    text: reported ? text : undefined,
    line,
    files: left.files,
    evidencePath: failure ? line.resultArtifact : answerPath,
    // A schema call that has begun its work is not started again.
    worthRetrying: RETRIED.includes(failure?.cause ?? "") && (schema === undefined || !usage?.totalTokens),
  };
}
