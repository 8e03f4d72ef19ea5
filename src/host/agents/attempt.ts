// The evidence of an attempt that has ended, and the error that a failed one gives the script.
import { randomUUID } from "node:crypto";
import { DslError } from "../../protocol/errors.js";
import { nonBlank } from "../../protocol/outcome.js";
import type { CallFailure } from "../../protocol/result.js";
import { saveAnswer, saveChild } from "../evidence/call-files.js";
import { type Entry, timestamp } from "../evidence/journal.js";
import type { Call } from "./call.js";
import type { Child } from "./child.js";
import type { ChildRequest, ChildResult } from "./runner.js";

export interface Surroundings {
  projectRoot: string;
  parentSessionId?: string;
}

function plainTranscript(id: string, { prompt, cwd }: ChildRequest, text = ""): string {
  const now = timestamp();
  const entry = (role: string, said: string, parentId: string | null) =>
    JSON.stringify({
      type: "message",
      id: role,
      parentId,
      timestamp: now,
      message: { role, content: [{ type: "text", text: said }] },
    });
  const header = JSON.stringify({ type: "session", version: 3, id, timestamp: now, cwd });
  return `${header}\n${entry("user", prompt, null)}\n${entry("assistant", text, "user")}\n`;
}

/** Writes the attempt's files. Returns their part of its `agent_end`, and the path of the answer. */
export function saveAttempt(
  call: Call,
  request: ChildRequest,
  child: Child,
  result: ChildResult,
  around: Surroundings,
) {
  const { artifacts } = call.evidence;
  const { failure } = child;
  const named = { callId: request.callId, name: call.name, stage: call.fields.phase };
  const text = nonBlank(result.text);
  const answer = text === undefined ? undefined : saveAnswer(artifacts, named, text);
  const sessionId = result.sessionId ?? randomUUID();
  const files = saveChild(artifacts, named, {
    sessionId,
    displayName: request.displayName,
    transcript: result.transcript ?? plainTranscript(sessionId, request, text),
    html: result.html,
    body: {
      status: failure?.status ?? "completed",
      reason: failure?.message ?? "The child finished.",
      failureCause: failure?.cause,
      executionMode: call.fields.executionMode ?? "bare",
      parentSessionId: around.parentSessionId,
      projectRoot: around.projectRoot,
      workingDirectory: request.cwd,
      worktreePath: request.cwd,
      maxTurns: call.limits.maxTurns ?? "unbounded",
      depth: 0,
      maxDepth: 1,
      allowedTools: ["*"],
      diagnostics: result.warnings ?? [],
      lifecycleEntryIds: [],
      metadata: { permissionMode: call.fields.permissionMode, workspaceMode: call.fields.workspaceMode },
      text,
      executedModel: result.model,
      executedThinking: result.thinking,
      activeToolNames: result.tools,
    },
  });
  const fields: Partial<Entry> = {
    ...files,
    answerArtifact: answer?.answerArtifact,
    displayName: request.displayName,
    usage: child.usage,
    turns: child.turns,
    toolCalls: child.toolCalls,
    executedModel: result.model,
    thinking: result.thinking,
    activeToolNames: result.tools,
    evidenceWarnings: result.warnings,
  };
  return { fields, answerPath: answer?.path };
}

export function executionError(failure: CallFailure, end: Entry, text?: string): DslError {
  return new DslError(failure.message, {
    name: "WorkflowAgentExecutionError",
    result: {
      ok: false,
      status: failure.status,
      summary: failure.message,
      failureCause: failure.cause,
      diagnostics: [failure.message, ...(end.evidenceWarnings ?? [])],
      callId: end.callId,
      label: end.label,
      executionMode: end.executionMode,
      text,
      childSessionId: end.childSessionId,
      childTrace: end.childTrace,
      resultArtifact: end.resultArtifact,
      executedModel: end.executedModel,
      usage: end.usage,
    },
  });
}
