// Puts a child's session under the host: it reports each turn and tool, and stops where the host says so.
import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { resolve } from "node:path";
import type { AgentTool, StreamFn } from "@mariozechner/pi-agent-core";
import type { StreamFunction } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { duration, fieldsOf } from "../../../common/text.js";
import {
  ASK_TOOL,
  type ChildHost,
  type ChildRequest,
  type Fault,
  RETURN_TOOL,
  type ToolUse,
} from "../../../protocol/runner.js";
import { FILE_TOOLS, SEARCH_TOOLS } from "../tools.js";
import type { Pi } from "./adapter.js";
import { beforeNestedTool, compactsThroughStream, type ToolStart, toolUsage, wrapStream } from "./child-session.js";
import { dialogIsOpen } from "./dialogs.js";
import { type Silence, watchSilence } from "./silence.js";
import type { Steering } from "./steering.js";
import { argumentsErrorOf } from "./stream-check.js";
import type { ToolCalls } from "./tool-calls.js";
import { streamedPart } from "./transcript.js";
import { STOPPED, Turns, usageOf } from "./turn.js";
import { isVirtual, rerouted } from "./virtual.js";

const watched = new WeakSet<AgentTool>();

/** One hung test must not hold a run all night. The child is told, and goes on. */
function abortWhenSilent(tool: AgentTool | undefined, limitMs: number, running: Map<unknown, Silence>): void {
  if (!tool || watched.has(tool) || tool.name === ASK_TOOL) return;
  watched.add(tool);
  const { execute } = tool;
  tool.execute = (id, params, signal, onUpdate, ...rest) => {
    const silence = watchSilence(limitMs, signal, dialogIsOpen);
    running.set(id, silence);
    const update: typeof onUpdate = (partial) => {
      silence.heard();
      if (!silence.expired) onUpdate?.(partial);
    };
    return silence
      .race(Promise.resolve(execute.call(tool, id, params, silence.signal, update, ...rest)))
      .catch((error) => {
        const told = `The tool gave no output for ${duration(limitMs)} and was aborted. Do not run it the same way again.`;
        throw silence.expired ? new Error(told) : error;
      })
      .finally(() => running.delete(id));
  };
}

/** `readOnly` are the names of the tools that write nothing. A path is read as Pi's file tools read it. */
function useOf({ toolName: name, args }: ToolStart, cwd: string, readOnly: string[]): ToolUse {
  const { path = SEARCH_TOOLS.includes(name) ? "." : undefined } = fieldsOf(args);
  const named = typeof path === "string" && name !== "bash" && FILE_TOOLS.includes(name);
  const file = named ? resolve(cwd, path.replace(/^@/, "").replace(/^~(?=\/)/, homedir)) : undefined;
  return readOnly.includes(name) ? { name, readOnly: true, reads: file } : { name, readOnly: false, writes: file };
}

/** Gives the function that sends a plain request to the child's model. */
export function supervise(
  pi: Pi,
  session: AgentSession,
  request: ChildRequest,
  signal: AbortSignal,
  host: ChildHost,
  sendEntries: () => Promise<void>,
  readOnly: string[],
  calls: ToolCalls,
  steering: Steering,
): () => Promise<Fault | undefined> {
  const { agent } = session;
  const beforeTurn = async () => {
    await sendEntries();
    await host.beforeTurn(session.isCompacting);
  };
  const reroute = isVirtual(session.model) ? rerouted.bind(undefined, pi, session) : undefined;
  const turns = new Turns({ pi, host, signal, idleMs: request.idleMs, beforeTurn, steering, reroute });
  wrapStream(session, (inner) => {
    const stream = turns.supervised(hookingSummaries(session, inner));
    routeCompaction(pi, session, stream);
    return stream;
  });
  const beforeTool = async (start: ToolStart) => {
    if (start.toolName === RETURN_TOOL || calls.isSettled(start.toolCallId)) return;
    await sendEntries();
    await host.beforeTool({
      ...useOf(start, request.cwd, readOnly),
      late: calls.isLate(start.toolCallId) || undefined,
    });
  };
  agent.subscribe((event) => {
    const streamed = event.type === "message_update" && streamedPart(event.assistantMessageEvent);
    if (streamed) return host.emit(streamed);
    if (event.type === "tool_execution_start") return beforeTool(event);
    if (event.type !== "message_end" || event.message.role !== "toolResult" || event.message.toolName === RETURN_TOOL)
      return;
    if (calls.isSettled(event.message.toolCallId)) return;
    const usage = toolUsage(event.message);
    return host.afterTool({ usage: usage && usageOf(usage) });
  });
  beforeNestedTool(session, beforeTool);
  const running = new Map<unknown, Silence>();
  // Only the session hears of the calls that a tool makes.
  session.subscribe((event) => running.get(fieldsOf(event).parentToolCallId)?.heard());
  // Pi's abort leaves a compaction running.
  signal.addEventListener("abort", () => session.abortCompaction());
  const gates = agent.beforeToolCall;
  agent.beforeToolCall = async (call, toolSignal) => {
    abortWhenSilent(
      call.context.tools?.find(({ name }) => name === call.toolCall.name),
      request.toolIdleMs,
      running,
    );
    const broken =
      call.assistantMessage.stopReason === "length"
        ? "were cut off at the output limit"
        : argumentsErrorOf(call.toolCall) && `are not valid JSON (${argumentsErrorOf(call.toolCall)})`;
    if (broken) return { block: true, reason: `The tool was not run: its arguments ${broken}. Send them again.` };
    const decision = signal.aborted ? undefined : await gates?.(call, toolSignal);
    return signal.aborted ? { block: true, reason: STOPPED } : decision;
  };
  return () => turns.tryPlain();
}

/** While a session of Pi 0.73 compacts, its model names an API of ours, which hands each request to `stream`. */
function routeCompaction({ ai }: Pi, session: AgentSession, stream: StreamFunction): void {
  if (compactsThroughStream(session)) return;
  const { state } = session.agent;
  const { model } = state;
  const api = `workflow-compaction-${randomUUID()}`;
  const forward: StreamFunction = (_standIn, context, options) => stream(model, context, options);
  session.subscribe(({ type }) => {
    if (type === "compaction_start") {
      ai.registerApiProvider({ api, stream: forward, streamSimple: forward }, api);
      state.model = { ...model, api };
    } else if (type === "compaction_end") {
      state.model = model;
      ai.unregisterApiProviders(api);
    }
  });
}

/** Pi sends a summary's request past these hooks, with all that they had masked in the conversation. */
function hookingSummaries(session: AgentSession, inner: StreamFn): StreamFn {
  const { agent, extensionRunner } = session;
  const hooked: StreamFn = async (model, context, options) => {
    const messages = await agent.convertToLlm(await extensionRunner.emitContext(context.messages));
    return inner(model, { ...context, messages }, { ...options, onPayload: agent.onPayload });
  };
  return (...request) => (session.isCompacting ? hooked : inner)(...request);
}
