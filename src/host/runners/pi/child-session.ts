// Driving a child's session and hooking into it, where Pi 0.73 and Pi 1.x differ or keep that private.
import { setTimeout } from "node:timers/promises";
import type { AgentMessage, StreamFn } from "@mariozechner/pi-agent-core";
import type * as Ai from "@mariozechner/pi-ai";
import type * as Sdk from "@mariozechner/pi-coding-agent";
import { fieldsOf } from "../../../common/text.js";
import { type Mode, newer, relyOn, UNCOUNTED } from "./adapter.js";

/** A little more than 0.73 waits before it goes on. */
const RESUME_AFTER_COMPACTION_MS = 150;

export function wrapStream({ agent }: Sdk.AgentSession, wrap: (inner: StreamFn) => StreamFn): void {
  const holder = newer<{ streamFunction: StreamFn }>(agent);
  relyOn(holder.streamFunction ?? agent.streamFn, UNCOUNTED);
  if (holder.streamFunction) holder.streamFunction = wrap(holder.streamFunction);
  else agent.streamFn = wrap(agent.streamFn);
}

/** 0.73 asks for a compaction's summary past the session's stream function. */
export function compactsThroughStream({ agent }: Sdk.AgentSession): boolean {
  return "streamFunction" in agent;
}

const eventQueue = (session: Sdk.AgentSession) => newer<{ _agentEventQueue: Promise<void> }>(session)._agentEventQueue;

/** Settles once the session has an entry for each message so far. In 0.73 a compaction runs inside that queue. */
export function messagesRecorded(session: Sdk.AgentSession): Promise<void> | undefined {
  return session.isCompacting ? undefined : eventQueue(session)?.catch(() => {});
}

/** 0.73 records messages, and recovers from an overflow, in a queue that `prompt()` does not wait for. */
export async function promptToEnd(session: Sdk.AgentSession, text: string): Promise<void> {
  const queue = () => eventQueue(session);
  let resuming = false;
  const unsubscribe = session.subscribe((event) => {
    resuming ||= event.type === "compaction_end" && event.willRetry;
  });
  await session.prompt(text, { expandPromptTemplates: false, source: "extension" });
  await queue();
  while (resuming && queue()) {
    resuming = false;
    await setTimeout(RESUME_AFTER_COMPACTION_MS);
    await session.agent.waitForIdle();
    await queue();
  }
  unsubscribe();
}

/**
 * Makes the next prompt go on from the session's messages and add none. It passes through `session.prompt()` all the same,
 * since only that asks extensions for the system prompt, and recovers from an overflow. With `openTurn`, the agent is
 * about to be given its last turn again, and so must not have it.
 */
export function dropNextPrompt(session: Sdk.AgentSession, openTurn: boolean): void {
  const { agent } = session;
  const { prompt, state } = agent;
  agent.prompt = (given: unknown) => {
    agent.prompt = prompt;
    const turn = state.messages.findLastIndex(({ role }) => role === "assistant");
    if (openTurn) state.messages = state.messages.slice(0, turn);
    // 1.x tells of a changed system prompt in a message.
    const changes = [given].flat().filter((message) => !openTurn && fieldsOf(message).role === "system");
    return Reflect.apply(prompt, agent, [changes]);
  };
  wrapStream(session, (inner) => (...request) => {
    relyOn(agent.prompt === prompt || session.isCompacting, "would be sent their prompt twice when they go on");
    return inner(...request);
  });
}

/** 0.73 puts today's date in the system prompt. A session keeps that of its first day, or no provider's cache would hit. */
export function keepDate(session: Sdk.AgentSession): void {
  const began = new Date(session.sessionManager.getHeader()?.timestamp ?? Date.now());
  const day = new Date(began.getTime() - began.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 10);
  wrapStream(session, (inner) => (model, context, options) => {
    const systemPrompt = day && context.systemPrompt?.replace(/(?<=\nCurrent date: )[\d-]{10}(?=\nCurrent work)/, day);
    return inner(model, systemPrompt ? { ...context, systemPrompt } : context, options);
  });
}

/** The context with its tool declarations changed. 1.x keeps them in system messages, and drops inactive ones itself. */
export function mapTools(
  session: Sdk.AgentSession,
  context: Ai.Context,
  change: (tool: Ai.Tool) => object,
): Ai.Context {
  const active = session.getActiveToolNames();
  const tools = context.tools?.filter(({ name }) => active.includes(name)).map(change) as Ai.Tool[] | undefined;
  if (tools) return { ...context, tools };
  const messages = context.messages.map((message) => {
    const { toolsAdded } = newer<{ toolsAdded: Ai.Tool[] }>(message);
    return toolsAdded ? { ...message, toolsAdded: toolsAdded.map(change) } : message;
  });
  return { ...context, messages };
}

type ProviderConfig = { api?: string; streamSimple?: unknown } | undefined;

/** Any other API is an extension's, which it may have registered without a provider. */
const PIS_OWN_APIS =
  /^(openai-(completions|(codex-)?responses)|azure-openai-responses|anthropic-messages|google-(generative-ai|vertex)|mistral-conversations|bedrock-converse-stream)$/;

/** Whether an extension's own code may handle this model's requests. */
function hasCustomStream(registry: object, model: Ai.Model<Ai.Api>): boolean {
  const known = newer<{
    registeredProviders: Map<string, ProviderConfig>;
    getRegisteredProviderIds(): string[];
    getRegisteredProviderConfig(id: string): ProviderConfig;
  }>(registry);
  const providers =
    known.getRegisteredProviderIds?.().map((id) => [id, known.getRegisteredProviderConfig?.(id)] as const) ??
    known.registeredProviders;
  if (!providers || !PIS_OWN_APIS.test(model.api)) return true;
  // A provider with no config is all code. In Pi 0.73, one's stream serves every provider of its API.
  return [...providers].some(([id, config]) =>
    config ? config.streamSimple && config.api === model.api : id === model.provider,
  );
}

/** Pi makes a context for each piece of a stream even if no handler wants it, and copies the conversation for each turn. */
export function skipUnheard({ extensionRunner, model }: Sdk.AgentSession, hooks: string[], registry: object): void {
  const { emit } = extensionRunner;
  extensionRunner.emit = function (this: unknown, event: Parameters<typeof emit>[0]) {
    return extensionRunner.hasHandlers(event.type) ? emit.call(this, event) : Promise.resolve(undefined);
  } as typeof emit;
  // An extension's hook or provider may change in place what it is shown, and that must not be the session's own messages.
  if (model && !hooks.some((name) => extensionRunner.hasHandlers(name)) && !hasCustomStream(registry, model))
    extensionRunner.emitContext = async (messages) => [...messages];
}

/** Awaits `listener` before each call that a tool makes of another, as `codemode` does. Only extensions are waited for there. */
export function beforeNestedTool(
  { extensionRunner }: Sdk.AgentSession,
  listener: (event: ToolStart) => Promise<void>,
): void {
  const { emit } = extensionRunner;
  extensionRunner.emit = function (this: unknown, event: Parameters<typeof emit>[0]) {
    const isNested = event.type === "tool_execution_start" && "parentToolCallId" in event;
    return isNested ? listener(event).then(() => emit.call(this, event)) : emit.call(this, event);
  } as typeof emit;
}

export type ToolStart = { toolCallId: string; toolName: string; args: unknown };

/** What a tool, with those that it called, spent on models of its own, as `codemode` can. */
export function toolUsage(message: AgentMessage): Ai.Usage | undefined {
  return message.role === "toolResult" ? newer<{ usage: Ai.Usage }>(message).usage : undefined;
}

export function setUi(session: Sdk.AgentSession, ui: Sdk.ExtensionUIContext, mode: Mode): void {
  Reflect.apply(session.extensionRunner.setUIContext, session.extensionRunner, [ui, mode]);
}
