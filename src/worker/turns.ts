// Runs a script for one event, until it is idle, and gives a key to everything that it asked for meanwhile.
import type { Turn } from "../protocol/messages.js";
import { fieldsOf } from "../protocol/outcome.js";
import { Signal, type ThreadTask } from "../protocol/thread.js";
import type { Channel } from "./channel.js";
import { Draws } from "./draws.js";
import { Halt } from "./engine.js";
import type { Bridge, Op, OpeningOp, Value } from "./guest/link.js";
import { digest, Requests } from "./keys.js";
import type { Branch } from "./tree.js";

export interface Opening<T extends OpeningOp["t"] = OpeningOp["t"]> {
  op: OpeningOp & { t: T };
  branch: Branch;
  request: string;
  key: string;
  /** What keeping it costs outside the VM. */
  bytes: number;
}

export type Closing = Extract<Op, { t: "clear" | "branchEnd" | "end" }>;

/** What the scheduler does with a finished turn's ops. */
export interface Actions {
  open(opening: Opening): void;
  close(op: Closing, turnKey: string): void;
}

const CALL_BYTES = 64;

export class Turns {
  readonly requests: Requests;
  /** By id. They are kept until the run ends, because detached work may still name its branch. */
  readonly branches: Branch[] = [];
  /** What the turn in progress has asked for. Keys wait for its end, because they count its identical asks. */
  opened: Opening[] = [];
  private closing: Closing[] = [];
  private draws: Draws | undefined;
  private recorded: Turn | undefined;
  private readonly identities = new Map<string, string>();
  private heldBytes = 0;

  constructor(
    private readonly task: ThreadTask,
    private readonly channel: Channel,
    private readonly actions: Actions,
  ) {
    this.requests = new Requests(task.setup.aliases);
  }

  readonly bridge: Bridge = {
    post: (json) => this.take(JSON.parse(json), json.length),
    ask: (id, branch, prompt, phase, options) =>
      this.take(
        { t: "ask", id, branch, prompt, phase, options: options && JSON.parse(options) },
        CALL_BYTES + prompt.length + (options?.length ?? 0),
      ),
    endBranch: (branch) => void this.closing.push({ t: "branchEnd", branch }),
    sync: (call, branch, phase) =>
      JSON.stringify(this.channel.sync(JSON.parse(call), this.branch(branch).place(phase))),
    draw: (kind) => {
      this.draws ??= new Draws(this.recorded?.draws);
      return this.draws.next(kind, kind === "now" ? Date.now : Math.random);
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
  execute(branch: Branch, recorded: Turn | undefined, id?: number, first?: Value, second?: Value): void {
    const { signals } = this.task;
    const { engine } = branch.script;
    this.recorded = recorded;
    this.draws = undefined;
    Atomics.add(signals, Signal.turn, 1);
    Atomics.store(signals, Signal.busy, 1);
    try {
      if (id === undefined) engine?.start();
      else engine?.deliver(id, first, second);
    } catch (error) {
      // A saved child's own error is its parent's to handle; a limit ends the whole run.
      const own = error instanceof Halt && ["threw", "detached"].includes(error.ending.kind);
      if (!own || branch.script.id === 0) throw error;
      this.closing.push({ t: "end", branch: branch.script.root, ending: error.ending });
    }
    Atomics.store(signals, Signal.busy, 0);
  }

  finish(turn: Turn): void {
    const { opened, closing } = this;
    this.opened = [];
    this.closing = [];
    turn.draws = this.draws?.served;
    this.channel.send({ t: "turn", turn });
    for (const alike of opened.length > 1 ? twins(opened) : [opened]) {
      alike.forEach((opening, n) => {
        opening.key = digest(`${opening.branch.identity} ${opening.request} ${turn.key} ${n}/${alike.length}`);
      });
    }
    for (const opening of opened) this.actions.open(opening);
    for (const op of closing) this.actions.close(op, turn.key);
  }

  /** What a call's persona and workspace handle stand for. */
  private identify(branch: Branch, options: unknown): string {
    const { agent = "", workspaceHandle: handle = "" } = fieldsOf(options);
    if (typeof agent !== "string" || typeof handle !== "string" || agent + handle === "") return "";
    const name = `${branch.script.id} ${agent}\0${handle}`;
    const reply =
      this.identities.get(name) ??
      JSON.stringify(this.channel.sync({ name: "identify", agent, handle }, branch.place(undefined)));
    this.identities.set(name, reply);
    return reply;
  }

  private take(op: Op, bytes: number): void {
    if (op.t === "log") {
      this.channel.send({
        t: "log",
        message: op.message,
        source: op.source,
        at: this.branch(op.branch).place(op.phase),
      });
    } else if (op.t === "phase") {
      this.channel.send({ t: "phase", at: this.branch(op.branch).place(op.phase) });
    } else if (op.t === "ask" || op.t === "timer" || op.t === "group") {
      const branch = this.branch(op.branch);
      this.hold(bytes);
      this.opened.push({
        op,
        branch,
        request: this.requests.of(op, op.t === "ask" ? this.identify(branch, op.options) : ""),
        key: "",
        bytes,
      });
    } else {
      this.closing.push(op);
    }
  }
}

function twins(opened: Opening[]): Iterable<Opening[]> {
  const byAsk = new Map<string, Opening[]>();
  for (const opening of opened) {
    const ask = `${opening.branch.id} ${opening.request}`;
    if (!byAsk.get(ask)?.push(opening)) byAsk.set(ask, [opening]);
  }
  return byAsk.values();
}
