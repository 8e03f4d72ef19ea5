import Queue from "yocto-queue";

/** A first-come, first-served limit on how much runs at once. */
export class Gate {
  private held = 0;
  private readonly waiting = new Queue<() => void>();

  constructor(private places: number) {}

  get limit(): number {
    return this.places;
  }

  set limit(places: number) {
    this.places = places;
    while (this.held < this.places && this.waiting.size > 0) {
      this.held++;
      this.waiting.dequeue()?.();
    }
  }

  /** Pair each with one `leave()`. */
  enter(): Promise<void> {
    return new Promise((resolve) => {
      this.waiting.enqueue(resolve);
      this.limit = this.places;
    });
  }

  async within<T>(work: () => Promise<T>): Promise<T> {
    await this.enter();
    try {
      return await work();
    } finally {
      this.leave();
    }
  }

  leave(): void {
    this.held--;
    this.limit = this.places;
  }
}
