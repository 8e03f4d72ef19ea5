// The virtual models of Pi 1.x, for which an extension chooses a real model at each request.
import type { ThinkingLevel } from "@mariozechner/pi-agent-core";
import type { Api, AssistantMessage, Message, Model } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { fieldsOf } from "../../../common/text.js";
import { newer, type Pi } from "./adapter.js";
import type { Request } from "./request.js";

export const isVirtual = (model: Model<Api> | undefined) => model?.api === "pi-virtual";

/** The level of thinking of the session's last request, which a router chooses. */
export function lastThinking(session: AgentSession): string {
  return (
    newer<{ routedModel: { thinkingLevel?: string } }>(session).routedModel?.thinkingLevel ?? session.thinkingLevel
  );
}

interface Route {
  model: Model<Api>;
  thinkingLevel: ThinkingLevel;
  state?: unknown;
}

/** A request that has `failed`, as its session's router would send it again. Pi asks only for a retry of its own. */
export async function rerouted(
  { sdk }: Pi,
  session: AgentSession,
  request: Request,
  failed: AssistantMessage,
): Promise<Request> {
  type Resolve = (model: object, messages: Message[], asked: object) => Promise<Route>;
  const { modelRuntime } = newer<{ modelRuntime: { resolveModel?: Resolve } }>(session);
  const { VIRTUAL_MODEL_STATE_ENTRY: type } = newer<{ VIRTUAL_MODEL_STATE_ENTRY: string }>(sdk);
  const { model, sessionManager, thinkingLevel } = session;
  if (!model || !isVirtual(model) || session.isCompacting || !type || !modelRuntime?.resolveModel) return request;
  const [, context, options] = request;
  const owner = { provider: model.provider, modelId: model.id };
  const state = sessionManager
    .getBranch()
    .map((entry) => fieldsOf(entry.type === "custom" && entry.customType === type && entry.data))
    .findLast(({ provider, modelId }) => provider === owner.provider && modelId === owner.modelId)?.state;
  const route = await modelRuntime.resolveModel(model, context.messages, {
    reason: "retry",
    thinkingLevel,
    signal: options?.signal,
    failed: { ...failed, thinkingLevel: options?.reasoning ?? "off" },
    state,
  });
  if (route.state !== undefined && route.state !== state)
    sessionManager.appendCustomEntry(type, { ...owner, state: route.state });
  const reasoning = route.thinkingLevel === "off" ? undefined : route.thinkingLevel;
  return [route.model, context, { ...options, reasoning }];
}
