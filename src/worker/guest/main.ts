// The first code in a QuickJS VM. It is bundled alone, and sees no Node API.
import type { FromV8 } from "./builtins/from-v8.js";
import { installBuiltins, type Loaders } from "./builtins/install.js";
import { claudeGlobals } from "./claude.js";
import { trackContext } from "./context.js";
import { createDsl, entryCall, type Setup } from "./dsl.js";
import { runEntry } from "./entry.js";
import { clockAndChance, consoleOf, timers } from "./globals.js";
import { type Branch, type Bridge, Link, parse, stringify } from "./link.js";
import { watchMemory } from "./memory.js";
import { watchRaces } from "./unawaited.js";
import { describe } from "./values.js";

interface SandboxBridge extends Bridge, FromV8, Loaders {
  /** Ends the run if `error` came of running out of memory. */
  starved(error: unknown): void;
}

export function boot(bridge: SandboxBridge, setupJson: string, rootId: number) {
  const setup: Setup = parse(setupJson);
  const link = new Link(bridge, setup.atOnce);
  const root: Branch = { id: rootId, link, phase: undefined };
  const context = trackContext(root);
  const chance = clockAndChance(context);
  const claude = setup.dialect === "claude";
  const call = claude ? { args: [], absent: null } : entryCall(createDsl(context, setup, chance), setup);
  watchRaces(context);
  installBuiltins(bridge, context, chance);
  Object.assign(globalThis, timers(context), claude && claudeGlobals(context, setup), {
    console: consoleOf(context),
    performance: { timeOrigin: 0, now: chance.now },
  });
  watchMemory(bridge.starved);
  return {
    start: (module: Promise<unknown>) => void runEntry(root, context, module, call),
    deliver: link.deliver,
    describe: (error: unknown) => stringify(describe(error)),
  };
}
