// The guest's line to the scheduler. Only JSON text crosses it, so the same guest runs on any engine.
import type { PlainError } from "../../protocol/errors.js";
import type { Ending, SyncCall } from "../../protocol/messages.js";
import type { Reply } from "../../protocol/thread.js";

/** What the engine gives the guest. */
export interface Bridge {
  /** Takes comma-separated `Op`s. */
  post(ops: string): void;
  /** Takes a `SyncCall` and blocks for its `Reply`. */
  sync(call: string): string;
  draw(kind: DrawKind): number;
}

export type DrawKind = "now" | "seed";

interface From {
  branch: number;
  phase?: string;
}

export interface GroupOp extends From {
  t: "group";
  id: number;
  /** The n of `parallel-<n>`. */
  ordinal: number;
  kind: "parallel" | "pipeline";
  total: number;
  limit?: number;
  title?: string;
  keys?: string[];
  /** The JSON text of each pipeline item. */
  items?: (string | null)[];
}

/** Ops that wait for an event. */
export type OpeningOp =
  | (From & { t: "ask"; id: number; prompt: unknown; options: unknown })
  | (From & { t: "timer"; id: number; delayMs: number })
  | GroupOp;

export type Op =
  | OpeningOp
  | (From & { t: "log"; message: string; source: "script" | "runtime" })
  | (From & { t: "phase" })
  | (From & { t: "branchEnd"; failure?: string; halt?: boolean })
  | { t: "clear"; id: number }
  | { t: "end"; ending: Ending };

/** A group hears of each branch start, then of its end. */
export type GroupEvent = [branch: number, index: number] | null;

export interface Branch {
  readonly id: number;
  readonly link: Link;
  phase: string | undefined;
}

/** Which branch the running code belongs to. */
export interface Context {
  get(): Branch;
  run<T>(branch: Branch, body: () => T): T;
}

// Saved before the script can replace them.
export const { parse, stringify } = JSON;

const FLUSH_CHARS = 65_536;

export class Link {
  /** Counts events, for state that lasts one turn. */
  turn = 0;
  private outbox = "";
  private lastId = 0;
  private readonly listeners = new Map<number, (event: never) => void>();

  constructor(readonly bridge: Bridge) {}

  send(op: Op): void {
    const json = stringify(op);
    this.outbox = this.outbox === "" ? json : `${this.outbox},${json}`;
    if (this.outbox.length > FLUSH_CHARS) this.bridge.post(this.drain());
  }

  listen<T>(listener: (event: T) => void): number {
    this.listeners.set(++this.lastId, listener);
    return this.lastId;
  }

  forget(id: number): boolean {
    return this.listeners.delete(id);
  }

  sync(call: SyncCall): unknown {
    this.bridge.post(this.drain());
    const reply: Reply = parse(this.bridge.sync(stringify(call)));
    if (reply.error) throw rebuild(reply.error, new Error());
    return reply.value;
  }

  deliver(json: string): void {
    const [id, event] = parse(json);
    this.turn++;
    this.listeners.get(id)?.(event as never);
  }

  drain(): string {
    const ops = this.outbox;
    this.outbox = "";
    return ops;
  }
}

/** `site` was made where the script asked, so the error's stack names that line. */
export function rebuild(plain: PlainError, site: Error): Error {
  return Object.assign(site, plain);
}
