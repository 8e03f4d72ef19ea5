// The threads that scripts run in. They exist only while some run does: a live thread would hang Pi's exit.
import type { Piscina } from "piscina";
import { Refusal } from "../../../common/errors.js";
import { threadPool } from "../../../common/thread-pool.js";
import { STACK_MB, type ThreadTask } from "../../../protocol/thread.js";
import { sandboxWasm } from "../../../protocol/wasm.js";
import { closeCompute } from "../../compute/pool.js";
import { closeWriter } from "../../evidence/artifacts/writer.js";
import type { Venue } from "./thread.js";

const MAX_RUNS = 64;
/** A run that follows at once finds the threads warm, which saves most of what a small run costs. */
const LINGER_MS = 250;

let pool: Piscina | undefined;
let seats = 0;
let lingering: NodeJS.Timeout | undefined;

/** One run's right to a thread. */
export class Seat implements Venue {
  constructor() {
    // A queued run could wait for hours, looking as if it had started.
    if (seats === MAX_RUNS)
      throw new Refusal("too_many_runs", `${MAX_RUNS} runs are active. Wait for one, or stop one.`);
    seats++;
    clearTimeout(lingering);
    // The thread starts, and QuickJS compiles, while the launch is checked and its first evidence written.
    sandboxWasm().catch(() => {});
    pool ??= threadPool("worker", {
      minThreads: 1,
      maxThreads: MAX_RUNS,
      idleTimeout: 1000,
      resourceLimits: { stackSizeMb: STACK_MB },
    });
  }

  async run(task: ThreadTask, signal: AbortSignal): Promise<void> {
    const whole: ThreadTask = { ...task, wasm: await sandboxWasm() };
    await pool?.run(whole, { signal, transferList: [task.port, task.syncPort] as never });
  }

  release(): void {
    if (--seats === 0) lingering = setTimeout(closeThreads, LINGER_MS).unref();
  }
}

function closeThreads(): void {
  void Promise.allSettled([pool?.destroy(), closeCompute(), closeWriter()]);
  pool = undefined;
}
