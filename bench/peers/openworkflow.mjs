// OpenWorkflow's side of ../engine-process.mjs: openworkflow.mjs fan|chain STEPS WARM_UP_STEPS
import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { OpenWorkflow } from "openworkflow";
import { BackendSqlite } from "openworkflow/sqlite";

const ANSWER = "done ".repeat(40);
const WIDTH = 64;
/** It refuses a run with more steps, so larger work is several runs in turn. */
const MOST_STEPS = 1000;
const [shape, steps, warmUp] = process.argv.slice(2);

async function time(total) {
  const path = join(mkdtempSync(join(tmpdir(), "openworkflow-")), "run.db");
  const backend = BackendSqlite.connect(path);
  const engine = new OpenWorkflow({ backend });
  let ms = 0;
  // Timed inside, so that its worker's polling for the run does not count against it.
  const workflow = engine.defineWorkflow({ name: "run" }, async ({ input: steps, step }) => {
    const started = performance.now();
    let next = 0;
    const lane = async () => {
      while (next < steps) await step.run({ name: `step-${next++}` }, async () => ANSWER);
    };
    await Promise.all(Array.from({ length: shape === "fan" ? WIDTH : 1 }, lane));
    ms += performance.now() - started;
  });
  const worker = engine.newWorker();
  await worker.start();
  for (let left = total; left > 0; left -= MOST_STEPS) await (await workflow.run(Math.min(left, MOST_STEPS))).result();
  await worker.stop();
  await backend.stop();
  const query = "select count(*) as stored from step_attempts where instr(output, ?)";
  assert.equal(new DatabaseSync(path).prepare(query).get(ANSWER).stored, total);
  return ms;
}

await time(Number(warmUp));
console.log(JSON.stringify(await time(Number(steps))));
