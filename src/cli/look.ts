// The verbs that work on what is stored. They need no Pi. Each resolves to its exit code, if that is not 0.
import { setTimeout } from "node:timers/promises";
import { listRuns, resolveRun } from "../host/evidence/history.js";
import { StoredRun } from "../host/evidence/stored-run.js";
import { stopRun, stopText } from "../host/run/stop.js";
import { findProject } from "../host/source/catalog.js";
import { findWorkflow, listWorkflows } from "../host/source/listing.js";
import { Refusal } from "../protocol/errors.js";
import { EXIT } from "../protocol/outcome.js";
import { infoText, listText, overview } from "../views/catalog.js";
import { closingLines, firstLine } from "../views/digest.js";
import { title } from "../views/progress.js";
import { runRows, statusText, statusWord } from "../views/status.js";
import { COMMAND, print, printJson, printResult, tell } from "./print.js";
import { Progress } from "./progress.js";

const RUNS_LISTED = { list: 10, status: 20 };
const FOLLOW_MS = 200;

export interface Options {
  json?: boolean;
  follow?: boolean;
}

const project = () => findProject(process.cwd());
const open = (typed: string) => new StoredRun(resolveRun(project().root, typed)).refresh();

function show({ json }: Options, value: object, text: () => string): undefined {
  if (json) printJson(value);
  else print(text());
}

export function list(words: string[], options: Options): undefined {
  const query = words.join(" ");
  const workflows = listWorkflows(project(), query);
  const runs = listRuns(project().root, RUNS_LISTED.list, query);
  show(options, { workflows, runs }, () => listText(workflows, runs, query));
}

export function info(name: string | undefined, options: Options): undefined {
  if (name === undefined) return show(options, { overview: overview(COMMAND) }, () => overview(COMMAND));
  const { workflow, children } = findWorkflow(project(), name);
  show(options, { ...workflow, children }, () => infoText(workflow, children, COMMAND));
}

async function follow(run: StoredRun): Promise<void> {
  const progress = new Progress({ state: run.state, read: (onLine) => run.refresh(onLine) });
  tell(`${title(run.state)} · ${statusWord(run.summary)} (Ctrl-C leaves it running)`);
  while (run.summary.status === "running") {
    await setTimeout(FOLLOW_MS);
    await progress.poll();
  }
  progress.clear();
}

export async function status(typed: string | undefined, options: Options): Promise<number | undefined> {
  if (typed === undefined && !options.follow) {
    const runs = listRuns(project().root, RUNS_LISTED.status);
    return show(options, { runs }, () => runRows(runs).join("\n") || "No run yet.");
  }
  const run = await open(typed ?? "last");
  if (options.follow && run.summary.status === "running") await follow(run);
  const { summary, state, finished, problem } = run;
  const facts = {
    ...summary,
    totals: summary.totals ?? state.totals,
    phase: state.phase,
    paused: state.paused,
    stages: [...state.stages.values()].map(({ calls: _calls, ...tally }) => tally),
    questions: finished?.operatorHandoff?.questions,
    exitCode: finished?.exitCode,
    problem,
  };
  show(options, facts, () => statusText(run, COMMAND, Date.now()));
  return options.follow ? (finished?.exitCode ?? EXIT.failed) : undefined;
}

/** Prints and exits as `run` did. */
export async function result(typed: string, { json }: Options): Promise<number> {
  const { finished, summary } = await open(typed);
  if (!finished) {
    const next = summary.status === "running" ? "Wait for it with" : "See";
    const command = `${COMMAND} status ${summary.runId}${summary.status === "running" ? " --follow" : ""}`;
    const problem = `Run ${summary.runId} has no result: it is ${statusWord(summary)}.`;
    throw new Refusal("invalid_request", `${problem} ${next}: ${command}`);
  }
  if (finished.exitCode !== 0 || finished.rehearsal || finished.result === undefined)
    tell([firstLine(finished), ...closingLines(finished, summary.foreign ? undefined : COMMAND)].join("\n"));
  if (json) printJson(finished);
  else if (!finished.error) printResult(finished.result);
  return finished.exitCode;
}

export function stop(typed: string, options: Options): undefined {
  const stopped = stopRun(resolveRun(project().root, typed));
  show(options, stopped, () => stopText(stopped));
}
