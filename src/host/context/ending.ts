// The end of a script, root or subworkflow: its last evidence, and its result.
import { DslError, storageProblem } from "../../common/errors.js";
import { displayPath, sha256 } from "../../common/files.js";
import { oneLine, pick } from "../../common/text.js";
import { type Declaration, HANDOFF_VERSION, type Ref, refOf, sameRef } from "../../model/handoff.js";
import { appliedBudget } from "../../model/launch.js";
import { isReturnedFailure, summarize } from "../../model/outcome.js";
import {
  addUsage,
  type Continued,
  type Disposition,
  type FailureDiagnostic,
  type FinishedRun,
  type Handoff,
  type RunResult,
  type ScriptIdentity,
} from "../../model/result.js";
import { withoutPath } from "../../model/workflow.js";
import { locate } from "../script/position.js";
import { unbound } from "../script/script.js";
import { copyPath, finishedRun } from "../store/reader.js";
import { type Failure, faultOf, type Outcome } from "./outcome.js";
import type { ScriptContext } from "./script.js";

const REFS_SHOWN = 20;
const MAX_REASON_CHARS = 200;

/** What a resume of a root run will need. */
type Kept = Pick<RunResult["replay"], "recordSum" | "manifest" | "mayRepeat">;

function identityOf({ code, target, evidence }: ScriptContext): ScriptIdentity | undefined {
  if (!code || !target) return undefined;
  const entryOnly = code.meta.identityCoverage === "entry-only";
  const unboundDependencies = unbound(code.imports);
  return {
    schemaVersion: 2,
    sourcePath: target.path,
    snapshotPath: copyPath(evidence.folder, code.sha256),
    scriptSha256: code.sha256,
    identityCoverage: entryOnly ? "entry-only" : "self-contained-static",
    executionSource: entryOnly ? "source" : "snapshot",
    nodeVersion: process.version,
    platform: process.platform,
    arch: process.arch,
    builtinImports: code.imports.filter((name) => !unboundDependencies.includes(name)),
    unboundDependencies,
  };
}

/** Checks what the script asked of an operator against what it published, and binds that to its code. */
function declaredHandoff(script: ScriptContext): Handoff | undefined {
  const { declaration, target, runId, evidence } = script;
  const [asked, identity] = [declaration?.operatorHandoff, identityOf(script)];
  if (!asked || !target || !identity) return undefined;
  const among = (refs: Ref[], ref: Ref | undefined) => !ref || refs.some((each) => sameRef(each, ref));
  if (!asked.continuationArtifactRefs.every((ref) => among(evidence.artifacts.published, ref))) {
    throw new DslError("awaitOperator() may name only artifacts that this run published");
  }
  if (!asked.questions.every(({ detailArtifactRef }) => among(asked.continuationArtifactRefs, detailArtifactRef))) {
    throw new DslError("a question's detailArtifactRef must be one of the continuationArtifactRefs");
  }
  return {
    version: HANDOFF_VERSION,
    handoffId: `handoff-${sha256(`${HANDOFF_VERSION}\0${runId}`).slice(0, 24)}`,
    originRunId: runId,
    ...asked,
    target: withoutPath(target),
    scriptIdentity: pick(identity, "schemaVersion", "scriptSha256", "identityCoverage", "executionSource"),
  };
}

export function continuedBy({ launch, continuation, parent }: ScriptContext): Continued | undefined {
  const originRunId = parent ? undefined : launch.request.continuation?.originRunId;
  const artifacts = continuation.map(({ sourceRef, consumedArtifact }) => ({
    sourceRef,
    consumedRef: consumedArtifact.ref,
  }));
  return originRunId === undefined ? undefined : { originRunId, artifacts };
}

function diagnose({ evidence, code, shownPath }: ScriptContext, failure: Failure): FailureDiagnostic {
  const { folder, state } = evidence;
  const { origin, message } = failure;
  const { workflow } = state.header;
  const { helper: scriptPath = shownPath, ...position }: Partial<ReturnType<typeof locate>> =
    (code && locate(code, failure.stack)) ?? {};
  const journalPath = displayPath(folder.projectRoot, folder.path("journal"));
  const evidencePath = failure.evidencePath && displayPath(folder.projectRoot, failure.evidencePath);
  const where = [scriptPath ?? workflow, position.line, position.column].filter(Boolean).join(":");
  const task = origin === "script" ? `Repair the workflow at ${where}` : `Find out why the run of ${where} failed`;
  const repairRequest = `${task}, using ${evidencePath ?? journalPath}: ${oneLine(message, 400)}`;
  return {
    origin,
    message,
    journalPath,
    repairRequest,
    stage: state.phase,
    workflow,
    scriptPath,
    ...position,
    evidencePath,
  };
}

function dispositionOf(outcome: Outcome, declaration?: Declaration): Disposition {
  const { stopped, failure, result, resultIsData, awaiting } = outcome;
  if (stopped) return { status: "cancelled", reason: stopped };
  if (failure || (!resultIsData && isReturnedFailure(result))) return { status: "failed" };
  if (awaiting) return { status: "awaiting_operator", detail: awaiting };
  if (!declaration) return { status: "completed" };
  return { status: "awaiting_operator", detail: oneLine(declaration.reason, MAX_REASON_CHARS) };
}

const unlessEmpty = <T>(items: Iterable<T>) => ([...items].length > 0 ? [...items] : undefined);

/** It only reads. */
function resultOf(script: ScriptContext, outcome: Outcome, kept: Kept, now: number): RunResult {
  const { mayRepeat = script.evidence.state.mayRepeat } = kept;
  const { launch, evidence, parent, code, runId } = script;
  const { folder, state, artifacts } = evidence;
  const { totals, header } = state;
  const { result, resultDiagnostic, refused } = outcome;
  const failure = outcome.stopped ? undefined : outcome.failure;
  const disposition = dispositionOf(outcome, script.declaration);
  const resumeFromRunId = parent ? undefined : launch.source?.folder.runId;
  const parentRunId = parent?.script.runId;
  return {
    runId,
    storageRootRunId: folder.familyId,
    workflow: header.workflow,
    ok: disposition.status === "completed" || disposition.status === "awaiting_operator",
    disposition,
    summary: summarize(disposition, result, failure?.message),
    refused,
    rehearsal: header.rehearsal,
    result,
    resultDiagnostic,
    error: failure?.message,
    stoppedBy: failure && outcome.stoppedBy,
    failureOrigin: failure?.origin,
    failureDiagnostic: failure && diagnose(script, failure),
    startedAt: new Date(state.startedAt).toISOString(),
    durationMs: now - state.startedAt,
    warnings: unlessEmpty(state.warnings),
    totals,
    allAttempts: header.earlierUsage && addUsage(header.earlierUsage, totals.usage),
    target: script.target,
    scriptIdentity: identityOf(script),
    typedInput: script.typedInput,
    workspaceDir: code && script.workspaceDir,
    workspaceDirRelative: code && script.workspace,
    lineage: { rootRunId: parentRunId ?? runId, depth: parent ? 1 : 0, parentRunId, parentItemKey: parent?.key },
    budget: appliedBudget(launch.budget),
    resumeFromRunId,
    continuation: continuedBy(script),
    questions: unlessEmpty(state.questions.filter(({ about }) => about === "script")),
    operatorHandoff:
      disposition.status === "awaiting_operator" && !outcome.awaiting ? declaredHandoff(script) : undefined,
    replay: {
      replayed: totals.replayed > 0,
      recorded: kept.recordSum !== undefined,
      replayedCalls: totals.replayed,
      freshCalls: totals.fresh,
      sourceRunId: resumeFromRunId,
      ...kept,
      overOldEdits: unlessEmpty(script.overOldEdits),
      mayRepeat: mayRepeat.calls > 0 ? mayRepeat : undefined,
      rerunReasons: state.rerunReasons.size > 0 ? Object.fromEntries(state.rerunReasons) : undefined,
    },
    artifactRefs: unlessEmpty(artifacts.published.slice(-REFS_SHOWN).map(refOf)),
    artifactRefsOmitted: Math.max(0, artifacts.published.length - REFS_SHOWN) || undefined,
    resultPersistence: { ok: true, path: folder.path("result") },
    resourceEvidence: script.resources,
    workspaceEvidence: script.worktrees.sharedEvidence,
    worktrees: unlessEmpty(script.worktrees.kept),
    childRuns: unlessEmpty(script.subworkflows),
  };
}

/**
 * Call it once no step is left. `outcome` is asked each time, since a stop may still come. It never rejects: whatever cannot
 * be written is told in the result. `onHandoff` hears of the questions that the script ends with, while the journal is open.
 */
export async function endScript(
  script: ScriptContext,
  outcome: () => Outcome,
  kept: Kept = {},
  onHandoff?: (handoff: Handoff) => void,
): Promise<FinishedRun> {
  const { evidence, launch } = script;
  script.groups.writeProgress();
  // The first failure is the cause; what follows from a full disk must not replace it.
  let late: Failure | undefined;
  const build = () => {
    const result = resultOf(script, { ...outcome(), failure: outcome().failure ?? late }, kept, Date.now());
    const { failureDiagnostic } = result;
    if (failureDiagnostic) Object.assign(failureDiagnostic, evidence.logFailure(failureDiagnostic.message));
    return result;
  };
  try {
    if (!launch.request.plan) await script.worktrees.close(dispositionOf(outcome(), script.declaration).status);
    if (!outcome().failure) declaredHandoff(script);
  } catch (error) {
    late = faultOf(error, launch.settings.limits);
  }
  const outputs = await evidence.seal(outcome().result);
  const { problem } = outputs;
  if (problem) late ??= { origin: "runtime", message: `The run's outputs could not be written: ${problem}.` };
  let result = build();
  if (problem) result.finalizationErrors = [{ stage: "terminal-output", message: problem }];
  if (result.operatorHandoff) onHandoff?.(result.operatorHandoff);
  try {
    await evidence.writeResult(result, outputs, outcome().json);
  } catch (error) {
    const message = storageProblem(error);
    late ??= { origin: "runtime", message };
    if (!result.error) result = build();
    const { path } = result.resultPersistence;
    result.resultPersistence = { ok: false, path, code: "WORKFLOW_RESULT_WRITE_FAILED", message };
  }
  await evidence.close();
  return finishedRun(evidence.folder, result, outputs);
}
