// From a launch request to a running script. Every front end starts runs here.
import { basename } from "node:path";
import { Refusal } from "../../protocol/errors.js";
import { displayPath, sha256 } from "../../protocol/files.js";
import { BUDGET_AXES, type Budget, checkRequest, type LaunchRequest } from "../../protocol/launch.js";
import type { StopReason } from "../../protocol/outcome.js";
import type { FinishedRun, RunResult, ScriptIdentity, Target } from "../../protocol/result.js";
import type { ChildRunner } from "../agents/runner.js";
import { type Binding, writeBinding } from "../evidence/binding.js";
import { storageProblem } from "../evidence/disk.js";
import { Evidence } from "../evidence/evidence.js";
import type { JournalLine } from "../evidence/journal.js";
import { claimFolder, type RunFolder } from "../evidence/layout.js";
import { listInWorkspace, writeGroupReadme } from "../evidence/outputs.js";
import { RecordWriter } from "../evidence/record.js";
import type { RunState } from "../evidence/state.js";
import { chooseWorkspace, confineWorkspace, createWorkspace, defaultWorkspace } from "../evidence/workspace.js";
import { findProject, type Project, type Resolved, resolveTarget } from "../source/catalog.js";
import { loadScript, type Script } from "../source/script.js";
import { conclude, type Facts } from "./conclude.js";
import { Seat } from "./pool.js";
import { openSource, type Source } from "./resume.js";
import { type Admitted, Run } from "./run.js";
import { readSettings, type Settings } from "./settings.js";

/** What a front end brings to a launch. */
export interface Frontend {
  cwd: string;
  /** Nobody is watching. */
  headless: boolean;
  /** Throws a `Refusal` where children cannot run. */
  connect(needs: { rehearse: boolean; agentTools: string[] }): Promise<ChildRunner> | ChildRunner;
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

interface Plan {
  project: Project;
  request: LaunchRequest & { target: string };
  settings: Settings;
  budget: Budget;
  source: Source | undefined;
  workspace: Binding["workspace"] | undefined;
}

/** A resume runs the same launch again; only its budgets may change. */
function restore(request: LaunchRequest, { binding, folder }: Source, workspace: string | undefined): LaunchRequest {
  const same = (given: unknown, stored: unknown) =>
    given === undefined || JSON.stringify(given) === JSON.stringify(stored);
  const changed = Object.entries({
    input: same(request.input, binding.input),
    items: same(request.items, binding.items),
    workspace: same(workspace, binding.workspace.path),
    "rehearsal setting": same(request.rehearse, binding.rehearse),
  }).find(([, unchanged]) => !unchanged);
  if (changed) {
    const fix = "Leave it out, as a resume restores it, or start a fresh run.";
    throw new Refusal("resume_refused", `Run ${folder.runId} had another ${changed[0]}. ${fix}`);
  }
  const { target, input, items, rehearse } = binding;
  const named = request.target === undefined && { target: target.ref, targetKind: target.kind };
  return { ...request, ...named, input, items, rehearse, budget: { ...binding.budget, ...request.budget } };
}

async function makePlan(given: LaunchRequest, frontend: Frontend): Promise<Plan> {
  const project = findProject(frontend.cwd);
  const settings = readSettings(project.root, frontend.headless);
  const chosen = chooseWorkspace(project, given);
  const source =
    given.resumeFromRunId === undefined ? undefined : await openSource(project.root, given.resumeFromRunId);
  const { target = "", ...request } = source ? restore(given, source, chosen) : given;
  const workspace = source?.binding.workspace ?? (chosen === undefined ? undefined : { path: chosen, explicit: true });
  // The folder may have become a link since the first launch.
  if (source) confineWorkspace(project.root, source.binding.workspace.path);
  const budget = { ...settings.budget, ...request.budget };
  return { project, request: { ...request, target }, settings, budget, source, workspace };
}

function identityOf(script: Script, target: Target, snapshotPath: string): ScriptIdentity {
  return {
    schemaVersion: 2,
    identityPolicy: "static-node-only-v1",
    sourcePath: target.path,
    snapshotPath,
    scriptSha256: script.sha256,
    identityCoverage: "self-contained-static",
    executionSource: "snapshot",
    nodeVersion: process.version,
    platform: process.platform,
    arch: process.arch,
    builtinImports: [],
    unboundDependencies: [],
  };
}

/** Gives the run its folder and its first journal line. */
async function openRun(
  { project, request, budget, source, settings }: Plan,
  frontend: Frontend,
  model?: string,
  script?: Script,
) {
  const folder = claimFolder(project.root, source && { groupId: source.folder.groupId, kind: "attempts" });
  const workflow = request.target;
  const evidence = new Evidence(folder, workflow, frontend.onLine);
  const applied = BUDGET_AXES.map((axis) => [axis, budget[axis] ?? "unbounded"] as const);
  const facts: Facts = {
    workflow,
    rehearsal: request.rehearse || undefined,
    lineage: { rootRunId: folder.runId, depth: 0 },
    budget: Object.fromEntries(applied) as RunResult["budget"],
    resumeFromRunId: request.resumeFromRunId,
    semanticInputPresent: request.input !== undefined,
    semanticInputSha256: sha256(request.input ?? ""),
  };
  const run = { workflow, model, rehearsal: facts.rehearsal, phases: script?.meta.phases };
  try {
    evidence.note(`[workflow:budget] applied ${applied.map((pair) => pair.join("=")).join(" ")}`, { run });
    for (const [axis, limit] of applied) {
      const usual = settings.budget[axis];
      if (usual && Number(limit) > usual)
        evidence.note(`[workflow:budget] run raised ${axis} from ${usual} to ${limit}`);
    }
    evidence.flush();
  } catch (error) {
    await evidence.discard();
    throw error;
  }
  return { evidence, facts };
}

type Opened = Awaited<ReturnType<typeof openRun>>;

/** Writes everything that must be on disk before the script starts. */
async function admit(plan: Plan, { evidence, facts }: Opened, target: Target, script: Script) {
  const { project, request, source, settings, budget } = plan;
  const { folder } = evidence;
  const { input, items = [], rehearse = false, resumeFromRunId } = request;
  const name = basename(target.path).replace(/(\.workflow)?\.m?js$/, "");
  const workspace = plan.workspace ?? {
    path: defaultWorkspace(folder.runId, target.kind === "name" ? target.ref : name),
    explicit: false,
  };
  const workspaceDir = createWorkspace(project.root, workspace.path);
  listInWorkspace(folder, workspaceDir);
  Object.assign(facts, {
    scriptIdentity: identityOf(script, target, evidence.saveSnapshot(script)),
    workspaceDir,
    workspaceDirRelative: workspace.path,
    workspacePhysicalIdentity: workspace.path,
    workspacePhysicalIdentitySchemaVersion: 1,
    workspaceDirExplicit: workspace.explicit,
  } satisfies Partial<Facts>);

  const earlier = source?.binding.aliases;
  const aliases = {
    runIds: [...(earlier?.runIds ?? []), folder.runId],
    roots: [...new Set([...(earlier?.roots ?? []), project.root])],
  };
  await Promise.all([
    writeBinding(folder, {
      target,
      input,
      items,
      budget: request.budget ?? {},
      workspace,
      rehearse,
      resumeFromRunId,
      aliases,
    }),
    writeGroupReadme(folder, facts.workflow, workspaceDir),
  ]);
  const [root, since, at] = [project.root, new Date().toISOString(), workspace.path].map((text) =>
    JSON.stringify(text),
  );
  evidence.note(
    `[workflow:project-source] policy=live projectRoot=${root} runBoundaryStartedAt=${since} workspaceDir=${at}`,
  );
  evidence.note(`[workflow:lineage] rootRunId=${folder.runId} depth=0`);
  if (source)
    evidence.note(`replay: active source=${resumeFromRunId} recordedCalls=${source.record.answers.size}`, {
      resumeFromRunId,
    });

  const { memoryBytes, messageBytes } = settings.limits;
  const setup: Admitted["setup"] = {
    script: { code: script.code, input, items, projectRoot: project.root, workspaceDir },
    concurrency: budget.concurrency,
    memoryBytes,
    messageBytes,
    resuming: source !== undefined,
    aliases,
  };
  return { setup, record: new RecordWriter(folder, setup.resuming) };
}

async function start(request: LaunchRequest, frontend: Frontend, seat: Seat): Promise<RunHandle> {
  const plan = await makePlan(request, frontend);
  const { project, settings, budget, source } = plan;
  let resolved: Resolved | undefined;
  let loaded: { script: Script; runner: ChildRunner } | undefined;
  let problem = "";
  try {
    resolved = resolveTarget(project, plan.request.target, plan.request.targetKind);
    const { path } = resolved.target;
    const script = await loadScript(path, displayPath(project.root, path), settings.limits.scriptBytes);
    loaded = {
      script,
      runner: await frontend.connect({ rehearse: plan.request.rehearse ?? false, agentTools: settings.agentTools }),
    };
  } catch (error) {
    const { code, message } = Refusal.from(error);
    // A script that exists but cannot run is worth a stored, failed run: its diagnostic says what to repair.
    if (source || !(code === "script_refused" || (frontend.keepUnknown && code.startsWith("workflow_")))) throw error;
    problem = message;
  }

  let opened: Opened;
  try {
    opened = await openRun(plan, frontend, loaded?.runner.model, loaded?.script);
  } catch (error) {
    throw new Refusal("runner_prestart_failed", storageProblem(error));
  }
  const { evidence, facts } = opened;
  facts.target = resolved?.target;
  const notices = resolved?.shadows
    ? [`This project's "${facts.workflow}" shadows the ${resolved.shadows} workflow of that name.`]
    : [];
  const handle = {
    folder: evidence.folder,
    workflow: facts.workflow,
    state: evidence.state,
    budget: facts.budget,
    notices,
  };
  try {
    if (resolved && loaded) {
      const stored = await admit(plan, opened, resolved.target, loaded.script);
      const run = new Run({ ...opened, ...stored, ...loaded, seat, project, budget, source, limits: settings.limits });
      return { ...handle, done: run.done, stop: (reason) => run.stop(reason) };
    }
    await writeGroupReadme(evidence.folder, facts.workflow, undefined);
  } catch (error) {
    problem ||= storageProblem(error);
  }
  const failure = { origin: loaded ? "runtime" : "script", message: problem } as const;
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
