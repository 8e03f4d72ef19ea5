// A run's steps in the queue. The server may lose a ticket, and a worker may die with one, so each is looked after until a
// worker has spoken on its line.
import { randomUUID } from "node:crypto";
import { Queue } from "bullmq";
import { messageOf } from "../../../common/errors.js";
import type { Exchange } from "../exchange.js";
import { briefly, PREFIX, queueNameOf } from "../server.js";

/** Beats for which a ticket may be out of the queue, and no worker heard. */
const MISSING_BEATS = 3;

export class Tickets {
  /** By line. */
  private readonly waiting = new Map<string, { jobId: string; missing: number; again: boolean }>();
  /** Those that were given up, until they are known to be gone. A dead worker's lock can keep one for a few seconds. */
  private readonly stale = new Set<string>();
  private readonly queue: Queue;
  private checking = false;

  constructor(
    private readonly exchange: Exchange,
    name: string,
    private readonly onRefused: (problem: string) => void,
  ) {
    const options = { connection: exchange.server.commands, prefix: PREFIX, skipVersionCheck: true };
    this.queue = new Queue(queueNameOf(name), options).on("error", () => {});
  }

  get size(): number {
    return this.waiting.size;
  }

  add(line: string, again = false): void {
    const jobId = randomUUID();
    this.waiting.set(line, { jobId, missing: 0, again });
    this.queue
      .add("step", { line, host: this.exchange.id }, { jobId, removeOnComplete: true })
      .catch(
        (error) => error?.name === "ReplyError" && !/^LOADING/.test(error.message) && this.onRefused(messageOf(error)),
      );
  }

  /** Where a line has had two tickets, its worker may have come with the first. */
  taken(line: string): void {
    if (this.waiting.get(line)?.again) this.withdraw(line);
    this.waiting.delete(line);
  }

  withdraw(line: string): void {
    const ticket = this.waiting.get(line);
    if (ticket) this.stale.add(ticket.jobId);
    this.waiting.delete(line);
  }

  /** Call it at each beat. */
  async check(): Promise<void> {
    if (this.checking || this.waiting.size + this.stale.size === 0) return;
    this.checking = true;
    try {
      await this.removeStale();
      const queued = new Set(await this.queue.getRanges(["waiting"], 0, -1));
      for (const [line, ticket] of [...this.waiting]) {
        if (queued.has(ticket.jobId) || ++ticket.missing < MISSING_BEATS) continue;
        this.withdraw(line);
        this.add(line, true);
      }
    } catch {
      // The next beat tries again.
    } finally {
      this.checking = false;
    }
  }

  async close(): Promise<void> {
    await briefly(this.tidy());
    await briefly(this.queue.close());
  }

  private async removeStale(): Promise<void> {
    await Promise.all([...this.stale].map(async (id) => (await this.queue.remove(id)) && this.stale.delete(id)));
  }

  /** BullMQ's own notes on an empty queue go too. It makes them again for whoever else is using it. */
  private async tidy(): Promise<void> {
    await this.removeStale();
    if ((await this.queue.getJobCountByTypes("waiting")) > 0) return;
    await this.exchange.server.commands.del(["id", "meta", "events", "marker"].map((key) => this.queue.toKey(key)));
  }
}
