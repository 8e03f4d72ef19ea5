// How a run ended, and how every surface says so. Groups judge their branches' values by the same rules.
import { STOP_REASONS, type StopReason } from "../common/errors.js";
import { count, fieldsOf, nonBlank, oneLine } from "../common/text.js";
import type { Disposition, Repeats, RunResult, RunStatus, Totals, Usage } from "./result.js";

/** A deeper result would exhaust the stack of whatever writes or shows it. */
export const MAX_RESULT_DEPTH = 500;

export const EXIT = {
  completed: 0,
  failed: 1,
  refused: 2,
  awaiting_operator: 3,
  lostCalls: 4,
  tryLater: 75,
  cancelled: 130,
  terminated: 143,
  unknown: 1,
} as const;

export function isReturnedFailure(value: unknown): boolean {
  const { ok, partial, status } = fieldsOf(value);
  return ok === false || partial === true || status === "failed" || status === "blocked" || status === "cancelled";
}

/** The status of a stored result. Whatever this version cannot vouch for is `unknown`, never green. */
export function statusOf(result: unknown): RunStatus {
  const { ok, disposition, operatorHandoff } = fieldsOf(result);
  if (typeof ok !== "boolean") return "unknown";
  // `ok` is also true of a run that waits for an answer.
  if (disposition === undefined && operatorHandoff === undefined) return ok ? "completed" : "failed";
  const { status, detail, reason, ...rest } = fieldsOf(disposition);
  if (Object.keys(rest).length > 0) return "unknown";
  const bare = detail === undefined && reason === undefined;
  if (status === "completed" && ok && bare) return status;
  if (status === "failed" && !ok && bare) return status;
  if (status === "awaiting_operator" && ok && nonBlank(detail) && reason === undefined) return status;
  if (status === "cancelled" && !ok && detail === undefined && STOP_REASONS.some((known) => known === reason))
    return status;
  return "unknown";
}

const STOPS: Record<StopReason, string> = {
  operator_stop: "Stopped on request.",
  session_shutdown: "Its Pi session ended.",
  aborted: "Interrupted.",
  detached: "Stopped here, to carry on in a process of its own.",
};

/** Why a returned value calls itself a failure, in its own words. */
export function failureReason(value: unknown): string | undefined {
  const { summary, reason, error, message, diagnostics, status, partial } = fieldsOf(value);
  const told = [summary, reason, error, fieldsOf(error).message, message, diagnostics].flat().find(nonBlank);
  return (
    nonBlank(told) ??
    (nonBlank(status) ? `Its status is ${status}.` : partial === true ? "Its work is partial." : undefined)
  );
}

/** The one line that says how a run ended. */
export function summarize(disposition: Disposition, result: unknown, error: string | undefined): string {
  const { summary, verdict, unresolvedRows } = fieldsOf(result);
  switch (disposition.status) {
    case "cancelled":
      return STOPS[disposition.reason];
    case "awaiting_operator":
      return disposition.detail;
    case "completed": {
      const scalar = typeof verdict === "number" || typeof verdict === "boolean" ? String(verdict) : verdict;
      return oneLine(nonBlank(summary) ?? nonBlank(scalar) ?? nonBlank(result) ?? "completed", 240);
    }
    case "failed": {
      const rows = Array.isArray(unresolvedRows) ? unresolvedRows.filter(nonBlank).sort() : [];
      const told = [failureReason(result), rows.length > 0 && `Unresolved: ${rows.join(", ")}`].filter(Boolean);
      return oneLine(nonBlank(error) ?? (told.join(" · ") || "Workflow execution failed."), 1000);
    }
  }
}

type Ended = Pick<RunResult, "ok" | "disposition" | "totals" | "refused" | "stoppedBy" | "rehearsal">;

/** Lost calls lead: a script can catch them and complete, and nobody should have to dig for that. */
export function headline(result: Ended): string {
  return verdictLine(result.refused ? "refused" : statusOf(result).replace("_", " "), result.totals, result.rehearsal);
}

export function verdictLine(status: string, totals: Totals, rehearsal?: boolean): string {
  const { lost, replayed, continued, replayedModels } = totals;
  const from = replayedModels.length > 0 ? ` from ${oneLine(replayedModels.join(", "), 120)}` : "";
  return [
    lost > 0 ? `${status} with ${count(lost, "lost call")}` : status,
    // A lost call may be among those replayed, and it is no answer.
    replayed > 0 && `${count(replayed, lost > 0 ? "call" : "answer")} replayed${from}`,
    continued > 0 && `${count(continued, "call")} continued`,
    rehearsal && "rehearsal",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function exitCodeOf(result: Ended): number {
  const status = statusOf(result);
  if (result.refused) return EXIT.refused;
  if (status === "failed" && result.stoppedBy === "providerLimit") return EXIT.tryLater;
  return status === "completed" && result.totals.lost > 0 ? EXIT.lostCalls : EXIT[status];
}

export function dollars(cost: number | undefined, decimals = cost && cost < 0.1 ? 4 : 2): string {
  return cost === undefined ? "cost unknown" : `$${cost.toFixed(decimals)}`;
}

/** What follows a count of tokens. */
export function cachedPart({ cachedTokens }: Pick<Usage, "cachedTokens">): string {
  return cachedTokens ? ` (${cachedTokens.toLocaleString("en-US")} cached)` : "";
}

export function spending(usage: Usage): string {
  return `${count(usage.totalTokens, "token")}${cachedPart(usage)} · ${dollars(usage.costTotal)}`;
}

export function spent({ totals, allAttempts }: Pick<RunResult, "totals" | "allAttempts">): string {
  return spending(totals.usage) + (allAttempts ? ` (all attempts: ${spending(allAttempts)})` : "");
}

/** What is said of a resume wherever one is offered. */
export function repeatsText(repeats: Repeats | undefined): string {
  if (!repeats?.calls) return "repeats no finished call";
  return `may repeat ${count(repeats.calls, "finished call")} (${dollars(repeats.costUsd)})`;
}

/** Whether a run was stopped only for another process to carry it on. */
export const wasDetached = (disposition: unknown) => fieldsOf(disposition).reason === "detached";
