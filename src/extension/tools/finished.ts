// What the `workflow` tool says of a run that has ended. It enters the model's context, so all of it is bounded.

import { cut, inert } from "../../common/text.js";
import type { JournalLine } from "../../host/evidence/journal.js";
import type { RunState } from "../../host/evidence/state.js";
import { nonBlank } from "../../protocol/outcome.js";
import type { FinishedRun } from "../../protocol/result.js";
import { digest } from "../../views/digest.js";
import { dotted, lines } from "../../views/layout.js";
import { RESULT_CHARS } from "../session/messages.js";
import { type Result, reply } from "./call.js";

const AGENT_ROWS = 20;

export function textForModel(run: FinishedRun, summary: string): string {
  const { result, scriptIdentity, artifactRefs = [] } = run;
  const whole = nonBlank(result) ?? JSON.stringify(result);
  const facts = {
    runDir: run.runDir,
    workspaceDir: run.workspaceDir,
    outputsDir: run.outputsDir,
    result: run.resultTextPath ?? (result !== undefined && run.resultPersistence.path),
    "primary output": run.primaryOutputPath,
    "script to edit or keep": run.target?.path.includes(run.storageRootRunId) && run.target.path,
    script: scriptIdentity && `sha256 ${scriptIdentity.scriptSha256} (${scriptIdentity.identityCoverage})`,
  };
  const head = lines(
    dotted(`workflow ${run.runId}`, run.disposition.status, run.totals.lost > 0 && `lost calls: ${run.totals.lost}`),
    Object.entries(facts).map(([name, value]) => value && `${name}: ${value}`),
    artifactRefs.length > 0 && ["artifactRefs:", artifactRefs.map((ref) => cut(JSON.stringify(ref), 600))],
  );
  const label = whole?.length > RESULT_CHARS ? "The start of the result:" : "Result:";
  return inert(`${head}\n\n${summary}${whole && !run.error ? `\n\n${label}\n${cut(whole, RESULT_CHARS)}` : ""}`);
}

export function finalReply(state: RunState, run: FinishedRun, journal: JournalLine[], foreign?: boolean): Result {
  const { scriptIdentity: identity, target } = run;
  const summary = digest(run, state, foreign);
  // Pi stores these as JSON, and a stage leads back to its calls.
  const agentRows = [];
  for (const { stage: _stage, group: _group, ...row } of state.calls.values())
    if (agentRows.push(row) === AGENT_ROWS) break;
  return reply(textForModel(run, summary), {
    isError: !run.ok,
    workflowName: run.workflow,
    status: run.disposition.status,
    summary: run.summary,
    disposition: run.disposition,
    runId: run.runId,
    runDir: run.runDir,
    resultPath: run.resultPersistence.path,
    resultPersistence: run.resultPersistence,
    target: target ? { kind: target.kind, ref: target.ref, source: target.source } : null,
    journal,
    agentRows,
    transcript: { surface: "tool", eventKind: "workflow_end", lineCount: summary.split("\n").length },
    workspaceDir: run.workspaceDir,
    resultTextPath: run.resultTextPath,
    primaryOutputPath: run.primaryOutputPath,
    artifactRefs: run.artifactRefs,
    artifactRefsOmitted: run.artifactRefsOmitted,
    lineage: run.lineage,
    resultDiagnostic: run.resultDiagnostic,
    resumeFromRunId: run.resumeFromRunId,
    childRuns: run.childRuns,
    continuation: run.continuation,
    scriptIdentity: identity && {
      sourceRef: target?.ref,
      snapshot: identity.snapshotPath.split("/").at(-1),
      scriptSha256: identity.scriptSha256,
      identityCoverage: identity.identityCoverage,
      executionSource: identity.executionSource,
      nodeVersion: identity.nodeVersion,
      builtinImportCount: identity.builtinImports.length,
      unboundDependencyCount: identity.unboundDependencies.length,
    },
    result: run.ok || JSON.stringify(run.result ?? null).length > RESULT_CHARS ? undefined : run.result,
    error: run.error && cut(run.error, RESULT_CHARS),
  });
}
