// Watches the thread that loads it. As a Pi extension, each `/probe` saves the figures since the one before.
import { writeFileSync } from "node:fs";

/** Returns the way to stop, which gives the time gone by and the longest gap between two ticks of a timer. */
export function watchThread() {
  const started = performance.now();
  let [last, pauseMs] = [started, 0];
  const tick = () => {
    const now = performance.now();
    pauseMs = Math.max(pauseMs, now - last);
    last = now;
  };
  const timer = setInterval(tick, 2).unref();
  return () => {
    tick();
    clearInterval(timer);
    return { ms: last - started, pauseMs };
  };
}

export default (pi) => {
  let stop;
  pi.registerCommand("probe", {
    handler(_args, ctx) {
      if (stop) writeFileSync("probe.json", JSON.stringify(stop()));
      ctx.ui.notify(stop ? "The probe has saved." : "The probe is on.");
      stop = watchThread();
    },
  });
};
