// Puts a child's session under the host: it reports each turn and tool, and stops where the host says so.
import type { Api, AssistantMessage, Model } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import type { Usage } from "../../protocol/result.js";
import { type ChildHost, RETURN_TOOL } from "../agents/runner.js";
import { wrapStream } from "./adapter.js";
import { REHEARSAL_MODEL } from "./rehearsal.js";

function usageOf({ usage }: AssistantMessage, model: Model<Api>): Usage {
  // Pi writes zero for a price that it does not know.
  const priced =
    model === REHEARSAL_MODEL || usage.cost.total > 0 || Object.values(model.cost).some((rate) => rate > 0);
  const totalTokens = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
  return { input: usage.input, output: usage.output, totalTokens, costTotal: priced ? usage.cost.total : undefined };
}

export function supervise(session: AgentSession, model: Model<Api>, signal: AbortSignal, host: ChildHost): void {
  const { agent } = session;
  wrapStream(session, (inner) => async (...args) => {
    await host.beforeTurn();
    signal.throwIfAborted();
    return inner(...args);
  });
  agent.subscribe((event) => {
    if (event.type === "tool_execution_start" && event.toolName !== RETURN_TOOL)
      host.emit({ type: "tool", name: event.toolName });
    if (event.type !== "message_end" || event.message.role !== "assistant") return;
    const tools = event.message.content.flatMap((part) =>
      part.type === "toolCall" && part.name !== RETURN_TOOL ? [part.name] : [],
    );
    host.emit({ type: "turn", usage: usageOf(event.message, model), tools });
  });
  const gates = agent.beforeToolCall;
  agent.beforeToolCall = async (...args) => {
    const verdict = signal.aborted ? undefined : await gates?.(...args);
    return signal.aborted ? { block: true, reason: "The call was stopped." } : verdict;
  };
}
