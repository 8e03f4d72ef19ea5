// Gates, budgets and the one layer of retries rest on how Pi works inside. If that changed, nothing would throw.
// So each launch first plays one short child against a model in this process, and watches what Pi does with it.
import type { AssistantMessage } from "@mariozechner/pi-ai";
import type { CreateAgentSessionOptions, ExtensionAPI, ResourceLoader } from "@mariozechner/pi-coding-agent";
import { type Pi, relyOn, UNCOUNTED, UNGATED } from "./adapter.js";
import { promptToEnd, wrapStream } from "./child-session.js";
import { REHEARSAL_MODEL, replyAs } from "./rehearsal.js";
import { narrowed, REQUEST_HOOKS, viewOf } from "./resources.js";

const TOOL = "probe";
const HOOKED = "hooked";
const FAULT = "503 overloaded";

/** Stands for a user's extension: a tool, a request hook, a gate that blocks one call and one that rewrites the other. */
export function probeExtension(api: ExtensionAPI): void {
  api.registerTool({
    name: TOOL,
    label: TOOL,
    description: TOOL,
    parameters: { type: "object", properties: {} },
    execute: async () => ({ content: [{ type: "text", text: "ran" }], details: {} }),
  });
  api.on("tool_call", ({ toolCallId }) => (toolCallId === "blocked" ? { block: true, reason: "blocked" } : undefined));
  api.on("context", ({ messages }) => ({ messages: [...messages, { role: "user", content: HOOKED, timestamp: 0 }] }));
  api.on("tool_result", () => ({ content: [{ type: "text", text: "rewritten" }] }));
}

/** `resources` has loaded `probeExtension`, and no other. */
export async function probe(pi: Pi, resources: ResourceLoader, options: CreateAgentSessionOptions): Promise<void> {
  const { sdk, ai } = pi;
  const extensions = resources.getExtensions().extensions.map((each) => narrowed(each, [TOOL], REQUEST_HOOKS));
  const { session } = await sdk.createAgentSession({
    ...options,
    // No provider speaks its API, so a request that got past us would cost nothing.
    model: REHEARSAL_MODEL,
    sessionManager: sdk.SessionManager.inMemory(options.cwd),
    resourceLoader: viewOf(pi, resources, "", { tools: { bare: true } }, extensions),
    tools: [TOOL],
  });
  try {
    const calls = ["blocked", "rewritten"].map((id) => ai.fauxToolCall(TOOL, {}, { id }));
    const replies: AssistantMessage[] = [ai.fauxAssistantMessage(calls, { stopReason: "toolUse" })];
    const fault = ai.fauxAssistantMessage([], { stopReason: "error", errorMessage: FAULT });
    const seen = { requests: 0, calls: 0, retry: false, hooked: false };
    wrapStream(session, () => (model, { messages }) => {
      seen.hooked = messages.some(({ content }) => content === HOOKED);
      return replyAs(pi, model, replies[seen.requests++] ?? fault);
    });
    const { agent } = session;
    const gates = agent.beforeToolCall;
    agent.beforeToolCall = async (call, signal) => {
      seen.calls++;
      return gates?.(call, signal);
    };
    session.subscribe(({ type }) => {
      if (type !== "auto_retry_start") return;
      seen.retry = true;
      setImmediate(() => session.abort());
    });
    await promptToEnd(session, TOOL);

    const results = session.messages.flatMap((message) => (message.role === "toolResult" ? message.content : []));
    const told = results.map((part) => part.type === "text" && part.text).join();
    relyOn(seen.requests > 0, UNCOUNTED);
    relyOn(told === "blocked,rewritten" && seen.calls === calls.length, UNGATED);
    relyOn(seen.hooked, "would send requests past your extensions' hooks");
    relyOn(!seen.retry && seen.requests === 2, "would be retried by Pi as well as by the workflow");
    relyOn(JSON.stringify(session.sessionManager.getEntries()).includes(FAULT), "would leave incomplete transcripts");
  } finally {
    session.dispose();
  }
}
