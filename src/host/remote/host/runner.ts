// The runner for a run's steps in worktrees: each goes to a worker, with its tree, under this host's gates and hooks.
import { WorkerLost } from "../../../common/errors.js";
import { REMOTE_VARIABLE } from "../../../common/processes.js";
import { count, duration, oneLine } from "../../../common/text.js";
import { type Handlers, type Order, plainFaultSchema, type TO_HOST } from "../../../protocol/remote.js";
import type { RemoteRunner, RunListener } from "../../../protocol/remote-runner.js";
import type {
  ChildHost,
  ChildRequest,
  ChildResult,
  ChildRunner,
  CommandRequest,
  Exec,
  Lent,
  Screen,
} from "../../../protocol/runner.js";
import { BEAT_MS, Exchange, everyoneOn } from "../exchange.js";
import { briefly, VERSION } from "../server.js";
import { Placement } from "./placement.js";
import { Tickets } from "./tickets.js";
import { TreesAway } from "./trees.js";
import { callRoll, commonModels, usualModel, type Worker } from "./workers.js";

export interface RemoteOptions {
  queue: string;
  /** The first launch in the run's chain of resumes. Absent where this is that launch. */
  family: string | undefined;
  projectRoot: string;
  /** The runner on this machine, whose gates and hooks remote steps are put under. */
  local: ChildRunner;
  agentTools: string[];
  sendIgnored: boolean;
  limits: { workerSilenceMs: number; workerWaitMs: number };
}

/** Beats without a worker, or without the server, before the user is told. */
const WARN_BEATS = 4;
/** A stopped child still sends its last entries and its tree. */
const GRACE_MS = 60_000;

/** Refuses, within seconds, unless the queue has a worker that can do the run's work. */
export async function openRemote(options: RemoteOptions): Promise<RemoteRunner> {
  const exchange = await Exchange.open(process.env[REMOTE_VARIABLE]);
  try {
    return new Remote(options, exchange, ...(await callRoll(exchange, options.queue, options.family ?? "")));
  } catch (error) {
    await exchange.close();
    throw error;
  }
}

class Remote implements RemoteRunner {
  readonly queues = true;
  readonly graceMs = GRACE_MS;
  readonly model: string | undefined;
  readonly parentSessionId: string | undefined;
  readonly slots: number;
  readonly reportsTools: boolean;
  readonly continues: boolean;
  readonly steers: boolean;
  readonly tools: string[] | undefined;
  readonly models: (() => string[]) | undefined;
  private readonly tickets: Tickets;
  private readonly trees: TreesAway;
  /** By attempt. */
  private readonly placements = new Map<string, Placement>();
  /** The worker of each child that a dead host left. */
  private readonly orphans: Map<string, string>;
  /** Beats for which steps have waited, and no worker has answered. */
  private unserved = 0;
  private listener: RunListener | undefined;

  constructor(
    private readonly options: RemoteOptions,
    private readonly exchange: Exchange,
    private readonly workers: Worker[],
    readonly notices: string[],
  ) {
    const { queue, local, projectRoot, sendIgnored } = options;
    const models = commonModels(workers);
    this.model = usualModel(workers, local.model);
    this.models = models && (() => models);
    this.parentSessionId = local.parentSessionId;
    this.slots = workers.reduce((sum, { slots }) => sum + slots, 0);
    notices.unshift(
      `Worktrees go to workers: the queue "${queue}" has ${count(workers.length, "worker")} and ${count(this.slots, "slot")}.`,
    );
    notices.push(...(local.lends?.notices ?? []));
    this.reportsTools = workers.every((each) => each.reportsTools);
    this.continues = workers.every((each) => each.continues);
    this.steers = workers.every((each) => each.steers);
    this.tools = workers[0]?.tools && [...new Set(workers.flatMap(({ tools = [] }) => tools))];
    this.orphans = new Map(workers.flatMap(({ id, holds }) => holds.map((attemptId) => [attemptId, id])));
    this.trees = new TreesAway(projectRoot, sendIgnored, (message) => this.listener?.warn(message));
    this.tickets = new Tickets(exchange, queue, (problem) =>
      this.listener?.fail(`The server ${exchange.server.name} refuses the run's steps: ${oneLine(problem, 300)}`),
    );
    exchange.onBeat = () => this.beat();
    exchange.onNotice = (notice) => {
      if ("present" in notice && notice.present.version === VERSION) this.unserved = 0;
    };
  }

  isPriced(model = this.model ?? ""): boolean {
    return !this.workers.some(({ unpriced }) => unpriced.includes(model));
  }

  isSubscribed(model = this.model ?? ""): boolean {
    return this.workers.every(({ subscribed }) => subscribed.includes(model));
  }

  begin(listener: RunListener): void {
    this.listener = listener;
    void this.takeOver(false);
  }

  workedHere(): void {
    this.trees.forgetLooks();
  }

  async run(given: ChildRequest, signal: AbortSignal, host: ChildHost): Promise<ChildResult> {
    const { thinking, lacks = [], also } = this.options.local.lends ?? {};
    const child = {
      ...given,
      model: given.model ?? this.model,
      thinking: given.thinking ?? thinking,
      tools: { ...given.tools, without: [...(given.tools.without ?? []), ...lacks], also },
    };
    const lent = this.options.local.lend?.(child, given.tools, signal);
    const ending = await this.send({ child }, child, lent, signal, (worker) => ({
      started: () => host.started(worker()),
      emit(event) {
        if (event.type === "entry") lent?.see(event.entry);
        host.emit(event);
      },
      beforeTurn: (aside) => host.beforeTurn(aside),
      steering: (heard, last) => host.steering(heard, last),
      beforeTool: (tool) => host.beforeTool(tool),
      afterTool: (result) => host.afterTool(result),
      onFault: (fault) => host.onFault(fault),
      submit: (submission) => host.submit(submission),
      ask: (questions, toolCallId) => host.ask(questions, toolCallId),
    })).finally(() => lent?.close());
    return ending?.child ?? {};
  }

  readonly exec: Exec = async (command, signal, host) => {
    const lent = this.options.local.lend?.(command, undefined, signal);
    let screen: Screen | undefined;
    let exitCode: number | undefined;
    try {
      const ending = await this.send({ command }, command, lent, signal, (worker) => ({
        async started() {
          await host.started(worker());
          screen = lent?.screen(command, host.output);
        },
        output: (stream, text) => (screen?.add ?? host.output)(stream, text),
      }));
      exitCode = ending?.exitCode;
    } finally {
      // Only now has the folder followed, so that a gate finds there what the command wrote.
      await Promise.resolve(screen?.end(exitCode !== 0)).finally(() => lent?.close());
    }
    if (exitCode === undefined) throw new Error("The command was stopped.");
    return { exitCode };
  };

  async tryPlain(attemptId: string) {
    const placement = this.placements.get(attemptId);
    const lost = { message: "Its worker was lost." };
    const over = placement?.ended.catch(() => {}).then(() => lost);
    return plainFaultSchema.parse(placement ? await Promise.race([placement.line.call("tryPlain"), over]) : lost);
  }

  async close(finished: boolean): Promise<void> {
    if (finished) await briefly(this.takeOver(true));
    await this.tickets.close();
    await this.exchange.close();
  }

  private async send(
    work: Pick<Order, "child" | "command">,
    request: CommandRequest | ChildRequest,
    lent: Lent | undefined,
    signal: AbortSignal,
    handlersFor: (worker: () => string | undefined) => Handlers<typeof TO_HOST>,
  ) {
    const { exchange, tickets, trees, options, listener } = this;
    const { attemptId, worktree: dir = "" } = request;
    const taken = await trees.look(dir, request.snapshot);
    const order: Order = {
      family: listener?.family ?? "",
      project: trees.project,
      snapshot: taken.id,
      refsAt: await trees.refsAt(dir, taken),
      leftAt: work.child?.adopt && (await trees.leftAt(dir, taken)),
      files: trees.filesOf(dir),
      made: await trees.madeIn(dir, taken),
      agentTools: options.agentTools,
      trusted: options.local.lends?.trusted ?? false,
      [work.child ? "child" : "command"]: { ...request, hooks: lent?.hooks },
    };
    const where = () => this.placements.get(attemptId)?.worker;
    const handlers = { ...handlersFor(where), hook: lent?.call };
    const place = (adopt?: { worker: string; attemptId: string }) => {
      const goesOn = this.continues && !!work.child;
      const placement = new Placement(exchange, tickets, trees, { dir, taken, order, signal, goesOn, handlers, adopt });
      this.placements.set(attemptId, placement);
      return placement.ended;
    };
    try {
      const orphan = work.child?.adopt ?? "";
      const worker = this.orphans.get(orphan);
      this.orphans.delete(orphan);
      let ending = worker ? await place({ worker, attemptId: orphan }) : undefined;
      while (!ending && !signal.aborted) ending = await place();
      for (const warning of ending?.warnings ?? []) listener?.warn(oneLine(warning, 1000));
      if (ending?.problem !== undefined) throw new Error(`On the worker ${where()}: ${oneLine(ending.problem, 2000)}`);
      return ending;
    } catch (error) {
      if (error instanceof WorkerLost) listener?.warn(error.message);
      throw error;
    } finally {
      this.placements.delete(attemptId);
    }
  }

  private async takeOver(over: boolean): Promise<void> {
    const { queue, family } = this.options;
    if (family) await this.exchange.notify(everyoneOn(queue), { takeOver: { family, over } });
  }

  private beat(): void {
    const { exchange, tickets, placements, listener } = this;
    const { queue, limits } = this.options;
    const { deaf, server } = exchange;
    for (const placement of placements.values()) placement.beat(Math.ceil(limits.workerSilenceMs / BEAT_MS), deaf);
    void tickets.check();
    this.unserved = tickets.size > 0 ? this.unserved + 1 : 0;
    if (this.unserved > 1) void exchange.notify(everyoneOn(queue), { roll: { database: server.database } });
    const beats = placements.size > 0 ? Math.max(deaf, this.unserved) : 0;
    const problem =
      deaf > 2 ? `The server ${server.name} does not answer` : `No worker serves the queue "${queue}" any more`;
    const limit = duration(limits.workerWaitMs);
    if (beats * BEAT_MS > limits.workerWaitMs) listener?.fail(`${problem}. Resume the run once that is mended.`);
    else if (beats === WARN_BEATS) listener?.warn(`${problem}. The run waits for ${limit}.`);
  }
}
