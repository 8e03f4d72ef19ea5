// Calls in both directions between a host and a worker, for one step. The server forgets what it cannot deliver at once,
// so messages are numbered, and kept until the other end has had them.
import { messageOf } from "../../common/errors.js";
import { check } from "../../common/validate.js";
import type { Calls, Frame, Handlers, Message } from "../../protocol/remote.js";

export interface Owner<C extends Calls> {
  calls: C;
  handlers: Handlers<C>;
  /** The other end has closed it, or has said something that cannot be understood. */
  onClose(problem?: string): void;
}

interface Carrier {
  /** It has a frame to send. */
  due(line: Line): void;
  closed(line: Line): void;
}

export class Line {
  /** Beats since the other end was last heard. */
  quiet = 0;
  isOpen = true;
  private readonly kept: Message[] = [];
  /** The numbers of the first that is kept, and of the first that is not yet sent. */
  private firstKept = 0;
  private next = 0;
  private had = 0;
  private missing = false;
  /** One request for what is missing is enough until the next beat. */
  private asked = false;
  private lastId = 0;
  private readonly waiting = new Map<number, (reply: { value?: unknown; error?: string }) => void>();

  /** A line without a `peer` belongs to the first that speaks on it. */
  constructor(
    readonly id: string,
    public peer: string | undefined,
    private readonly carrier: Carrier,
    private readonly owner: Owner<Calls>,
  ) {}

  /** Never settles if the line closes first. */
  call(name: string, ...args: unknown[]): Promise<unknown> {
    const id = ++this.lastId;
    this.send({ name, args, id });
    return new Promise((resolve, reject) => {
      this.waiting.set(id, ({ value, error }) => (error === undefined ? resolve(value) : reject(new Error(error))));
    });
  }

  tell(name: string, ...args: unknown[]): void {
    this.send({ name, args });
  }

  close(): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.carrier.closed(this);
  }

  // The rest is for the carrier.

  end(problem?: string): void {
    if (!this.isOpen) return;
    this.close();
    this.owner.onClose(problem);
  }

  /** A frame with no message still shows the other end whether it has missed one. */
  beat(): void {
    this.quiet++;
    this.asked = false;
    this.carrier.due(this);
  }

  frame(): Frame {
    const { id: line, next: first, had, missing } = this;
    const messages = this.kept.slice(first - this.firstKept);
    this.next += messages.length;
    this.missing = false;
    return { line, first, had, messages, missing: missing || undefined };
  }

  take({ first, had, messages, missing }: Frame): void {
    this.quiet = 0;
    this.firstKept += this.kept.splice(0, Math.min(had, this.next) - this.firstKept).length;
    if (missing) {
      this.next = this.firstKept;
      this.carrier.due(this);
    }
    if (first <= this.had) for (const message of messages.slice(this.had - first)) this.receive(message);
    else if (!this.asked) {
      this.missing = this.asked = true;
      this.carrier.due(this);
    }
  }

  private send(message: Message): void {
    if (!this.isOpen) return;
    this.kept.push(message);
    this.carrier.due(this);
  }

  private receive(message: Message): void {
    if (!this.isOpen) return;
    this.had++;
    if ("re" in message) {
      this.waiting.get(message.re)?.(message);
      return void this.waiting.delete(message.re);
    }
    const { name, args, id } = message;
    const { calls, handlers } = this.owner;
    try {
      const [schema, handler] = [calls[name], handlers[name]];
      if (!Object.hasOwn(calls, name) || !schema || !handler) throw new Error("there is no such call");
      const checked = check(schema, args);
      (async () => handler(...checked))().then(
        (value) => id && this.send({ re: id, value }),
        (error) => (id ? this.send({ re: id, error: messageOf(error) }) : this.end(messageOf(error))),
      );
    } catch (error) {
      this.end(`its "${name}" is not valid: ${messageOf(error)}`);
    }
  }
}
