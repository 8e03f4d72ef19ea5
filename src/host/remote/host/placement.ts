// One step on one worker, as the host sees it: from its ticket to its end, or to the loss of that worker.
import { randomUUID } from "node:crypto";
import { Pending, whenAborted } from "../../../common/async.js";
import { WorkerLeft, WorkerLost } from "../../../common/errors.js";
import { oneLine } from "../../../common/text.js";
import { type Handlers, type Order, type StepEnding, TO_HOST } from "../../../protocol/remote.js";
import type { Taken } from "../../trees/take.js";
import { type Packs, unpack } from "../../trees/transfer.js";
import type { Exchange } from "../exchange.js";
import type { Line } from "../line.js";
import type { Tickets } from "./tickets.js";
import type { Holding, TreesAway } from "./trees.js";

/** Beats: for a worker that is told to stop to be heard, and for it to stop. */
const PATIENCE = { stopHeard: 3, stop: 25 };

export interface Placing {
  dir: string;
  taken: Taken;
  order: Order;
  signal: AbortSignal;
  /** If its worker is lost, it goes on from its tree as that then is. Otherwise it starts again, so the folder waits for its end. */
  goesOn: boolean;
  handlers: Handlers<typeof TO_HOST>;
  /** The worker that has this attempt's child, from a host that died. */
  adopt?: { worker: string; attemptId: string };
}

export class Placement {
  readonly line: Line;
  /** Its name, once one has spoken. */
  worker: string | undefined;
  /** Gives nothing for a step that was aborted, and for one that its worker gave back or did not hand over. */
  readonly ended: Promise<StepEnding | undefined>;
  private settle: (outcome?: StepEnding | Error) => void = () => {};
  private started = false;
  private beats = 0;
  private abortedAt: number | undefined;
  /** What the host's folder holds. */
  private at: Holding;
  private packs: Packs | undefined;
  private followAtEnd: (() => Promise<void>) | undefined;
  private readonly arriving = new Pending();

  constructor(
    private readonly exchange: Exchange,
    private readonly tickets: Tickets,
    private readonly trees: TreesAway,
    private readonly placing: Placing,
  ) {
    const { signal, adopt, order } = placing;
    const id = randomUUID();
    this.at = order;
    const onClose = (problem?: string) =>
      problem || this.started ? this.lose(this.lost(problem ?? "it has stopped")) : this.settle();
    this.line = exchange.line(id, undefined, { calls: TO_HOST, handlers: this.handlers(), onClose });
    const outcome = new Promise<StepEnding | Error | undefined>((resolve) => {
      this.settle = (given) => {
        // First, so that nothing more of this worker is heard.
        this.line.close();
        resolve(given);
      };
    });
    if (adopt) void exchange.notify(adopt.worker, { ticket: { line: id, host: exchange.id, adopt: adopt.attemptId } });
    else tickets.add(id);
    const unlisten = whenAborted(signal, () => {
      this.abortedAt = this.beats;
      if (this.started) this.line.tell("abort");
      else this.settle();
    });
    this.ended = outcome.then(async (given) => {
      unlisten();
      tickets.withdraw(id);
      await this.arriving.drained();
      if (given instanceof Error) throw given;
      if (given) await this.followAtEnd?.();
      return given;
    });
  }

  /** `deaf` counts the beats for which the server has been silent. */
  beat(silentBeats: number, deaf: number): void {
    const { line, abortedAt, placing } = this;
    this.beats++;
    const isOver =
      abortedAt === undefined
        ? (line.peer || placing.adopt) && line.quiet > silentBeats
        : line.quiet + deaf > PATIENCE.stopHeard || this.beats - abortedAt > PATIENCE.stop;
    if (!isOver) return;
    this.exchange.markLeft(line);
    this.lose(this.lost(`it was silent for ${silentBeats} s`));
  }

  private lost(why: string): WorkerLost {
    return new WorkerLost(`The worker ${this.worker ?? ""} was lost: ${oneLine(why, 300)}.`);
  }

  private lose(error: WorkerLost): void {
    const { signal, adopt } = this.placing;
    if (signal.aborted || (adopt && !this.started)) this.settle();
    else this.settle(error);
  }

  private handlers(): Handlers<typeof TO_HOST> {
    const { dir, taken, order, goesOn, handlers } = this.placing;
    const { trees } = this;
    return {
      ...handlers,
      hello: (name) => {
        this.worker = oneLine(name, 80);
        this.tickets.taken(this.line.id);
        return order;
      },
      parcel: async (known) => {
        const [packs, parcel] = await trees.parcelOf(dir, taken, known);
        this.packs = packs;
        return parcel;
      },
      made: (pieces) => trees.readMade(dir, order.made, pieces),
      part: (pack, offset) => this.packs?.part(pack, offset),
      started: () => {
        this.started = true;
        this.packs = undefined;
        return handlers.started?.();
      },
      tree: async (arrival) => {
        await unpack(trees.root, arrival.packs, (...which) => this.line.call("part", ...which));
        const contents = await trees.fetch(dir, this.at, arrival, (pieces) => this.line.call("made", pieces));
        if (!this.line.isOpen) return;
        const follow = () => trees.follow(dir, taken, this.at, arrival, contents);
        if (!goesOn) {
          this.followAtEnd = follow;
          return;
        }
        const following = follow();
        this.arriving.add(following.catch(() => "its worker is told"));
        await following;
        this.at = arrival;
      },
      leave: () => this.lose(new WorkerLeft(`The worker ${this.worker} is stopping.`)),
      done: (ending) => this.settle(ending),
    };
  }
}
