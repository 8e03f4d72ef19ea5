// Stored runs as plain text: a list of them, and one in full.
import type { StoredRun } from "../host/evidence/stored-run.js";
import type { RunSummary } from "../protocol/result.js";
import { count, duration, oneLine } from "../protocol/text.js";
import { spending } from "../protocol/verdict.js";
import { callRows, closingLines, firstLine } from "./digest.js";
import { table } from "./layout.js";
import { progressLine, stageLine, title } from "./progress.js";

const MAX_STAGES = 12;

export function statusWord({ status, stopping, refused, totals }: RunSummary): string {
  const word = stopping ? "stopping" : refused ? "refused" : status.replace("_", " ");
  return totals?.lost ? `${word}, ${totals.lost} lost` : word;
}

/** Calls, time and money, as far as they are known. */
export function runFacts({ totals, durationMs, rehearsal, foreign }: RunSummary): string {
  return [
    totals && count(totals.fresh + totals.replayed, "call"),
    totals?.replayed && `${totals.replayed} replayed`,
    durationMs !== undefined && duration(durationMs),
    rehearsal ? "rehearsal" : totals?.usage.totalTokens && spending(totals.usage),
    foreign && "by locus-pi",
  ]
    .filter(Boolean)
    .join(" · ");
}

export function resultText(result: unknown): string {
  return typeof result === "string" ? result : JSON.stringify(result, null, 2);
}

export function runRows(runs: RunSummary[]): string[] {
  return table(runs.map((run) => [run.runId, statusWord(run), oneLine(run.workflow, 40), runFacts(run)]));
}

/** Bounded, since a model may read it. `command` is what the reader would type before a verb. */
export function statusText({ summary, state, finished, problem }: StoredRun, command: string, now: number): string {
  const { runId, status, runDir, foreign } = summary;
  const live = status === "running";
  const stages = state.stageList.slice(-MAX_STAGES);
  const next = live
    ? `stop: ${command} stop ${runId}`
    : status === "interrupted" && `resume: ${command} resume ${runId}`;
  return [
    finished ? firstLine(finished) : `${title(state)} · ${statusWord(summary)}`,
    !finished && progressLine(state, live ? now : state.lastAt),
    ...(stages.some((stage) => stage.title !== "") ? stages.map((stage) => `▸ ${stageLine(stage)}`) : []),
    ...callRows(state, live ? now : undefined),
    ...(finished
      ? closingLines(finished, foreign ? undefined : command)
      : [oneLine(`evidence: ${runDir}`, 1000), next]),
    status === "unknown" && "How it ended is not known: its result is missing, damaged, or from a later version.",
    problem && oneLine(problem, 400),
  ]
    .filter(Boolean)
    .join("\n");
}
