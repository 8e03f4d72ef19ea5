// The threads that scripts run in. They exist only while some run does: a live thread would hang Pi's exit.
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { Piscina } from "piscina";
import { Refusal } from "../../protocol/errors.js";
import type { ThreadTask } from "../../protocol/thread.js";
import { closeCompute } from "../compute/pool.js";

const MAX_RUNS = 64;
const EXTENSIONS = ["encoding", "structured-clone"];

let pool: Piscina | undefined;
let seats = 0;
let wasm: Promise<ThreadTask["wasm"]> | undefined;

async function compile(file: string): Promise<WebAssembly.Module> {
  return WebAssembly.compile(await readFile(createRequire(import.meta.url).resolve(`quickjs-wasi/${file}`)));
}

async function compileAll(): Promise<ThreadTask["wasm"]> {
  const extensions = EXTENSIONS.map(async (name) => ({ name, wasm: await compile(`${name}.so`) }));
  const [engine, ...rest] = await Promise.all([compile("quickjs.wasm"), ...extensions]);
  return { engine, extensions: rest };
}

/** One run's right to a thread. */
export class Seat {
  constructor() {
    // A queued run could wait for hours, looking as if it had started.
    if (seats === MAX_RUNS)
      throw new Refusal("too_many_runs", `${MAX_RUNS} runs are active. Wait for one, or stop one.`);
    seats++;
  }

  /** Settles when the script's task does. Aborting `signal` terminates the thread. */
  async run(task: Omit<ThreadTask, "wasm">, signal: AbortSignal): Promise<void> {
    wasm ??= compileAll();
    const whole: ThreadTask = { ...task, wasm: await wasm };
    pool ??= new Piscina({
      filename: new URL("./worker.js", import.meta.url).href,
      minThreads: 0,
      maxThreads: MAX_RUNS,
      atomics: "disabled",
      idleTimeout: 1000,
      execArgv: [],
      // QuickJS must run out of its own stack before it runs out of the thread's.
      resourceLimits: { stackSizeMb: 16 },
    }).on("error", () => {});
    await pool.run(whole, { signal, transferList: [task.port, task.syncPort] as never });
  }

  async release(): Promise<void> {
    if (--seats > 0) return;
    const closing = pool;
    pool = undefined;
    await Promise.all([closing?.destroy(), closeCompute()]);
  }
}
