// How a finished run is named, on every surface.

import { count, oneLine } from "../common/text.js";
import { EXIT, statusOf } from "./outcome.js";
import type { RunResult, Totals, Usage } from "./result.js";

type Verdict = Pick<RunResult, "ok" | "disposition" | "totals" | "refused" | "stoppedBy" | "rehearsal">;

/** Lost calls lead: a script can catch them and complete, and nobody should have to dig for that. */
export function headline(result: Verdict): string {
  return verdictLine(result.refused ? "refused" : statusOf(result).replace("_", " "), result.totals, result.rehearsal);
}

export function verdictLine(status: string, { lost, replayed, replayedModels }: Totals, rehearsal?: boolean): string {
  const from = replayedModels.length > 0 ? ` from ${oneLine(replayedModels.join(", "), 120)}` : "";
  return [
    lost > 0 ? `${status} with ${count(lost, "lost call")}` : status,
    // A lost call may be among those replayed, and it is no answer.
    replayed > 0 && `${count(replayed, lost > 0 ? "call" : "answer")} replayed${from}`,
    rehearsal && "rehearsal",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function exitCodeOf(result: Verdict): number {
  const status = statusOf(result);
  if (result.refused) return EXIT.refused;
  if (status === "failed" && result.stoppedBy === "providerLimit") return EXIT.tryLater;
  return status === "completed" && result.totals.lost > 0 ? EXIT.lostCalls : EXIT[status];
}

export function dollars(cost: number | undefined, decimals = cost && cost < 0.1 ? 4 : 2): string {
  return cost === undefined ? "cost unknown" : `$${cost.toFixed(decimals)}`;
}

export function spending(usage: Usage): string {
  return `${count(usage.totalTokens, "token")} · ${dollars(usage.costTotal)}`;
}

export function spent({ totals, allAttempts }: Pick<RunResult, "totals" | "allAttempts">): string {
  return spending(totals.usage) + (allAttempts ? ` (all attempts: ${spending(allAttempts)})` : "");
}
