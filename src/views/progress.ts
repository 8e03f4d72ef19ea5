// A run in progress, as plain text.
import type { CallState, RunState } from "../host/evidence/state.js";
import type { Start } from "../protocol/result.js";
import { duration, oneLine, shortId } from "../protocol/text.js";
import { spending } from "../protocol/verdict.js";

const MARKS: Record<string, string> = { completed: "✓", failed: "✗", blocked: "✗", cancelled: "⊘" };

export function title({ header, runId }: Pick<RunState, "header" | "runId">): string {
  return `workflow ${oneLine(header.workflow, 80)} · run ${shortId(runId)}`;
}

export function callRow(call: CallState): string {
  const mark = call.replayed && call.status === "completed" ? "↻" : (MARKS[call.status] ?? "■");
  const detail = call.replayed ? "[replayed]" : call.durationMs !== undefined && duration(call.durationMs);
  return oneLine(
    [`${mark} ${call.name}`, call.phase, detail, call.corrected && "corrected", call.message]
      .filter(Boolean)
      .join(" · "),
    160,
  );
}

export function progressLine(state: RunState, now: number): string {
  const { completed, running, queued, lost, replayed, usage } = state.totals;
  const counts = Object.entries({ running, queued, lost, replayed }).filter(([, n]) => n > 0);
  return [
    state.phase && oneLine(state.phase, 40),
    `${completed} done`,
    ...counts.map(([name, n]) => `${n} ${name}`),
    duration(now - state.startedAt),
    usage.totalTokens > 0 && spending(usage),
    state.header.rehearsal && "rehearsal",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function banner(start: Start): string {
  const { header, runDir, budget, notices } = start;
  const model = header.rehearsal ? "rehearsal (placeholder answers, nothing is spent)" : header.model;
  return [
    `${title(start)} · started`,
    ...(model ? [`model: ${model}`] : []),
    `budget: ${Object.entries(budget)
      .map((pair) => pair.join("="))
      .join(" ")}`,
    `runDir: ${runDir}`,
    ...notices,
  ]
    .map((line) => oneLine(line, 1000))
    .join("\n");
}
