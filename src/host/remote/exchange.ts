// One process's place on the server: it carries the frames of all its lines, and notices, over channels.
import { randomUUID } from "node:crypto";
import { attempted } from "../../common/errors.js";
import { masked } from "../../common/text.js";
import { type Batch, batchSchema, type Calls, type Notice } from "../../protocol/remote.js";
import { Line, type Owner } from "./line.js";
import { briefly, connect, PREFIX, type Server } from "./server.js";

export const BEAT_MS = 1000;
/** How long a worker keeps a child for a host that is silent, unless it is told otherwise. */
export const KEEP_MS = 24 * 3_600_000;
/** The server drops a listener for which a few megabytes are waiting, so a longer batch waits under a key. */
const PUBLISHED_CHARS = 2 ** 16;
const PIECE_BYTES = 2 ** 18;
const STORED_MS = 120_000;
/** A connection that has died without a word is made anew after this many beats, well before a worker is given up. */
const DEAF_BEATS = 8;

const channelOf = (id: string) => `${PREFIX}:to:${id}`;
const keyOf = (id: string) => `${PREFIX}:${id}`;
const leftKeyOf = ({ id }: Line) => keyOf(`left:${id}`);
/** An address that all the workers of a queue have. */
export const everyoneOn = (queue: string) => `workers:${queue}`;

export class Exchange {
  /** Beats since it last heard itself through the server, which takes both of its connections. */
  deaf = 0;
  onNotice: (notice: Notice, from: string) => void = () => {};
  onBeat = () => {};
  /** These never leave, even if a command prints its environment or a provider's error quotes one. */
  secrets: () => Iterable<string> = () => [];
  private readonly lines = new Map<string, Line>();
  /** By peer: what is to be sent in this turn of the event loop. */
  private readonly outbox = new Map<string, { due: Set<Line>; closed: string[] }>();
  /** Set while a stored batch is fetched, which those behind it must wait for. */
  private fetching: Promise<void> | undefined;
  private readonly timer = setInterval(() => this.beat(), BEAT_MS);

  private constructor(
    readonly id: string,
    readonly server: Server,
  ) {
    server.listener.on("message", (_channel, json) => this.arrive(json));
  }

  static async open(address: string | undefined, ...alsoKnownAs: string[]): Promise<Exchange> {
    const id = randomUUID();
    return new Exchange(id, await connect(address, [id, ...alsoKnownAs].map(channelOf)));
  }

  line<C extends Calls>(id: string, peer: string | undefined, owner: Owner<C>): Line {
    const line = new Line(id, peer, this, owner as Owner<Calls>);
    this.lines.set(id, line);
    return line;
  }

  /** Gives how many were listening. A notice is not sent again. */
  notify(to: string, notice: Notice): Promise<number> {
    return this.publish(to, { notice });
  }

  async isListening(peer: string): Promise<boolean> {
    return (await this.publish(peer, {})) > 0;
  }

  /** For a line that is closed while its other end cannot hear. Once this process has gone, that would look like its death. */
  markLeft(line: Line): void {
    if (line.peer && line.isOpen) this.server.commands.set(leftKeyOf(line), "", "PX", KEEP_MS).catch(() => {});
  }

  async endIfLeft(line: Line): Promise<void> {
    if (this.deaf > 1 || !line.isOpen) return;
    if ((await this.server.commands.getdel(leftKeyOf(line)).catch(() => null)) !== null) line.end();
  }

  due(line: Line): void {
    if (line.peer) this.outboxOf(line.peer).due.add(line);
  }

  closed({ id, peer }: Line): void {
    this.lines.delete(id);
    if (peer) this.outboxOf(peer).closed.push(id);
  }

  async close(): Promise<void> {
    const { commands, listener } = this.server;
    clearInterval(this.timer);
    for (const line of this.lines.values()) line.end();
    this.flush();
    await briefly(commands.ping());
    for (const each of [commands, listener]) each.disconnect();
  }

  private outboxOf(peer: string) {
    if (this.outbox.size === 0) setImmediate(() => this.flush());
    const box = this.outbox.get(peer) ?? { due: new Set<Line>(), closed: [] };
    this.outbox.set(peer, box);
    return box;
  }

  private flush(): void {
    for (const [peer, { due, closed }] of this.outbox)
      void this.publish(peer, { frames: [...due].map((line) => line.frame()), closed });
    this.outbox.clear();
  }

  /** What cannot be sent now is dropped, since a line finds out and sends it again. */
  private async publish(to: string, batch: Omit<Batch, "from">): Promise<number> {
    const { commands } = this.server;
    if (commands.status !== "ready") return 0;
    const json = masked(JSON.stringify({ from: this.id, ...batch }), this.secrets());
    if (json.length <= PUBLISHED_CHARS) return commands.publish(channelOf(to), json).catch(() => 0);
    const stored = randomUUID();
    this.store(keyOf(stored), Buffer.from(json));
    const listening = await this.publish(to, { stored });
    if (listening === 0) commands.del(keyOf(stored)).catch(() => {});
    return listening;
  }

  /** On a slow link the beats wait behind it, so an empty batch between its pieces shows that this end lives. */
  private store(key: string, bytes: Buffer): void {
    for (let at = 0; at < bytes.length; at += PIECE_BYTES) {
      if (at > 0)
        for (const peer of new Set([this.id, ...[...this.lines.values()].flatMap(({ peer }) => peer ?? [])]))
          void this.publish(peer, {});
      const piece = bytes.subarray(at, at + PIECE_BYTES);
      for (const sent of [this.server.commands.setrange(key, at, piece), this.server.commands.pexpire(key, STORED_MS)])
        sent.catch(() => {});
    }
  }

  private arrive(json: string): void {
    const batch = read(json);
    if (batch?.from === this.id) this.deaf = 0;
    if (!batch?.stored && !this.fetching) return this.deliver(batch);
    const whole = batch?.stored ? this.server.commands.getdel(keyOf(batch.stored)).then(read, () => {}) : batch;
    const fetching = Promise.all([whole, this.fetching]).then(([next]) => {
      if (this.fetching === fetching) this.fetching = undefined;
      if (next) this.deliver(next);
    });
    this.fetching = fetching;
  }

  private deliver(batch: Batch | undefined): void {
    if (!batch) return;
    const { from, frames = [], closed = [], notice } = batch;
    if (frames.length === 0) for (const line of this.lines.values()) if (line.peer === from) line.quiet = 0;
    for (const frame of frames) {
      const line = this.lines.get(frame.line);
      if (line) line.peer ??= from;
      if (line?.peer === from) line.take(frame);
      else this.outboxOf(from).closed.push(frame.line);
    }
    for (const line of closed.map((id) => this.lines.get(id))) if (line?.peer === from) line.end();
    if (notice) this.onNotice(notice, from);
  }

  private beat(): void {
    const { commands, listener } = this.server;
    if (++this.deaf % DEAF_BEATS === 0) for (const each of [commands, listener]) each.stream?.destroy();
    void this.publish(this.id, {});
    for (const line of this.lines.values()) {
      line.beat();
      // While this end hears nothing at all, silence says nothing about the other.
      if (this.deaf > 1 || this.fetching) line.quiet--;
    }
    this.onBeat();
  }
}

const read = (json: string | null) => attempted(() => batchSchema.parse(JSON.parse(json ?? "")));
