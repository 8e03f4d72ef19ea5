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
