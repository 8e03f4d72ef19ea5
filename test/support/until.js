import { setImmediate } from "node:timers/promises";
import { vi } from "vitest";

/** Gives what `check` gave, a turn of the event loop later: by then a run in this process has written its logs. */
export async function until(check) {
  return setImmediate(await vi.waitUntil(check, { timeout: 60_000, interval: 20 }));
}
