// Lends this Pi's gates and hooks to work that is no child of its own. On a worker, each handler has a stand-in that calls it
// here, so Pi itself combines what they say, just as for a local step.
import type { Api, Message, Model } from "@mariozechner/pi-ai";
import type { AgentSession, Extension, ExtensionContext } from "@mariozechner/pi-coding-agent";
import { messageOf } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import type { ChildRunner, HookHost, HookReply } from "../../../protocol/runner.js";
import { wrapStream } from "./adapter.js";
import type { Bash } from "./bash.js";
import { OnBehalf } from "./on-behalf.js";
import { GATES, type ParentExtensions } from "./resources.js";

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

/** Its event has the worker's keys, so the host's handlers get none of the headers, and can only add or remove. */
const HEADERS = "before_provider_headers";

const handlersOf = (extensions: Extension[], gatesOnly: boolean) =>
  extensions
    .flatMap(({ handlers }) => [...handlers])
    .flatMap(([event, list]) =>
      gatesOnly && !GATES.includes(event) ? [] : list.map((handler) => ({ event, handler })),
    );

/** `modelOf` must also describe a model that only workers have. */
export function lender(from: Lender, modelOf: (id?: string) => Model<Api>): NonNullable<ChildRunner["lend"]> {
  return ({ cwd, mark, model, entries = [] }, policy, signal) => {
    const { tools, extensions } = from.extensions.toolsetFor(policy ?? { only: ["bash"] });
    if (!policy && tools.length === 0) throw new Error("This Pi session has no bash tool, so a script has none.");
    // Pi's own handlers concern only this machine's tools.
    const concerned = extensions.filter(({ path, handlers }) => handlers.size > 0 && !path.startsWith("builtin:"));
    let borrowing: Promise<Borrowed> | undefined;
    const open = async () => {
      const borrowed = await borrow(from, concerned, tools, cwd, mark);
      from.showDialogs(borrowed.session, signal);
      return borrowed;
    };
    const hooks = handlersOf(concerned, !policy).map(({ event }) => event);
    const unseen = [...entries];
    return {
      hooks,
      see: (entry) => void (hooks.length > 0 && unseen.push(entry)),
      async call(n, sent) {
        borrowing ??= open();
        // Pi goes on after a hook that fails, but one that was never asked may have had something to mask.
        const lent = await borrowing.catch((error) => messageOf(error));
        if (typeof lent === "string")
          return { changed: {}, aborts: true, result: { block: true, reason: lent, content: [] } };
        const { session, extensions: borrowed } = lent;
        for (const { type, message, customType, data } of unseen.splice(0).map(fieldsOf)) {
          if (type === "message") session.sessionManager.appendMessage(message as Message);
          else if (type === "custom") session.sessionManager.appendCustomEntry(String(customType), data);
        }
        const reply: HookReply = { changed: {} };
        const [before, active] = [structuredClone(sent), session.getActiveToolNames()];
        const event = sent.signal ? { ...sent, signal } : sent;
        const ctx = Object.create(session.extensionRunner.createContext(), {
          abort: { value: () => Object.assign(reply, { aborts: true }) },
          signal: { value: signal },
          model: { value: modelOf(model) },
          ...(typeof sent.systemPrompt === "string" && { getSystemPrompt: { value: () => sent.systemPrompt } }),
        });
        reply.result = await handlersOf(borrowed, !policy)[n]?.handler(event, ctx);
        for (const [key, value] of Object.entries(event))
          if (JSON.stringify(value) !== JSON.stringify(before[key])) reply.changed[key] = value;
        return { ...reply, without: active.filter((name) => !session.getActiveToolNames().includes(name)) };
      },
      close: () => void borrowing?.then(({ close }) => close()).catch(() => {}),
    };
  };
}

/** Pi holds on to the objects in an event, and finds there what a handler has changed. */
function changeInPlace(event: Record<string, unknown>, key: string, value: unknown): void {
  const old = event[key];
  if (Array.isArray(old) && Array.isArray(value)) old.splice(0, old.length, ...value);
  else if (old && value && typeof old === "object" && typeof value === "object") {
    if (event.type !== HEADERS) for (const name of Object.keys(old)) Reflect.deleteProperty(old, name);
    Object.assign(old, value);
  } else Reflect.set(event, key, value);
}

/** On a worker: an extension whose handlers stand in for the host's, if that has any. */
export function standIns(hooks: string[] | undefined, host: HookHost, session?: () => AgentSession): Extension[] {
  if (!hooks?.length) return [];
  const handlers = new Map<string, unknown[]>();
  for (const [n, name] of hooks.entries()) {
    const standIn = async (event: Record<string, unknown>, ctx: ExtensionContext) => {
      const reply = await host.hook?.(n, name === HEADERS ? { ...event, headers: {} } : event);
      for (const [key, value] of Object.entries(fieldsOf(reply?.changed))) changeInPlace(event, key, value);
      const { without = [], aborts, result } = reply ?? {};
      const child = without.length > 0 ? session?.() : undefined;
      child?.setActiveToolsByName(child.getActiveToolNames().filter((tool) => !without.includes(tool)));
      if (aborts) ctx.abort();
      return result;
    };
    handlers.set(name, [...(handlers.get(name) ?? []), standIn]);
  }
  const path = "the workflow's host";
  const maps = ["tools", "messageRenderers", "commands", "flags", "shortcuts"].map((name) => [name, new Map()]);
  return [{ ...Object.fromEntries(maps), path, resolvedPath: path, sourceInfo: { path, source: path }, handlers }];
}
