// Stored runs as plain text: a list of them, and one in full.
import { count, duration, oneLine, shortId } from "../common/text.js";
import type { StoredRun } from "../host/store/reader.js";
import type { Listing, Stop } from "../host/store/runs.js";
import { repeatsText, spending } from "../model/outcome.js";
import { answerable } from "../model/questions.js";
import type { FinishedRun, ResumePlan, RunSummary } from "../model/result.js";
import type { Cleaned } from "../model/worktree.js";
import { callLine } from "./call.js";
import { callRows, closingLines, firstLine, MAX_ROWS as MAX_CALL_ROWS, oldEditsText, resumeLines } from "./digest.js";
import { type Command, dotted, lines, SHELL, section, table } from "./layout.js";
import { progressLine, stageLine, title } from "./progress.js";
import { questionsText } from "./questions.js";

const MAX_STAGES = 12;
const UNKNOWN_END = "How it ended is not known: its result is missing, damaged, or from a later version.";

export function statusWord({ status, stopping, refused, totals, waitingOn, continuedBy }: RunSummary): string {
  const word =
    (stopping && "stopping") ||
    (refused && "refused") ||
    (continuedBy && "continued") ||
    (waitingOn?.match(/^\w+/)?.[0] ?? status.replace("_", " "));
  return totals?.lost ? `${word}, ${totals.lost} lost` : word;
}

/** Calls, time and money, as far as they are known. */
export function runFacts({ totals, durationMs, rehearsal, foreign, waitingOn }: RunSummary): string {
  return dotted(
    waitingOn,
    totals && count(totals.fresh + totals.replayed, "call"),
    totals?.replayed && `${totals.replayed} replayed`,
    totals?.continued && `${totals.continued} continued`,
    durationMs !== undefined && duration(durationMs),
    rehearsal ? "rehearsal" : totals?.usage.totalTokens && spending(totals.usage),
    foreign && "by locus-pi",
  );
}

/** No command is offered for another host's run, or for one that another has gone on from. */
export const commandFor = ({ foreign, continuedBy }: RunSummary, command: Command) =>
  !foreign && !continuedBy && command;

export function resultText(result: unknown): string {
  return typeof result === "string" ? result : JSON.stringify(result, null, 2);
}

export function resultFile({ resultTextPath, resultPersistence }: FinishedRun): string {
  return resultTextPath ?? resultPersistence.path;
}

export function runRows(runs: RunSummary[]): string[] {
  return table(runs.map((run) => [run.runId, statusWord(run), oneLine(run.workflow, 40), runFacts(run)]));
}

export function runsText({ runs, more }: Listing, command: Command): string {
  return lines(runRows(runs), more && `… and older ones: ${command} status --all`) || "No run yet.";
}

export function noResultText(summary: RunSummary, command: Command): string {
  const { runId, status } = summary;
  const waits = status === "running" && command === SHELL;
  const next = waits ? `Wait for it with: ${command} status ${runId} --follow` : `See: ${command} status ${runId}`;
  return `Run ${runId} has no result: it is ${statusWord(summary)}. ${next}`;
}

/** With `some` rows it is bounded, since a model may read it. A report has its own list of calls, and so asks for `none`. */
export function statusText(
  run: StoredRun,
  command: Command,
  at: number,
  rows: "all" | "some" | "none" = "some",
): string {
  const { summary, state, finished, problem } = run;
  const { runId, status, runDir, continuedBy } = summary;
  const now = status === "running" ? at : undefined;
  const stages = rows === "none" ? [] : state.stageList.slice(rows === "all" ? 0 : -MAX_STAGES);
  return lines(
    finished
      ? firstLine(finished)
      : [dotted(title(state), statusWord(summary)), progressLine(state, now ?? state.lastAt)],
    stages.some((stage) => stage.title !== "") && stages.map((stage) => `▸ ${stageLine(stage)}`),
    rows === "all" && [...state.calls.values()].map((call) => callLine(call, now)),
    rows === "some" && [
      callRows(state, now),
      state.calls.size > MAX_CALL_ROWS && `every call: ${command} status ${runId} --all`,
    ],
    !finished && questionsText(answerable(state.questions, status), runId, command),
    finished ? closingLines(finished, commandFor(summary, command)) : oneLine(`evidence: ${runDir}`, 1000),
    continuedBy && `It went on as another run: ${command} status ${continuedBy}`,
    status === "running" && `stop: ${command} stop ${runId}`,
    status === "interrupted" && resumeLines(runId, state.mayRepeat, command),
    status === "unknown" && UNKNOWN_END,
    problem && oneLine(problem, 400),
  );
}

const MAX_ROWS = 50;

export function resumePlanText({
  sourceRunId,
  recorded,
  reused,
  fresh,
  mayRepeat,
  notices,
  error,
}: ResumePlan): string {
  const rest = fresh.length - MAX_ROWS;
  return lines(
    `A resume of ${sourceRunId} would reuse ${reused} of ${count(recorded, "recorded call")}.`,
    section(
      `It would start ${count(fresh.length, "call")}, and then whatever waits for ${fresh.length > 1 ? "them" : "it"}:`,
      fresh
        .slice(0, MAX_ROWS)
        .map(
          ({ name, reason, afterTurn }) => `${name}: ${reason}${afterTurn ? `; goes on after turn ${afterTurn}` : ""}`,
        ),
      rest > 0 && `… and ${rest} more`,
    ),
    oldEditsText(
      "Would run",
      fresh.flatMap(({ name, overOldEdits }) => (overOldEdits ? name : [])),
    ),
    fresh.length > 0 && `It ${repeatsText(mayRepeat)}.`,
    error && `The script would fail: ${oneLine(error, 1000)}`,
    error && "Fix it, or have the calls that led there asked again with --redo <label>.",
    notices.map((notice) => oneLine(notice, 2000)),
  );
}

export function cleanedText({ runId, removed, failed }: Cleaned): string {
  const rows = removed.map(({ path, refs, ignored, ignoredPath }) => [
    oneLine(path, 1000),
    refs.map((ref) => `  its work: ${oneLine(ref, 1000)}`),
    ignored.length > 0 && `  ignored by git: ${oneLine(ignored.join(", "), 400)}`,
    ignoredPath && `  their copy, until the run is pruned: ${ignoredPath}`,
  ]);
  return lines(
    section("Removed", ...rows),
    section(
      "Not removed",
      failed.map(({ path, reason }) => oneLine(`${path}: ${reason}`, 1000)),
    ),
    removed.length + failed.length === 0 && `Run ${runId} has no worktrees on disk.`,
  );
}

export const followText = (runId: string) => `follow: ${SHELL} status ${runId} --follow\nstop: ${SHELL} stop ${runId}`;

export function stopText({ runId, outcome }: Stop): string {
  const run = shortId(runId);
  return {
    requested: `Stop requested: run ${run} is stopping.`,
    already_requested: `A stop of run ${run} was already requested.`,
    already_settled: `Run ${run} has already settled.`,
  }[outcome];
}
