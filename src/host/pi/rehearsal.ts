// A model that lives in this process and costs nothing, so that real child sessions run and leave real evidence.
import type { StreamFn } from "@mariozechner/pi-agent-core";
import type { Api, Model } from "@mariozechner/pi-ai";
import { rehearsedAnswer } from "../agents/rehearsal.js";
import { type ChildRequest, RETURN_TOOL } from "../agents/runner.js";
import type { Pi } from "./adapter.js";

export const REHEARSAL_MODEL: Model<Api> = {
  id: "placeholder",
  name: "Rehearsal",
  provider: "rehearsal",
  api: "rehearsal",
  baseUrl: "",
  reasoning: false,
  input: ["text"],
  contextWindow: 1e9,
  maxTokens: 1e6,
  cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 },
};

export function rehearsalStream({ ai }: Pi, request: ChildRequest): StreamFn {
  return async ({ api, provider, id }) => {
    const { text, value, error } = await rehearsedAnswer(request);
    if (error !== undefined) throw new Error(error);
    const reason = text === undefined ? "toolUse" : "stop";
    const content = text ?? ai.fauxToolCall(RETURN_TOOL, { value });
    const message = { ...ai.fauxAssistantMessage(content, { stopReason: reason }), api, provider, model: id };
    const stream = ai.createAssistantMessageEventStream();
    // Through the event loop: a model that answers in microtasks would starve Pi for a whole fan-out.
    setImmediate(() => stream.push({ type: "done", reason, message }));
    return stream;
  };
}
