// The engine for a script with full access: this thread's own V8, with the same guest as the sandbox has.
// The script shares a realm with the scheduler and with Node, so replaced globals act only for the script.
import { AsyncLocalStorage } from "node:async_hooks";
import nodeCrypto from "node:crypto";
import { writeSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { codeOf } from "../common/errors.js";
import { SCRIPT_FILE, type ScriptSetup } from "../protocol/worker.js";
import type { Engine } from "./engine.js";
import type { Events } from "./events.js";
import { replayedCrypto } from "./guest/crypto.js";
import { createDsl, entryCall } from "./guest/dsl.js";
import { runEntry } from "./guest/entry.js";
import { clockAndChance, consoleOf, replaceClock, replaceFormatClock, timers } from "./guest/globals.js";
import { type Branch, type Context, Link } from "./guest/link.js";
import { watchRaces } from "./guest/unawaited.js";
import { describe } from "./guest/values.js";
import { expandKey } from "./recorded-values.js";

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

/** Node and imported packages set timers for their own ends, so only those set in the script's own files replay. */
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
      let id: number | undefined = ours[set](...args);
      const rearm = (again: boolean) => {
        ours[clear](id);
        id = again ? ours[set](...args) : undefined;
        return handle;
      };
      const handle: object = {
        ref: () => handle,
        unref: () => handle,
        hasRef: () => true,
        refresh: () => rearm(id !== undefined),
        close: () => rearm(false),
        // Negative, so that it is never the id of one of Node's timers.
        valueOf: () => -(id ?? 0),
      };
      handles.add(handle);
      return handle;
    };
    // `util.promisify(setTimeout)` finds its result on the function.
    Object.defineProperties(start, Object.getOwnPropertyDescriptors(nodes.set));
    const stop = (timer: NodeJS.Timeout | number) => {
      if (typeof timer === "number" && timer < 0) ours[clear](-timer);
      else if (typeof timer === "object" && handles.has(timer)) timer.close();
      else nodes.clear(timer);
    };
    Object.assign(globalThis, { [set]: start, [clear]: stop });
  }
}

/** A package may make secret keys with `crypto`, so only calls in the script's own files are recorded and replay. */
function replaceCrypto(): void {
  const ours = replayedCrypto(context, expandKey);
  const replace = (owner: object, name: keyof typeof ours) => {
    const nodes = Reflect.get(owner, name);
    Reflect.set(owner, name, function (this: unknown, ...args: unknown[]) {
      // "node:crypto" passes getRandomValues() on to the global one, which puts a frame of Node's in between.
      const frames = store.getStore() && new Error().stack?.split("\n", 4).slice(2);
      const caller = frames?.find((frame) => !/\(node:crypto:|\(<anonymous>\)/.test(frame));
      return Reflect.apply(caller?.includes(SCRIPT_FILE) ? ours[name] : nodes, this, args);
    });
  };
  replace(crypto, "getRandomValues");
  replace(crypto, "randomUUID");
  replace(nodeCrypto, "randomUUID");
  syncBuiltinESMExports();
}

function install(events: Events): void {
  unbufferOutput();
  replaceClock({ now: forScript(chance.now, Date.now), random: forScript(chance.random, Math.random) });
  replaceFormatClock(Intl.DateTimeFormat.prototype, Date.now);
  replaceTimers();
  watchRaces(context, () => store.getStore() !== undefined);
  replaceCrypto();
  for (const [name, print] of Object.entries(consoleOf(context))) {
    Reflect.set(console, name, forScript<Method>(print, Reflect.get(console, name)));
  }
  const fail = (kind: "detached" | "threw") => (error: unknown) => {
    const { link } = context.get();
    link.send({ t: "end", branch: roots.get(link)?.id ?? 0, ending: { kind, error: describe(error) } });
  };
  process.on("unhandledRejection", fail("detached")).on("uncaughtException", fail("threw"));
  process.on("exit", (code) => {
    const error = describe(new Error(`The script called process.exit(${code}). Return a result or throw instead.`));
    // A subworkflow's stack says nothing about the root's lines.
    if (roots.get(context.get().link)?.id !== 0) error.stack = undefined;
    events.exit({ kind: "threw", error });
  });
}

export function createNative(script: ScriptSetup, rootId: number, events: Events): Engine {
  if (roots.size === 0) install(events);
  let disposed = false;
  const outside = Object.entries(events.bridge).map(([name, method]) => [
    name,
    (...args: unknown[]) => {
      try {
        // Work that a subworkflow left behind may still read the clock, but asks for nothing.
        return disposed && name !== "read" ? "{}" : store.run(undefined, method, ...args);
      } catch (error) {
        events.halt(error);
        throw error;
      }
    },
  ]);
  const link = new Link(Object.fromEntries(outside), script.atOnce);
  const root: Branch = { id: rootId, link, phase: undefined };
  roots.set(link, root);
  const dsl = createDsl(context, script, chance);
  // The query makes Node load the file afresh, and names it in stack traces as the sandbox would. Linked modules are this
  // run's own files and have such names, and one that imports the entry must find the same module.
  const url = script.linked ? String(script.url) : `${script.url}?run=${script.runId}&${SCRIPT_FILE}`;
  // Node tells of a detached rejection only once the event is over, and that must come before the script's result.
  const lastWord = () => new Promise(setImmediate);
  return {
    start: () =>
      void context.run(root, () => runEntry(root, context, import(url), { ...entryCall(dsl, script), lastWord })),
    deliver: (id, first, second) => context.run(root, () => link.deliver(id, first, second)),
    dispose() {
      disposed = true;
    },
  };
}

const RETRY_MS = 1;
const never = new Int32Array(new SharedArrayBuffer(4));

function writeAll(fd: number, bytes: Buffer): void {
  for (let written = 0; written < bytes.length; ) {
    try {
      written += writeSync(fd, bytes, written);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") throw error;
      Atomics.wait(never, 0, 0, RETRY_MS);
    }
  }
}

/** A thread's output waits for its event loop: a script that spins would lose its last words, or fill its heap with them. */
function unbufferOutput(): void {
  [process.stdout, process.stderr].forEach((stream, n) => {
    stream._writev = (chunks, done) => {
      for (const { chunk, encoding } of chunks) writeAll(n + 1, Buffer.from(chunk, encoding));
      done();
    };
  });
}
