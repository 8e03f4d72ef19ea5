// Runs children as Pi sessions in this process, with the parent's models, tools and permission gates.
import type { Api, AssistantMessage, Model } from "@mariozechner/pi-ai";
import type { AgentSession, ExtensionContext } from "@mariozechner/pi-coding-agent";
import { messageOf, Refusal } from "../../protocol/errors.js";
import type { Usage } from "../../protocol/result.js";
import type { ChildHost, ChildRequest, ChildResult, ChildRunner } from "../agents/runner.js";
import { childSettings, lendUi, modelOptions, modeOf, type Pi, parentSession, settled, wrapStream } from "./adapter.js";
import { queuedUi } from "./dialogs.js";
import { lend } from "./lend.js";
import { REHEARSAL_MODEL, rehearsalStream } from "./rehearsal.js";
import { HtmlScratch, transcriptOf } from "./transcript.js";

function usageOf({ usage }: AssistantMessage, model: Model<Api>): Usage {
  // Pi writes zero for a price that it does not know.
  const priced =
    model === REHEARSAL_MODEL || usage.cost.total > 0 || Object.values(model.cost).some((rate) => rate > 0);
  const totalTokens = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
  return { input: usage.input, output: usage.output, totalTokens, costTotal: priced ? usage.cost.total : undefined };
}

function answerOf(session: AgentSession): Pick<ChildResult, "text" | "error"> {
  const last = session.messages.findLast((message) => message.role === "assistant");
  const text = last?.content.map((part) => (part.type === "text" ? part.text : "")).join("");
  if (last?.stopReason === "length")
    return { text, error: "The model reached its output limit before it had finished." };
  const failed = last?.stopReason === "error" || last?.stopReason === "aborted";
  return { text, error: failed ? (last.errorMessage ?? "The model's request failed.") : undefined };
}

/** Reports the child's turns and tools to the host, and stops it where the host says so. */
function supervise(session: AgentSession, model: Model<Api>, signal: AbortSignal, host: ChildHost): void {
  const { agent } = session;
  wrapStream(session, (inner) => async (...args) => {
    await host.beforeTurn();
    signal.throwIfAborted();
    return inner(...args);
  });
  agent.subscribe((event) => {
    if (event.type === "tool_execution_start") host.emit({ type: "tool", name: event.toolName });
    if (event.type !== "message_end" || event.message.role !== "assistant") return;
    const tools = event.message.content.flatMap((part) => (part.type === "toolCall" ? [part.name] : []));
    host.emit({ type: "turn", usage: usageOf(event.message, model), tools });
  });
  const gates = agent.beforeToolCall;
  agent.beforeToolCall = async (...args) => {
    const verdict = signal.aborted ? undefined : await gates?.(...args);
    return signal.aborted ? { block: true, reason: "The call was stopped." } : verdict;
  };
}

export async function connectToPi(
  pi: Pi,
  ctx: ExtensionContext,
  needs: { rehearse: boolean; agentTools: string[] },
): Promise<ChildRunner> {
  const { sdk } = pi;
  const { rehearse } = needs;
  const parent = parentSession(pi);
  const selected = ctx.model;
  if (!rehearse && !(selected && ctx.modelRegistry.hasConfiguredAuth(selected))) {
    const fix = "Log in with /login and choose one with /model, or add --rehearse to try the workflow without one.";
    throw new Refusal("no_model", `Pi has no model to run agents with. ${fix}`);
  }
  const model = selected && !rehearse ? selected : REHEARSAL_MODEL;
  const { thinkingLevel } = parent;
  const ui = ctx.hasUI ? ctx.ui : undefined;
  const mode = modeOf(ctx);
  const models = modelOptions(parent, rehearse);
  const { tools, extensions } = lend(parent, needs.agentTools);
  const agentDir = sdk.getAgentDir();
  const settingsManager = childSettings(pi, ctx, ctx.cwd);
  const resources = new sdk.DefaultResourceLoader({
    cwd: ctx.cwd,
    agentDir,
    settingsManager,
    noExtensions: true,
    noPromptTemplates: true,
    noThemes: true,
  });
  await resources.reload();

  async function run(request: ChildRequest, signal: AbortSignal, host: ChildHost): Promise<ChildResult> {
    const { cwd, displayName } = request;
    const scratch = request.html ? await HtmlScratch.create() : undefined;
    const sessionManager = scratch ? sdk.SessionManager.create(cwd, scratch.dir) : sdk.SessionManager.inMemory(cwd);
    sessionManager.appendSessionInfo(displayName);
    // Each child needs a runtime of its own: disposing a session makes its runtime stale.
    const lent = { extensions, errors: [], runtime: sdk.createExtensionRuntime() };
    const resourceLoader = Object.create(resources, { getExtensions: { value: () => lent } });
    const options = {
      cwd,
      agentDir,
      ...models,
      settingsManager,
      resourceLoader,
      sessionManager,
      model,
      thinkingLevel,
      tools,
    };
    const { session } = await sdk.createAgentSession(options);
    const abort = () => void session.abort();
    signal.addEventListener("abort", abort);
    try {
      if (ui) lendUi(session, queuedUi(ui, signal), mode);
      if (rehearse) wrapStream(session, () => rehearsalStream(pi, request));
      supervise(session, model, signal, host);
      await session.prompt(request.prompt, { expandPromptTemplates: false });
      await settled(session);
      const result: ChildResult = {
        ...answerOf(session),
        sessionId: session.sessionId,
        transcript: transcriptOf(session),
        model: session.model && `${session.model.provider}/${session.model.id}`,
        thinking: session.thinkingLevel,
        tools: session.getActiveToolNames(),
      };
      try {
        result.html = await scratch?.render(session, displayName);
      } catch (error) {
        result.warnings = [`The HTML transcript could not be rendered: ${messageOf(error)}`];
      }
      return result;
    } finally {
      signal.removeEventListener("abort", abort);
      session.dispose();
      await scratch?.remove();
    }
  }

  return { model: `${model.provider}/${model.id}`, parentSessionId: parent.sessionId, run };
}
