// The thread's end of the line to the host: batches out, replies in.
import { receiveMessageOnPort } from "node:worker_threads";
import { fieldsOf } from "../common/text.js";
import type { Reply } from "../model/record.js";
import type { Message, WorkerMessage } from "../protocol/messages.js";
import { type HostMessage, type RecordedEvent, Signal, type ThreadTask } from "../protocol/worker.js";
import { Halt } from "./engine.js";

// Small batches keep each stretch of work on Pi's thread short, and let the host work on one while this thread fills the next.
const BATCH_MESSAGES = 32;
const BATCH_CHARS = 262_144;
const BATCHES_IN_FLIGHT = 3;

export class Channel {
  onMessage: (message: HostMessage) => void = () => {};
  /** Called after each batch from the host. */
  onBatch: () => void = () => {};
  private queue: string[] = [];
  private queuedChars = 0;
  private readonly progress = new Map<number, Message<"groupProgress">>();
  private sent = 0;

  constructor(private readonly task: ThreadTask) {
    task.port.on("message", (batch: string) => {
      for (const message of JSON.parse(batch) as HostMessage[]) this.onMessage(message);
      this.onBatch();
    });
  }

  get stopped(): boolean {
    return Atomics.load(this.task.signals, Signal.stop) !== 0;
  }

  send(message: WorkerMessage): void {
    const json = JSON.stringify(message);
    const { messageBytes } = this.task.setup;
    if (json.length * 3 > messageBytes && Buffer.byteLength(json) > messageBytes) throw new Halt({ kind: "message" });
    if (this.queue.length >= BATCH_MESSAGES || this.queuedChars + json.length > BATCH_CHARS) this.flush();
    this.queue.push(json);
    this.queuedChars += json.length;
  }

  /** A batch carries only the latest counts of each group, so a branch costs no message. */
  sendProgress(message: Message<"groupProgress">): void {
    this.progress.set(message.id, message);
  }

  flush(): void {
    for (const message of this.progress.values()) this.queue.push(JSON.stringify(message));
    this.progress.clear();
    if (this.queue.length === 0) return;
    // A script that floods the host waits here.
    this.waitUntil(() => this.sent - Atomics.load(this.task.signals, Signal.taken) < BATCHES_IN_FLIGHT);
    const batch = `[${this.queue.join(",")}]`;
    this.queue = [];
    this.queuedChars = 0;
    this.sent++;
    this.task.port.postMessage(batch);
  }

  /** Sends a message, and stands still until the host has replied. */
  block(message: Message<"blocking" | "step" | "recorded">): Reply {
    this.send(message);
    this.flush();
    let received: { message: Reply } | undefined;
    this.waitUntil(() => {
      received = receiveMessageOnPort(this.task.syncPort);
      return received !== undefined;
    });
    if (!received) throw new Halt({ kind: "compute" });
    return received.message;
  }

  recorded(): RecordedEvent[] {
    const events: RecordedEvent[] = [];
    for (;;) {
      const slice: RecordedEvent[] = JSON.parse(String(fieldsOf(this.block({ t: "recorded" })).value));
      if (slice.length === 0) return events;
      events.push(...slice);
    }
  }

  /** Waits until `ready` or a stop. The wait does not count as computing. */
  private waitUntil(ready: () => boolean): void {
    const { signals } = this.task;
    const busy = Atomics.exchange(signals, Signal.busy, 0);
    for (;;) {
      const seen = Atomics.load(signals, Signal.wake);
      if (ready() || this.stopped) break;
      Atomics.wait(signals, Signal.wake, seen);
    }
    Atomics.store(signals, Signal.busy, busy);
  }
}
