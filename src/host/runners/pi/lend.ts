// Lends this Pi's gates and hooks to work that is no child of its own. On a worker, each handler has a stand-in that calls it
// here, so Pi itself combines what they say, just as for a local step.
import type { Api, Message, Model } from "@mariozechner/pi-ai";
import type { AgentSession, Extension, ExtensionContext, ToolCallEvent } from "@mariozechner/pi-coding-agent";
import { messageOf } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import type { ChildRunner, HookHost, HookReply } from "../../../protocol/runner.js";
import { asBashCall, type Bash } from "./bash.js";
import { wrapStream } from "./child-session.js";
import { ScreenedOutput } from "./gates.js";
import { OnBehalf } from "./on-behalf.js";
import type { ParentExtensions } from "./resources.js";

export interface Lender {
  parent: AgentSession;
  extensions: ParentExtensions;
  bash: Bash;
  open(cwd: string, tools: string[], extensions: Extension[]): Promise<AgentSession>;
  /** Lets the session's gates ask the user, until `signal` aborts. */
  showDialogs(session: AgentSession, signal: AbortSignal): void;
}

export interface Borrowed {
  session: AgentSession;
  extensions: Extension[];
  close(): void;
}

/** A session that never talks to a model, in which extensions find the context that a child would give them. */
export async function borrow(
  from: Lender,
  concerned: Extension[],
  tools: string[],
  cwd: string,
  mark: string,
): Promise<Borrowed> {
  // The host has already noted that a command's processes are about to start.
  const onBehalf = new OnBehalf(from.parent, { emit() {} }, mark, []);
  const extensions = concerned.map((each) => onBehalf.borrow(each));
  const session = await from.open(cwd, tools, extensions);
  onBehalf.attach(session);
  // A handler that sends a message would otherwise start a turn that no budget counts.
  wrapStream(session, () => () => {
    throw new Error("This session takes no turns.");
  });
  const close = () => {
    onBehalf.detach();
    session.dispose();
  };
  return { session, extensions, close };
}

/** Its event has the worker's keys, so the host's handlers get none of the headers, and can only set one. */
const HEADERS = "before_provider_headers";

const handlersOf = (extensions: Extension[], ofCommand: boolean) =>
  extensions
    .flatMap(({ handlers }) => [...handlers])
    .flatMap(([event, list]) =>
      ofCommand && event !== "tool_call" ? [] : list.map((handler) => ({ event, handler })),
    );

/** The lists of files in a compaction's event are sets, which JSON does not have. */
const jsonOf = (value: unknown) => JSON.stringify(value, (_key, each) => (each instanceof Set ? [...each] : each));

/** Runs a handler on an event from a worker. What it changed before it failed still counts, as it would here. */
async function handle(
  handler: ((...args: unknown[]) => unknown) | undefined,
  event: Record<string, unknown>,
  session: AgentSession,
  { signal, model }: Pick<ExtensionContext, "signal" | "model">,
): Promise<HookReply> {
  const reply: HookReply = { changed: {} };
  const fileOps = fieldsOf(fieldsOf(event.preparation).fileOps);
  for (const [name, paths] of Object.entries(fileOps)) if (Array.isArray(paths)) fileOps[name] = new Set(paths);
  if (event.signal) event.signal = signal;
  const before = new Map(Object.entries(event).map(([key, value]) => [key, jsonOf(value)]));
  const active = session.getActiveToolNames();
  const ctx = Object.create(session.extensionRunner.createContext(), {
    abort: { value: () => Object.assign(reply, { aborts: true }) },
    signal: { value: signal },
    model: { value: model },
    ...(typeof event.systemPrompt === "string" && { getSystemPrompt: { value: () => event.systemPrompt } }),
  });
  try {
    reply.result = await handler?.(event, ctx);
  } catch (error) {
    reply.error = messageOf(error);
  }
  for (const [key, value] of Object.entries(event)) {
    const json = jsonOf(value);
    if (json !== before.get(key)) reply.changed[key] = json && JSON.parse(json);
  }
  return { ...reply, without: active.filter((name) => !session.getActiveToolNames().includes(name)) };
}

/** `modelOf` must also describe a model that only workers have. */
export function lender(from: Lender, modelOf: (id?: string) => Model<Api>): NonNullable<ChildRunner["lend"]> {
  return ({ cwd, mark, model, entries = [] }, policy, signal) => {
    const { tools, extensions } = from.extensions.toolsetFor(policy ?? { only: ["bash"] });
    if (!policy && tools.length === 0) throw new Error("This Pi session has no bash tool, so a script has none.");
    // Pi's own handlers concern only this machine's tools.
    const concerned = extensions.filter(({ path, handlers }) => handlers.size > 0 && !path.startsWith("builtin:"));
    const hooks = handlersOf(concerned, !policy).map(({ event }) => event);
    const unseen = [...entries];
    let borrowing: Promise<Borrowed> | undefined;
    /** A command's, as the gates have left it. */
    let input: unknown;
    const open = async () => {
      const borrowed = await borrow(from, concerned, tools, cwd, mark);
      from.showDialogs(borrowed.session, signal);
      return borrowed;
    };
    return {
      hooks,
      see: (entry) => void (hooks.length > 0 && unseen.push(entry)),
      screen(request, output) {
        if (!concerned.some(({ handlers }) => handlers.has("tool_result"))) return undefined;
        borrowing ??= open();
        const asked = asBashCall(request);
        const call = { ...asked, input: fieldsOf(input ?? asked.input) };
        const screen = borrowing.then(({ session }) => new ScreenedOutput(session.extensionRunner, call, output));
        screen.catch(() => "the command's end is told");
        return {
          add: async (...piece) => (await screen).add(...piece),
          end: async (failed) => (await screen).end(failed),
        };
      },
      async call(n, event) {
        if (!policy) input = event.input;
        borrowing ??= open();
        const lent = await borrowing.catch(messageOf);
        // Pi goes on after a hook that fails, but one that was never asked may have had something to mask.
        if (typeof lent === "string") return { changed: {}, aborts: true, error: lent };
        const { session } = lent;
        for (const { type, message, customType, data } of unseen.splice(0).map(fieldsOf)) {
          if (type === "message") session.sessionManager.appendMessage(message as Message);
          else if (type === "custom") session.sessionManager.appendCustomEntry(String(customType), data);
        }
        const handler = handlersOf(lent.extensions, !policy)[n]?.handler;
        return handle(handler, event, session, { signal, model: modelOf(model) });
      },
      close: () => void borrowing?.then(({ close }) => close()).catch(() => {}),
    };
  };
}

/** Pi holds on to the objects in an event, and finds there what a handler has changed. */
function changeInPlace(holder: Record<string, unknown>, key: string, value: unknown): void {
  const old = holder[key];
  const isRecord = (each: unknown) => typeof each === "object" && each !== null && !(Symbol.iterator in each);
  if (jsonOf(old) === jsonOf(value)) return;
  if (Array.isArray(old) && Array.isArray(value)) old.splice(0, old.length, ...value);
  else if (isRecord(old) && isRecord(value)) {
    const [fields, changed] = [fieldsOf(old), fieldsOf(value)];
    if (holder.type !== HEADERS) for (const name of Object.keys(fields)) if (!(name in changed)) delete fields[name];
    for (const [name, each] of Object.entries(changed)) if (name !== "__proto__") changeInPlace(fields, name, each);
  } else Reflect.set(holder, key, old instanceof Set && Array.isArray(value) ? new Set(value) : value);
}

/** On a worker: an extension whose handlers stand in for the host's, if that has any. */
export function standIns(hooks: string[] | undefined, host: HookHost, session: () => AgentSession): Extension[] {
  if (!hooks?.length) return [];
  /** Copies of calls that the host has rewritten. The worker's gates came first, so they get these, and can only block. */
  const rewritten = new WeakSet<object>();
  const handlers = new Map<string, unknown[]>();
  for (const [n, name] of hooks.entries()) {
    const standIn = async (event: Record<string, unknown>, ctx: ExtensionContext) => {
      if (rewritten.has(event)) return undefined;
      const sent = name === HEADERS ? { ...event, headers: {} } : event;
      const reply = await host.hook?.(n, event.preparation ? JSON.parse(jsonOf(sent)) : sent);
      for (const [key, value] of Object.entries(fieldsOf(reply?.changed))) changeInPlace(event, key, value);
      const { without = [], aborts, error, result } = reply ?? {};
      const child = without.length > 0 ? session() : undefined;
      child?.setActiveToolsByName(child.getActiveToolNames().filter((tool) => !without.includes(tool)));
      if (aborts) ctx.abort();
      if (error !== undefined) throw new Error(error);
      if (name !== "tool_call" || !reply?.changed.input || fieldsOf(result).block) return result;
      const copy = { ...event, input: structuredClone(event.input) } as ToolCallEvent;
      rewritten.add(copy);
      const decision = await session().extensionRunner.emitToolCall(copy);
      return decision?.block ? decision : result;
    };
    handlers.set(name, [...(handlers.get(name) ?? []), standIn]);
  }
  const path = "the workflow's host";
  const maps = ["tools", "messageRenderers", "commands", "flags", "shortcuts"].map((name) => [name, new Map()]);
  return [{ ...Object.fromEntries(maps), path, resolvedPath: path, sourceInfo: { path, source: path }, handlers }];
}
