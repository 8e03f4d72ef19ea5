// From a launch request to a running script. Every front end starts runs here.
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { Refusal } from "../../protocol/errors.js";
import { displayPath } from "../../protocol/files.js";
import { checkRequest, type LaunchRequest } from "../../protocol/launch.js";
import type { StopReason } from "../../protocol/outcome.js";
import type { FinishedRun, ResumePlan, RunResult, Target } from "../../protocol/result.js";
import { unpricedProblem } from "../agents/casting.js";
import type { ChildRunner, Needs } from "../agents/runner.js";
import { storageProblem } from "../evidence/disk.js";
import type { JournalLine } from "../evidence/journal.js";
import { claimFolder, type RunFolder } from "../evidence/layout.js";
import { takeLease } from "../evidence/lease.js";
import { assertListable, writeGroupReadme } from "../evidence/outputs.js";
import type { RunState } from "../evidence/state.js";
import { groupUsage } from "../evidence/stored.js";
import { defaultWorkspace } from "../evidence/workspace.js";
import { type Resolved, resolveTarget } from "../source/catalog.js";
import { loadScript, type Script } from "../source/script.js";
import { conclude } from "./conclude.js";
import { requireConsent } from "./consent.js";
import type { Controls } from "./controls.js";
import { assertUnchanged, claimHandoff } from "./handoff.js";
import { holdPoints } from "./hold-points.js";
import { admit, isInline, type Opened, openRun, saveInline } from "./opening.js";
import { makePlan, type Plan } from "./plan.js";
import { Seat } from "./pool.js";
import { latestAttempt, listed, Source } from "./resume.js";
import { Run } from "./run.js";

/** What a front end brings to a launch. */
export interface Frontend {
  cwd: string;
  /** Nobody is watching. */
  headless: boolean;
  /** Throws a `Refusal` where children cannot run. */
  connect(needs: Needs): Promise<ChildRunner> | ChildRunner;
  /** A model made the request: its budget lifts no hold, and a name that no source owns leaves a failed run. */
  byModel?: boolean;
  /** The inodes of files that the front end's output is redirected to, beside this process's own. */
  outputInodes?: number[];
  /** Takes down a question that the launch is waiting on. */
  signal?: AbortSignal;
  onLine?(line: JournalLine): void;
}

export interface RunHandle {
  folder: RunFolder;
  workflow: string;
  state: RunState;
  budget: RunResult["budget"];
  /** Things to tell the user at the start. */
  notices: string[];
  /** Never rejects. */
  done: Promise<FinishedRun>;
  stop(reason: StopReason): void;
  /** Absent where the script never started. */
  controls?: Controls;
  /** A running child's session so far. */
  transcriptOf?: ChildRunner["transcriptOf"];
}

interface Loaded extends Partial<Resolved> {
  ready?: { script: Script; runner: ChildRunner };
  problem?: string;
}

async function load(plan: Plan, frontend: Frontend): Promise<Loaded> {
  const { project, request, settings, budget, earlier, origin } = plan;
  let resolved: Resolved | undefined;
  try {
    resolved = request.target === undefined ? undefined : resolveTarget(project, request.target, request.targetKind);
    const path = resolved?.target.path;
    const from = path === undefined ? Buffer.from(request.source ?? "") : path;
    const script = await loadScript(
      from,
      path ? displayPath(project.root, path) : "source",
      settings.limits.scriptBytes,
    );
    if (origin && !earlier) assertUnchanged(origin.folder, origin.handoff, script.sha256);
    const given = script.dialect === "claude" ? request.items?.length && "items" : request.args !== undefined && "args";
    if (given) {
      const fix = given === "args" ? "Give it input or items" : "It is in Claude Code's dialect, so give it args";
      throw new Refusal("invalid_request", `This script cannot read ${given}. ${fix}.`);
    }
    if (request.args !== undefined && request.input)
      throw new Refusal("invalid_request", "This script would read args and never see the input. Give only one.");
    const needs = { projectRoot: project.root, rehearse: request.rehearse ?? false, agentTools: settings.agentTools };
    const runner = await frontend.connect(needs);
    const unpriced = unpricedProblem(runner, budget);
    if (unpriced) throw new Refusal("launch_policy_refused", unpriced);
    await requireConsent(script, path, plan, {
      operator: runner.operator,
      signal: frontend.signal ?? new AbortController().signal,
    });
    return { ...resolved, ready: { script, runner } };
  } catch (error) {
    const { code, message } = Refusal.from(error);
    // A script that exists but cannot run is worth a stored, failed run: its diagnostic says what to repair.
    const stored = code === "script_refused" || (frontend.byModel && code.startsWith("workflow_"));
    if (earlier || origin || !stored) throw error;
    return { ...resolved, problem: message };
  }
}

/** Reads the record to resume from, and checks that the files it speaks of are as it left them. */
async function openSource(
  plan: Plan,
  script: Script,
  target: Target | undefined,
  notices: string[],
): Promise<Source | undefined> {
  const { request, earlier: named } = plan;
  if (!named) return undefined;
  plan.earlier = await latestAttempt(named, script.sha256);
  const { runId } = plan.earlier.folder;
  request.resumeFromRunId = runId;
  if (plan.earlier !== named)
    notices.push(`Run ${named.folder.runId} was already resumed, so this goes on from ${runId}.`);
  const source = await Source.open(plan.earlier, request.keepFailures ?? false);
  const { blocking, doubtful } = await source.drift(target?.path);
  if (blocking.length > 0) {
    const problem = `Files that run ${runId} changed are no longer as it left them, so its answers may be false: ${listed(blocking)}.`;
    const fix = "Restore them, start a fresh run, or add --allow-drift.";
    if (!request.allowDrift && !request.plan) throw new Refusal("resume_refused", `${problem} ${fix}`);
    notices.push(request.allowDrift ? problem : `${problem} A resume will be refused. ${fix}`);
  }
  if (doubtful.length > 0)
    notices.push(`These files differ, perhaps through calls that were in flight at the crash: ${listed(doubtful)}.`);
  if (!request.plan) await source.relinkTrees();
  return source;
}

/** Gives the run its folder, its workspace and the right to use it. A refusal leaves nothing behind. */
async function settleIn(plan: Plan, { ready, target }: Loaded, frontend: Frontend, base: string | undefined) {
  const { project, request, earlier, origin } = plan;
  const named = target && isInline(project.root, target.path) ? undefined : request.target;
  const workflow = named ?? ready?.script.meta.name ?? "inline";
  const header = {
    workflow,
    model: ready?.runner.model,
    rehearsal: request.rehearse || undefined,
    phases: ready?.script.meta.phases,
    holds:
      ready?.runner.operator && !request.rehearse
        ? holdPoints(plan.settings, plan.budget, plan.personalLimits)
        : undefined,
    follows: (earlier ?? origin)?.folder.runId,
    earlierUsage: earlier && (await groupUsage(earlier.folder)),
  };
  let opened: Opened | undefined;
  try {
    const folder = claimFolder(project.root, earlier && { groupId: earlier.folder.groupId, kind: "attempts" }, base);
    opened = await openRun(plan, folder, header, frontend.onLine);
    const name = target?.kind === "scriptPath" ? basename(target.path).replace(/(\.workflow)?\.m?js$/, "") : workflow;
    const workspace = plan.workspace ?? { path: defaultWorkspace(folder.runId, name), explicit: false };
    if (!ready || request.plan) return { opened, workspace };
    if (plan.workspace) assertListable(join(project.root, workspace.path));
    if (origin) claimHandoff(origin.folder, folder);
    return { opened, workspace, lease: takeLease(folder, workspace.path, request.force ?? false) };
  } catch (error) {
    await opened?.evidence.discard();
    throw error instanceof Refusal ? error : new Refusal("runner_prestart_failed", storageProblem(error));
  }
}

/** `base` is where the evidence goes, if not in the project. */
async function start(
  request: LaunchRequest,
  frontend: Frontend,
  seat: Seat,
  base?: string,
): Promise<RunHandle & { run?: Run }> {
  const plan = await makePlan(request, frontend);
  const loaded = await load(plan, frontend);
  const { ready, shadows, target } = loaded;
  const notices = shadows
    ? [`This project's "${plan.request.target}" shadows the ${shadows} workflow of that name.`]
    : [];
  const source = ready && (await openSource(plan, ready.script, target, notices));
  const { opened, workspace, lease } = await settleIn(plan, loaded, frontend, base);
  const { evidence, facts } = opened;
  const { folder, state } = evidence;
  const handle = { folder, workflow: facts.workflow, state, budget: facts.budget, notices };
  facts.target = target;
  try {
    if (ready) {
      for (const notice of notices) evidence.note(`[workflow:notice] ${notice}`);
      const { resumeFromRunId } = facts;
      if (source)
        evidence.note(`replay: active source=${source.folder.runId} recordedCalls=${source.record.answers.size}`, {
          resumeFromRunId,
        });
      const stored = await admit(plan, opened, target ?? saveInline(folder, ready.script), ready.script, workspace);
      const run = new Run({
        ...opened,
        ...stored,
        ...ready,
        seat,
        plan,
        source,
        lease,
        outputInodes: frontend.outputInodes ?? [],
      });
      const transcriptOf = (callId: string) => ready.runner.transcriptOf?.(callId);
      return {
        ...handle,
        run,
        transcriptOf,
        done: run.done,
        controls: run.controls,
        stop: (reason) => run.stop(reason),
      };
    }
    await writeGroupReadme(folder, facts.workflow, undefined);
  } catch (error) {
    loaded.problem ??= storageProblem(error);
  }
  const failure = { origin: ready ? "runtime" : "script", message: loaded.problem ?? "" } as const;
  return { ...handle, done: conclude(opened, { refused: true, failure }), stop() {} };
}

async function seated(request: LaunchRequest, frontend: Frontend, base?: string): ReturnType<typeof start> {
  const seat = new Seat();
  try {
    const handle = await start(request, frontend, seat, base);
    return { ...handle, done: handle.done.finally(() => seat.release()) };
  } catch (error) {
    seat.release();
    throw Refusal.from(error);
  }
}

/** Rejects with a `Refusal` where no run was created. */
export async function launch(given: unknown, frontend: Frontend): Promise<RunHandle> {
  const request = checkRequest(given);
  if (request.plan) throw new Refusal("invalid_request", "A plan starts no run. Use planResume().");
  if (request.trust && frontend.byModel)
    throw new Refusal("consent_required", "Only a person can give full access. Leave out trust.");
  return seated(request, frontend);
}

/** Walks a resume as far as its record goes, with its evidence in a scratch folder and no way to start a child. */
export async function planResume(given: LaunchRequest, cwd = process.cwd()): Promise<ResumePlan> {
  const request = checkRequest({ noOperator: false, ...given, plan: true });
  const base = await realpath(await mkdtemp(join(tmpdir(), "pi-workflow-plan-")));
  const runner = { run: () => Promise.reject(new Error("A plan starts no child.")) };
  try {
    const { done, run, notices } = await seated(request, { cwd, headless: true, connect: () => runner }, base);
    const { totals, error, resumeFromRunId = "" } = await done;
    const { fresh = [], recorded = 0 } = run?.planned ?? {};
    return { sourceRunId: resumeFromRunId, recorded, reused: totals.replayed, fresh, notices, error };
  } finally {
    await rm(base, { recursive: true, force: true });
  }
}
