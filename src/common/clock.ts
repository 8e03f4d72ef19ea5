/** Node fires a longer timer at once, so a long wait is a chain of these. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

interface Alarm {
  dueMs: number;
  ring(): void;
  timer?: ReturnType<typeof setTimeout>;
}

/** Owns a run's timers, so that a pause freezes them all and none outlives the run. */
export class Clock {
  private readonly alarms = new Set<Alarm>();
  private origin = performance.now();
  private frozenAtMs: number | undefined;

  get elapsedMs(): number {
    return this.frozenAtMs ?? performance.now() - this.origin;
  }

  /** Returns the function that cancels the alarm. */
  after(delayMs: number, ring: () => void): () => void {
    const alarm: Alarm = { dueMs: this.elapsedMs + delayMs, ring };
    this.alarms.add(alarm);
    this.arm(alarm, delayMs);
    return () => this.cancel(alarm);
  }

  freeze(frozen: boolean): void {
    const { elapsedMs } = this;
    this.origin = performance.now() - elapsedMs;
    this.frozenAtMs = frozen ? elapsedMs : undefined;
    for (const alarm of this.alarms) this.arm(alarm, alarm.dueMs - elapsedMs);
  }

  dispose(): void {
    this.freeze(true);
    this.alarms.clear();
  }

  private arm(alarm: Alarm, leftMs: number): void {
    clearTimeout(alarm.timer);
    if (this.frozenAtMs !== undefined) return;
    alarm.timer = setTimeout(
      () => {
        if (leftMs > MAX_TIMER_MS) return this.arm(alarm, leftMs - MAX_TIMER_MS);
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
