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

  get limit(): number {
    return this.places;
  }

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
