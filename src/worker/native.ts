// The engine for a script with full access: this thread's own V8, with the same guest as the sandbox has.
// The script shares a realm with the scheduler and with Node, so replaced globals act only for the script.
import { AsyncLocalStorage } from "node:async_hooks";
import { SCRIPT_FILE, type ScriptSetup } from "../protocol/thread.js";
import type { Engine } from "./engine.js";
import { createDsl } from "./guest/dsl.js";
import { runEntry } from "./guest/entry.js";
import { clockAndChance, consoleOf, replaceClock, timers } from "./guest/globals.js";
import { type Branch, type Bridge, type Context, Link } from "./guest/link.js";
import { describe } from "./guest/values.js";

const store = new AsyncLocalStorage<Branch | undefined>();
const roots = new Map<Link, Branch>();

const context: Context = {
  // Some callbacks lose their context on the way through Node; they count as the root script's.
  get: () => store.getStore() ?? (roots.values().next().value as Branch),
  run: (branch, body) => store.run(branch, body),
};
const chance = clockAndChance(context);

type Method = (...args: never[]) => unknown;

function forScript<T extends Method>(ours: T, nodes: T): T {
  return ((...args) => (store.getStore() ? ours : nodes)(...args)) as T;
}

/** Node and imported packages set timers for their own ends, so only those set in the script's own file replay. */
function replaceTimers(): void {
  const ours = timers(context);
  const handles = new WeakSet<object>();
  for (const [set, clear] of [
    ["setTimeout", "clearTimeout"],
    ["setInterval", "clearInterval"],
  ] as const) {
    const nodes = { set: globalThis[set], clear: globalThis[clear] };
    const start = (...args: Parameters<typeof ours.setTimeout>) => {
      if (!store.getStore() || !new Error().stack?.split("\n", 3)[2]?.includes(SCRIPT_FILE))
        return Reflect.apply(nodes.set, globalThis, args);
      const id = ours[set](...args);
      const handle = { ref: () => handle, unref: () => handle, hasRef: () => true, valueOf: () => id };
      handles.add(handle);
      return handle;
    };
    // `util.promisify(setTimeout)` finds its result on the function.
    Object.defineProperties(start, Object.getOwnPropertyDescriptors(nodes.set));
    const stop = (handle: object) => (handles.has(handle) ? ours[clear](Number(handle)) : nodes.clear(handle as never));
    Object.assign(globalThis, { [set]: start, [clear]: stop });
  }
}

function install(): void {
  replaceClock({ now: forScript(chance.now, Date.now), random: forScript(chance.random, Math.random) });
  replaceTimers();
  for (const [name, print] of Object.entries(consoleOf(context))) {
    Reflect.set(console, name, forScript<Method>(print, Reflect.get(console, name)));
  }
  const fail = (kind: "detached" | "threw") => (error: unknown) => {
    const { link } = context.get();
    link.send({ t: "end", branch: roots.get(link)?.id ?? 0, ending: { kind, error: describe(error) } });
  };
  process.on("unhandledRejection", fail("detached")).on("uncaughtException", fail("threw"));
}

/** `onHalt` gets what the scheduler throws, which the script could otherwise catch. */
export function createNative(
  script: ScriptSetup,
  rootId: number,
  bridge: Bridge,
  onHalt: (error: unknown) => void,
): Engine {
  if (roots.size === 0) install();
  let disposed = false;
  const outside = Object.entries(bridge).map(([name, method]) => [
    name,
    (...args: unknown[]) => {
      try {
        // Work that a saved child left behind may still read the clock, but asks for nothing.
        return disposed && name !== "draw" ? "{}" : store.run(undefined, method, ...args);
      } catch (error) {
        onHalt(error);
        throw error;
      }
    },
  ]);
  const link = new Link(Object.fromEntries(outside));
  const root: Branch = { id: rootId, link, phase: undefined };
  roots.set(link, root);
  const dsl = createDsl(context, script, chance);
  // The query makes Node load the file afresh, and names it in stack traces as the sandbox would.
  const url = `${script.url}?run=${script.runId}&${SCRIPT_FILE}`;
  // Node tells of a detached rejection only once the turn is over, and that must come before the script's result.
  const lastWord = () => new Promise(setImmediate);
  return {
    start: () =>
      void context.run(root, () => runEntry(root, context, import(url), { args: [dsl, script.input], lastWord })),
    deliver: (id, first, second) => context.run(root, () => link.deliver(id, first, second)),
    dispose() {
      disposed = true;
    },
  };
}
