// Decides which event the script gets next. On a resume the events come from the record first, and nothing reaches
// the world until the record is closed.
import { setImmediate } from "node:timers/promises";
import Queue from "yocto-queue";
import { Clock } from "../common/clock.js";
import { ownThreadId } from "../common/processes.js";
import { fieldsOf } from "../common/text.js";
import type { Reply, ScriptEvent } from "../model/record.js";
import type { Ending, StepRequest } from "../protocol/messages.js";
import { type HostMessage, type Origin, type RecordedEvent, Signal, type ThreadTask } from "../protocol/worker.js";
import { Branching, RecordedBranches } from "./branching.js";
import type { Channel } from "./channel.js";
import { Halt, type Script } from "./engine.js";
import { type ClosingOp, Events, type Wait } from "./events.js";
import { Scripts } from "./scripts.js";
import { Stalls } from "./stalls.js";
import { Branch, type Group } from "./tree.js";

type OpenStep = Wait<"step"> & Partial<Pick<StepRequest, "after" | "afterFailure" | "late">>;
type Timer = Wait<"timer"> & { cancel?(): void };

const timerName = ({ script }: Branch, id: number) => `${script.id} ${id}`;

const EVENTS_PER_YIELD = 1024;

function stepMessage<T extends "step" | "replayed">(t: T, step: OpenStep, text?: string) {
  const { op, branch, key, request, after, afterFailure, late } = step;
  const { follows, refusal } = step.joined ?? {};
  const at = branch.place(op.phase);
  return { t, kind: op.kind, key, request, text, args: op.args, at, after, afterFailure, late, follows, refusal };
}

export class Scheduler {
  private readonly scripts: Scripts;
  private readonly events: Events;
  private readonly branching: Branching;
  private readonly stalls: Stalls;
  /** A script's timers go by the wall clock, as in Node. */
  private readonly clock = new Clock(performance.now.bind(performance));
  private readonly steps = new Map<string, OpenStep>();
  /** What to do once the host has closed each subworkflow that has ended. */
  private readonly closing = new Map<string, (reply: Reply) => void>();
  private readonly timers = new Map<string, Timer>();
  private readonly timersById = new Map<string, Timer>();
  private readonly ready = new Queue<() => unknown>();
  /** The repeated steps that were asked for since the walk of the record last looked. */
  private readonly repeatable = new Queue<OpenStep>();
  /** In a plan: the steps of which the host has not yet said whether it has their answers. */
  private undecided = 0;
  private wake: (() => void) | undefined;

  constructor(
    private readonly task: ThreadTask,
    private readonly channel: Channel,
  ) {
    this.events = new Events(task, channel, {
      open: (wait) => this.open(wait),
      close: (op, key) => this.close(op, key),
      wake: () => this.wake?.(),
    });
    this.scripts = new Scripts(task, channel, this.events);
    this.branching = new Branching(
      task.setup,
      this.events,
      channel,
      (event) => this.enqueue(event),
      (script) => this.scripts.loadSubworkflow(script),
    );
    this.stalls = new Stalls(this.branching, channel, this.events.native && (() => this.wake?.()));
    channel.onMessage = (message) => {
      if (message.t === "asking") return this.steps.has(message.key) && this.stalls.waits(message.key);
      if (message.t === "judge") return this.enqueue(() => this.judge(message));
      if (message.t !== "control") this.undecided--;
      if (message.t === "listed") return;
      if (message.t === "reply") return this.enqueue(() => this.replied(message.key, message.reply, message.origin));
      this.clock.freeze(message.paused);
      this.branching.resize(message.concurrency);
    };
    channel.onBatch = () => this.wake?.();
  }

  /** Ends only by throwing `Halt`. */
  async run(): Promise<never> {
    const { events, task } = this;
    Atomics.store(task.signals, Signal.thread, ownThreadId());
    const recorded = task.setup.resuming ? this.channel.recorded() : undefined;
    const root = new Branch(0, { id: 0, root: 0 });
    events.branches.push(root);
    await this.scripts.load(root.script, task.setup.script);
    this.branching.recorded = recorded && new RecordedBranches(recorded);
    events.execute(root, recorded?.[0]);
    events.finish(() => ({ key: "start" }));
    await events.settling;
    if (recorded) await this.walk(recorded);
    for (let done = 1; ; done++) {
      while (events.settling) await events.settling;
      if (this.channel.stopped) throw new Halt({ kind: "compute" });
      const event = this.ready.dequeue();
      const waiting = event ? event() : this.idle();
      if (waiting) await waiting;
      if (done % EVENTS_PER_YIELD === 0) await setImmediate();
    }
  }

  dispose(): void {
    this.clock.dispose();
    this.stalls.dispose();
    this.events.native?.dispose();
    this.scripts.dispose();
  }

  private get replaying(): boolean {
    return this.branching.recorded !== undefined;
  }

  private async idle(): Promise<void> {
    if (this.task.setup.planning && this.undecided === 0) throw new Halt({ kind: "planned" });
    const awaited = this.steps.size + this.timers.size + this.closing.size;
    if (awaited === 0 && !this.events.native) throw new Halt({ kind: "deadlock" });
    if (this.stalls.check(this.steps, this.timers, this.closing.size > 0)) return;
    this.channel.flush();
    await new Promise<void>((resolve) => {
      this.wake = resolve;
    });
    this.wake = undefined;
  }

  private enqueue(event: () => unknown): void {
    this.ready.enqueue(event);
    this.wake?.();
  }

  private open(wait: Wait): void {
    const { op, branch, key } = wait;
    branch.toggle(key);
    this.branching.rouse(branch);
    if (op.t === "group") return this.branching.openGroup(wait as Wait<"group">);
    if (op.t === "step") {
      const step = wait as OpenStep;
      const { writers, failed } = this.events.pasts.of(branch);
      // A script with full access can change anything between its steps.
      step.after = this.events.native ? undefined : writers;
      step.afterFailure = failed || undefined;
      step.late = (this.task.setup.resuming && !this.replaying) || undefined;
      this.steps.set(key, step);
      if (!this.replaying) this.send(step);
      else if (this.events.isRepeated(step)) this.repeatable.enqueue(step);
    } else {
      const timer = wait as Timer;
      this.timers.set(key, timer);
      this.timersById.set(timerName(branch, op.id), timer);
      if (!this.replaying) this.armTimer(timer);
    }
  }

  private close(op: ClosingOp, eventKey: string): void {
    const branch = this.events.branch(op.branch);
    if (!branch.script.engine) return;
    if (op.t === "clear") this.clearTimer(this.timersById.get(timerName(branch, op.id)));
    else if (op.t === "branchEnd") this.branching.endBranch(op, eventKey);
    else if (op.t === "unawaited") this.tellUnawaited(branch, op.waits);
    else if (!branch.group) throw new Halt(op.ending);
    else this.endSubworkflow(branch, branch.group, op.ending, eventKey);
  }

  /** To the scheduler a subworkflow is a group of one branch, which ends once the host has closed its evidence. */
  private endSubworkflow({ id, script }: Branch, group: Group, ending: Ending, eventKey: string): void {
    this.abandon(script);
    this.scripts.unloadSubworkflow(script);
    if (ending.kind !== "returned") this.channel.send({ t: "subworkflowFailed" });
    const key = `end ${script.id}`;
    const args = { script: script.id, ending };
    const message = { t: "step", kind: "subworkflowEnd", key, request: "", args, at: {} } as const;
    const closed = (reply: Reply) => {
      group.reply = reply;
      this.branching.endBranch({ t: "branchEnd", branch: id }, eventKey);
    };
    // The record's next event may be the end of this group, and a plan ends as soon as it has to wait.
    if (this.replaying || this.task.setup.planning) return closed(this.channel.block({ ...message, blocking: true }));
    this.closing.set(key, closed);
    this.channel.send(message);
  }

  private tellUnawaited(root: Branch, waits: Extract<ClosingOp, { t: "unawaited" }>["waits"]): void {
    const own = [...this.steps.values()].filter(({ branch }) => branch.script === root.script);
    const keys = new Map(own.map(({ op, key }) => [op.id, key]));
    for (const { id, stack } of waits)
      this.channel.send({ t: "unawaited", key: keys.get(id), stack, at: root.place(undefined) });
  }

  /** Forgets whatever a subworkflow was still waiting for when it ended. */
  private abandon(script: Script): void {
    for (const step of this.steps.values()) {
      if (step.branch.script === script && this.steps.delete(step.key)) this.release(step);
    }
    for (const timer of this.timers.values()) if (timer.branch.script === script) this.clearTimer(timer);
    this.branching.abandon(script);
  }

  private release({ branch, key, bytes }: Wait): void {
    branch.toggle(key);
    this.events.hold(-bytes);
    this.stalls.ended(key);
  }

  private send(step: OpenStep): void {
    step.branch.whenActive(() => {
      if (!this.steps.has(step.key)) return;
      if (this.task.setup.planning && this.events.isRepeated(step))
        return this.enqueue(() => this.repeat(step, { key: step.key }));
      this.undecided++;
      this.channel.send(stepMessage("step", step, step.op.text));
    });
  }

  /** Has the host do a step while everything else stands still. */
  private repeat(step: OpenStep, event: ScriptEvent): void {
    if (!this.steps.has(step.key)) return;
    this.answer(event, this.channel.block({ ...stepMessage("step", step, step.op.text), blocking: true }));
  }

  private judge({ key, ticket, value }: Extract<HostMessage, { t: "judge" }>): void {
    const step = this.steps.get(key);
    this.channel.send({ t: "verdict", ticket, errors: step && this.events.judge(step.branch, step.op.id, value) });
  }

  private replied(key: string, reply: Reply, origin: Origin | undefined): void {
    const closed = this.closing.get(key);
    this.closing.delete(key);
    if (closed) closed(reply);
    else this.answer({ key }, reply, origin);
  }

  private answer(event: ScriptEvent, reply: Reply, origin?: Origin): void {
    const { key } = event;
    const step = this.steps.get(key);
    if (!step) return;
    const { op, branch } = step;
    this.steps.delete(key);
    this.release(step);
    if (origin) this.events.pasts.answered(branch, origin);
    if (step.joined) this.events.sessions.leave(step.joined, origin);
    if (!reply.error && typeof reply.value === "string") this.events.execute(branch, event, op.id, reply.value);
    else this.events.execute(branch, event, op.id, undefined, JSON.stringify(reply));
    this.events.finish(() => ({ key }), this.events.isRepeated(step) ? step.cause : undefined);
  }

  private armTimer(timer: Timer): void {
    timer.branch.whenActive(() => {
      timer.cancel = this.clock.after(timer.op.delayMs, () => this.enqueue(() => this.fire(timer, undefined)));
    });
  }

  private clearTimer(timer: Timer | undefined): boolean {
    if (!timer || !this.timers.delete(timer.key)) return false;
    this.timersById.delete(timerName(timer.branch, timer.op.id));
    timer.cancel?.();
    this.release(timer);
    return true;
  }

  private fire(timer: Timer, event: ScriptEvent | undefined): void {
    const { open } = timer.branch;
    if (!this.clearTimer(timer)) return;
    this.events.execute(timer.branch, event, timer.op.id);
    this.events.finish(() => ({ key: timer.key, open }));
  }

  /** Delivers a recorded event if the script is waiting for it. */
  private replay(event: RecordedEvent): void {
    const timer = this.timers.get(event.key);
    const step = this.steps.get(event.key);
    if (step && event.reply && (!event.inTree || this.fitsTree(step))) {
      this.channel.send(stepMessage("replayed", step));
      this.answer(event, event.reply, event.origin);
    } else if (step && this.events.isRepeated(step)) this.repeat(step, event);
    // With other work open, an edited call would lose to its old timeout without having run.
    else if (timer && timer.branch.open === event.open) this.fire(timer, event);
    else this.branching.endGroup(event);
  }

  private fitsTree({ key, op, branch }: OpenStep): boolean {
    const handleOf = (args: unknown) => fieldsOf(args).workspaceHandle;
    const handle = handleOf(op.args);
    const open = [...this.steps.values()].flatMap((each) => (handleOf(each.op.args) === handle ? each.request : []));
    const at = branch.place(undefined);
    return (
      fieldsOf(this.channel.block({ t: "blocking", name: "fitsTree", args: { key, handle, open }, at })).value === true
    );
  }

  private async awaitNative(event: RecordedEvent): Promise<void> {
    const { events } = this;
    if (events.native?.key !== event.key) return;
    events.expect(event);
    this.channel.flush();
    await events.native.next();
  }

  private async walk(recorded: RecordedEvent[]): Promise<void> {
    const { events } = this;
    let keys: Set<string> | undefined;
    for (const event of recorded) {
      // A repeated step that an edit has added has no place in the record, and what follows it may have one.
      for (const step of this.repeatable.drain()) {
        keys ??= new Set(recorded.map(({ key }) => key));
        if (!keys.has(step.key)) this.repeat(step, { key: step.key });
        while (events.settling) await events.settling;
      }
      if (event.branch) await this.branching.seek(event, event.branch);
      else if (event.native) await this.awaitNative(event);
      else this.replay(event);
      while (events.settling) await events.settling;
    }
    this.channel.send({ t: "recordClosed" });
    this.branching.closeRecord();
    for (const step of this.steps.values()) this.send(step);
    for (const timer of this.timers.values()) this.armTimer(timer);
  }
}
