// The time that one attempt at a call may take, by the run's clock.
import type { Clock } from "../../../common/clock.js";
import { duration } from "../../../common/text.js";
import { failedWith } from "../../../model/result.js";
import type { Attempt } from "../kind.js";

export class Timeout {
  /** Disarms it, and returns how much of it is left. */
  private disarm: (() => number) | undefined;
  /** What is left of it while it does not count. */
  private leftMs: number | undefined;
  private ended = false;

  constructor(
    private readonly clock: Clock,
    private readonly limitMs: number | undefined,
    private readonly attempt: Attempt,
  ) {
    this.leftMs = limitMs;
  }

  /** Counts from now on, unless it does already. */
  begin(): void {
    if (!this.disarm) this.arm(this.leftMs);
  }

  stop(): void {
    this.leftMs = this.disarm?.() ?? this.leftMs;
    this.disarm = undefined;
  }

  /** Does not count the time that `wait` takes. */
  async except<T>(wait: () => Promise<T>): Promise<T> {
    const counted = this.disarm !== undefined;
    this.stop();
    const result = await wait();
    if (counted) this.begin();
    return result;
  }

  end(): void {
    this.ended = true;
    this.disarm?.();
  }

  private arm(leftMs: number | undefined): void {
    if (leftMs === undefined || this.ended) return;
    const { clock } = this;
    const dueMs = clock.elapsedMs + leftMs;
    const message = `The child did not finish within ${duration(this.limitMs ?? 0)}. Raise timeoutMs or --call-timeout.`;
    const cancel = clock.after(leftMs, () => this.attempt.abort(failedWith("call-timeout", message)));
    this.disarm = () => {
      cancel();
      return dueMs - clock.elapsedMs;
    };
  }
}
