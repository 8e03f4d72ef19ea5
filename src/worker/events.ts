// Runs a script for one event, until it is idle, and gives a key to everything that it asked for meanwhile.
import { fieldsOf } from "../common/text.js";
import type { ScriptEvent } from "../model/record.js";
import type { Ending, Place } from "../protocol/messages.js";
import { Signal, type ThreadTask } from "../protocol/worker.js";
import type { Channel } from "./channel.js";
import { Halt } from "./engine.js";
import type { Bridge, Op, Value, ValueKind, WaitOp } from "./guest/link.js";
import { digest, RequestDigests } from "./keys.js";
import { NativeEvents } from "./native-events.js";
import { Pasts } from "./past.js";
import { keyPart, RecordedValues } from "./recorded-values.js";
import { type Joined, Sessions } from "./sessions.js";
import type { Branch } from "./tree.js";

export interface Wait<T extends WaitOp["t"] = WaitOp["t"]> {
  op: WaitOp & { t: T };
  branch: Branch;
  request: string;
  key: string;
  /** The key of the event that it follows from. */
  cause: string;
  /** What keeping it costs outside the VM. */
  bytes: number;
  /** For a call that names a session. */
  joined?: Joined;
}

export type ClosingOp = Extract<Op, { t: "clear" | "branchEnd" | "unawaited" | "end" }>;

/** What the scheduler does with a finished event's ops. */
interface Actions {
  open(wait: Wait): void;
  close(op: ClosingOp, eventKey: string): void;
  /** The script did something between events. */
  wake(): void;
}

const STEP_BYTES = 64;
/** A step that is answered within the event that asks for it has no key. */
const UNKEYED = { t: "step", blocking: true, key: "", request: "" } as const;

export class Events {
  readonly requests: RequestDigests;
  readonly pasts = new Pasts();
  readonly sessions = new Sessions();
  /** By id. They are kept until the run ends, because detached work may still name its branch. */
  readonly branches: Branch[] = [];
  /** What the event in progress has asked for. Keys wait for its end, because they count its identical asks. */
  opened: Wait[] = [];
  /** Present where the root script has full access. */
  readonly native: NativeEvents | undefined;
  /** Set while an event is still running on V8, or has failed there. Await it before the next event. */
  settling: Promise<void> | undefined;
  private inEvent = false;
  /** The branch whose event is in progress. */
  private woken: Branch | undefined;
  private closing: ClosingOp[] = [];
  private values: RecordedValues | undefined;
  private recorded: ScriptEvent | undefined;
  private readonly identities = new Map<string, string>();
  private readonly keyUses = new Map<string, number>();
  private halted: unknown;
  private heldBytes = 0;
  private verdict: string[] | undefined;

  constructor(
    private readonly task: ThreadTask,
    private readonly channel: Channel,
    private readonly actions: Actions,
  ) {
    this.requests = new RequestDigests(task.setup.aliases);
    this.native = task.setup.script.url === undefined ? undefined : new NativeEvents(task.signals);
  }

  readonly bridge: Bridge = {
    post: (json) => this.take(JSON.parse(json), json.length),
    step: (id, branch, kind, text, phase, args) =>
      this.take(
        { t: "step", id, branch, kind, text, phase, args: args && JSON.parse(args) },
        STEP_BYTES + (text?.length ?? 0) + (args?.length ?? 0),
      ),
    endBranch: (branch) => this.take({ t: "branchEnd", branch }, 0),
    returned: (branch, json) => this.take({ t: "end", branch, ending: { kind: "returned", json } }, 0),
    blocking: (branch, name, phase, args) =>
      JSON.stringify(this.channel.block({ t: "blocking", name, ...this.asked(branch, phase, args) })),
    stepAtOnce: (branch, kind, phase, args) =>
      JSON.stringify(this.channel.block({ ...UNKEYED, kind, ...this.asked(branch, phase, args) })),
    read: (kind) => {
      this.values ??= new RecordedValues(this.recorded?.draws);
      return this.values.next(kind, () => this.readFresh(kind));
    },
  };

  branch(id: number): Branch {
    const branch = this.branches[id];
    if (!branch) throw new Error(`The script named a branch that does not exist: ${id}`);
    return branch;
  }

  /** What the script makes this thread and the host keep counts against its memory limit too. */
  hold(bytes: number): void {
    this.heldBytes += bytes;
    if (this.heldBytes > this.task.setup.memoryBytes) throw new Halt({ kind: "memory" });
  }

  /** `recorded` has the clock and random values to serve. Without an `id`, the script starts. */
  execute(branch: Branch, recorded: ScriptEvent | undefined, id?: number, first?: Value, second?: Value): void {
    const { signals } = this.task;
    const { engine } = branch.script;
    this.expect(recorded);
    this.inEvent = true;
    this.woken = branch;
    Atomics.add(signals, Signal.event, 1);
    Atomics.store(signals, Signal.busy, 1);
    try {
      if (id === undefined) engine?.start();
      else engine?.deliver(id, first, second);
    } catch (error) {
      // A subworkflow's own error is its parent's to handle; a limit ends the whole run.
      const own = error instanceof Halt && ["threw", "detached"].includes(error.ending.kind);
      if (error instanceof Halt && !own) Object.assign(error.ending, { script: branch.script.id });
      if (!own || branch.script.id === 0) throw error;
      this.closing.push({ t: "end", branch: branch.script.root, ending: error.ending });
    }
    if (!this.native) Atomics.store(signals, Signal.busy, 0);
  }

  /** Has the script judge a value for its call `id`. That is no event: a resume does not repeat it, so no key may follow from it. */
  judge({ script }: Branch, id: number, value: string): string[] | undefined {
    const { signals } = this.task;
    this.verdict = undefined;
    Atomics.add(signals, Signal.event, 1);
    const busy = Atomics.exchange(signals, Signal.busy, 1);
    script.engine?.deliver(-id, value, undefined);
    Atomics.store(signals, Signal.busy, busy);
    return this.verdict;
  }

  /** Serves the clock and random values of `recorded` from here on. */
  expect(recorded: ScriptEvent | undefined): void {
    this.recorded = recorded;
    this.values = undefined;
  }

  isRepeated({ op }: Wait): boolean {
    return op.t === "step" && this.task.setup.repeated.includes(op.kind);
  }

  /**
   * `name` is asked once the script is idle, which on V8 is not yet. The answer of a repeated step gives that step's own
   * `cause`: a resume does the step in any case, so adding or removing one leaves the keys of later steps as they were.
   */
  finish(name: () => ScriptEvent, cause?: string): void {
    if (!this.native) return this.conclude(name(), cause);
    this.inEvent = true;
    this.settling ??= this.native.idle().then(() => {
      if (this.halted) throw this.halted;
      this.conclude(name(), cause);
      this.settling = undefined;
    });
    // The scheduler awaits it in its own time; until then it must not pass for the script's.
    this.settling.catch(() => this.native?.after(""));
  }

  /** Ends the run from inside a script that could catch what was thrown. */
  halt(error: unknown): void {
    this.halted ??= error;
    this.wokenNatively();
  }

  /** Reports the ending at once, from a thread that is about to go. */
  exit(ending: Ending): void {
    this.channel.send({ t: "end", ending });
    this.channel.flush();
  }

  private asked(branch: number, phase: string | undefined, args: string | undefined): { args: unknown; at: Place } {
    return { args: args && JSON.parse(args), at: this.branch(branch).place(phase) };
  }

  private wokenNatively(): void {
    const { native } = this;
    if (!native || this.inEvent) return;
    this.finish(() => ({ key: native.key, native: true }));
    this.actions.wake();
  }

  private readFresh(kind: ValueKind): number {
    if (kind === "key") return keyPart();
    if (kind !== "spent") return kind === "now" ? Date.now() : Math.random();
    return Number(fieldsOf(this.channel.block({ t: "blocking", name: "spent", at: {} })).value);
  }

  private conclude(event: ScriptEvent, cause = event.key): void {
    const { opened, closing } = this;
    this.opened = [];
    this.closing = [];
    event.draws = this.values?.served;
    this.expect(undefined);
    this.inEvent = false;
    this.native?.after(event.key);
    this.channel.send({ t: "event", event });
    const shared = cause !== event.key || opened.some((wait) => this.isRepeated(wait));
    for (const alike of opened.length > 1 ? twins(opened) : [opened]) {
      alike.forEach((wait, n) => {
        const key = digest(`${wait.branch.identity} ${wait.request} ${cause} ${n}/${alike.length}`);
        wait.key = shared ? this.unique(key) : key;
        wait.cause = cause;
      });
    }
    for (const { branch } of opened) this.pasts.acted(branch, this.woken);
    for (const op of closing) if (op.t === "branchEnd") this.pasts.acted(this.branch(op.branch), this.woken);
    for (const wait of opened) this.actions.open(wait);
    // What the script's other chains asked for after its return must be told before its end.
    for (const op of closing) if (op.t === "unawaited") this.actions.close(op, cause);
    for (const op of closing) if (op.t !== "unawaited") this.actions.close(op, cause);
  }

  /** Events that have one cause can ask for the same thing. */
  private unique(key: string): string {
    const uses = this.keyUses.get(key) ?? 0;
    this.keyUses.set(key, uses + 1);
    return uses === 0 ? key : digest(`${key} ${uses}`);
  }

  /** What a step's persona and worktree handle stand for. */
  private identify(branch: Branch, args: unknown): string {
    const { agentType = "", agent = agentType, workspaceHandle: handle = "" } = fieldsOf(args);
    if (typeof agent !== "string" || typeof handle !== "string" || agent + handle === "") return "";
    const name = `${branch.script.id} ${agent}\0${handle}`;
    const reply =
      this.identities.get(name) ??
      JSON.stringify(
        this.channel.block({ t: "blocking", name: "identify", args: { agent, handle }, at: branch.place(undefined) }),
      );
    this.identities.set(name, reply);
    return reply;
  }

  private take(op: Op, bytes: number): void {
    if (op.t === "verdict") {
      this.verdict = op.errors;
      return;
    }
    const isNews = op.t === "log" || op.t === "phase";
    if (!isNews) this.wokenNatively();
    if (isNews) {
      const { branch, phase, ...news } = op;
      this.channel.send({ ...news, at: this.branch(branch).place(phase) });
    } else if (op.t === "step" || op.t === "timer" || op.t === "group") {
      const branch = this.branch(op.branch);
      this.hold(bytes);
      const joined = op.t === "step" && op.kind === "agent" ? this.sessions.join(branch.script, op.args) : undefined;
      const conversation = joined?.refusal ?? joined?.follows;
      // Digested first, as requests are blind to run ids.
      const identity =
        op.t === "step" ? this.identify(branch, op.args) + (conversation ? digest(conversation) : "") : "";
      this.opened.push({ op, branch, request: this.requests.of(op, identity), key: "", cause: "", bytes, joined });
    } else if (op.t === "entangled") {
      this.pasts.entangled = true;
    } else {
      this.closing.push(op);
    }
    // With full access the next line may block on a command for minutes, or kill the process.
    if (isNews && this.native) this.channel.flush();
  }
}

function twins(opened: Wait[]): Iterable<Wait[]> {
  const byAsk = new Map<string, Wait[]>();
  for (const wait of opened) {
    const ask = `${wait.branch.id} ${wait.request}`;
    if (!byAsk.get(ask)?.push(wait)) byAsk.set(ask, [wait]);
  }
  return byAsk.values();
}
