// One step on a worker: its checkout, its child or command, and its tree's way back.
import { mkdirSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { Gate } from "../../../common/async.js";
import { messageOf } from "../../../common/errors.js";
import { endMarked, newMark } from "../../../common/marks.js";
import type { MadeFile, Order, Piece, StepEnding } from "../../../protocol/remote.js";
import type { ChildEvent, ChildHost, ChildRequest, ChildRunner, CommandRequest } from "../../../protocol/runner.js";
import { execLocally } from "../../runners/shell.js";
import { effectsAllowedBy } from "../../runners/tools.js";
import { unlike } from "../../trees/made.js";
import { idsIn, Packs } from "../../trees/transfer.js";
import type { Line } from "../line.js";
import type { Checkout, Checkouts } from "./checkouts.js";
import { Leaks } from "./leaks.js";
import { Uplink } from "./uplink.js";

/** A tool that runs beside the one that has ended may be deleting files as git reads them. */
const LOOK_AGAIN_MS = 500;

/** Gives the runner for a checkout. */
export type Connect = (dir: string, order: Order, secrets: Workplace["secrets"]) => Promise<ChildRunner> | ChildRunner;

export interface Workplace {
  slots: Gate;
  checkouts: Checkouts;
  connect: Connect;
  secrets(): Iterable<string>;
}

export class Job {
  readonly uplink: Uplink;
  readonly request: ChildRequest | CommandRequest;
  /** Its child or command has begun. */
  started = false;
  /** The worker is stopping, so its child goes on elsewhere from its next turn. */
  leaving = false;
  private readonly stopper = new AbortController();
  private readonly mark = newMark();
  private checkout: Checkout | undefined;
  private leaks: Leaks | undefined;
  private hasSlot = true;
  /** Beats for which it has waited at something that the host may hold for hours. */
  private waited: number | undefined;
  private hasProcesses = false;
  /** A tool of this turn may write; one of any turn may have. */
  private writes = false;
  private wrote = false;
  private sendingTree = false;
  /** The snapshots that the host has: those of the start, and the last that it was sent. */
  private known: string[][] = [];
  /** The last that was on its way. */
  private lastSent: string | undefined;
  /** The made files that the host was last told of. */
  private offered: MadeFile[];
  private packs: Packs | undefined;
  private problem: string | undefined;

  /** It is given a slot. */
  constructor(
    private readonly place: Workplace,
    line: Line,
    readonly order: Order,
  ) {
    const request = order.child ?? order.command;
    if (!request) throw new Error("The order has no step.");
    this.request = request;
    this.offered = order.made;
    this.uplink = new Uplink(line);
  }

  /** Resolves once the host has its ending, or has given it up. */
  async run(): Promise<StepEnding> {
    const ending: StepEnding = { warnings: [] };
    try {
      Object.assign(ending, await this.work());
    } catch (error) {
      this.problem ??= messageOf(error);
    }
    if (this.hasProcesses) ending.warnings.push(...(await endMarked(this.mark, "a step on a worker")));
    const { checkout, uplink } = this;
    if (this.wrote) this.sendTree(true);
    await this.uplink.caughtUp();
    if (this.wrote && checkout) ending.warnings.push(...(await checkout.whatStays().catch(() => [])));
    if (checkout) await this.place.checkouts.release(checkout).catch(() => "the folder is not used again");
    this.giveUpSlot();
    // The host closes the line in place of a reply.
    await uplink.call("done", { ...ending, problem: this.problem }).catch(() => {});
    return { ...ending, problem: this.problem };
  }

  part(pack: number, offset: number): string | undefined {
    return this.packs?.part(pack, offset);
  }

  made(pieces: Piece[]): Promise<string[]> | undefined {
    return this.checkout?.madeFiles.read(this.offered, pieces, this.leaks);
  }

  tryPlain(): unknown {
    return this.checkout?.runner?.tryPlain?.(this.request.attemptId);
  }

  /** It still sends its last entries and its tree. */
  abort(): void {
    this.stopper.abort();
  }

  /** Ends it without a word to the host. */
  drop(): void {
    this.stopper.abort();
    this.uplink.close();
  }

  /** Takes a resume as its host, if that asks for the same child and has the start of its session and its tree. */
  adopt(line: Line, { child, snapshot, leftAt }: Order): boolean {
    const own = this.order.child;
    const kindOf = ({ model, hooks, tools, worktree }: ChildRequest) => JSON.stringify([model, hooks, tools, worktree]);
    if (!child || !own || kindOf(child) !== kindOf(own)) return false;
    const from = this.uplink.placeAfter(child.entries ?? [], own.entries ?? []);
    // What a person has changed in the host's folder would be overwritten.
    const isOurs = (id?: string) => id && [this.known.at(-1)?.[0], this.lastSent].includes(id);
    if (from === undefined || ![snapshot, leftAt].some(isOurs)) return false;
    this.uplink.moveTo(line, from);
    return true;
  }

  get isAdoptable(): boolean {
    return this.started && this.order.child !== undefined && !this.stopper.signal.aborted;
  }

  /** The first attempt at its call, so that a resume finds it however many died before they had taken it up. */
  get attemptId(): string {
    return this.order.child?.adopt ?? this.request.attemptId;
  }

  /** A child that waits for its host needs no machine. If it kept its slot, it could be waiting for a step that needs one. */
  beat(): void {
    if (this.waited === undefined || ++this.waited < 2) return;
    this.giveUpSlot();
    if (this.leaving) void this.leave();
  }

  giveUpSlot(): void {
    if (this.hasSlot) this.place.slots.leave();
    this.hasSlot = false;
  }

  private async work(): Promise<Partial<StepEnding>> {
    const { order, uplink, mark, place } = this;
    const { signal } = this.stopper;
    const tree = this.request.worktree ?? "";
    const checkout = await place.checkouts.prepare({ order, tree, ask: uplink.direct, mark, signal });
    this.checkout = checkout;
    this.leaks = new Leaks(checkout.dir, order, place.secrets);
    this.known = [[order.snapshot, ...(checkout.taken ? idsIn(checkout.taken).slice(1) : [])]];
    uplink.paths = [tree, checkout.dir];
    checkout.runner ??= await place.connect(checkout.dir, order, place.secrets);
    const { runner } = checkout;
    const { child, command } = uplink.inward({ child: order.child, command: order.command });
    // Git does not carry an empty folder.
    mkdirSync((child ?? command)?.cwd ?? checkout.dir, { recursive: true });
    if (this.request.hooks?.length && !runner.takesHooks)
      throw new Error("its runner cannot put a step under the host's gates and hooks");
    signal.throwIfAborted();
    if (child) return { child: await this.runChild(runner, { ...child, mark }) };
    return command ? this.runCommand(runner, { ...command, mark }) : {};
  }

  private async runChild(runner: ChildRunner, request: ChildRequest) {
    const { uplink } = this;
    const problem = await runner.worktreeProblem?.(request.tools);
    if (request.model && runner.models?.().includes(request.model) === false)
      throw new Error(`it has no model ${request.model}. Log in to its provider there`);
    if (problem) throw new Error(problem);
    this.started = true;
    uplink.line.tell("started");
    // Once the host has gone the child is aborted, and any answer will do.
    const ask = <T>(otherwise: T, ...call: Parameters<Uplink["call"]>) =>
      uplink.call<T>(...call).catch(() => otherwise);
    const host: ChildHost = {
      started() {},
      emit: (event) => this.emit(event, host, runner),
      beforeTurn: async (aside = false) => {
        if (!aside) this.writes = false;
        await this.mayWait(ask(undefined, "beforeTurn", aside));
      },
      steering: (heard, last = false) => ask([], "steering", heard, last),
      beforeTool: (tool) => {
        if (!tool.readOnly) this.willWrite();
        return ask(undefined, "beforeTool", tool);
      },
      afterTool: async (result) => void (result.usage && (await ask(undefined, "afterTool", result))),
      onFault: (fault) => this.mayWait(ask(false, "onFault", fault)),
      submit: (submission) => ask({ accepted: false, message: "The call was stopped." }, "submit", submission),
      ask: (...asked) => this.mayWait(uplink.call("ask", ...asked)),
      hook: (n, event) => {
        // A gate on the host may look at what the tool has written.
        if (event.type === "tool_result" && this.writes) this.sendTree();
        return uplink.call("hook", n, event);
      },
    };
    let tools: string[] | undefined;
    try {
      const result = await runner.run(request, this.stopper.signal, host);
      tools = result.tools;
      return result;
    } finally {
      if (!runner.reportsTools && effectsAllowedBy(tools).writes) this.willWrite();
    }
  }

  private runCommand(runner: ChildRunner, request: CommandRequest) {
    const { uplink } = this;
    return (runner.exec?.bind(runner) ?? execLocally)(request, this.stopper.signal, {
      started: async () => {
        await uplink.call("started");
        this.started = this.hasProcesses = true;
        this.willWrite();
      },
      output: (stream, text) => uplink.call("output", stream, text),
      hook: (n, event) => uplink.call("hook", n, event),
    });
  }

  private emit(event: ChildEvent, host: ChildHost, { continues }: ChildRunner): void {
    if (event.type === "process") this.hasProcesses = true;
    else if (event.type === "tool") void host.beforeTool(event);
    else {
      // The host must never store a tool's result without the files that it wrote.
      if (event.type === "entry" && this.writes && continues) this.sendTree();
      this.uplink.emit(event);
    }
  }

  private willWrite(): void {
    this.writes = this.wrote = true;
    if (this.checkout) Object.assign(this.checkout, { writtenFor: this.request.worktree, taken: undefined });
  }

  private async mayWait<T>(reply: Promise<T>): Promise<T> {
    this.waited = 0;
    try {
      return await reply;
    } finally {
      this.waited = undefined;
      if (!this.hasSlot && !this.leaving && !this.stopper.signal.aborted) await this.regainSlot();
      if (this.leaving) await this.leave();
    }
  }

  /** The host closes the line in place of a reply. */
  private async leave(): Promise<void> {
    if (!this.stopper.signal.aborted) await this.uplink.call("leave").catch(() => {});
  }

  private regainSlot(): Promise<void> {
    const { signal } = this.stopper;
    return new Promise((resolve) => {
      const onAbort = () => resolve(callOff());
      signal.addEventListener("abort", onAbort);
      const callOff = this.place.slots.queue(() => {
        this.hasSlot = true;
        signal.removeEventListener("abort", onAbort);
        resolve();
      }, true);
    });
  }

  /** Entries that come together share one look. */
  private sendTree(last = false): void {
    const { checkout, uplink } = this;
    if (!checkout || (this.sendingTree && !last)) return;
    this.sendingTree = true;
    uplink.holdFor(async () => {
      this.sendingTree = false;
      try {
        const taken = await checkout.look().catch(() => setTimeout(LOOK_AGAIN_MS).then(() => checkout.look()));
        const { made } = checkout;
        const refs = last ? await checkout.refsSet() : [];
        const isAlike = made.length === this.offered.length && unlike(made, this.offered).length === 0;
        if (taken.id === this.known.at(-1)?.[0] && isAlike && refs.length === 0) return;
        this.offered = made;
        this.packs = await new Packs(this.leaks?.checkPack).add(
          checkout.dir,
          taken,
          [...this.known.flat(), ...checkout.cache.tips],
          refs,
        );
        this.lastSent = taken.id;
        await uplink.direct("tree", { snapshot: taken.id, packs: this.packs.list, made, refs });
        this.known[1] = idsIn(taken);
      } catch (error) {
        this.problem ??= `its worktree cannot be sent back: ${messageOf(error)}`;
        uplink.withholdEntries();
        this.stopper.abort();
      }
      this.packs = undefined;
    });
  }
}
