// Where a script's thread runs: in Pi's process, or with full access, in a helper process whose crash is not Pi's.
import { fork } from "node:child_process";
import { once } from "node:events";
import { setImmediate } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { messageOf, Refusal } from "../../common/errors.js";
import { signalProcess } from "../../common/processes.js";
import { keepThreads, ThreadPool, whenIdle, YOUNG_MB } from "../../common/threads.js";
import { sandboxWasm } from "../../common/wasm.js";
import {
  type FromHelper,
  OUT_OF_MEMORY,
  Signal,
  STACK_MB,
  type ThreadTask,
  type ToHelper,
} from "../../protocol/worker.js";
import type { ThreadHome } from "./thread.js";

const MAX_RUNS = 64;

/** A thread that no run is using. Each is a pool of its own, so that its death concerns one run. */
let spare: ThreadPool | undefined;
let reserved = 0;

/** One run's right to a thread. */
export class Reservation implements ThreadHome {
  private readonly letThreadsGo: () => void;

  constructor() {
    // A queued run could wait for hours, looking as if it had started.
    if (reserved === MAX_RUNS)
      throw new Refusal("too_many_runs", `${MAX_RUNS} runs are active. Wait for one, or stop one.`);
    reserved++;
    this.letThreadsGo = keepThreads();
    // The thread starts, and QuickJS compiles, while the launch is checked and its first evidence written.
    sandboxWasm().catch(() => {});
    spare ??= startThread();
  }

  async run(task: ThreadTask, signal: AbortSignal): Promise<void> {
    const whole: ThreadTask = { ...task, wasm: await sandboxWasm() };
    const thread = spare ?? startThread();
    spare = undefined;
    try {
      await thread.run(whole, { signal, transferList: [task.port, task.syncPort] as never });
      spare ??= thread;
    } finally {
      if (spare !== thread) void thread.destroy();
    }
  }

  release(): void {
    reserved--;
    this.letThreadsGo();
  }
}

function startThread(): ThreadPool {
  const resourceLimits = { stackSizeMb: STACK_MB, maxYoungGenerationSizeMb: YOUNG_MB };
  return new ThreadPool("worker", { minThreads: 1, maxThreads: 1, resourceLimits });
}

whenIdle(() => {
  void spare?.destroy();
  spare = undefined;
});

const OUTPUT_GRACE_MS = 200;

export class Helper implements ThreadHome {
  signalled = () => {};
  cpuMs = 0;

  constructor(
    private readonly cwd: string,
    /** Gets whatever the process prints. */
    private readonly onOutput: (chunk: Buffer) => void,
  ) {}

  async run({ setup, signals, port, syncPort }: ThreadTask, terminate: AbortSignal): Promise<void> {
    const entry = fileURLToPath(new URL("./helper.js", import.meta.url));
    const child = fork(entry, {
      cwd: this.cwd,
      // Where Pi is a binary made with Bun, this process's own program would start Pi again.
      execPath: process.versions.bun ? "node" : process.execPath,
      execArgv: [],
      detached: true,
      stdio: ["ignore", "pipe", "pipe", "ipc"],
    });
    const send = (message: ToHelper) => void (child.connected && child.send(message, () => {}));
    const killGroup = () => child.pid && signalProcess(-child.pid, "SIGKILL");
    let death: { died: string; message: string } | undefined;
    let heapFull = false;
    for (const stream of [child.stdout, child.stderr]) {
      stream?.on("data", (chunk: Buffer) => {
        heapFull ||= chunk.includes("JavaScript heap out of memory");
        this.onOutput(chunk);
      });
    }
    child.on("message", (message: FromHelper) => {
      if ("line" in message) port.postMessage(message.line);
      else if ("died" in message) death = message;
      else {
        Atomics.store(signals, Signal.event, message.event);
        Atomics.store(signals, Signal.busy, message.busy);
        this.cpuMs = message.cpuMs;
      }
    });
    this.signalled = () =>
      send({ stop: Atomics.load(signals, Signal.stop), taken: Atomics.load(signals, Signal.taken) });
    port.on("message", (line) => send({ line })).once("close", () => send({ hangUp: true }));
    syncPort.on("message", (sync) => send({ sync }));
    terminate.addEventListener("abort", killGroup);
    send({ start: setup });

    const closed = new Promise((resolve) => child.once("close", resolve));
    const [code, signal] = await once(child, "exit").catch((error) => {
      throw new Error(`full access needs Node 20.12 or later on the PATH, and it did not start (${messageOf(error)})`);
    });
    killGroup();
    // A process that the script detached on purpose may hold the pipes open for ever.
    const giveUp = setTimeout(() => child.stdio.map((stream) => stream?.destroy()), OUTPUT_GRACE_MS);
    await closed;
    clearTimeout(giveUp);
    // Lines that were just relayed are delivered in the next turn of the event loop.
    await setImmediate();
    await setImmediate();
    // After the script's last word this is ignored.
    const error = new Error(
      death?.message ?? (signal ? `its process was ended by ${signal}` : `its process exited with code ${code}`),
    );
    throw Object.assign(error, ((heapFull && signal && !death) || death?.died === "memory") && { code: OUT_OF_MEMORY });
  }
}
