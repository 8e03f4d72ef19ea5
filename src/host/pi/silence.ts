import { MAX_TIMER_MS } from "../../common/clock.js";

export interface Silence {
  /** Aborts with `outer`, or when the silence has lasted too long. */
  signal: AbortSignal;
  expired: boolean;
  heard(): void;
  /** Rejects on expiry, also if `work` ignores the signal. */
  race<T>(work: Promise<T>): Promise<T>;
}

/** `excused` is asked when the time is up, and can grant as much again. */
export function watchSilence(limitMs: number, outer: AbortSignal | undefined, excused?: () => boolean): Silence {
  const controller = new AbortController();
  const abort = () => controller.abort();
  let timer: NodeJS.Timeout | undefined;
  const silence: Silence = {
    signal: controller.signal,
    expired: false,
    heard: () => timer?.refresh(),
    race: <T>(work: Promise<T>) =>
      new Promise<T>((resolve, reject) => {
        timer = setTimeout(
          () => {
            if (excused?.()) return silence.heard();
            silence.expired = true;
            reject(new Error("It went silent."));
            abort();
          },
          Math.min(limitMs, MAX_TIMER_MS),
        ).unref();
        work.then(resolve, reject);
      }).finally(() => {
        clearTimeout(timer);
        timer = undefined;
        outer?.removeEventListener("abort", abort);
      }),
  };
  if (outer?.aborted) abort();
  outer?.addEventListener("abort", abort);
  return silence;
}
