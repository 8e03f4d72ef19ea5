// The `workflow` tool: starting a run, and telling of one. What it says enters the model's context, so all of it is bounded.
import { invalidRequest, Refusal } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { cut, inert, nonBlank, pick } from "../../common/text.js";
import { throughMoves } from "../../host/run/moves.js";
import { meansLast, resolveRun } from "../../host/store/runs.js";
import type { JournalLine } from "../../model/journal.js";
import type { FinishedRun } from "../../model/result.js";
import type { RunState } from "../../model/state.js";
import { withoutPath } from "../../model/workflow.js";
import { callFacts } from "../../views/call.js";
import { digest } from "../../views/digest.js";
import { dotted, lines, SLASH } from "../../views/layout.js";
import { statusText } from "../../views/status.js";
import type { Background } from "../session/background.js";
import { RESULT_CHARS } from "../session/messages.js";
import type { Runs } from "../session/runs.js";
import { answer, follow, type Result, reply, type ToolCall } from "./call.js";
import { argsOf } from "./definitions.js";
import { guide, lesson } from "./guide.js";

const OWNER = "workflows";
const JOURNAL_LINES = 50;

function toRequest({ name, scriptPath, script, ...rest }: Record<string, unknown>): object {
  const targets = [name, scriptPath, script].filter((target) => target !== undefined);
  if (targets.length > 1) throw invalidRequest("Give only one of name, scriptPath and script.");
  // Claude Code's tool of this name takes the source itself as `script`.
  if (typeof script === "string" && /\n|\b(agent|workflow)\(|^export .*[={]/.test(script))
    return { source: script, ...rest };
  const targetKind = name !== undefined ? "name" : scriptPath !== undefined ? "scriptPath" : undefined;
  return { ...rest, target: targets[0], targetKind };
}

async function start(runs: Runs, background: Background, call: ToolCall): Promise<Result> {
  const { action: _action, runId: named, background: detach, args, inputValue, ...params } = call.params;
  if (named) {
    const fix = 'Give action "status", "result" or "stop" with it. To resume a run, give resumeFromRunId.';
    throw invalidRequest(`runId starts nothing. ${fix}`);
  }
  const journal: JournalLine[] = [];
  const onLine = (line: JournalLine) => {
    const short = { ...line, message: line.message && cut(line.message, 400) } as JournalLine;
    if (journal.push(short) > JOURNAL_LINES) journal.shift();
  };
  const request = toRequest({ ...params, args: argsOf(args), inputValue: argsOf(inputValue) });
  const refused = await lesson(request, call.ctx);
  if (refused) return refused;
  const run = await runs.start(call.ctx, request, { byModel: true, onLine });
  // A script that was refused has no controls, and the model should hear of that now.
  if (!detach || !run.controls || call.signal?.aborted)
    return finalReply(run.state, await follow(run, call, OWNER), journal);
  background.add(call.ctx, run, ({ finished, state }) => textForModel(finished, digest(finished, state)));
  const { runId, dir: runDir } = run.folder;
  const next = "You will be told when it ends. Go on with other work, or end your turn.";
  const text = lines(`workflow ${runId} · running in the background`, `runDir: ${runDir}`, run.start.notices, next);
  return reply(text, { status: "running", workflowName: run.start.header.workflow, runId, runDir });
}

/** Asking about a run that failed is not itself a failure, unless its result was wanted. */
async function ask(runs: Runs, background: Background, { params: { action, runId: given }, ctx, signal }: ToolCall) {
  const typed = nonBlank(given)?.trim();
  if (action === "stop" && !typed) throw invalidRequest("Give the runId of the run to stop.");
  // The newest run may be another session's, which a model should not stop without naming it.
  const own = action === "stop" && meansLast(typed ?? "") && ([...runs.active.keys()].at(-1) ?? "");
  if (own === "") throw new Refusal("run_not_found", "No run is active in this session.");
  const folder = resolveRun(findProject(ctx.cwd).root, own || (typed ?? "last"));
  const active = runs.active.get(folder.runId);
  const stopped = action === "stop" && (await runs.stop(folder.runId, ctx.cwd));
  if (action === "stop" && active) {
    background.seen(folder.runId);
    await active.done;
  }
  // A model that took a run which has moved for cancelled would start its work again.
  const moves: string[] = [];
  const run = await throughMoves(folder, { tell: (text) => moves.push(text), waits: () => !signal?.aborted });
  const { runId } = run.folder;
  if (action === "result" && run.finished) {
    background.seen(folder.runId);
    return finalReply(run.state, run.finished, [], run.summary.foreign);
  }
  const { status, workflow: workflowName, runDir } = run.summary;
  const text = lines(`workflow ${runId} · ${status}`, moves, !active && stopped, statusText(run, SLASH, Date.now()));
  const isError = action === "result" && status !== "running";
  return reply(text, { isError, status, workflowName, runId, runDir });
}

export function workflowTool(runs: Runs, background: Background, call: ToolCall): Promise<Result> {
  const { action = "run" } = call.params;
  const act = action === "run" ? start : action === "guide" ? async () => guide() : ask;
  return answer(runs, call, OWNER, () => act(runs, background, call));
}

const AGENT_ROWS = 20;

function textForModel(run: FinishedRun, summary: string): string {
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

function finalReply(state: RunState, run: FinishedRun, journal: JournalLine[], foreign?: boolean): Result {
  const { scriptIdentity: identity, target } = run;
  const summary = digest(run, state, foreign);
  return reply(textForModel(run, summary), {
    isError: !run.ok,
    workflowName: run.workflow,
    status: run.disposition.status,
    ...pick(run, "summary", "disposition", "runId", "runDir", "workspaceDir", "resultTextPath", "primaryOutputPath"),
    ...pick(run, "artifactRefs", "artifactRefsOmitted", "resultPersistence", "resultDiagnostic"),
    ...pick(run, "lineage", "typedInput", "resumeFromRunId", "childRuns", "continuation"),
    resultPath: run.resultPersistence.path,
    target: target ? withoutPath(target) : null,
    journal,
    agentRows: [...state.calls.values()].slice(0, AGENT_ROWS).map(callFacts),
    transcript: { surface: "tool", eventKind: "workflow_end", lineCount: summary.split("\n").length },
    scriptIdentity: identity && {
      sourceRef: target?.ref,
      snapshot: identity.snapshotPath.split("/").at(-1),
      ...pick(identity, "scriptSha256", "identityCoverage", "executionSource", "nodeVersion"),
      builtinImportCount: identity.builtinImports.length,
      unboundDependencyCount: identity.unboundDependencies.length,
    },
    result: run.ok || JSON.stringify(run.result ?? null).length > RESULT_CHARS ? undefined : run.result,
    error: run.error && cut(run.error, RESULT_CHARS),
  });
}
