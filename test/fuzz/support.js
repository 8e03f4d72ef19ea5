// FUZZ_SCALE=50 FUZZ_SEED=7 npx vitest run test/fuzz --testTimeout 0 looks further than the suite does.
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished } from "vitest";

const { FUZZ_SCALE = 1, FUZZ_SEED = 1 } = process.env;

export const cases = (count) => ({ numRuns: count * FUZZ_SCALE, seed: Number(FUZZ_SEED), endOnFailure: true });

/** What JavaScript says when our code trips, as opposed to what we say. */
export const CRASH =
  /TypeError|RangeError|SyntaxError|Cannot (read|set|destructure|convert|use 'in')|is not (a function|iterable)|(?<!it is not valid JSON \([\s\S]*)((?<!it )is not valid JSON|in JSON at|of JSON input)|must be of type|Invalid (time|array|string|count) |call stack|\[object Object\]|\n +at .*:\d+:\d+/;

export const oddValue = fc.constantFrom(
  ...[undefined, null, true, false, 0, 1, -1, 1.5, 1e308, "", "x", "..", "\0", "__proto__"],
  ...[[], [null], [[]], {}, { toString: 1 }],
);

function* places(value) {
  if (typeof value !== "object" || value === null) return;
  for (const key of Object.keys(value)) {
    yield [value, key];
    yield* places(value[key]);
  }
}

/** A copy of `value` with one part of it, chosen by `at`, replaced or left out. */
export function mutated(value, at, replacement) {
  const root = [structuredClone(value)];
  const all = [...places(root)];
  const [holder, key] = all[at % all.length];
  holder[key] = replacement;
  return root[0];
}

/** Not biased to small numbers, as `fc.nat()` is. */
export const anywhere = fc.noBias(fc.nat());

/** The CLI, loaded afresh for each command in one process, which has no Pi on its PATH. */
export function cliLoop() {
  const { HOME, TMPDIR } = process.env;
  const child = fork(join(import.meta.dirname, "cli-loop.js"), {
    env: { HOME, TMPDIR, PATH: "/usr/bin:/bin" },
    execArgv: [],
    stdio: ["ignore", "ignore", "inherit", "ipc"],
  });
  const exited = once(child, "exit");
  const run = async (cwd, args) => {
    child.send({ cwd, args });
    const [outcome] = await Promise.race([once(child, "message"), exited.then(() => [{ code: "it died" }])]);
    const { code, stdout, stderr } = outcome;
    expect([0, 1, 2, 3, 4], args.join(" ")).toContain(code);
    expect(stdout + stderr, args.join(" ")).toMatch(/\S/);
    expect(stderr, args.join(" ")).not.toMatch(CRASH);
    return outcome;
  };
  onTestFinished(() => void child.kill());
  return Object.assign(run, { close: () => child.kill() && exited });
}
