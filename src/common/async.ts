// Ordering asynchronous work: limits on how much runs at once, batches, and pacing that keeps Pi's thread responsive.
import Queue from "yocto-queue";

interface Waiter {
  admit?(): void;
}

/** A first-come, first-served limit on how much runs at once. */
export class Gate {
  private held = 0;
  private readonly urgent = new Queue<Waiter>();
  private readonly waiting = new Queue<Waiter>();

  constructor(private places: number) {}

  set limit(places: number) {
    this.places = places;
    while (this.held < this.places) {
      const next = this.urgent.dequeue() ?? this.waiting.dequeue();
      if (!next) return;
      if (next.admit) this.held++;
      next.admit?.();
    }
  }

  /** Calls `admit` once there is a place, which must be given back with `leave()`. Returns the way to stop waiting. */
  queue(admit: () => void, urgent = false): () => void {
    const waiter: Waiter = { admit };
    (urgent ? this.urgent : this.waiting).enqueue(waiter);
    this.limit = this.places;
    return () => {
      waiter.admit = undefined;
    };
  }

  leave(): void {
    this.held--;
    this.limit = this.places;
  }

  async within<T>(work: () => Promise<T>): Promise<T> {
    await new Promise<void>((resolve) => this.queue(resolve));
    try {
      return await work();
    } finally {
      this.leave();
    }
  }
}

/**
 * Gathers what is asked for in one turn of the event loop, up to `size`, and hands it to `work` together: a trip to
 * another thread costs more than most single tasks. `work` gives one result for each item.
 */
export function batched<T, R>(size: number, work: (items: T[]) => Promise<R[]> | R[]): (item: T) => Promise<R> {
  let waiting: { item: T; resolve(result: Promise<R>): void }[] = [];
  const send = () => {
    const batch = waiting;
    if (batch.length === 0) return;
    waiting = [];
    const results = (async () => work(batch.map(({ item }) => item)))();
    for (const [n, { resolve }] of batch.entries()) resolve(results.then((all) => all[n] as R));
  };
  return (item) =>
    new Promise((resolve) => {
      if (waiting.push({ item, resolve }) === 1) setImmediate(send);
      if (waiting.length === size) send();
    });
}

const SLICE_MS = 8;

let sliceStart: number | undefined;
let nextSlice: Promise<void> | undefined;

function overdue(): Promise<void> | undefined {
  if (sliceStart === undefined) {
    sliceStart = performance.now();
    nextSlice = new Promise((resolve) =>
      setImmediate(() => {
        sliceStart = undefined;
        resolve();
      }),
    );
  }
  return performance.now() - sliceStart < SLICE_MS ? undefined : nextSlice;
}

/** Runs `step` in a turn of the event loop that is not yet long, so that Pi can draw and read input between steps. */
export async function paced<T>(step: () => T): Promise<T> {
  for (let wait = overdue(); wait; wait = overdue()) await wait;
  return step();
}

/** For a long chain of promises. Many chains can pass here together; `paced` lets one at a time through. */
export function yieldIfDue(): Promise<void> {
  return paced(() => {});
}

/** Work in progress that something must wait for. */
export class Pending {
  private size = 0;
  private waiters: (() => void)[] = [];

  /** `work` must not reject. */
  add(work: Promise<unknown>): void {
    this.size++;
    void work.then(() => {
      if (--this.size === 0) for (const wake of this.waiters.splice(0)) wake();
    });
  }

  drained(): Promise<void> {
    return this.size === 0 ? Promise.resolve() : new Promise((resolve) => this.waiters.push(resolve));
  }
}

/** Calls `listener` when `signal` aborts, at once if it has. Returns the function that stops listening. */
export function whenAborted(signal: AbortSignal | undefined, listener: () => void): () => void {
  if (signal?.aborted) listener();
  signal?.addEventListener("abort", listener);
  return () => signal?.removeEventListener("abort", listener);
}
