// A step's way to its host. It keeps all in order, puts the host's path for the tree in place of the worker's, and can move
// to a new host with whatever the old one did not get or answer.
import { fieldsOf, mentionsOf } from "../../../common/text.js";
import type { TO_HOST } from "../../../protocol/remote.js";
import type { ChildEvent } from "../../../protocol/runner.js";
import type { Line } from "../line.js";

const STREAM_MS = 100;

type Name = keyof typeof TO_HOST;
type Streaming = Extract<ChildEvent, { type: "streaming" }>;

/** A provider signs a model's thinking, so that stays as it is. */
function moved<T>(value: T, from: string, to: string): T {
  const json = JSON.stringify(value);
  if (!json?.includes(JSON.stringify(from).slice(1, -1))) return json && JSON.parse(json);
  const path = mentionsOf(from);
  return JSON.parse(json, (key, each) =>
    typeof each === "string" && key !== "thinking" ? each.replace(path, () => to) : each,
  );
}

export class Uplink {
  /** The tree's folder on the host, and here. */
  paths: [there: string, here: string] | undefined;
  /** What a new host would need again. */
  private readonly events: ChildEvent[] = [];
  private readonly unanswered = new Set<{ send(): void; fail(error: Error): void }>();
  /** Set while something must reach the host before what follows it. */
  private held: Promise<unknown> | undefined;
  private streamed: Streaming[] = [];
  private ended: Error | undefined;
  private withholding = false;

  constructor(public line: Line) {}

  inward<T>(value: T): T {
    return this.paths ? moved(value, ...this.paths) : value;
  }

  /** Out of order, and with no path changed. */
  readonly direct = (name: string, ...args: unknown[]): Promise<unknown> =>
    new Promise((resolve, fail) => {
      if (this.ended) return fail(this.ended);
      const send = () => {
        const reply = this.line.call(name, ...args);
        reply.finally(() => this.unanswered.delete(call)).then(resolve, fail);
      };
      const call = { send, fail };
      this.unanswered.add(call);
      send();
    });

  async call<T>(name: Name, ...args: unknown[]): Promise<T> {
    const sent = this.outward(args);
    // In a list, so that what follows does not wait for the reply.
    const [reply] = await this.inOrder(() => [this.direct(name, ...sent)]);
    return this.inward((await reply) as T);
  }

  emit(event: ChildEvent): void {
    if (event.type === "streaming") return this.stream(event);
    const sent = this.outward(event);
    this.streamed = [];
    void this.inOrder(() => {
      if (this.withholding && sent.type === "entry") return;
      this.events.push(sent);
      this.line.tell("emit", sent);
    });
  }

  /** Nothing that follows is sent until `work` is done. It must not reject. */
  holdFor(work: () => Promise<void>): void {
    this.hold((this.held ?? Promise.resolve()).then(work));
  }

  async caughtUp(): Promise<void> {
    await this.held;
  }

  /** For when the tree cannot follow them. */
  withholdEntries(): void {
    this.withholding = true;
  }

  /** The place in its events after those of a session that has `entries`, of which it was given `inherited`. */
  placeAfter(entries: object[], inherited: object[]): number | undefined {
    const lastId = fieldsOf(entries.at(-1)).id;
    if (entries.length === inherited.length) return lastId === fieldsOf(inherited.at(-1)).id ? 0 : undefined;
    const at = this.events.findLastIndex((event) => event.type === "entry" && fieldsOf(event.entry).id === lastId);
    return at < 0 ? undefined : at + 1;
  }

  moveTo(line: Line, from: number): void {
    this.line.close();
    this.line = line;
    line.tell("started");
    for (const event of this.events.slice(from)) line.tell("emit", event);
    for (const { send } of this.unanswered) send();
  }

  close(): void {
    this.ended ??= new Error("The host has given this step up.");
    this.line.close();
    for (const { fail } of this.unanswered) fail(this.ended);
  }

  private outward<T>(value: T): T {
    return this.paths ? moved(value, this.paths[1], this.paths[0]) : value;
  }

  private inOrder<T>(send: () => T): T | Promise<T> {
    return this.held ? this.hold(this.held.then(send)) : send();
  }

  private hold<T>(work: Promise<T>): Promise<T> {
    this.held = work;
    void work.then(() => {
      if (this.held === work) this.held = undefined;
    });
    return work;
  }

  /** For those who watch. A model sends dozens of pieces a second. */
  private stream(event: Streaming): void {
    const last = this.streamed.at(-1);
    if (last?.part === event.part) last.text += event.text;
    else this.streamed.push({ ...event });
    if (last) return;
    setTimeout(() => {
      for (const each of this.streamed.splice(0)) this.line.tell("emit", each);
    }, STREAM_MS).unref();
  }
}
