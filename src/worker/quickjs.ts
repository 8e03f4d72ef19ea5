// The sandbox. A VM starts with no process, file system or network; the bridge is its only way out.
import { readFileSync } from "node:fs";
import { EvalFlags, JSException, type JSValueHandle, MAX_STACK_SIZE, QuickJS } from "quickjs-wasi";
import { messageOf } from "../common/errors.js";
import { sandboxWasm } from "../common/wasm.js";
import { moduleFile, SCRIPT_FILE, type ScriptSetup, Signal, type ThreadTask } from "../protocol/worker.js";
import { exposeV8 } from "./builtins/expose.js";
import { type Engine, Halt } from "./engine.js";
import type { FromV8 } from "./guest/builtins/from-v8.js";
import type { Loaders } from "./guest/builtins/install.js";
import type { Bridge, Value, ValueKind } from "./guest/link.js";

/** A chain of promises can be endless without any one job being long. */
const JOBS_PER_CHECK = 1000;

/** A built file for the VM, as an expression that gives its exports. */
function bundle(name: string): string {
  return `(() => {${readFileSync(new URL(`./${name}.js`, import.meta.url), "utf8")}\nreturn guest; })()`;
}

/** The build has compiled these, as parsing them would take most of a small run. */
const bytecode = (name: string) => readFileSync(new URL(`./${name}.bin`, import.meta.url));

export async function createSandbox(
  task: Pick<ThreadTask, "signals" | "wasm"> & { setup: { memoryBytes: number } },
  script: ScriptSetup,
  rootId: number,
  bridge: Bridge,
): Promise<Engine> {
  const { signals, wasm = await sandboxWasm() } = task;
  const unhandled = new Map<number, [reason: JSValueHandle, promise: JSValueHandle]>();
  /** Thrown by the bridge. The script sees an error that it could catch, so the reason is kept out here. */
  let halted: unknown;
  const mustStop = () => halted !== undefined || signals[Signal.stop] !== 0;

  const { code, linked, usesZod, ...setup } = script;
  const modules = new Map(code.map((text, n) => [moduleFile(n), text]));
  const load = (name: string) => {
    const text = modules.get(name);
    // The VM would copy an Error's stack, with this machine's paths in it.
    if (text === undefined) throw `could not load module '${name}'`;
    return text;
  };

  const vm = await QuickJS.create({
    moduleLoader: linked ? { normalize: (_from, name) => name, load } : undefined,
    wasm: wasm.engine,
    extensions: wasm.extensions,
    memoryLimit: task.setup.memoryBytes,
    maxStackSize: MAX_STACK_SIZE,
    interruptHandler: mustStop,
    onUnhandledRejection(promise, reason, isHandled) {
      // Holding the promise keeps its identity from being reused.
      if (!isHandled) return void unhandled.set(promise.identity, [reason.dup(), promise.dup()]);
      for (const handle of unhandled.get(promise.identity) ?? []) handle.dispose();
      unhandled.delete(promise.identity);
    },
  });

  const exposed = vm.newObject();
  const expose = (name: keyof (Bridge & FromV8 & Loaders), body: (...args: JSValueHandle[]) => unknown) => {
    let last: JSValueHandle | undefined;
    const fn = vm.newFunction(name, (...args) => {
      try {
        if (halted !== undefined) throw halted;
        const result = body(...args) as JSValueHandle | undefined;
        // The VM takes its own reference to a result; ours is dropped on the next call.
        last?.dispose();
        last = result;
        return last ?? vm.undefined;
      } catch (error) {
        // The VM's own exceptions, such as an interrupt in a comparator, go back to it as they are.
        if (!(error instanceof JSException)) halted = error;
        throw error;
      }
    });
    vm.setProp(exposed, name, fn);
  };
  const optional = (text: JSValueHandle) => (text.isUndefined ? undefined : text.toString());
  expose("post", (op) => bridge.post(op.toString()));
  expose("step", (id, branch, kind, text, phase, args) =>
    bridge.step(id.toNumber(), branch.toNumber(), kind.toString(), optional(text), optional(phase), optional(args)),
  );
  expose("endBranch", (branch) => bridge.endBranch(branch.toNumber()));
  expose("returned", (branch, json) => bridge.returned(branch.toNumber(), json.toString()));
  for (const method of ["blocking", "stepAtOnce"] as const) {
    expose(method, (branch, name, phase, args) =>
      vm.newString(bridge[method](branch.toNumber(), name.toString(), optional(phase), optional(args))),
    );
  }
  expose("loadUrl", () => vm.evalCode(bundle("guest-url"), "host"));
  expose("loadIntl", () => vm.evalCode(bundle("guest-intl"), "host"));
  exposeV8(vm, expose);
  expose("read", (kind) => vm.newNumber(bridge.read(kind.toString() as ValueKind)));

  // A script may throw null itself. The VM's memory never shrinks, so its size tells whether the limit was ever near.
  const memoryBytes = () => vm._getMemory().buffer.byteLength;
  const nearedLimit = () => memoryBytes() >= task.setup.memoryBytes;
  const starved = vm.newFunction("starved", (error) => {
    if (error.isNull && !nearedLimit()) return vm.undefined;
    const stack = error.isNull ? undefined : error.getProp("stack").consume(String);
    halted ??= new Halt({ kind: "memory", error: { name: "InternalError", message: "out of memory", stack } });
    return vm.undefined;
  });
  vm.setProp(exposed, "starved", starved);

  const toHandle = (value: Value) =>
    typeof value === "string" ? vm.newString(value) : value === undefined ? vm.undefined : vm.newNumber(value);
  const call = (fn: JSValueHandle, ...args: JSValueHandle[]): JSValueHandle => {
    const result = vm.callFunction(fn, vm.undefined, ...args);
    for (const argument of args) argument.dispose();
    return result;
  };
  const guest = guarded(() =>
    vm.callFunction(
      vm.evalBytecode(bytecode("guest")),
      vm.undefined,
      exposed,
      vm.newString(JSON.stringify(setup)),
      vm.newNumber(rootId),
    ),
  );
  const start = guest.getProp("start");
  const deliver = guest.getProp("deliver");
  const describe = guest.getProp("describe");

  function guarded<T>(body: () => T): T {
    try {
      const result = body();
      if (halted !== undefined) throw halted;
      return result;
    } catch (error) {
      if (halted !== undefined) throw halted;
      if (error instanceof Halt) throw error;
      if (!(error instanceof JSException)) {
        throw new Halt({ kind: "crashed", error: { name: "Error", message: messageOf(error) } });
      }
      const thrown = { name: error.name, message: error.message, stack: error.stack };
      if (mustStop()) throw new Halt({ kind: "compute", error: thrown, memoryBytes: memoryBytes() });
      // With no memory left for an error object, QuickJS throws null.
      const full = error.handle.isNull ? nearedLimit() : /^out of memory/.test(thrown.message);
      throw new Halt({ kind: full ? "memory" : "threw", error: thrown });
    }
  }

  function settle(): void {
    while (vm.executePendingJobs(JOBS_PER_CHECK) === JOBS_PER_CHECK && !mustStop());
    if (mustStop()) throw new Halt({ kind: "compute", memoryBytes: memoryBytes() });
    for (const [reason] of unhandled.values()) {
      const error = JSON.parse(call(describe, reason).consume(String));
      throw halted ?? new Halt({ kind: "detached", error });
    }
  }

  return {
    start: () =>
      guarded(() => {
        // The VM keeps the module by its name.
        if (usesZod) vm.evalBytecode(bytecode("guest-zod")).dispose();
        call(start, vm.evalCode(code[0] ?? "", linked ? moduleFile(0) : SCRIPT_FILE, EvalFlags.TYPE_MODULE)).dispose();
        settle();
      }),
    deliver: (id, first, second) =>
      guarded(() => {
        call(deliver, toHandle(id), toHandle(first), toHandle(second)).dispose();
        settle();
      }),
    dispose() {
      vm.dispose();
      collectSoon();
    },
  };
}

/** V8 compiles each part of QuickJS when it is first used, which is most of a first script's start. */
export async function warmUp(): Promise<void> {
  const task = { signals: new Int32Array(Signal.length), setup: { memoryBytes: 2 ** 24 } };
  const code = [
    "export default async ({ agent, parallel }) => { agent('', { label: 'a' }); await parallel([() => 1]); };",
  ];
  const place = { runId: "", projectRoot: "", workspaceDir: "", continuation: [], items: [], atOnce: [] };
  const deaf = new Proxy({} as Bridge, { get: () => () => {} });
  const engine = await createSandbox(task, { ...place, code, dialect: "module" }, 0, deaf);
  try {
    engine.start();
  } finally {
    engine.dispose();
  }
}

/** While VMs keep coming, V8 collects by itself. */
const QUIET_MS = 500;
const WORTH_IT_BYTES = 16 * 2 ** 20;

let timer: NodeJS.Timeout | undefined;

/** Frees the memory of finished VMs. Only V8's collector can, and it may never run in a thread that is waiting. */
function collectSoon(): void {
  clearTimeout(timer);
  // A Node without an inspector keeps the memory until the thread ends.
  timer = setTimeout(() => collect().catch(() => {}), QUIET_MS).unref();
}

/** The flag that exposes `gc()` would change all of Pi's process. An inspector session opens no port. */
async function collect(): Promise<void> {
  if (process.memoryUsage().external < WORTH_IT_BYTES) return;
  const { Session } = await import("node:inspector/promises");
  const session = new Session();
  session.connect();
  await session.post("HeapProfiler.collectGarbage").finally(() => session.disconnect());
}
