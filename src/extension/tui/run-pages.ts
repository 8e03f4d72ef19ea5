// The run viewer: runs, then a run's stages, then its calls. It reads the evidence, so it sees any process's runs.
import { count, oneLine, shortId } from "../../common/text.js";
import { StoredRun, sendCommand } from "../../host/store/reader.js";
import { allRunIds, listedSummary, type RunFolder, recentRuns } from "../../host/store/runs.js";
import { isOpen } from "../../model/call-names.js";
import { isForPeople } from "../../model/journal.js";
import { headline, repeatsText, spent } from "../../model/outcome.js";
import { answerable } from "../../model/questions.js";
import type { FinishedRun } from "../../model/result.js";
import type { CallState, Stage } from "../../model/state.js";
import { firstLine, isResumable } from "../../views/digest.js";
import { SLASH } from "../../views/layout.js";
import { progressLine, stageLine } from "../../views/progress.js";
import { resultFile, resultText, runFacts, statusText, statusWord } from "../../views/status.js";
import { callPage, filesPage } from "./evidence-pages.js";
import { boundedLines, listPage, plainPage, textPage } from "./pages.js";
import { callCells, colorOf, unbroken } from "./paint.js";
import type { Action, Page, Screen } from "./screen.js";
import { snapshotPage } from "./source-page.js";

const MAX_RUNS = 500;
const LOG_LINES = 2000;

/** The newest runs, as a list that reads only the rows in view. */
export function runList({ paint }: Screen, projectRoot: string) {
  let folders: RunFolder[] = [];
  let listed: readonly string[] | undefined;
  return {
    refresh() {
      const ids = allRunIds(projectRoot);
      if (ids === listed) return;
      listed = ids;
      folders = [];
      for (const folder of recentRuns(projectRoot)) if (folders.push(folder) === MAX_RUNS) break;
    },
    items: () => folders,
    empty: () => "No run yet. Try one for free: /workflows run fan-out --rehearse",
    cells(folder: RunFolder, width: number) {
      const run = listedSummary(folder);
      const status = paint(colorOf(run.status, run.totals?.lost), statusWord(run));
      return [
        run.workflow,
        paint("dim", width > 100 ? run.runId : shortId(run.runId)),
        status,
        paint("muted", runFacts(run)),
      ];
    },
  };
}

export function runsPage(screen: Screen, projectRoot: string): Page {
  const open = (folder: RunFolder) => screen.push(runPage(screen, folder));
  return listPage(screen, { title: "Runs", ...runList(screen, projectRoot), open });
}

export function resultPage(screen: Screen, run: FinishedRun): Page {
  const lines = boundedLines(resultText(run.result), resultFile(run));
  return textPage(screen, { title: "result", head: () => [screen.paint("muted", firstLine(run))], lines: () => lines });
}

function runActions(screen: Screen, { folder, summary, state, finished }: StoredRun): ReturnType<Page["actions"]> {
  const { runId, status, foreign, continuedBy } = summary;
  const live = status === "running";
  const concurrency = state.concurrency ?? state.header.concurrency ?? 0;
  const asks = !continuedBy && (finished?.operatorHandoff || answerable(state.questions, status).length > 0);
  const resumable = !foreign && !continuedBy && (finished ? isResumable(finished) : status === "interrupted");
  const command = (line: string) => () => screen.close(() => screen.perform(line));
  const widen = (by: number) => () => {
    state.concurrency = Math.max(1, concurrency + by);
    return sendCommand(folder, { name: "set", budget: { concurrency: state.concurrency } });
  };
  return [
    live && {
      keys: ["p"],
      hint: state.paused ? "p go on" : "p pause",
      run: () => sendCommand(folder, { name: state.paused ? "unpause" : "pause" }),
    },
    live && concurrency > 0 && { keys: ["+", "="], hint: `+/- ${concurrency} at once`, run: widen(1) },
    live && concurrency > 0 && { keys: ["-"], run: widen(-1) },
    live && {
      keys: ["x"],
      hint: "x stop",
      confirm: `Stop run ${shortId(runId)}? It can be resumed.`,
      run: () => screen.perform(`stop ${runId}`),
    },
    resumable && {
      keys: ["r"],
      hint: "r resume",
      confirm: `Resume run ${shortId(runId)}? It ${repeatsText(finished?.replay.mayRepeat ?? state.mayRepeat)}.`,
      run: command(`resume ${runId}`),
    },
    asks && !foreign && { keys: ["a"], hint: "a answer", run: command(`continue ${runId}`) },
  ];
}

function callActions(screen: Screen, { folder, summary }: StoredRun, call: CallState | undefined): (Action | false)[] {
  if (summary.status !== "running" || !call || !isOpen(call)) return [];
  const { callId, name, status, step } = call;
  const act = (how: "retry" | "skip") => () => sendCommand(folder, { name: how, callId });
  const write = () => screen.ctx.ui.setEditorText(`${SLASH} steer ${folder.runId} ${callId} `);
  return [
    status !== "queued" && { keys: ["t"], hint: "t try again", confirm: `Start ${name} again?`, run: act("retry") },
    { keys: ["s"], hint: "s skip", confirm: `Give up ${name}?`, run: act("skip") },
    !step && { keys: ["m"], hint: "m message", run: () => screen.close(write) },
  ];
}

export function callPageOf(screen: Screen, run: StoredRun, call: CallState): Page {
  return callPage(screen, run, call, () => callActions(screen, run, call));
}

export function runPage(screen: Screen, folder: RunFolder): Page {
  const { paint } = screen;
  const log: string[] = [];
  const run = new StoredRun(folder, (line) => {
    if (isForPeople(line))
      log.push(oneLine(`${new Date(line.ts).toTimeString().slice(0, 8)} ${line.message ?? ""}`, 1000));
    if (log.length > 2 * LOG_LINES) log.splice(0, LOG_LINES);
  });
  const { state } = run;
  const refresh = () => run.finished ?? run.refresh();
  const now = () => (run.summary.status === "running" ? Date.now() : undefined);
  const head = () => {
    const { summary, finished, problem } = run;
    const color = colorOf(summary.status, state.totals.lost);
    const [verdict, facts] = finished
      ? [headline(finished), runFacts({ ...summary, rehearsal: undefined, totals: finished.totals })]
      : [statusWord(summary), progressLine(state, now() ?? state.lastAt)];
    const lines = [paint(color, verdict) + paint("muted", unbroken(` · ${facts}`))];
    if (finished && finished.summary !== "completed") lines.push(oneLine(finished.summary, 240));
    if (finished?.allAttempts) lines.push(paint("muted", spent(finished)));
    return problem ? [...lines, paint("warning", oneLine(problem, 400))] : lines;
  };
  const failures = (): Action | false =>
    state.unanswered.length > 0 && {
      keys: ["f"],
      hint: "f failures",
      run: () => screen.push(calls("failures", state.unanswered)),
    };
  const calls = (title: string, list: CallState[]): Page =>
    listPage(screen, {
      title,
      head,
      refresh,
      items: () => list,
      empty: () => "No call was made in this phase.",
      cells: (call) => callCells(paint, call, now()),
      open: (call) => screen.push(callPageOf(screen, run, call)),
      actions: (call) => [
        ...callActions(screen, run, call),
        list !== state.unanswered && failures(),
        ...runActions(screen, run),
      ],
    });

  type Row = [name: string, detail: string, page: () => Page];
  const stageRow = (stage: Stage): Row => {
    const name = stage.title || "calls";
    const color = stage.lost > 0 ? "error" : stage.completed === stage.total ? "success" : "accent";
    return [
      `${paint(color, "▸")} ${name}`,
      stage.total > 0 ? stageLine({ ...stage, title: " " }).trim() : "",
      () => calls(name, stage.calls),
    ];
  };
  const rows = () => {
    const { finished } = run;
    const summary = () => plainPage(screen, "summary", statusText(run, SLASH, Date.now()));
    const logPage = () => textPage(screen, { title: "log", refresh, follow: true, lines: () => log });
    const others: (Row | false)[] = [
      finished?.result !== undefined && ["result", "what the script returned", () => resultPage(screen, finished)],
      ["summary", "files, commands and what went wrong", summary],
      ["documents", "what the script published", () => filesPage(screen, "documents", run, () => run.documents())],
      log.length > 0 && ["log", count(log.length, "line"), logPage],
      ["script", "as it was run", () => snapshotPage(screen, run)],
    ];
    const rest = others.flatMap((row): Row[] => (row ? [[`  ${row[0]}`, row[1], row[2]]] : []));
    const stages = state.stageList;
    return {
      length: stages.length + rest.length,
      at: (n: number) => (stages[n] ? stageRow(stages[n]) : rest[n - stages.length]),
    };
  };
  return listPage(screen, {
    title: `${run.summary.workflow} ${shortId(folder.runId)}`,
    head,
    refresh,
    items: rows,
    empty: () => "",
    cells: ([name, detail]) => [name, paint("muted", detail)],
    open: ([, , page]) => screen.push(page()),
    actions: () => [failures(), ...runActions(screen, run)],
  });
}
