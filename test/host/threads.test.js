import { expect, test } from "vitest";
import { leaks, noThreads } from "../support/leaks.js";
import { runBody, untilAborted } from "../support/library.js";

test("a run's thread counts as busy until it is stopped, and then every thread goes", async () => {
  const stop = new AbortController();
  let busy;
  const run = await runBody(`agent("?", { schema: { type: "object" } }); await new Promise(() => {});`, {
    signal: stop.signal,
    answer(...call) {
      busy = leaks(process.env.TMPDIR).busyThreads;
      queueMicrotask(() => stop.abort());
      return untilAborted(...call);
    },
  });
  expect(run.disposition.status).toBe("cancelled");
  expect(busy).toBeGreaterThan(0);
  await noThreads();
});
