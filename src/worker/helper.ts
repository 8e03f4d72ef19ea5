// The main thread of a helper process. The script runs in a worker, so that this thread can always hear the host.
import { MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { codeOf, messageOf } from "../common/errors.js";
import { hideRemoteVariable, threadCpuMs } from "../common/processes.js";
import { ThreadPool } from "../common/threads.js";
import {
  type FromHelper,
  OUT_OF_MEMORY,
  Signal,
  STACK_MB,
  type ThreadSetup,
  type ThreadTask,
  type ToHelper,
} from "../protocol/worker.js";

const REPORT_MS = 25;
/** What Node itself and the messages on their way may take. */
const OVERHEAD_BYTES = 256 * 2 ** 20;

hideRemoteVariable();

const signals = new Int32Array(new SharedArrayBuffer(Signal.length * 4));
const line = new MessageChannel();
const syncLine = new MessageChannel();

function send(message: FromHelper, then?: () => void): void {
  process.send?.(message, undefined, undefined, () => then?.());
}

function die(died: "memory" | "crashed", message: string): void {
  // What the thread said last may not have been delivered yet.
  for (let next = receiveMessageOnPort(line.port1); next; next = receiveMessageOnPort(line.port1)) {
    send({ line: next.message });
  }
  send({ died, message }, killGroup);
}

/** This process leads a group, so whatever the script started goes too. */
function killGroup(): void {
  process.kill(-process.pid, "SIGKILL");
}

function watch({ memoryBytes }: ThreadSetup): void {
  setInterval(() => {
    // V8's limit covers only the heap, and not buffers.
    if (process.memoryUsage.rss() > 2 * memoryBytes + OVERHEAD_BYTES) return die("memory", "it ran out of memory");
    const [event = 0, busy = 0, id] = [Signal.event, Signal.busy, Signal.thread].map((slot) =>
      Atomics.load(signals, slot),
    );
    send({ event, busy, cpuMs: threadCpuMs(id) });
  }, REPORT_MS);
}

async function start(setup: ThreadSetup): Promise<void> {
  const pool = new ThreadPool("worker", {
    minThreads: 0,
    maxThreads: 1,
    resourceLimits: {
      stackSizeMb: STACK_MB,
      maxOldGenerationSizeMb: Math.max(32, Math.ceil(setup.memoryBytes / 2 ** 20)),
    },
  });
  const task: ThreadTask = { setup, signals, port: line.port2, syncPort: syncLine.port2 };
  watch(setup);
  try {
    await pool.run(task, { transferList: [task.port, task.syncPort] as never });
    process.exit();
  } catch (error) {
    die(codeOf(error) === OUT_OF_MEMORY ? "memory" : "crashed", messageOf(error));
  }
}

line.port1.on("message", (message) => send({ line: message }));
process.on("message", (message: ToHelper) => {
  if ("start" in message) void start(message.start);
  else if ("line" in message) line.port1.postMessage(message.line);
  else if ("sync" in message) syncLine.port1.postMessage(message.sync);
  else if ("hangUp" in message) line.port1.close();
  else {
    Atomics.store(signals, Signal.stop, message.stop);
    Atomics.store(signals, Signal.taken, message.taken);
  }
  Atomics.add(signals, Signal.wake, 1);
  Atomics.notify(signals, Signal.wake);
});
// The channel closes however Pi dies, which may have been while this file was loading.
process.on("disconnect", killGroup);
if (!process.connected) killGroup();
