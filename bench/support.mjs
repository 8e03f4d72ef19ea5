import assert from "node:assert/strict";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { Bench } from "tinybench";
import { scratch } from "../test/support/scratch.js";

export const ANSWER = "done ".repeat(40);

/** Keeps the benchmarks out of the user's home and settings. Returns the clean-up. */
export function isolate() {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "pwh-bench-")));
  process.env.TMPDIR = root;
  process.env.HOME = scratch();
  return () => rmSync(root, { recursive: true, force: true });
}

/**
 * The median milliseconds of each contender. They take turns, so that a slow spell of the machine hits them all.
 * A contender that returns a number has timed itself.
 */
export async function race(contenders, rounds) {
  const samples = Object.fromEntries(Object.keys(contenders).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    const bench = new Bench({ iterations: 1, time: 0, warmup: false, throws: true });
    for (const [name, contender] of Object.entries(contenders)) {
      const timed = async () => {
        const own = await contender();
        return typeof own === "number" ? { overriddenDuration: own } : undefined;
      };
      bench.add(name, timed, { async: true });
    }
    for (const task of await bench.run()) samples[task.name].push(task.result.latency.mean);
  }
  return Object.fromEntries(Object.entries(samples).map(([name, times]) => [name, median(times)]));
}

export function median(values) {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];
}

export const perSecond = (count, ms) => `${Math.round((count * 1000) / ms).toLocaleString("en-US")}/s`;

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
  const cwd = options.cwd ?? scratch({ "bench.workflow.mjs": source });
  const budget = { concurrency: 64, totalAgents: calls };
  const started = performance.now();
  const run = await runWorkflow({
    target: "bench.workflow.mjs",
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
