// The host's end of the line to a script's thread, and the watchdog over it.
import { MessageChannel } from "node:worker_threads";
import { afterAwake, computeMeter } from "../../common/clock.js";
import { codeOf, messageOf } from "../../common/errors.js";
import { threadCpuMs } from "../../common/processes.js";
import type { Reply } from "../../model/record.js";
import { batchSchema, type Ending, type WorkerMessage } from "../../protocol/messages.js";
import {
  type HostMessage,
  type Origin,
  OUT_OF_MEMORY,
  Signal,
  type ThreadSetup,
  type ThreadTask,
} from "../../protocol/worker.js";

const WATCH_MS = 50;
/** The interrupt handler is rarely polled inside a built-in, so a script that ignores it this long is terminated. */
const TERMINATE_AFTER_MS = 1000;
/** A batch holds one message at the limit, or many small ones. */
const BATCH_SLACK_CHARS = 2 ** 20;

/** Where a script's thread runs. */
export interface ThreadHome {
  /** Settles when the script's task does. Aborting `terminate` kills the thread. */
  run(task: ThreadTask, terminate: AbortSignal): Promise<void>;
  /** Hears of each change to the task's signals, where they are not really shared. */
  signalled?(): void;
  /** The processor time of a thread that is in another process. */
  readonly cpuMs?: number;
}

interface Listener {
  onMessage(message: Exclude<WorkerMessage, { t: "end" | "recorded" }>): void;
  /** Called once, unless the host stops the thread first. */
  onEnd(ending: Ending): void;
  /** Called before replies leave, so that the record is always ahead of the script. */
  beforeReplies(): void;
  /** Likewise, before the reply that the thread is blocked for. */
  beforeUnblocking(): void;
  /** The next slice of the record that is being resumed, as a JSON array of `RecordedEvent`; empty at its end. */
  recorded(): string;
}

export class Thread {
  /** Settles once the thread is free or dead. */
  readonly exited: Promise<void>;
  private readonly signals = new Int32Array(new SharedArrayBuffer(Signal.length * 4));
  private readonly line = new MessageChannel();
  private readonly syncLine = new MessageChannel();
  private readonly terminator = new AbortController();
  private cancelTermination: (() => void) | undefined;
  /** Each is the JSON of a `HostMessage`. */
  private outbox: string[] = [];
  private flushQueued = false;
  private ended = false;

  constructor(
    private readonly home: ThreadHome,
    private readonly setup: ThreadSetup,
    computeMs: number,
    private readonly listener: Listener,
  ) {
    this.line.port1.on("message", (batch) => this.take(batch));
    const watchdog = this.watch(computeMs);
    const task = { setup, signals: this.signals, port: this.line.port2, syncPort: this.syncLine.port2 };
    this.exited = home
      .run(task, this.terminator.signal)
      .catch((error) => {
        if (this.terminator.signal.aborted) this.end({ kind: "compute" });
        else if (codeOf(error) === OUT_OF_MEMORY) this.end({ kind: "memory" });
        else this.end({ kind: "crashed", error: { name: "Error", message: messageOf(error) } });
      })
      .finally(() => {
        this.stop();
        clearInterval(watchdog);
        this.cancelTermination?.();
      });
  }

  send(message: HostMessage): void {
    this.post(JSON.stringify(message));
  }

  /** `json` is the `Reply`, which the record has had encoded already. With `alone`, no other is worth waiting for. */
  reply(key: string, json: string, origin: Origin | undefined, alone = false): void {
    this.post(`${JSON.stringify({ t: "reply", key, origin }).slice(0, -1)},"reply":${json}}`, alone);
  }

  unblock(reply: Reply): void {
    if (!this.ended) this.listener.beforeUnblocking();
    this.syncLine.port1.postMessage(reply);
    this.signal(Signal.wake);
  }

  /** Nothing that the script says from here on is heard. */
  stop(): void {
    this.ended = true;
    this.interrupt();
    this.line.port1.close();
    this.syncLine.port1.close();
  }

  private interrupt(): void {
    this.signal(Signal.stop);
    this.cancelTermination ??= afterAwake(TERMINATE_AFTER_MS, () => this.terminator.abort());
  }

  private signal(slot: number): void {
    Atomics.add(this.signals, slot, 1);
    Atomics.add(this.signals, Signal.wake, 1);
    Atomics.notify(this.signals, Signal.wake);
    this.home.signalled?.();
  }

  /** Samples the thread. Only its use of the processor counts, and a wait for the host does not reset the count. */
  private watch(computeMs: number): NodeJS.Timeout {
    let watchedEvent = 0;
    let spentMs = 0;
    let meter: (() => number) | undefined;
    const cpuMs = () => this.home.cpuMs ?? threadCpuMs(Atomics.load(this.signals, Signal.thread));
    return setInterval(() => {
      const event = Atomics.load(this.signals, Signal.event);
      const busy = Atomics.load(this.signals, Signal.busy);
      if (event !== watchedEvent) [spentMs, meter] = [0, undefined];
      else if (busy) meter ??= computeMeter(cpuMs);
      spentMs += (meter?.() ?? 0) * busy;
      watchedEvent = event;
      if (spentMs >= computeMs) this.interrupt();
    }, WATCH_MS);
  }

  private end(ending: Ending): void {
    if (this.ended) return;
    this.stop();
    this.listener.onEnd(ending);
  }

  private take(batch: string): void {
    // Not at once: a port keeps delivering for as long as messages keep coming, which would starve Pi. But ahead of the
    // writes that these messages cause, so that a quick step's reply does not wait for them.
    setImmediate(() => {
      this.signal(Signal.taken);
      this.flush();
    });
    for (const message of this.parse(batch)) {
      if (this.ended) break;
      if (message.t === "end") this.end(message.ending);
      else if (message.t === "recorded") this.unblock({ value: this.listener.recorded() });
      else this.listener.onMessage(message);
    }
  }

  private parse(batch: string): WorkerMessage[] {
    try {
      if (batch.length > this.setup.messageBytes + BATCH_SLACK_CHARS) throw new Error("it is too large");
      return batchSchema.parse(JSON.parse(batch));
    } catch {
      this.end({ kind: "crashed", error: { name: "Error", message: "it sent a message that the host cannot read" } });
      return [];
    }
  }

  private post(json: string, now = false): void {
    this.outbox.push(json);
    if (now) return this.flush();
    if (this.flushQueued) return;
    this.flushQueued = true;
    setImmediate(() => {
      this.flushQueued = false;
      this.flush();
    });
  }

  private flush(): void {
    // Steps that the run's end cuts short are still answered, perhaps after its evidence has been closed.
    if (this.outbox.length > 0 && !this.ended) this.listener.beforeReplies();
    if (this.outbox.length > 0 && !this.ended) this.line.port1.postMessage(`[${this.outbox.join()}]`);
    this.outbox = [];
  }
}
