// The `workflow` tool. What it returns enters the model's context, so all of it is bounded.
import type { AgentToolResult, AgentToolUpdateCallback, ExtensionContext } from "@mariozechner/pi-coding-agent";
import type { JournalLine } from "../host/evidence/journal.js";
import type { RunHandle } from "../host/run/launch.js";
import { Refusal } from "../protocol/errors.js";
import { nonBlank } from "../protocol/outcome.js";
import type { FinishedRun } from "../protocol/result.js";
import { cut, inert } from "../protocol/text.js";
import { digest } from "../views/digest.js";
import { progressLine, title } from "../views/progress.js";
import type { Runs } from "./runs.js";

const UPDATE_MS = 500;
const RESULT_CHARS = 8000;
const JOURNAL_LINES = 50;
const AGENT_ROWS = 20;

export type Result = AgentToolResult<Record<string, unknown>>;

export function reply(text: string, details: Record<string, unknown>): Result {
  return { content: [{ type: "text", text }], details: { owner: "workflows", ...details } };
}

function toRequest({ name, scriptPath, script, ...rest }: Record<string, unknown>): object {
  const targets = [name, scriptPath, script].filter((target) => target !== undefined);
  if (targets.length > 1) throw new Refusal("invalid_request", "Give only one of name, scriptPath and script.");
  // Claude Code's tool of this name takes the source itself as `script`.
  if (typeof script === "string" && /\n|\bagent\(/.test(script)) return { source: script, ...rest };
  const targetKind = name !== undefined ? "name" : scriptPath !== undefined ? "scriptPath" : undefined;
  return { ...rest, target: targets[0], targetKind };
}

function resultText(run: FinishedRun, summary: string): string {
  const { result, scriptIdentity, artifactRefs = [] } = run;
  const whole = nonBlank(result) ?? JSON.stringify(result);
  const facts = {
    runDir: run.runDir,
    workspaceDir: run.workspaceDir,
    outputsDir: run.outputsDir,
    result: run.resultTextPath,
    "primary output": run.primaryOutputPath,
    "script to edit or keep": run.target?.path.startsWith(run.runDir) && run.target.path,
    script: scriptIdentity && `sha256 ${scriptIdentity.scriptSha256} (${scriptIdentity.identityCoverage})`,
  };
  const lost = run.totals.lost > 0 ? ` · lost calls: ${run.totals.lost}` : "";
  return inert(
    [
      `workflow ${run.runId} · ${run.disposition.status}${lost}`,
      ...Object.entries(facts).flatMap(([name, value]) => (value ? [`${name}: ${value}`] : [])),
      ...(artifactRefs.length > 0
        ? ["artifactRefs:", ...artifactRefs.map((ref) => cut(JSON.stringify(ref), 600))]
        : []),
      "",
      summary,
      ...(whole && !run.error
        ? ["", whole.length > RESULT_CHARS ? "The start of the result:" : "Result:", cut(whole, RESULT_CHARS)]
        : []),
    ].join("\n"),
  );
}

function finalReply(handle: RunHandle, run: FinishedRun, journal: JournalLine[]): Result {
  const { scriptIdentity: identity, target } = run;
  const summary = digest(run, handle.state);
  // Pi stores these as JSON, and a stage leads back to its calls.
  const agentRows = [];
  for (const { stage: _stage, group: _group, ...row } of handle.state.calls.values())
    if (agentRows.push(row) === AGENT_ROWS) break;
  return reply(resultText(run, summary), {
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
    result: run.ok ? undefined : run.result,
    error: run.error,
  });
}

export interface ToolCall {
  params: Record<string, unknown>;
  signal: AbortSignal | undefined;
  onUpdate: AgentToolUpdateCallback<Record<string, unknown>> | undefined;
  ctx: ExtensionContext;
}

/** Waits for a tool call's run, reporting its progress and passing on an abort. */
export async function follow(
  run: RunHandle,
  { signal, onUpdate }: ToolCall,
  owner = "workflows",
): Promise<FinishedRun> {
  const stop = () => run.stop("aborted");
  if (signal?.aborted) stop();
  signal?.addEventListener("abort", stop);
  const update = () =>
    onUpdate?.(
      reply(`${title(run.state)} · ${progressLine(run.state, Date.now())}`, {
        owner,
        status: "running",
        runId: run.folder.runId,
      }),
    );
  const timer = setInterval(update, UPDATE_MS);
  update();
  const finished = await run.done;
  clearInterval(timer);
  signal?.removeEventListener("abort", stop);
  return finished;
}

export function runTool(runs: Runs, call: ToolCall): Promise<Result> {
  const { params, ctx } = call;
  return runs.hold(ctx, async () => {
    const journal: JournalLine[] = [];
    const onLine = (line: JournalLine) => {
      const short = { ...line, message: line.message && cut(line.message, 400), groupKeys: undefined };
      if (journal.push(short) > JOURNAL_LINES) journal.shift();
    };
    let run: RunHandle;
    try {
      run = await runs.start(ctx, toRequest(params), { byModel: true, onLine });
    } catch (error) {
      const { code, message } = Refusal.from(error);
      return reply(inert(message), { isError: true, status: "failed", code, error: message });
    }
    return finalReply(run, await follow(run, call), journal);
  });
}
