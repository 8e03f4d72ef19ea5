import assert from "node:assert/strict";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { Bench } from "tinybench";
import { scratch } from "../test/support/scratch.js";

export const SCRIPT = "w.mjs";
export const ANSWER = "done ".repeat(40);

export const QUICK = process.argv.includes("--quick");
export const sized = (full, quick) => (QUICK ? quick : full);

/** Keeps the benchmarks out of the user's home and settings. Returns the clean-up. */
export function isolate() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "pwh-bench-")));
  process.env.TMPDIR = root;
  process.env.HOME = scratch();
  return () => rmSync(root, { recursive: true, force: true });
}

/**
 * The median milliseconds of each contender. They take turns, so that a slow spell of the machine hits them all.
 * A contender that returns a number has timed itself. One that returns an object gets the median of each field.
 */
export async function race(contenders, rounds) {
  const samples = mapValues(contenders, () => []);
  for (let round = 0; round < sized(rounds, 1); round++) {
    const bench = new Bench({ iterations: 1, time: 0, warmup: false, throws: true });
    const own = {};
    for (const [name, contender] of Object.entries(contenders)) {
      const timed = async () => {
        own[name] = await contender();
      };
      bench.add(name, timed, { async: true });
    }
    for (const { name, result } of await bench.run()) samples[name].push(own[name] ?? result.latency.mean);
  }
  return mapValues(samples, median);
}

function median(values) {
  if (typeof values[0] === "object") return mapValues(values[0], (_, key) => median(values.map((each) => each[key])));
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

export const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));

/** Three digits, or all that come before the point. */
export const figure = (value) =>
  value.toLocaleString("en-US", value < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });

export const perSecond = (count, ms) => `${figure((count * 1000) / ms)}/s`;

/** One line of the table. `goal` is `[">=", 2]` or `["<=", 1.25]`. */
export function row(work, ours, beside, ratio, goal) {
  const met = goal && (goal[0] === ">=" ? ratio >= goal[1] : ratio <= goal[1]);
  return {
    work,
    ours,
    beside,
    ratio: `${ratio.toFixed(2)}x`,
    goal: goal ? `${goal.join(" ")}x: ${met ? "met" : "missed"}` : "",
  };
}

/** A row for two figures in one unit. Under a ">=" goal the ratio says how many times better ours is. */
export function compare(work, unit, ours, [name, theirs], goal) {
  const ratio = goal?.[0] === ">=" && unit !== "/s" ? theirs / ours : ours / theirs;
  return row(work, figure(ours) + unit, `${name}: ${figure(theirs)}${unit}`, ratio, goal);
}

/** The same, for a row that the chart shows too. */
export function versus(work, unit, ours, [name, theirs], goal) {
  return { ...compare(work, unit, ours, [name, theirs], goal), chart: { unit, ours, name, theirs } };
}

/** Makes `input` calls in one group, and returns how many answers came back. */
export function fanOut(options = "{}") {
  return `export default async ({ agent, parallel }, input) => {
    const calls = Array.from({ length: Number(input) }, (_, n) => () => agent("CHILD " + n + ": say ok", ${options}));
    return (await parallel(calls)).filter(Boolean).length;
  };`;
}

export const instantRunner = { run: async () => ({ text: ANSWER }) };

/** Runs a script that returns its count of calls, with an instant runner and full evidence. */
export async function runInstant(source, calls, options = {}) {
  const cwd = options.cwd ?? scratch({ [SCRIPT]: source });
  const budget = { concurrency: 64, totalAgents: calls };
  const started = performance.now();
  const run = await runWorkflow({
    target: SCRIPT,
    input: String(calls),
    budget,
    runner: instantRunner,
    ...options,
    cwd,
  });
  const ms = performance.now() - started;
  assert.equal(run.result, calls, run.summary);
  assert.equal(run.totals.completed, calls);
  return { ...run, cwd, ms };
}
