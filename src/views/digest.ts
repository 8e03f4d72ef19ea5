// A finished run in a few bounded lines. They also enter a model's context, so no raw result is among them.
import { count, duration, inert, listed, oneLine } from "../common/text.js";
import { headline, repeatsText, spent, wasDetached } from "../model/outcome.js";
import { NEW_WORK } from "../model/record.js";
import type { FinishedRun, Repeats } from "../model/result.js";
import type { CallState, RunState } from "../model/state.js";
import { type Command, dotted, lines, SLASH, section } from "./layout.js";
import { callRow, title } from "./progress.js";
import { questionsText } from "./questions.js";

export const MAX_ROWS = 20;
const MAX_WARNINGS = 5;
const MAX_WORKTREES = 5;
const ENDINGS = { completed: "finished", awaiting_operator: "paused", cancelled: "cancelled", failed: "failed" };

/** Calls without an answer come first when not all fit, and then those at work. */
export function callRows(state: RunState, now?: number): string {
  const urgent = [...state.unanswered.slice(0, MAX_ROWS), ...state.running, ...state.waiting, ...state.otherSteps];
  const shown = new Set<CallState>(state.calls.size > MAX_ROWS ? urgent.slice(0, MAX_ROWS) : []);
  for (const call of state.calls.values()) {
    if (shown.size === MAX_ROWS) break;
    shown.add(call);
  }
  const more = state.calls.size - shown.size;
  const rows = [...shown].map((call) => callRow(call, now));
  return lines(rows, more > 0 && `… and ${count(more, "more call")}`);
}

const field = (name: string, value: string | false | undefined) =>
  value && `${oneLine(name, 200)}: ${oneLine(value, 1000)}`;

const fields = (heading: string, entries: Record<string, string | false | undefined>) =>
  section(heading, ...Object.entries(entries).map(([name, value]) => field(name, value)));

function worktrees(run: FinishedRun, command: Command | false): string {
  const changed = run.worktrees?.filter((tree) => tree.changed) ?? [];
  const rows = changed.slice(0, MAX_WORKTREES).map(({ id, path, removed, ref = "", patchPath, ignored = [] }) => {
    const place = removed ? ref : path;
    return [
      field(id, patchPath ? `${place} (at the project root: git apply ${patchPath})` : place),
      field(`${id}, ignored by git and in no patch`, oneLine(ignored.join(", "), 200)),
    ];
  });
  return section(
    "Worktrees with changes",
    rows,
    changed.length > MAX_WORKTREES && "the rest: see result.json",
    command && changed.some(({ removed }) => !removed) && `remove their folders: ${command} clean ${run.runId}`,
  );
}

function ignoredCopies({ worktrees: all = [] }: FinishedRun): string {
  const copied = all.filter(({ ignoredPath }) => ignoredPath);
  return section(
    "Ignored files of removed worktrees, kept until the run is pruned",
    copied.slice(0, MAX_WORKTREES).map(({ id, ignoredPath }) => field(id, ignoredPath)),
    copied.length > MAX_WORKTREES && "the rest: see result.json",
  );
}

/** Names the steps that a resume runs where their earlier edits still are. */
export function oldEditsText(verb: string, names: string[] = []): string | false {
  return names.length > 0 && `${verb} again on top of old edits in the main checkout: ${oneLine(listed(names), 1000)}`;
}

export function firstLine(run: FinishedRun): string {
  return dotted(
    title({ header: run, runId: run.runId }),
    `${ENDINGS[run.disposition.status]} ${duration(run.durationMs)}`,
    run.totals.lost > 0 && count(run.totals.lost, "lost call"),
    run.rehearsal && "rehearsal",
  );
}

/** It failed by what its script made of answers that a resume would give it again. One with full access also has Node. */
function wouldRepeatItself({ disposition, failureOrigin, totals, scriptIdentity }: FinishedRun): boolean {
  const sandboxed = scriptIdentity?.builtinImports.length === 0 && scriptIdentity.executionSource === "snapshot";
  const allAnswered = totals.lost === 0 && !totals.stepsUnanswered;
  return disposition.status === "failed" && failureOrigin !== "runtime" && allAnswered && sandboxed;
}

export function isResumable(run: FinishedRun): boolean {
  return !run.refused && (!run.ok || run.totals.lost > 0) && !wouldRepeatItself(run);
}

export function rerunLine([reason, n]: [string, number]): string {
  return `${NEW_WORK.includes(reason) ? count(n, "new call") : `${count(n, "call")} ran again`}: ${oneLine(reason, 400)}`;
}

/** The lines that offer a resume. */
export function resumeLines(runId: string, repeats: Repeats | undefined, command: Command): string[] {
  return [`resume: ${command} resume ${runId}`, `a resume ${repeatsText(repeats)}`];
}

function nextSteps(run: FinishedRun, command: Command): string {
  const { runId, totals, operatorHandoff, replay } = run;
  const stuck = !run.refused && wouldRepeatItself(run) && totals.completed + (totals.stepsAnswered ?? 0) > 0;
  return section(
    "Commands",
    isResumable(run) && resumeLines(runId, replay.mayRepeat, command),
    stuck && [
      "A resume would replay to the same failure, until you fix the script or what it reads.",
      `ask again: ${command} resume ${runId} --redo <label>`,
    ],
    operatorHandoff && `answer: ${command} continue ${runId}`,
  );
}

/** The verdict, and where to go from here. Another host's run cannot be gone on with, so it gets no `command`. */
export function closingLines(run: FinishedRun, command: Command | false): string {
  const { failureDiagnostic: failure, totals, resultPersistence, operatorHandoff } = run;
  const retries = totals.retries > 0 && count(totals.retries, "retry", "retries");
  const reruns = Object.entries(run.replay.rerunReasons ?? {});
  const questions = operatorHandoff?.questions.slice(0, MAX_ROWS).map(({ id, prompt }) => field(id, prompt));
  return lines(
    run.summary === "completed" ? headline(run) : `${headline(run)}: ${inert(run.summary)}`,
    (totals.fresh > 0 || run.allAttempts) && dotted(count(totals.fresh, "agent"), retries, spent(run)),
    reruns.map(rerunLine),
    oldEditsText("Ran", run.replay.overOldEdits),
    run.warnings?.slice(0, MAX_WARNINGS).map((warning) => `warning: ${oneLine(warning, 400)}`),
    section("Questions", questions),
    questionsText(run.questions ?? [], run.runId, command),
    fields("Files", {
      evidence: run.runDir,
      result: run.resultTextPath,
      "primary output": run.primaryOutputPath,
      transcripts: totals.fresh > 0 && `${run.transcriptsDir}/`,
      "not saved": !resultPersistence.ok && resultPersistence.message,
    }),
    worktrees(run, command),
    ignoredCopies(run),
    command && nextSteps(run, command),
    fields("Failure", {
      stage: failure?.stage,
      script: failure?.scriptPath && [failure.scriptPath, failure.line, failure.column].filter(Boolean).join(":"),
      evidence: failure?.evidencePath,
      journal: failure?.journalPath,
      repair: !run.refused && failure?.repairRequest,
    }),
  );
}

export function digest(run: FinishedRun, state: RunState, foreign = false): string {
  // The live panel showed it until now, and it is where a script says what to do next.
  const said = state.lastLog && `last log: ${state.lastLog}`;
  // A resume would compete with the run that carries it on.
  const moved =
    wasDetached(run.disposition) && `It was detached. To see where it goes on: ${SLASH} status ${run.runId}`;
  return lines(firstLine(run), callRows(state), said, closingLines(run, !foreign && !moved && SLASH), moved);
}
