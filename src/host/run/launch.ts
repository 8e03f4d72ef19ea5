// From a launch request to a running script. Every front end starts runs here.
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { invalidRequest, Refusal, type StopReason, storageProblem } from "../../common/errors.js";
import { hideRemoteVariable } from "../../common/processes.js";
import { appliedBudget, checkRequest, type LaunchRequest } from "../../model/launch.js";
import { wasDetached } from "../../model/outcome.js";
import { NOT_USED } from "../../model/questions.js";
import { type FinishedRun, NO_REPEATS, type ResumePlan, type Start } from "../../model/result.js";
import type { RunState, SoFar } from "../../model/state.js";
import type { Target } from "../../model/workflow.js";
import type { RemoteRunner } from "../../protocol/remote-runner.js";
import { continuedBy, endScript } from "../context/ending.js";
import { lineageOf } from "../context/launch.js";
import { ScriptContext } from "../context/script.js";
import type { Script } from "../script/script.js";
import { type RunFolder, stopRequested } from "../store/runs.js";
import {
  assertListable,
  type Claim,
  claimHandoff,
  enterWorkspace,
  RecordWriter,
  takeLease,
  writeBinding,
  writeFamilyReadme,
} from "../store/writer.js";
import { takeReplies } from "./answers.js";
import { type Controls, controlsOf } from "./commands.js";
import { type Handover, handOver } from "./hand-over.js";
import { Notifier } from "./notify.js";
import { type Frontend, NO_RUNNER, outputsOf, type Prepared, prepare } from "./prepare.js";
import { Run } from "./run.js";
import { aliasesOf } from "./source.js";
import { Reservation } from "./thread-homes.js";

export interface RunHandle {
  folder: RunFolder;
  state: RunState;
  /** What a front end announces. */
  start: Start;
  /** Never rejects. */
  done: Promise<FinishedRun>;
  stop(reason: StopReason): void;
  /** Absent where the script never started. */
  controls?: Controls;
  /** Stops it for `carry` to start elsewhere. Gives nothing if it was ending anyway. */
  handOver<T>(carry: (handover: Handover) => Promise<T>): Promise<T | undefined>;
  /** A running child's session so far. */
  sessionOf(callId: string): SoFar | undefined;
}

/** Gives the run its folder, and the right to use its workspace. A refusal leaves nothing behind. */
async function settleIn({ launch, toRun, notices }: Prepared, frontend: Frontend): Promise<[ScriptContext, Claim?]> {
  const { request, origin } = launch;
  let root: ScriptContext | undefined;
  try {
    root = await ScriptContext.open(launch, toRun, undefined, frontend.onLine);
    if (!toRun.script || request.plan) return [root];
    const { folder } = root.evidence;
    if (launch.workspace) assertListable(root.workspaceDir);
    if (origin) claimHandoff(origin.folder, folder);
    const lease = await takeLease(folder, root.workspace, request.force ?? false, notices);
    // Until this run had an owner, a stop could only go to the one that it carries on.
    if (launch.carried && launch.source && stopRequested(launch.source.folder))
      throw new Refusal("resume_refused", "It was told to stop.");
    await takeReplies(launch);
    return [root, lease];
  } catch (error) {
    await root?.evidence.discard();
    throw error instanceof Refusal ? error : new Refusal("runner_prestart_failed", storageProblem(error));
  }
}

/** Writes the rest of what is on disk before the script starts, and opens the record. */
async function bind(root: ScriptContext, target: Target, { sha256 }: Script, notices: string[]): Promise<RecordWriter> {
  const { launch, evidence, runId } = root;
  const { request, source, noOperator } = launch;
  const { folder } = evidence;
  const resumeFromRunId = source?.folder.runId;
  for (const notice of notices) evidence.note("notice", notice);
  if (source) {
    const message = `replay: active source=${source.recordedBy} recordedCalls=${source.record.answers.size}`;
    evidence.write({ kind: "log", source: "runtime", message, resumeFromRunId });
  }
  const [, digest] = await Promise.all([
    request.plan || enterWorkspace(folder, root.workspace, !!(source ?? launch.origin)),
    writeBinding(folder, {
      ...request,
      target,
      scriptSha256: sha256,
      personalLimits: launch.personalLimits,
      workspace: { path: root.workspace },
      workingFolder: relative(launch.project.root, launch.project.cwd),
      noOperator,
      resumeFromRunId,
      lineageId: lineageOf(launch, runId),
      aliases: aliasesOf(launch, runId),
    }),
    writeFamilyReadme(folder, evidence.state.header.workflow, root.workspaceDir),
  ]);
  for (const each of launch.inputs)
    root.continuation.push({ sourceRef: each.sourceRef, consumedArtifact: evidence.artifacts.consume(each) });
  if (request.continuation) evidence.note("continuation", "", { continuation: continuedBy(root) });
  if (noOperator) evidence.note("no-operator", "nobody can be asked in this run");
  return new RecordWriter(folder, digest, source?.record);
}

/** `base` is where the evidence goes, if not in the project. */
async function start(request: LaunchRequest, frontend: Frontend, base?: string): Promise<[RunHandle, Run?]> {
  hideRemoteVariable();
  const reservation = new Reservation();
  let remote: RemoteRunner | undefined;
  try {
    const prepared = await prepare(request, frontend, base);
    remote = prepared.launch.remote;
    const notifier = new Notifier(frontend);
    const [root, lease] = await settleIn(prepared, frontend);
    notifier.started(root);
    const { notices } = prepared;
    const { code, target, evidence, runId } = root;
    const { folder, state } = evidence;
    let { problem = "" } = prepared;
    let run: Run | undefined;
    try {
      const inodes = outputsOf(frontend);
      if (code && target) run = new Run(root, await bind(root, target, code, notices), lease, reservation, inodes);
      else await writeFamilyReadme(folder, state.header.workflow, undefined);
    } catch (error) {
      problem ||= storageProblem(error);
    }
    const refused = { refused: true, failure: { origin: code ? "runtime" : "script", message: problem } } as const;
    const handle: RunHandle = {
      folder,
      state,
      start: { runId, runDir: folder.dir, header: state.header, budget: appliedBudget(root.launch.budget), notices },
      done: (run?.done ?? endScript(root, () => refused)).then(async (finished) => {
        reservation.release();
        await remote?.close(finished.disposition.status === "completed");
        return finished;
      }),
      stop: (reason) => void run?.command({ name: "stop", reason }),
      controls: run && controlsOf(run.command.bind(run)),
      async handOver(carry) {
        const handover = run && (await handOver(run));
        try {
          return handover && (await carry(handover));
        } catch (error) {
          notifier.ended(await handle.done);
          throw error;
        }
      },
      sessionOf: (callId) => evidence.sessions.running.get(callId),
    };
    // The work of a run that moves ends in its new process, unless the move fails.
    void handle.done.then((finished) => wasDetached(finished.disposition) || notifier.ended(finished));
    return [handle, run];
  } catch (error) {
    reservation.release();
    await remote?.close(false);
    const refusal = Refusal.from(error);
    const { code, message } = refusal;
    throw request.replies?.length && code !== "continue_refused"
      ? new Refusal(code, `${message} ${NOT_USED}`)
      : refusal;
  }
}

/** Rejects with a `Refusal` where no run was created. */
export async function launch(given: unknown, frontend: Frontend): Promise<RunHandle> {
  const request = checkRequest(given);
  if (request.plan) throw invalidRequest("A plan starts no run. Use planResume().");
  if (request.trust && frontend.byModel)
    throw new Refusal(
      "consent_required",
      "Only a person can give full access, or allow a project's commands. Leave out trust.",
    );
  if ((request.notify ?? request.replies ?? request.sendIgnored) && frontend.byModel)
    throw invalidRequest(
      "Only a person can set a command to notify, answer a question or send ignored files. Leave out notify, replies and sendIgnored.",
    );
  return (await start(request, frontend))[0];
}

/** Walks a resume as far as its record goes, with its evidence in a scratch folder and no way to start a child. */
export async function planResume(given: LaunchRequest, cwd = process.cwd()): Promise<ResumePlan> {
  const request = checkRequest({ noOperator: false, ...given, plan: true });
  const base = await realpath(await mkdtemp(join(tmpdir(), "pi-workflow-plan-")));
  try {
    const [handle, run] = await start(request, { cwd, headless: true, connect: () => NO_RUNNER }, base);
    const { totals, error, resumeFromRunId: sourceRunId = "" } = await handle.done;
    const { planned: fresh = [], reuse } = run?.steps ?? {};
    const [recorded, mayRepeat] = [reuse?.recorded ?? 0, reuse?.unused() ?? NO_REPEATS];
    return { sourceRunId, recorded, reused: totals.replayed, fresh, mayRepeat, notices: handle.start.notices, error };
  } finally {
    await rm(base, { recursive: true, force: true });
  }
}
