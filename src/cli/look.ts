// The verbs that work on what is stored. They need no Pi. Each resolves to its exit code, if that is not 0.
import { setTimeout } from "node:timers/promises";
import { invalidRequest } from "../common/errors.js";
import { listed } from "../common/text.js";
import { findWorkflow, listWorkflows } from "../host/catalog/listing.js";
import { type Follower, followEvents, throughMoves } from "../host/run/moves.js";
import { cleanRun, FOLLOW_POLL_MS, StoredRun } from "../host/store/reader.js";
import { listRuns, liveRuns, newestRuns, type RunFolder, requestStop, resolveRun } from "../host/store/runs.js";
import { EXIT } from "../model/outcome.js";
import { answerable } from "../model/questions.js";
import { callFacts } from "../views/call.js";
import { infoText, listText, overview } from "../views/catalog.js";
import { closingLines, firstLine } from "../views/digest.js";
import { SHELL } from "../views/layout.js";
import { title } from "../views/progress.js";
import { cleanedText, commandFor, noResultText, runsText, statusText, statusWord, stopText } from "../views/status.js";
import { project } from "./arguments.js";
import { printJson, printResult, show, tell } from "./print.js";
import { Progress } from "./progress.js";

const RUNS_LISTED = { list: 10, status: 20 };

interface Options {
  json?: boolean;
  follow?: boolean;
  all?: boolean;
  events?: boolean;
}

const named = (typed = "last") => resolveRun(project().root, typed);

const FOLLOWER: Follower = { tell, waits: () => process.stdout.writable };

export function list(words: string[], options: Options): undefined {
  const query = words.join(" ");
  const workflows = listWorkflows(project(), query);
  const runs = listRuns(project().root, RUNS_LISTED.list, query);
  show(options, { workflows, runs }, () => listText(workflows, runs, query));
}

export function info(name: string | undefined, options: Options): undefined {
  if (name === undefined) return show(options, { overview: overview(SHELL) }, () => overview(SHELL));
  const found = findWorkflow(project(), name);
  show(options, { ...found.workflow, children: found.children }, () => infoText(found, SHELL));
}

export async function clean(typed: string, options: Options): Promise<number> {
  const cleaned = await cleanRun(named(typed));
  show(options, cleaned, () => cleanedText(cleaned));
  return cleaned.failed.length > 0 ? EXIT.failed : 0;
}

async function follow(run: StoredRun): Promise<void> {
  if (run.summary.status !== "running") return;
  const progress = new Progress({ state: run.state, read: (onLine) => run.refresh(onLine) });
  tell(`${title(run.state)} · ${statusWord(run.summary)} (Ctrl-C leaves it running)`);
  while (run.summary.status === "running") {
    await setTimeout(FOLLOW_POLL_MS);
    await progress.poll();
  }
  progress.clear();
}

async function events(folder: RunFolder): Promise<number> {
  const { finished } = await followEvents(folder, FOLLOWER, (lines) => {
    for (const line of lines) printJson(line);
  });
  return FOLLOWER.waits() ? (finished?.exitCode ?? EXIT.failed) : 0;
}

export async function status(typed: string | undefined, options: Options): Promise<number | undefined> {
  if (options.events) return events(named(typed));
  if (typed === undefined && !options.follow) {
    const listing = newestRuns(project().root, options.all ? undefined : RUNS_LISTED.status);
    return show(options, listing, () => runsText(listing, SHELL));
  }
  const run = await (options.follow
    ? throughMoves(named(typed), FOLLOWER, follow)
    : new StoredRun(named(typed)).refresh());
  const { summary, state, finished, problem } = run;
  const facts = {
    ...summary,
    totals: summary.totals ?? state.totals,
    phase: state.phase,
    paused: state.paused,
    stages: [...state.stages.values()].map(({ calls: _calls, ...tally }) => tally),
    groups: [...state.groups.values()],
    questions: finished?.operatorHandoff?.questions ?? answerable(state.questions, summary.status),
    calls: options.json && [...state.calls.values()].map(callFacts),
    exitCode: finished?.exitCode,
    problem,
  };
  show(options, facts, () => statusText(run, SHELL, Date.now(), options.all ? "all" : "some"));
  return options.follow ? (finished?.exitCode ?? EXIT.failed) : undefined;
}

/** Prints and exits as `run` did. */
export async function result(typed: string, { json }: Options): Promise<number> {
  const { finished, summary } = await throughMoves(named(typed), FOLLOWER);
  if (!finished) throw invalidRequest(noResultText(summary, SHELL));
  if (finished.exitCode !== 0 || finished.rehearsal || finished.result === undefined)
    tell(`${firstLine(finished)}\n${closingLines(finished, commandFor(summary, SHELL))}`);
  printResult(finished, json);
  return finished.exitCode;
}

export function stop(typed: string, options: Options): undefined {
  const folder = named(typed);
  const stopped = requestStop(folder);
  show(options, stopped, () => stopText(stopped));
  const others = stopped.outcome === "already_settled" ? liveRuns(folder.projectRoot) : [];
  if (others.length > 0) tell(`Still running: ${listed(others.map(({ runId }) => runId))}. To stop one, give its id.`);
}
