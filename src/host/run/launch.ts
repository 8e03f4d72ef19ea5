// From a launch request to a running script. Every front end starts runs here.
import { Refusal } from "../../protocol/errors.js";
import { displayPath } from "../../protocol/files.js";
import { checkRequest, type LaunchRequest } from "../../protocol/launch.js";
import type { StopReason } from "../../protocol/outcome.js";
import type { FinishedRun, RunResult } from "../../protocol/result.js";
import type { ChildRunner, Needs } from "../agents/runner.js";
import { storageProblem } from "../evidence/disk.js";
import type { JournalLine } from "../evidence/journal.js";
import { claimFolder, type RunFolder } from "../evidence/layout.js";
import { writeGroupReadme } from "../evidence/outputs.js";
import type { RunState } from "../evidence/state.js";
import { type Resolved, resolveTarget } from "../source/catalog.js";
import { loadScript, type Script } from "../source/script.js";
import { conclude } from "./conclude.js";
import { admit, type Opened, openRun, saveInline } from "./opening.js";
import { makePlan, type Plan } from "./plan.js";
import { Seat } from "./pool.js";
import { Run } from "./run.js";

/** What a front end brings to a launch. */
export interface Frontend {
  cwd: string;
  /** Nobody is watching. */
  headless: boolean;
  /** Throws a `Refusal` where children cannot run. */
  connect(needs: Needs): Promise<ChildRunner> | ChildRunner;
  /** Also keep a failed run for a name that no source owns. */
  keepUnknown?: boolean;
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
}

interface Loaded extends Partial<Resolved> {
  ready?: { script: Script; runner: ChildRunner };
  problem?: string;
}

async function load({ project, request, settings, source }: Plan, frontend: Frontend): Promise<Loaded> {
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
    const needs = { projectRoot: project.root, rehearse: request.rehearse ?? false, agentTools: settings.agentTools };
    return { ...resolved, ready: { script, runner: await frontend.connect(needs) } };
  } catch (error) {
    const { code, message } = Refusal.from(error);
    // A script that exists but cannot run is worth a stored, failed run: its diagnostic says what to repair.
    if (source || !(code === "script_refused" || (frontend.keepUnknown && code.startsWith("workflow_")))) throw error;
    return { ...resolved, problem: message };
  }
}

async function start(request: LaunchRequest, frontend: Frontend, seat: Seat): Promise<RunHandle> {
  const plan = await makePlan(request, frontend.cwd, frontend.headless);
  const { source } = plan;
  const loaded = await load(plan, frontend);
  const { ready, shadows } = loaded;
  const workflow = plan.request.target ?? ready?.script.meta.name ?? "inline";
  const header = {
    workflow,
    model: ready?.runner.model,
    rehearsal: plan.request.rehearse || undefined,
    phases: ready?.script.meta.phases,
  };
  let opened: Opened;
  try {
    const folder = claimFolder(plan.project.root, source && { groupId: source.folder.groupId, kind: "attempts" });
    opened = await openRun(plan, folder, header, frontend.onLine);
  } catch (error) {
    throw new Refusal("runner_prestart_failed", storageProblem(error));
  }
  const { evidence, facts } = opened;
  const { folder, state } = evidence;
  const notices = shadows ? [`This project's "${workflow}" shadows the ${shadows} workflow of that name.`] : [];
  const handle = { folder, workflow, state, budget: facts.budget, notices };
  facts.target = loaded.target;
  try {
    if (ready) {
      const stored = await admit(plan, opened, loaded.target ?? saveInline(folder, ready.script), ready.script);
      const run = new Run({ ...opened, ...stored, ...ready, seat, plan });
      return { ...handle, done: run.done, stop: (reason) => run.stop(reason) };
    }
    await writeGroupReadme(folder, workflow, undefined);
  } catch (error) {
    loaded.problem ??= storageProblem(error);
  }
  const failure = { origin: ready ? "runtime" : "script", message: loaded.problem ?? "" } as const;
  return { ...handle, done: conclude(opened, { refused: true, failure }), stop() {} };
}

/** Rejects with a `Refusal` where no run was created. */
export async function launch(given: unknown, frontend: Frontend): Promise<RunHandle> {
  const request = checkRequest(given);
  const seat = new Seat();
  try {
    const handle = await start(request, frontend, seat);
    return { ...handle, done: handle.done.finally(() => seat.release()) };
  } catch (error) {
    await seat.release();
    throw Refusal.from(error);
  }
}
