// A finished run in a few bounded lines. They also enter a model's context, so no raw result is among them.
import type { CallState, RunState } from "../host/evidence/state.js";
import type { FinishedRun } from "../protocol/result.js";
import { count, duration, inert, oneLine } from "../protocol/text.js";
import { headline, spent } from "../protocol/verdict.js";
import { callRow, title } from "./progress.js";

const MAX_ROWS = 20;
const MAX_WARNINGS = 5;
const MAX_WORKTREES = 5;
const ENDINGS = { completed: "finished", awaiting_operator: "paused", cancelled: "cancelled", failed: "failed" };

/** Calls without an answer come first when not all fit, and then those at work. */
export function callRows(state: RunState, now?: number): string[] {
  const urgent = [...state.unanswered.slice(0, MAX_ROWS), ...state.running, ...state.waiting];
  const shown = new Set<CallState>(state.calls.size > MAX_ROWS ? urgent.slice(0, MAX_ROWS) : []);
  for (const call of state.calls.values()) {
    if (shown.size === MAX_ROWS) break;
    shown.add(call);
  }
  const more = state.calls.size - shown.size;
  return [...[...shown].map((call) => callRow(call, now)), ...(more > 0 ? [`… and ${count(more, "more call")}`] : [])];
}

function section(name: string, entries: Record<string, string | false | undefined>): string[] {
  const lines = Object.entries(entries).flatMap(([key, value]) =>
    value ? [`  ${oneLine(key, 200)}: ${oneLine(value, 1000)}`] : [],
  );
  return lines.length > 0 ? [name, ...lines] : [];
}

function worktreeRows({ worktrees = [] }: FinishedRun): Record<string, string> {
  const changed = worktrees.filter((tree) => tree.changed);
  const rows = changed.slice(0, MAX_WORKTREES).flatMap(({ id, path, patchPath, ignored = [] }) => [
    [id, patchPath ? `${path} (git apply ${patchPath})` : path],
    [`${id}, ignored by git and in no patch`, oneLine(ignored.join(", "), 200)],
  ]);
  return Object.fromEntries(changed.length > MAX_WORKTREES ? [...rows, ["the rest", "see result.json"]] : rows);
}

export function firstLine(run: FinishedRun): string {
  const lost = run.totals.lost > 0 ? ` · ${count(run.totals.lost, "lost call")}` : "";
  const name = title({ header: run, runId: run.runId });
  return `${name} · ${ENDINGS[run.disposition.status]} ${duration(run.durationMs)}${lost}${run.rehearsal ? " · rehearsal" : ""}`;
}

/** The verdict, and where to go from here. `command` is what the reader would type before a verb, if anything can be done. */
export function closingLines(run: FinishedRun, command: string | undefined): string[] {
  const { failureDiagnostic: failure, totals, resultPersistence } = run;
  const retries = totals.retries > 0 ? ` · ${count(totals.retries, "retry", "retries")}` : "";
  const resumable = !run.refused && (!run.ok || totals.lost > 0);
  return [
    run.summary === "completed" ? headline(run) : `${headline(run)}: ${inert(run.summary)}`,
    ...(totals.fresh > 0 || run.allAttempts ? [`${count(totals.fresh, "agent")}${retries} · ${spent(run)}`] : []),
    ...Object.entries(run.replay.rerunReasons ?? {}).map(
      ([reason, n]) => `${count(n, "call")} ran again: ${oneLine(reason, 400)}`,
    ),
    ...(run.warnings ?? []).slice(0, MAX_WARNINGS).map((warning) => `warning: ${oneLine(warning, 400)}`),
    ...section(
      "Questions",
      Object.fromEntries(run.operatorHandoff?.questions.slice(0, MAX_ROWS).map(({ id, prompt }) => [id, prompt]) ?? []),
    ),
    ...section("Files", {
      evidence: run.runDir,
      result: run.resultTextPath,
      "primary output": run.primaryOutputPath,
      transcripts: totals.fresh > 0 && `${run.runDir}/runtime/artifacts/transcripts/`,
      "not saved": !resultPersistence.ok && resultPersistence.message,
    }),
    ...section("Worktrees with changes", worktreeRows(run)),
    ...section("Commands", {
      resume: command && resumable && `${command} resume ${run.runId}`,
      answer: command && run.operatorHandoff && `${command} continue ${run.runId}`,
    }),
    ...section("Failure", {
      stage: failure?.stage,
      script: failure?.scriptPath && [failure.scriptPath, failure.line, failure.column].filter(Boolean).join(":"),
      evidence: failure?.evidencePath,
      journal: failure?.journalPath,
      repair: !run.refused && failure?.repairRequest,
    }),
  ];
}

export function digest(run: FinishedRun, state: RunState): string {
  // The live panel showed it until now, and it is where a script says what to do next.
  const said = state.lastLog ? [`last log: ${state.lastLog}`] : [];
  return [firstLine(run), ...callRows(state), ...said, ...closingLines(run, "/workflows")].join("\n");
}
