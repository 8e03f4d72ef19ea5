// Gives the script one event at a time, runs it until it is idle, and names what it then asks for.
// On a resume the events come from the record first; nothing reaches the world until the record is closed.
import { setImmediate } from "node:timers/promises";
import Queue from "yocto-queue";
import { Clock } from "../protocol/clock.js";
import type { Turn } from "../protocol/messages.js";
import { type Reply, Signal, type Step, type ThreadTask } from "../protocol/thread.js";
import type { Channel } from "./channel.js";
import { Draws } from "./draws.js";
import { type Engine, Halt } from "./engine.js";
import type { Bridge, GroupOp, Op, OpeningOp } from "./guest/link.js";
import { digest, Requests } from "./keys.js";
import { createSandbox } from "./quickjs.js";
import { RecordedBranches } from "./recorded.js";
import { Branch, Group } from "./tree.js";

type Asked<T extends OpeningOp["t"]> = Extract<OpeningOp, { t: T }>;

interface Opening<T extends OpeningOp = OpeningOp> {
  op: T;
  branch: Branch;
  request: string;
  key: string;
  /** What holding it costs outside the VM. */
  chars: number;
}

type Timer = Opening<Asked<"timer">> & { cancel?(): void };

const EVENTS_PER_YIELD = 1024;
// Kept until the run ends, because detached work may still name its branch.
const GROUP_BYTES = 512;
const BRANCH_BYTES = 128;

export class Scheduler {
  private engine: Engine | undefined;
  private readonly requests: Requests;
  private readonly clock = new Clock();
  private readonly branches: Branch[] = [new Branch(0)];
  private readonly calls = new Map<string, Opening<Asked<"ask">>>();
  private readonly timers = new Map<string, Timer>();
  private readonly timersById = new Map<number, Timer>();
  private readonly groups = new Map<string, Group>();
  /** Groups whose end is due, by the key of that event. */
  private readonly ended = new Map<string, Group>();
  private readonly ready = new Queue<() => void>();
  private wake = () => {};
  /** Set while the record is open. */
  private recorded: RecordedBranches | undefined;
  private heldBytes = 0;
  // The turn in progress.
  private draws = new Draws(undefined);
  private opened: Opening[] = [];
  private closing: Op[] = [];

  constructor(
    private readonly task: ThreadTask,
    private readonly channel: Channel,
  ) {
    this.requests = new Requests(task.setup.aliases);
    channel.onMessage = ({ key, reply }) => this.enqueue(() => this.answer({ key }, reply));
    channel.onBatch = () => this.wake();
  }

  /** Ends only by throwing `Halt`. */
  async run(): Promise<never> {
    const { setup } = this.task;
    const steps = setup.resuming ? await this.channel.recorded() : undefined;
    const engine = await createSandbox(this.task, setup.script, 0, this.bridge);
    this.engine = engine;
    this.recorded = steps && new RecordedBranches(steps);
    this.execute(steps?.[0], () => engine.start());
    this.finishTurn({ key: "start" });
    if (steps) {
      for (const step of steps) this.replay(step);
      this.closeRecord();
    }
    for (let events = 1; ; events++) {
      if (this.channel.stopped) throw new Halt({ kind: "compute" });
      const event = this.ready.dequeue();
      if (event) event();
      else await this.idle();
      if (events % EVENTS_PER_YIELD === 0) await setImmediate();
    }
  }

  dispose(): void {
    this.clock.dispose();
    this.engine?.dispose();
  }

  private idle(): Promise<void> {
    if (this.calls.size + this.timers.size === 0) throw new Halt({ kind: "deadlock" });
    this.channel.flush();
    return new Promise((resolve) => {
      this.wake = resolve;
    });
  }

  private enqueue(event: () => void): void {
    this.ready.enqueue(event);
    this.wake();
  }

  private readonly bridge: Bridge = {
    post: (json) => {
      if (json === "") return;
      const ops: Op[] = JSON.parse(`[${json}]`);
      for (const op of ops) this.take(op, Math.ceil(json.length / ops.length));
    },
    sync: (call) => JSON.stringify(this.channel.sync(JSON.parse(call))),
    draw: (kind) => this.draws.next(kind, kind === "now" ? Date.now : Math.random),
  };

  private branch(id: number): Branch {
    const branch = this.branches[id];
    if (!branch) throw new Error(`The script named a branch that does not exist: ${id}`);
    return branch;
  }

  /** Logs go out at once. The rest waits for the end of the turn, because a key counts a turn's identical asks. */
  private take(op: Op, chars: number): void {
    if (op.t === "log") {
      this.channel.send({
        t: "log",
        message: op.message,
        source: op.source,
        ...this.branch(op.branch).place(op.phase),
      });
    } else if (op.t === "phase") {
      this.channel.send({ t: "phase", ...this.branch(op.branch).place(op.phase) });
    } else if (op.t === "ask" || op.t === "timer" || op.t === "group") {
      this.hold(chars);
      this.opened.push({ op, branch: this.branch(op.branch), request: this.requests.of(op), key: "", chars });
    } else {
      this.closing.push(op);
    }
  }

  /** What the script makes this thread and the host keep counts against its memory limit too. */
  private hold(bytes: number): void {
    this.heldBytes += bytes;
    if (this.heldBytes > this.task.setup.memoryBytes) throw new Halt({ kind: "memory" });
  }

  private execute(recorded: Turn | undefined, body: () => void): void {
    const { signals } = this.task;
    this.draws = new Draws(recorded?.draws);
    Atomics.add(signals, Signal.turn, 1);
    Atomics.store(signals, Signal.busy, 1);
    body();
    Atomics.store(signals, Signal.busy, 0);
  }

  private deliver(recorded: Turn | undefined, id: number, event: unknown): void {
    this.execute(recorded, () => this.engine?.deliver(JSON.stringify([id, event])));
  }

  private finishTurn(turn: Turn): void {
    const { opened, closing } = this;
    this.opened = [];
    this.closing = [];
    turn.draws = this.draws.served;
    this.channel.send({ t: "turn", turn });

    const twins = new Map<string, Opening[]>();
    for (const opening of opened) {
      const name = `${opening.branch.identity} ${opening.request}`;
      if (!twins.get(name)?.push(opening)) twins.set(name, [opening]);
    }
    for (const [name, alike] of twins) {
      for (const [n, opening] of alike.entries()) opening.key = digest(`${name} ${turn.key} ${n}/${alike.length}`);
    }
    for (const opening of opened) this.open(opening);
    for (const op of closing) {
      if (op.t === "clear") this.clearTimer(this.timersById.get(op.id));
      else if (op.t === "branchEnd") this.endBranch(op, turn.key);
      else if (op.t === "end") throw new Halt(op.ending);
    }
  }

  private open(opening: Opening): void {
    const { op, branch, key } = opening;
    branch.toggle(key);
    if (op.t === "group") return this.openGroup(op, opening);
    if (op.t === "ask") {
      const call = opening as Opening<typeof op>;
      this.calls.set(key, call);
      if (!this.recorded) this.sendCall(call);
    } else {
      const timer = opening as Timer;
      this.timers.set(key, timer);
      this.timersById.set(op.id, timer);
      if (!this.recorded) this.armTimer(timer);
    }
  }

  private release({ branch, key, chars }: Opening): void {
    branch.toggle(key);
    this.heldBytes -= chars;
  }

  private sendCall({ op, branch, key, request }: Opening<Asked<"ask">>): void {
    const { prompt, options, phase } = op;
    branch.whenActive(() => this.channel.send({ t: "call", key, request, prompt, options, ...branch.place(phase) }));
  }

  private answer(step: Turn, reply: Reply): void {
    const { key } = step;
    const call = this.calls.get(key);
    if (!call) return;
    const { op, branch, request } = call;
    this.calls.delete(key);
    this.release(call);
    if (this.recorded)
      this.channel.send({ t: "replayed", key, request, options: op.options, ...branch.place(op.phase) });
    this.deliver(step, op.id, reply);
    this.finishTurn({ key });
  }

  private armTimer(timer: Timer): void {
    timer.branch.whenActive(() => {
      timer.cancel = this.clock.after(timer.op.delayMs, () => this.enqueue(() => this.fire(timer, undefined)));
    });
  }

  private clearTimer(timer: Timer | undefined): boolean {
    if (!timer || !this.timers.delete(timer.key)) return false;
    this.timersById.delete(timer.op.id);
    timer.cancel?.();
    this.release(timer);
    return true;
  }

  private fire(timer: Timer, step: Turn | undefined): void {
    const { open } = timer.branch;
    if (!this.clearTimer(timer)) return;
    this.deliver(step, timer.op.id, null);
    this.finishTurn({ key: timer.key, open });
  }

  private openGroup(op: GroupOp, { key, branch, chars }: Opening): void {
    const { ordinal: id, kind, total, title, keys, items, phase } = op;
    const names = (keys ?? items ?? []).map((name) => (name === null ? undefined : this.requests.ofJson(name)));
    const group = new Group({ ...op, items: undefined }, key, branch, names);
    this.hold(GROUP_BYTES + total * BRANCH_BYTES - (items ? chars : 0));
    this.groups.set(key, group);
    this.channel.send({ t: "groupStart", id, kind, total, title, keys, ...branch.place(phase) });
    this.advance(group);
  }

  private limit(group: Group): number {
    return group.op.limit ?? this.task.setup.concurrency;
  }

  /** Fills the group's free places, or makes its end due. */
  private advance(group: Group): void {
    if (group.finished) {
      const key = group.endKey;
      this.groups.delete(group.key);
      this.ended.set(key, group);
      if (!this.recorded) this.enqueue(() => this.endGroup({ key }));
    } else if (!this.recorded) {
      group.parent.whenActive(() => this.fill(group));
    }
  }

  private fill(group: Group): void {
    const hasRoom = () => group.active.size + group.starting < this.limit(group);
    for (const branch of group.parked) {
      if (!hasRoom()) return;
      group.parked.delete(branch);
      group.active.add(branch);
      branch.unpark();
    }
    while (hasRoom() && group.starting < group.unstarted) {
      group.starting++;
      this.enqueue(() => {
        group.starting--;
        if (group.unstarted > 0) this.startBranch(group);
      });
    }
  }

  private startBranch(group: Group): void {
    const index = group.next++;
    const branch = new Branch(this.branches.length, group, index);
    this.branches.push(branch);
    group.active.add(branch);
    const known = group.names[index];
    this.deliver(this.recorded?.find(group.key, known, index), group.op.id, [branch.id, index]);

    const name = known ?? digest(this.opened.map((each) => (each.branch === branch ? each.request : "")).join());
    const inherited = this.recorded?.claim(group.key, name, index)?.branch?.identity;
    const identity = group.claim(inherited ?? digest(`${group.key} ${name} ${index}`));
    branch.identity = identity;
    this.finishTurn({ key: group.startKey(branch, index), branch: { group: group.key, name, index, identity } });
  }

  private endBranch(op: Extract<Op, { t: "branchEnd" }>, lastKey: string): void {
    const branch = this.branch(op.branch);
    const { group, index = 0 } = branch;
    if (!group || !(group.active.delete(branch) || group.parked.delete(branch))) return;
    branch.unpark();
    group.lastKeys[index] = lastKey;
    if (op.halt) group.halted = true;
    if (op.failure === undefined) {
      group.completed++;
    } else {
      group.failed++;
      this.channel.send({ t: "branchFailed", message: op.failure, ...branch.place(op.phase) });
    }
    this.advance(group);
  }

  private endGroup(step: Turn): void {
    const group = this.ended.get(step.key);
    if (!group) return;
    const { op, completed, failed } = group;
    this.ended.delete(step.key);
    group.parent.toggle(group.key);
    this.channel.send({ t: "groupEnd", id: op.ordinal, completed, failed });
    this.deliver(step, op.id, null);
    this.finishTurn({ key: step.key });
  }

  /** Delivers a recorded event if the script is waiting for it. */
  private replay(step: Step): void {
    const timer = this.timers.get(step.key);
    if (step.reply) this.answer(step, step.reply);
    else if (step.branch) this.seekBranch(step, step.branch);
    // With other work open, an edited call would lose to its old timeout without having run.
    else if (timer && timer.branch.open === step.open) this.fire(timer, step);
    else this.endGroup(step);
  }

  /** Branches start in order, and no sooner than they must: they may read shared variables. */
  private seekBranch(step: Step, { group: key, name }: NonNullable<Turn["branch"]>): void {
    const group = this.groups.get(key);
    while (group?.mayStill(name) && !this.recorded?.isClaimed(step)) this.startBranch(group);
  }

  private closeRecord(): void {
    this.recorded = undefined;
    this.channel.send({ t: "recordClosed" });
    for (const group of this.groups.values()) group.parkBeyond(this.limit(group));
    for (const call of this.calls.values()) this.sendCall(call);
    for (const timer of this.timers.values()) this.armTimer(timer);
    for (const key of this.ended.keys()) this.enqueue(() => this.endGroup({ key }));
    for (const group of this.groups.values()) this.advance(group);
  }
}
