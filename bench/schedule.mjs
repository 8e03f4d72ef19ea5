// Uneven delays in nested groups and pipelines, beside a host that takes no time at all.
import assert from "node:assert/strict";
import { setImmediate, setTimeout } from "node:timers/promises";
import { compare, race, runInstant, sized } from "./support.mjs";

const WIDTH = 16;
const MS_PER_UNIT = sized(10, 1);

/** A prompt is its child's delay, from 2 to 98 units and mostly short. Returns its count of calls. */
async function script({ agent, parallel, pipeline }) {
  let calls = 0;
  const range = (length) => Array.from({ length }, (_, n) => n);
  const child = async (id, step) => {
    await agent(String(2 + Math.floor(97 * (((id * 7 + step) * 0.618034) % 1) ** 3)));
    calls++;
    return id;
  };
  const review = (id) => parallel(range(1 + (id % 4)).map((n) => () => child(id, 2 + n))).then(() => id);
  const area = (n) =>
    pipeline(
      range(8).map((item) => n * 8 + item),
      (id) => child(id, 0),
      review,
      (id) => child(id, 1),
    );
  await parallel(range(6).map((n) => () => area(n)));
  return calls;
}

/** The same script on a simulated clock, behind a first-come, first-served gate. */
async function ideal() {
  const [waiting, running] = [[], []];
  const calls = script({
    agent: (delay) => new Promise((resolve) => waiting.push({ ms: delay * MS_PER_UNIT, resolve })),
    parallel: (branches) => Promise.all(branches.map((branch) => branch())),
    pipeline: (items, ...stages) =>
      Promise.all(items.map((item) => stages.reduce((value, stage) => value.then(stage), Promise.resolve(item)))),
  });
  for (let now = 0; ; ) {
    await setImmediate();
    for (const { ms, resolve } of waiting.splice(0, WIDTH - running.length)) running.push({ end: now + ms, resolve });
    const next = running.sort((a, b) => a.end - b.end).shift();
    if (!next) return { ms: now, calls: await calls };
    now = next.end;
    next.resolve();
  }
}

/** From the first child's start to the last one's end. */
async function real(calls) {
  let [open, peak, first, last] = [0, 0];
  async function run({ prompt }) {
    first ??= performance.now();
    peak = Math.max(peak, ++open);
    await setTimeout(prompt * MS_PER_UNIT);
    open--;
    last = performance.now();
    return { text: "done" };
  }
  await runInstant(`export default ${script}`, calls, { runner: { run }, budget: { concurrency: WIDTH } });
  assert.ok(peak <= WIDTH, `${peak} children ran at once.`);
  return last - first;
}

export default async function schedule() {
  const { ms, calls } = await ideal();
  const { ours } = await race({ ours: () => real(calls) }, 3);
  const work = `${calls} uneven children in nested groups and pipelines`;
  return [compare(work, " ms", ours, ["the ideal schedule", ms], ["<=", 1.03])];
}
