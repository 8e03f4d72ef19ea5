/** Node fires a longer timer at once, so a long wait is a chain of these. */
const MAX_TIMER_MS = 2 ** 31 - 1;

interface Alarm {
  dueMs: number;
  ring(): void;
  timer?: ReturnType<typeof setTimeout>;
}

/** Owns a run's timers, so that none outlives it. */
export class Clock {
  private readonly alarms = new Set<Alarm>();
  private readonly origin = performance.now();

  get elapsedMs(): number {
    return performance.now() - this.origin;
  }

  /** Returns the function that cancels the alarm. */
  after(delayMs: number, ring: () => void): () => void {
    const alarm: Alarm = { dueMs: this.elapsedMs + delayMs, ring };
    this.alarms.add(alarm);
    this.arm(alarm, delayMs);
    return () => this.cancel(alarm);
  }

  dispose(): void {
    for (const alarm of this.alarms) this.cancel(alarm);
  }

  private arm(alarm: Alarm, leftMs = alarm.dueMs - this.elapsedMs): void {
    alarm.timer = setTimeout(
      () => {
        if (leftMs > MAX_TIMER_MS) return this.arm(alarm);
        this.alarms.delete(alarm);
        alarm.ring();
      },
      Math.max(0, Math.min(leftMs, MAX_TIMER_MS)),
    );
  }

  private cancel(alarm: Alarm): void {
    clearTimeout(alarm.timer);
    this.alarms.delete(alarm);
  }
}
