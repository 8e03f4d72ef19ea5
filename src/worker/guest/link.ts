// The guest's line to the scheduler. Only text and numbers cross it, so the same guest runs on any engine.
import type { PlainError } from "../../common/errors.js";
import type { Reply } from "../../model/record.js";
import type { Ending } from "../../protocol/messages.js";
import type { ScriptSetup } from "../../protocol/worker.js";
import { Waits } from "./unawaited.js";

type Maybe = string | undefined;

/** What the engine gives the guest. */
export interface Bridge {
  /** Takes an `Op`. */
  post(op: string): void;
  // JSON is slow in QuickJS, so the two commonest ops go without it.
  step(id: number, branch: number, kind: string, text: Maybe, phase: Maybe, args: Maybe): void;
  endBranch(branch: number): void;
  /** A result is JSON already. Wrapped in more, a large one would need four times its size in memory. */
  returned(branch: number, json: string): void;
  // These two block, and give the JSON of a `Reply`.
  blocking(branch: number, name: string, phase: Maybe, args: Maybe): string;
  stepAtOnce(branch: number, kind: string, phase: Maybe, args: Maybe): string;
  read(kind: ValueKind): number;
}

export type ValueKind = "now" | "seed" | "key" | "spent";

interface From {
  branch: number;
  phase?: string;
}

export interface GroupOp extends From {
  t: "group";
  id: number;
  /** The n of `parallel-<n>`. */
  ordinal: number;
  kind: "parallel" | "pipeline" | "subworkflow";
  /** The host's number for a subworkflow. */
  script?: number;
  total: number;
  limit?: number;
  title?: string;
  keys?: string[];
  /** The JSON text of each pipeline item. */
  items?: (string | null)[];
}

/** Ops that wait for an event. */
export type WaitOp =
  | (From & { t: "step"; id: number; kind: string; text?: string; args: unknown })
  | (From & { t: "timer"; id: number; delayMs: number })
  | GroupOp;

export type Op =
  | WaitOp
  | (From & { t: "log"; message: string; source: "script" | "runtime" })
  | (From & { t: "phase" })
  | (From & { t: "entangled" })
  | { t: "verdict"; errors?: string[] }
  | (From & { t: "branchEnd"; failure?: string; stack?: string; halt?: boolean })
  | (From & { t: "clear"; id: number })
  | (From & { t: "unawaited"; waits: { id: number; stack: string | undefined }[] })
  | (From & { t: "end"; ending: Ending });

/**
 * An event is at most two values. A step gets its text, or nothing and the JSON of a `Reply`. A group gets the id and
 * index of each branch that starts, then nothing for its end; a subworkflow ends with the JSON of a `Reply`.
 */
export type Value = string | number | undefined;

export interface Branch {
  readonly id: number;
  readonly link: Link;
  phase: string | undefined;
  /** The listener of the group that it is in. */
  readonly group?: number;
}

/** Which branch the running code belongs to. */
export interface Context {
  get(): Branch;
  run<T>(branch: Branch, body: () => T): T;
}

// Saved before the script can replace them.
export const { parse, stringify } = JSON;

export class Link {
  /** Counts events, for state that lasts one event. */
  event = 0;
  readonly waits = new Waits();
  /** By the id of a call's listener: sends the verdict on a value that its child has submitted. */
  readonly judges = new Map<number, (json: string) => void>();
  private lastId = 0;
  private readonly listeners = new Map<number, (first: never, second: never) => void>();

  constructor(
    readonly bridge: Bridge,
    readonly atOnce: ScriptSetup["atOnce"],
  ) {}

  send(op: Op): void {
    this.bridge.post(stringify(op));
  }

  listen(listener: (first: never, second: never) => void): number {
    this.listeners.set(++this.lastId, listener);
    return this.lastId;
  }

  listens(id: number): boolean {
    return this.listeners.has(id);
  }

  forget(id: number): boolean {
    this.waits.end(id);
    this.judges.delete(id);
    return this.listeners.delete(id);
  }

  /** A negative id asks that call's judge, and is no event. */
  readonly deliver = (id: number, first: Value, second: Value): void => {
    if (id < 0) return void this.judges.get(-id)?.(String(first));
    this.event++;
    this.waits.enter(id);
    this.tell(id, first, second);
  };

  tell(id: number, first: Value, second: Value): void {
    this.listeners.get(id)?.(first as never, second as never);
  }
}

/** For code that runs between events, which a resume does not repeat. It can log, but no step, timer or group of it starts. */
export function aside(branch: Branch): Branch {
  const link = new Link({ ...branch.link.bridge, step() {} }, []);
  link.send = (op) => void (op.t === "log" && branch.link.send(op));
  return { ...branch, link };
}

/** `site` was made where the script asked, so the error's stack names that line. */
export function rebuild(plain: PlainError, site: Error): Error {
  return Object.assign(site, plain);
}

/** Blocks until the host has answered. */
export function blocking({ link, id, phase }: Branch, name: string, args: unknown): unknown {
  const reply: Reply = parse(link.bridge.blocking(id, name, phase, stringify(args)));
  if (reply.error) throw rebuild(reply.error, new Error());
  return reply.value;
}

export function log({ link, id, phase }: Branch, message: string, source: "script" | "runtime" = "script"): void {
  link.send({ t: "log", branch: id, phase, message, source });
}

export function setPhase(branch: Branch, phase: string): void {
  branch.phase = phase;
  branch.link.send({ t: "phase", branch: branch.id, phase });
}

/** A promise of something that the script must await. `begin` asks for it, and gives the id of its listener, if any. */
export function awaitable<T>(
  context: Context,
  begin: (
    branch: Branch,
    site: Error,
    resolve: (value: T) => void,
    reject: (error: unknown) => void,
  ) => number | undefined,
): Promise<T> {
  const site = new Error();
  const branch = context.get();
  let id: number | undefined;
  const promise = new Promise<T>((resolve, reject) => {
    id = begin(branch, site, resolve, reject);
  });
  if (id !== undefined) branch.link.waits.add(id, branch, site, promise);
  return promise;
}
