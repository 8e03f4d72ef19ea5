// The commands that act on one call. Each gives words for what it did, or throws a `Refusal`.
import { invalidRequest } from "../../common/errors.js";
import { findCall, idAndName, isOpen } from "../../model/call-names.js";
import type { RunContext } from "../context/run.js";
import type { OpenAttempt } from "../context/script.js";
import { INTERVENTIONS } from "../steps/kind.js";

function openAttempt(run: RunContext, typed: string): { attempt: OpenAttempt; name: string; isCall: boolean } {
  const call = findCall(run.root.evidence.state, typed);
  const name = idAndName(call);
  const attempt = [...run.scripts.values()].flatMap(({ attempts }) => attempts.get(call.callId) ?? [])[0];
  if (!attempt || attempt.decided)
    throw invalidRequest(
      `${name} ${isOpen(call) ? "is past the point where it can be interrupted" : "has already ended"}.`,
    );
  return { attempt, name, isCall: call.step === undefined };
}

export function intervene(run: RunContext, typed: string, how: keyof typeof INTERVENTIONS): string {
  const { attempt, name, isCall } = openAttempt(run, typed);
  if (how === "retry" && !attempt.started) throw invalidRequest(`${name} has not started yet.`);
  if (how === "retry" && isCall && !run.budgets.mayStartOneMore)
    throw invalidRequest(`The run has no agent left to start ${name} again. Raise its limit with set --max-agents.`);
  attempt.abort(INTERVENTIONS[how]);
  return how === "retry" ? `${name} starts again.` : `${name} is skipped, and counts as lost.`;
}

export function steer(run: RunContext, typed: string, text: string): string {
  const { attempt, name, isCall } = openAttempt(run, typed);
  const problem =
    (!isCall && "it has no child") ||
    (!(attempt.runner ?? run.launch.runner).steers && "this run's runner takes no messages for its children") ||
    attempt.whyNotSteered?.();
  if (problem) throw invalidRequest(`${name} cannot be steered: ${problem}.`);
  if (text.trim() === "") throw invalidRequest(`Give the text for ${name}.`);
  const { step } = attempt;
  const texts = [...(step.steers ?? []), text];
  step.steers = texts;
  // On disk before it is acknowledged, so that a kill cannot lose it.
  run.guard(() => {
    run.record.add({ steered: step.key, texts });
    run.record.flush();
  });
  return `${name} gets the text before its ${attempt.started ? "next" : "first"} turn.`;
}
