/// <reference types="node" preserve="true" />

import { whenAborted } from "./common/async.js";
import { invalidRequest } from "./common/errors.js";
import { findProject } from "./common/files.js";
import { REMOTE_VARIABLE } from "./common/processes.js";
import { pick } from "./common/text.js";
import { check } from "./common/validate.js";
import type { Controls } from "./host/run/commands.js";
import { launch } from "./host/run/launch.js";
import { rehearsalRunner } from "./host/runners/rehearsal.js";
import { CallReader, StoredRun } from "./host/store/reader.js";
import { type RunFolder, resolveRun, summaryOf } from "./host/store/runs.js";
import type { JournalLine } from "./model/journal.js";
import type { LaunchRequest } from "./model/launch.js";
import type { FinishedRun, StoredStatus } from "./model/result.js";
import { NO_QUEUE, type RunningWorker, type WorkerOptions, workerOptionsSchema } from "./model/worker.js";
import type { Operator } from "./protocol/control.js";
import type { ChildRunner } from "./protocol/runner.js";
import { ownPart, promptIn } from "./views/transcript.js";

export { Refusal, type RefusalCode } from "./common/errors.js";
export { checkFile, checkSource } from "./host/check/file.js";
export { type Answered, answerRun } from "./host/run/answers.js";
export type { Controls } from "./host/run/commands.js";
export { answerHandoff } from "./host/run/handoff.js";
export { planResume } from "./host/run/launch.js";
export type { CheckMode, CheckReport, Diagnostic } from "./model/diagnostics.js";
export type { Question, Ref } from "./model/handoff.js";
export type { JournalLine } from "./model/journal.js";
export type { LaunchRequest } from "./model/launch.js";
export { statusOf } from "./model/outcome.js";
export type { FinishedRun, ResumePlan, RunResult, Usage } from "./model/result.js";
export type { RunningWorker, WorkerOptions } from "./model/worker.js";
export type { Operator, Response, RunEvent } from "./protocol/control.js";
export type * from "./protocol/runner.js";

export interface RunOptions extends LaunchRequest {
  /** Runs each child. A rehearsal needs none, nor does a run whose children are all `remote`. */
  runner?: ChildRunner & { operator?: Operator };
  /** The person who is asked at a hold, for consent, or by a child. Default: the runner's `operator`. */
  operator?: Operator;
  /** The project is found from here. Default: the process's working directory. */
  cwd?: string;
  /** Aborting it ends the run as `cancelled`. */
  signal?: AbortSignal;
  /** Called once the script has started, with the means to steer the run. If it throws, the run is cancelled. */
  onStart?(run: Controls & { runId: string }): void;
  /** Called with each journal line as it is written. */
  onLine?(line: JournalLine): void;
}

/** One attempt at an `agent()` call. */
export interface Call {
  callId: string;
  label?: string;
  /** The key of its branch in each group around it, joined by `/`, if any of them has keys. */
  key?: string;
  phase?: string;
  status: string;
  replayed: boolean;
  /** As its child got it, so with the instructions for a shaped answer. Absent if no child started. */
  prompt?: string;
  answer?: string;
}

export interface LibraryRun extends FinishedRun {
  /** Reads the run's calls from its evidence, those of saved children too, in the order in which they were made. */
  calls(): Promise<Call[]>;
}

async function callsOf(folder: RunFolder): Promise<Call[]> {
  const run = await new StoredRun(folder).refresh();
  const calls: Call[] = [];
  for (const call of run.state.calls.values()) {
    if (call.step) continue;
    const reader = new CallReader(run, call);
    calls.push({
      ...pick(call, "callId", "label", "phase", "status", "replayed"),
      key: call.itemPath?.join("/"),
      prompt: promptIn(ownPart((await reader.entries()).join("\n"))),
      answer: await reader.file("answer"),
    });
  }
  return calls;
}

const ONLY_REMOTE: ChildRunner = {
  run: () =>
    Promise.reject(
      new Error("Only a call in a worktree goes to a worker. Give runWorkflow() a runner for the others."),
    ),
};

/** Serves a queue, at the server that `PI_WORKFLOWS_REMOTE` names, with a runner of your own. */
export async function startWorker({
  runner,
  log = () => {},
  ...given
}: WorkerOptions & { runner: ChildRunner; log?(line: string): void }): Promise<RunningWorker> {
  const options = check(workerOptionsSchema, given, (problem) => invalidRequest(`${problem}.`));
  if (typeof runner?.run !== "function")
    throw invalidRequest("startWorker() needs a runner: an object whose run() answers one call.");
  const { serve } = await import("./host/remote/worker/serve.js");
  return serve({ ...options, address: process.env[REMOTE_VARIABLE], runner, connect: () => runner, log });
}

/** Runs a workflow to its end. A run that fails still resolves; a launch that creates no run rejects with a `Refusal`. */
export async function runWorkflow({
  runner: given,
  operator = given?.operator,
  cwd = process.cwd(),
  signal,
  onLine,
  onStart,
  ...request
}: RunOptions): Promise<LibraryRun> {
  const isRemote = request.remote && request.remote !== NO_QUEUE;
  const runner = given ?? (request.rehearse || request.answers ? rehearsalRunner : isRemote ? ONLY_REMOTE : undefined);
  if (typeof runner?.run !== "function") {
    throw invalidRequest(
      "runWorkflow() needs a runner: an object whose run() answers one call. Or give rehearse: true.",
    );
  }
  const run = await launch(request, { cwd, headless: true, connect: () => runner, operator, onLine });
  const unlisten = whenAborted(signal, () => run.stop("aborted"));
  try {
    if (run.controls) onStart?.({ ...run.controls, runId: run.folder.runId });
    // Not enumerable, so that the result can still be cloned and compared as data.
    return Object.defineProperty(await run.done, "calls", { value: () => callsOf(run.folder) }) as LibraryRun;
  } catch (error) {
    // The caller is left with no means to stop the run, so it must not go on spending.
    run.stop("aborted");
    await run.done;
    throw error;
  } finally {
    unlisten();
  }
}

/** Takes a run's id, the end of it, or `last`. A run whose process died reads as `interrupted`. */
export function runStatus(runId: string, cwd = process.cwd()): StoredStatus {
  return summaryOf(resolveRun(findProject(cwd).root, runId)).status;
}
