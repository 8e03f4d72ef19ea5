// Nine runs in one process, with and without a tenth whose script never yields.
import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { runWorkflow } from "pi-workflow-host";
import { scratch } from "../test/support/scratch.js";
import { ANSWER, compare, fanOut, race, runInstant, sized } from "./support.mjs";

const CALLS = sized(80, 12);
const SPIN = `export default async ({ agent }) => { await agent("Start"); for (;;); };`;
const runner = { run: () => setTimeout(100, { text: ANSWER }) };

async function nine() {
  const started = performance.now();
  await Promise.all(Array.from({ length: 9 }, () => runInstant(fanOut(), CALLS, { runner, budget: {} })));
  return performance.now() - started;
}

async function besideSpinner() {
  const stop = new AbortController();
  const spinner = runWorkflow({ source: SPIN, cwd: scratch(), runner, signal: stop.signal });
  const ms = await nine().finally(() => stop.abort());
  const { disposition, totals } = await spinner;
  // It got past its call, and was still spinning at the end.
  assert.deepEqual([totals.completed, disposition.status], [1, "cancelled"]);
  return ms;
}

export default async function neighbours() {
  await nine();
  const ms = await race({ nine, besideSpinner }, 3);
  const work = "Nine runs of 100 ms children, beside a tenth that spins";
  return [compare(work, " ms", ms.besideSpinner, ["the nine alone", ms.nine], ["<=", 1.2])];
}
