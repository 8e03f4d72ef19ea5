// A run in progress, as plain text.
import type { CallState, RunState } from "../host/evidence/state.js";
import type { Start } from "../protocol/result.js";
import { count, duration, oneLine, shortId } from "../protocol/text.js";
import { dollars, spending } from "../protocol/verdict.js";

const MARKS: Record<string, string> = { completed: "✓", failed: "✗", blocked: "✗", cancelled: "⊘" };

export function title({ header, runId }: Pick<RunState, "header" | "runId">): string {
  return `workflow ${oneLine(header.workflow, 80)} · run ${shortId(runId)}`;
}

export function callRow(call: CallState): string {
  const mark = call.replayed && call.status === "completed" ? "↻" : (MARKS[call.status] ?? "■");
  const detail = call.replayed ? "[replayed]" : call.durationMs !== undefined && duration(call.durationMs);
  return oneLine(
    [
      `${mark} ${call.name}`,
      call.phase,
      detail,
      call.retries && count(call.retries, "retry", "retries"),
      call.corrected && "corrected",
      call.rerunReason && `run again: ${call.rerunReason}`,
      call.message,
    ]
      .filter(Boolean)
      .join(" · "),
    160,
  );
}

export function progressLine(state: RunState, now: number): string {
  const { completed, running, queued, waiting, retries, lost, replayed, usage } = state.totals;
  const counts = Object.entries({ lost, running, queued, "backing off": waiting, retried: retries, replayed }).filter(
    ([, n]) => n > 0,
  );
  return [
    state.paused && `paused: ${oneLine(state.paused, 80)}`,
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
  const { agents, costUsd } = header.holds ?? {};
  const holds = [
    agents && `${agents} agents (lift with --max-agents)`,
    costUsd && `${dollars(costUsd)} (lift with --max-cost)`,
  ].filter(Boolean);
  const model = header.rehearsal ? "rehearsal (placeholder answers, nothing is spent)" : header.model;
  return [
    `${title(start)} · started`,
    ...(model ? [`model: ${model}`] : []),
    `budget: ${Object.entries(budget)
      .map((pair) => pair.join("="))
      .join(" ")}`,
    ...(holds.length > 0 ? [`asks before going past: ${holds.join(", ")}`] : []),
    `runDir: ${runDir}`,
    ...notices,
  ]
    .map((line) => oneLine(line, 1000))
    .join("\n");
}
