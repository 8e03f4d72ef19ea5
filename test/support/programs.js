// Programs that some tests need and that `npm ci` does not install.
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "vitest";

/** `path` is where `name` is on PATH. Without it, `test` skips and says why, unless NO_SKIPS makes that a failure. */
export function program(name) {
  const path = process.env.PATH.split(delimiter)
    .map((dir) => join(dir, name))
    .find(existsSync);
  if (path) return { path, test };
  if (process.env.NO_SKIPS) throw new Error(`Install ${name}: it is not on PATH, and NO_SKIPS is set.`);
  // Not through `console`, whose output a reporter may hide.
  process.stderr.write(`Skipping the tests that need ${name}: it is not on PATH.\n`);
  return { path, test: test.skip };
}
