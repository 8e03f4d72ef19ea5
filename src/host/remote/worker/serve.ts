// A worker: it takes tickets from a queue while it has a free slot, and answers the hosts that look for it.
import { randomUUID } from "node:crypto";
import { mkdirSync, readdirSync, realpathSync } from "node:fs";
import { availableParallelism, homedir, hostname } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Worker as QueueWorker } from "bullmq";
import { Gate, Pending } from "../../../common/async.js";
import { messageOf } from "../../../common/errors.js";
import { STATE_DIR, sha256 } from "../../../common/files.js";
import { hideRemoteVariable, idSpaceOf, signalProcess } from "../../../common/processes.js";
import { count, duration, oneLine } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import type { RunningWorker, WorkerOptions } from "../../../model/worker.js";
import {
  type Notice,
  type Offer,
  orderSchema,
  type Ticket,
  TO_WORKER,
  ticketSchema,
} from "../../../protocol/remote.js";
import type { ChildRunner } from "../../../protocol/runner.js";
import { erase } from "../../trees/erase.js";
import { BEAT_MS, Exchange, everyoneOn, KEEP_MS } from "../exchange.js";
import type { Line } from "../line.js";
import { briefly, PREFIX, queueNameOf, VERSION } from "../server.js";
import { Checkouts } from "./checkouts.js";
import { type Connect, Job, type Workplace } from "./job.js";

/**
 * Beats of a host's silence: until the server is asked whether it has left the step; until a step gives up its slot, or is
 * given back if it has not begun; and until a command is ended.
 */
const SILENT_BEATS = { askWhy: 2, slot: 10, command: 600 };
/** A ticket is finished as soon as it is taken: a step's own line shows that it lives, even after the server is emptied. */
const LOCK_MS = 3000;

export interface Serving extends WorkerOptions {
  address: string | undefined;
  /** Says what the worker's children can have. */
  runner: ChildRunner;
  connect: Connect;
  /** Its logins' keys and tokens. */
  secrets?: Exchange["secrets"];
  log(line: string): void;
}

export async function serve(serving: Serving): Promise<RunningWorker> {
  hideRemoteVariable();
  const exchange = await Exchange.open(serving.address, everyoneOn(serving.queue));
  exchange.secrets = () => [...exchange.server.secrets, ...(serving.secrets?.() ?? [])];
  return new Worker(serving, exchange, ownFolder(exchange.id));
}

/** It also removes the folders of this machine's workers that were killed. */
function ownFolder(id: string): string {
  const all = join(homedir(), STATE_DIR, "workers");
  mkdirSync(all, { recursive: true, mode: 0o700 });
  const machine = sha256(idSpaceOf("self") ?? hostname()).slice(0, 6);
  for (const name of readdirSync(all)) {
    const [where, pid] = name.split("-");
    if (where === machine && !signalProcess(Number(pid), 0)) void erase(join(all, name)).catch(() => {});
  }
  return join(realpathSync.native(all), `${machine}-${process.pid}-${id.slice(0, 4)}`);
}

class Worker implements RunningWorker {
  readonly done: Promise<void>;
  private readonly name: string;
  private readonly slots: number;
  private readonly place: Workplace;
  private readonly queue: QueueWorker;
  private readonly jobs = new Set<Job>();
  /** Lines on which the host has not yet answered. */
  private readonly greetings = new Set<Line>();
  private readonly work = new Pending();
  private stopping = false;
  private onStop = () => {};

  constructor(
    private readonly serving: Serving,
    private readonly exchange: Exchange,
    dir: string,
  ) {
    const { queue, once, setup, connect, log } = serving;
    const { commands: connection, name: server } = exchange.server;
    this.name = serving.name ?? `${hostname()}-${process.pid}`;
    this.slots = once ? 1 : (serving.slots ?? availableParallelism());
    const checkouts = new Checkouts(dir, this.slots, setup);
    this.place = { slots: new Gate(this.slots), checkouts, connect, secrets: exchange.secrets };
    const options = { connection, prefix: PREFIX, lockDuration: LOCK_MS, skipVersionCheck: true };
    this.queue = new QueueWorker(queueNameOf(queue), null, options).on("error", () => {});
    exchange.onNotice = (notice, from) => this.hear(notice, from);
    exchange.onBeat = () => this.beat();
    this.done = new Promise<void>((resolve) => {
      this.onStop = resolve;
    }).then(async () => {
      await briefly(this.queue.close(true));
      await this.work.drained();
      await exchange.close();
      await erase(dir);
    });
    void this.takeTickets();
    log(`The worker ${this.name} serves the queue "${queue}" at ${server}, with ${count(this.slots, "slot")}.`);
  }

  stop(now = false): Promise<void> {
    this.stopTaking();
    for (const line of this.greetings) line.end();
    for (const job of this.jobs) {
      job.leaving = true;
      if (now || !job.started) job.drop();
    }
    return this.done;
  }

  private stopTaking(): void {
    this.stopping = true;
    this.onStop();
  }

  private async takeTickets(): Promise<void> {
    const { slots } = this.place;
    while (!this.stopping) {
      // It does not hold the slot while the queue is empty, as a child that comes back may need it.
      await slots.within(async () => {});
      const token = randomUUID();
      const job = await this.queue.getNextJob(token).catch(() => setTimeout(BEAT_MS, undefined));
      if (!job) continue;
      job.moveToCompleted("", token, false).catch(() => "its host removes it");
      const ticket = ticketSchema.safeParse(job.data).data;
      if (!ticket || this.stopping) continue;
      await new Promise<void>((resolve) => slots.queue(resolve));
      if (this.stopping) slots.leave();
      else this.work.add(this.open(ticket));
    }
  }

  /** A ticket from the queue comes with a slot. One to `adopt` comes straight from a resume. */
  private async open({ line: id, host, adopt }: Ticket): Promise<void> {
    let job: Job | undefined;
    let closed = () => {};
    const line = this.exchange.line(id, host, {
      calls: TO_WORKER,
      handlers: {
        part: (...which) => job?.part(...which),
        made: (pieces) => job?.made(pieces),
        abort: () => job?.abort(),
        tryPlain: () => job?.tryPlain(),
      },
      onClose: () => (job ? job.drop() : closed()),
    });
    this.greetings.add(line);
    // A host that has died may have left hundreds of tickets.
    void this.exchange.isListening(host).then((is) => is || !this.greetings.has(line) || line.end());
    const reply = await new Promise((resolve) => {
      closed = () => resolve(undefined);
      line.call("hello", this.name).then(resolve, closed);
    });
    this.greetings.delete(line);
    try {
      const order = line.isOpen ? check(orderSchema, reply) : undefined;
      if (order && adopt) {
        const orphan = [...this.jobs].findLast((each) => each.attemptId === adopt);
        if (orphan?.adopt(line, order)) job = orphan;
        else orphan?.drop();
      } else if (order) job = new Job(this.place, line, order);
    } catch (error) {
      line.tell("done", { problem: `it cannot read the step: ${messageOf(error)}`, warnings: [] });
    }
    if (!job) line.close();
    if (adopt) return;
    if (job) await this.run(job);
    else this.place.slots.leave();
  }

  private async run(job: Job): Promise<void> {
    const { once, log } = this.serving;
    const began = performance.now();
    if (once) this.stopTaking();
    this.jobs.add(job);
    log(`${oneLine(job.attemptId, 100)} is here.`);
    const { problem } = await job.run();
    this.jobs.delete(job);
    const why = problem === undefined ? "" : `: ${oneLine(problem, 2000)}`;
    log(`${oneLine(job.attemptId, 100)} has left after ${duration(performance.now() - began)}${why}`);
  }

  private hear(notice: Notice, from: string): void {
    const ofFamily = (family: string | undefined) =>
      [...this.jobs].filter(({ order, uplink }) => order.family === family && uplink.line.peer !== from);
    if ("ticket" in notice && notice.ticket.adopt) this.work.add(this.open(notice.ticket));
    else if ("takeOver" in notice) {
      for (const job of ofFamily(notice.takeOver.family)) {
        if (notice.takeOver.over || !job.isAdoptable) job.drop();
        else job.giveUpSlot();
      }
    } else if ("roll" in notice) {
      const { family, database = this.exchange.server.database } = notice.roll;
      if (database !== this.exchange.server.database) return;
      const holds = ofFamily(family).flatMap((job) => (job.isAdoptable ? job.attemptId : []));
      const offer = family === undefined ? undefined : this.offer(holds);
      void this.exchange.notify(from, { present: { name: this.name, version: VERSION, offer } });
    }
  }

  private offer(holds: string[]): Offer {
    const { runner } = this.serving;
    const { model, tools, reportsTools, continues, steers } = runner;
    const models = runner.models?.();
    const all = models ?? (model ? [model] : []);
    const unpriced = all.filter((each) => runner.isPriced?.(each) === false);
    const subscribed = all.filter((each) => runner.isSubscribed?.(each));
    const { database } = this.exchange.server;
    return {
      slots: this.slots,
      database,
      model,
      models,
      unpriced,
      subscribed,
      tools,
      reportsTools,
      continues,
      steers,
      holds,
    };
  }

  private beat(): void {
    const { keepMs = KEEP_MS } = this.serving;
    for (const line of this.greetings) if (line.quiet > SILENT_BEATS.slot) line.end();
    for (const job of this.jobs) {
      const { quiet } = job.uplink.line;
      const patience = job.started
        ? job.isAdoptable
          ? Number.POSITIVE_INFINITY
          : SILENT_BEATS.command
        : SILENT_BEATS.slot;
      job.beat();
      if (quiet > SILENT_BEATS.askWhy) void this.exchange.endIfLeft(job.uplink.line);
      if (
        quiet > patience ||
        quiet * BEAT_MS > keepMs ||
        (job.leaving && quiet + this.exchange.deaf > SILENT_BEATS.slot)
      )
        job.drop();
      else if (quiet > SILENT_BEATS.slot) job.giveUpSlot();
    }
  }
}
