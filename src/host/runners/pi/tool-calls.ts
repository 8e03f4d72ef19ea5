// Sees to it that no tool call runs twice, however a child is cut short, and that none which had ended is forgotten.
import type { AgentEvent, AgentTool } from "@mariozechner/pi-agent-core";
import type { Api, Model, ToolCall, ToolResultMessage } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { ASK_TOOL, RETURN_TOOL } from "../../../protocol/runner.js";
import type { Pi } from "./adapter.js";
import { wrapStream } from "./child-session.js";
import { replyAs } from "./rehearsal.js";
import { EARLY_RESULT, type OpenTurn, UNSTARTED } from "./stored.js";
import { argumentsErrorOf } from "./stream-check.js";
import { STOPPED } from "./turn.js";

const INTERRUPTED = {
  type: "text",
  text: "This tool call was interrupted, and was not run again. It may have taken effect, in whole or in part: check before you repeat it.",
} as const;

/** These change nothing, so they count as never started until they have a result. */
const HARMLESS = [RETURN_TOOL, ASK_TOOL];

type Ended = Extract<AgentEvent, { type: "tool_execution_end" }>;

export class ToolCalls {
  /** The calls of the current turn that have not ended, and those whose tools have been entered. */
  private pending = new Map<string, ToolCall>();
  private readonly started = new Set<string>();
  private readonly watched = new WeakSet<AgentTool>();

  /** `open` is kept until that turn has been played again. */
  constructor(
    private readonly session: AgentSession,
    private readonly signal: AbortSignal,
    private readonly sendEntries: () => Promise<void>,
    public open: OpenTurn | undefined,
  ) {
    for (const part of open?.message.content ?? []) {
      if (part.type !== "toolCall" || HARMLESS.includes(part.name)) continue;
      if (!open?.results.has(part.id) && !open?.unstarted.has(part.id))
        open?.results.set(part.id, { result: { content: [INTERRUPTED], isError: true } });
    }
  }

  /** The call is of the open turn, and is given its result without being run. */
  isSettled(toolCallId: string): boolean {
    return this.open?.results.has(toolCallId) ?? false;
  }

  /** The call is of the open turn, and the stop had kept it from starting. */
  isLate(toolCallId: string): boolean {
    return this.open?.unstarted.has(toolCallId) ?? false;
  }

  /** Call it last, so that no gate is asked about a settled call, and the host does not take the open turn for a request. */
  attach(pi: Pi): void {
    const { agent } = this.session;
    const gates = agent.beforeToolCall;
    agent.beforeToolCall = async (call, signal) => {
      if (this.isSettled(call.toolCall.id)) return { block: true };
      const decision = await gates?.(call, signal);
      this.watch(call.context.tools?.find(({ name }) => name === call.toolCall.name));
      return decision;
    };
    agent.subscribe((event) => this.see(event));
    if (this.open) this.playAgain(pi, this.open);
  }

  private watch(tool: AgentTool | undefined): void {
    if (!tool || this.watched.has(tool) || HARMLESS.includes(tool.name)) return;
    this.watched.add(tool);
    const { execute } = tool;
    tool.execute = async (id, ...rest) => {
      // Pi 0.73 runs a call that has passed its gates, even if the stop came while the next was at them.
      if (this.signal.aborted) throw new Error(STOPPED);
      this.started.add(id);
      return execute.call(tool, id, ...rest);
    };
  }

  private see(event: AgentEvent): Promise<void> | undefined {
    if (event.type === "tool_execution_end") return this.ended(event);
    if (event.type === "turn_end") this.open = undefined;
    else if (event.type === "message_start" && event.message.role === "toolResult")
      Object.assign(event.message, this.open?.results.get(event.message.toolCallId)?.result);
    else if (event.type === "message_end" && event.message.role === "assistant") {
      this.pending = new Map(
        event.message.content.flatMap((part) => (part.type === "toolCall" ? [[part.id, part]] : [])),
      );
      this.started.clear();
    }
    return undefined;
  }

  private async ended({ toolCallId, toolName, result, isError }: Ended): Promise<void> {
    const call = this.pending.get(toolCallId);
    this.pending.delete(toolCallId);
    if (!call || this.isSettled(toolCallId)) return;
    if (this.signal.aborted && isError) {
      if (this.started.has(toolCallId)) result.content = [INTERRUPTED, ...(result.content ?? [])];
      // A stored call no longer shows that its arguments were broken, so such a call keeps its error.
      else if (!argumentsErrorOf(call)) return void Object.assign(result, { details: UNSTARTED });
    }
    // Pi puts a turn's results in the session only once its slowest tool has ended.
    if (this.pending.size === 0) return;
    const { extensionRunner, sessionManager } = this.session;
    const { content = [], details } = result;
    const message: ToolResultMessage = {
      role: "toolResult",
      toolCallId,
      toolName,
      content,
      details,
      isError,
      timestamp: Date.now(),
    };
    // What an extension masks in a message must not reach the disk this way either.
    const masked =
      extensionRunner.hasHandlers("message_end") &&
      (await extensionRunner.emitMessageEnd({ type: "message_end", message: JSON.parse(JSON.stringify(message)) }));
    sessionManager.appendCustomEntry(EARLY_RESULT, masked || message);
    await this.sendEntries();
  }

  /** Only Pi's own loop runs tools under the gates, so the stored turn is given to it as if the model had just sent it. */
  private playAgain(pi: Pi, { entryId, message, results }: OpenTurn): void {
    const { sessionManager } = this.session;
    let sent = false;
    wrapStream(this.session, (inner) => (...request) => {
      if (sent) return inner(...request);
      sent = true;
      const author = { api: message.api, provider: message.provider, id: message.model } as Model<Api>;
      return replyAs(pi, author, message);
    });
    // The session has the turn already, and nothing may come between it and its results.
    const { appendMessage } = sessionManager;
    let passed = false;
    const stored = new Map(results);
    sessionManager.appendMessage = (next) => {
      if (!passed) {
        passed = next.role === "assistant";
        return entryId;
      }
      if (next.role !== "toolResult") stored.clear();
      const known = next.role === "toolResult" ? stored.get(next.toolCallId)?.entryId : undefined;
      return known ?? appendMessage.call(sessionManager, next);
    };
  }
}
