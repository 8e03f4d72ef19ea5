// The first of a run's evidence: everything that is on disk before its script starts.
import { basename, join } from "node:path";
import { displayPath, sha256 } from "../../protocol/files.js";
import { BUDGET_AXES } from "../../protocol/launch.js";
import type { RunHeader, RunResult, ScriptIdentity, Target } from "../../protocol/result.js";
import type { ThreadSetup } from "../../protocol/thread.js";
import { writeBinding } from "../evidence/binding.js";
import { createFile } from "../evidence/disk.js";
import { Evidence } from "../evidence/evidence.js";
import type { JournalLine } from "../evidence/journal.js";
import type { RunFolder } from "../evidence/layout.js";
import { listInWorkspace, writeGroupReadme } from "../evidence/outputs.js";
import { RecordWriter } from "../evidence/record.js";
import { createWorkspace, defaultWorkspace } from "../evidence/workspace.js";
import type { Script } from "../source/script.js";
import type { Facts } from "./conclude.js";
import type { Plan } from "./plan.js";

export interface Opened {
  evidence: Evidence;
  facts: Facts;
}

export function identityOf(script: Script, target: Target, evidence: Evidence): ScriptIdentity {
  return {
    schemaVersion: 2,
    identityPolicy: "static-node-only-v1",
    sourcePath: target.path,
    snapshotPath: evidence.saveSnapshot(script),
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

/** Writes the run's first journal line. */
export async function openRun(
  plan: Plan,
  folder: RunFolder,
  run: RunHeader,
  onLine?: (line: JournalLine) => void,
): Promise<Opened> {
  const { request, budget, settings } = plan;
  const { workflow, rehearsal } = run;
  const evidence = new Evidence(folder, workflow, onLine);
  const applied = BUDGET_AXES.map((axis) => [axis, budget[axis] ?? "unbounded"] as const);
  const facts: Facts = {
    workflow,
    rehearsal,
    lineage: { rootRunId: folder.runId, depth: 0 },
    budget: Object.fromEntries(applied) as RunResult["budget"],
    resumeFromRunId: request.resumeFromRunId,
    semanticInputPresent: request.input !== undefined,
    semanticInputSha256: sha256(request.input ?? ""),
  };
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

/** Inline source is kept with its run, where it can be edited before a resume, or copied out under a name. */
export function saveInline(folder: RunFolder, script: Script): Target {
  const path = join(folder.dir, "script.js");
  createFile(path, script.bytes);
  return { kind: "scriptPath", ref: displayPath(folder.projectRoot, path), source: "project", path };
}

export async function admit(plan: Plan, { evidence, facts }: Opened, target: Target, script: Script) {
  const { project, request, source, settings, budget } = plan;
  const { folder } = evidence;
  const { input, items = [], rehearse = false, resumeFromRunId } = request;
  const name = target.kind === "name" ? target.ref : basename(target.path).replace(/(\.workflow)?\.m?js$/, "");
  const workspace = plan.workspace ?? { path: defaultWorkspace(folder.runId, name), explicit: false };
  const workspaceDir = createWorkspace(project.root, workspace.path);
  listInWorkspace(folder, workspaceDir);
  Object.assign(facts, {
    target,
    scriptIdentity: identityOf(script, target, evidence),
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
  if (plan.noOperator) evidence.note("[workflow:no-operator] nobody can be asked in this run");
  if (source)
    evidence.note(`replay: active source=${resumeFromRunId} recordedCalls=${source.record.answers.size}`, {
      resumeFromRunId,
    });

  const { memoryBytes, messageBytes } = settings.limits;
  const setup: ThreadSetup = {
    script: { code: script.code, input, items, projectRoot: project.root, workspaceDir },
    concurrency: budget.concurrency,
    memoryBytes,
    messageBytes,
    resuming: source !== undefined,
    aliases,
  };
  return { setup, record: new RecordWriter(folder, setup.resuming) };
}
