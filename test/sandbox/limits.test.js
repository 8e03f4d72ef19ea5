import { readFileSync } from "node:fs";
import { runStatus } from "pi-workflow-host";
import { expect, test } from "vitest";
import { runBody, storedResult } from "../support/library.js";
import { FILES, FIXED_LIMITS, runner, sizeLimits } from "../support/limits.js";
import { scratch } from "../support/scratch.js";

const SMALL = { memoryBytes: 2 ** 24, scriptBytes: 4096, messageBytes: 2 ** 16, outputBytes: 2 ** 20 };

const within = (limits, body) =>
  runBody(body, { runner, cwd: scratch({ ...FILES, ".locus-pi/settings.json": { limits } }) });

test("a script just below each limit completes, and one just above fails with the cause", async () => {
  const rows = [...sizeLimits(SMALL), ...FIXED_LIMITS];
  const lane = async () => {
    for (let row = rows.shift(); row; row = rows.shift()) {
      const [what, body, { below, above }, reason] = row;
      expect.soft((await within(SMALL, body(below))).error, what).toBeUndefined();
      expect.soft((await within(SMALL, body(above))).error ?? "completed", what).toMatch(reason);
    }
  };
  await Promise.all([lane(), lane()]);
});

test("a script whose time runs out while it holds much memory is told of both", async () => {
  const hog = "const held = new ArrayBuffer(2 ** 26); for (;;);";
  const [hogging, spinning] = await Promise.all([hog, "for (;;);"].map((body) => within({ computeMs: 1000 }, body)));
  expect(hogging.error).toMatch(/computed for over 1.0s .*memory grew to 6\d MiB .*limit of 256 MiB/);
  expect(spinning.error).toMatch(/computed for over 1.0s without waiting\. /);
});

test("a result that is written in slices is stored whole, with no character cut in two", async () => {
  const text = `a${"😀".repeat(600_000)}`;
  const run = await runBody(`return "a" + "😀".repeat(600_000);`);
  expect([storedResult(run).result === text, readFileSync(run.resultTextPath, "utf8") === `${text}\n`]).toEqual([
    true,
    true,
  ]);
  expect(runStatus("last", run.cwd)).toBe("completed");
});
