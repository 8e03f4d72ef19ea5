// Many runs in one Pi process, which must then hold no more than it did before: node bench/soak.mjs [runs] [children] [seed]
// It reads /proc, so it needs Linux.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { LIMITS } from "../test/sandbox/runaways.js";
import { CLI } from "../test/support/cli.js";
import { repository } from "../test/support/git.js";
import { startModelServer } from "../test/support/model-server.js";
import { homeFiles, PIS, piEnvironment } from "../test/support/pi-versions.js";
import { scratch, writeFiles } from "../test/support/scratch.js";
import { startValkey } from "../test/support/valkey.js";
import { startPi } from "./soak-pi.mjs";
import { FLAGS, modelFor, planRun, verify, WARM_UP_RUNS } from "./soak-runs.mjs";
import { isolate } from "./support.mjs";

const [RUNS = 500, CHILDREN = 50_000, SEED = 1] = process.argv.slice(2).map(Number);
assert.ok(
  [RUNS, CHILDREN, SEED].every((n) => Number.isInteger(n) && n > 0),
  "Give whole numbers: runs, children, seed",
);
const MIB = 2 ** 20;
const LANES = 4;
/** For compiled code, and for the receipts that stay in Pi's session. */
const SLACK_BYTES = 6 * MIB + RUNS * 8192;
/** From the first sample on. The C allocator keeps what the busiest moment needed. */
const RESIDENT_SLACK_BYTES = SLACK_BYTES + 26 * MIB;

const cleanUp = isolate();
const tally = {};
const count = (name, n = 1) => Object.assign(tally, { [name]: (tally[name] ?? 0) + n });
const active = new Map();
const model = await startModelServer(modelFor(SEED, active, (event) => count(`model: ${event}`)));
const settings = {
  limits: { ...LIMITS, memoryBytes: 32 * MIB, computeMs: 5000, backoffMs: 20 },
  budget: { concurrency: 8, totalAgents: 1e6 },
};
const home = scratch({
  ...homeFiles(model.url, [{ id: "m", contextWindow: 1e7 }]),
  ".locus-pi/settings.json": settings,
});
const cwd = repository({ ".gitignore": "run-*.mjs\n" });
const version = PIS.at(-1);
const valkey = await startValkey(scratch());
process.env.PI_WORKFLOWS_REMOTE = valkey.url;
const worker = spawn(process.execPath, [CLI, "worker", "--queue", "soak"], {
  env: { ...piEnvironment(version, scratch(homeFiles(model.url))), PI_WORKFLOWS_REMOTE: valkey.url },
  stdio: ["ignore", "ignore", "pipe"],
});
assert.match(String(await once(worker.stderr, "data")), /serves the queue/);
worker.stderr.resume();
const pi = startPi(version, home, cwd);

async function execute(run, command, stopped) {
  const { stop, ended } = pi.launch(command);
  run.stop = stop;
  const end = await ended();
  for (const [name, n] of Object.entries(verify(run, end, cwd, stopped))) count(name, n);
  return end;
}

async function soak(id, children) {
  const run = planRun(SEED, id, children);
  const file = `run-${id}.mjs`;
  active.set(id, run);
  writeFiles(cwd, { [file]: run.source });
  try {
    const command = `run ${file} ${FLAGS[run.kind] ?? ""}`;
    const { runId, runDir } = await execute(run, command, run.stopAt !== undefined);
    if (run.kind === "resumed") await execute(run, `resume ${runId}`, false);
    for (const path of [runDir, join(cwd, file)]) rmSync(path, { recursive: true });
  } catch (error) {
    throw new Error(`Run ${id} of seed ${SEED} (${run.runaway?.[0] ?? run.kind}) went wrong`, { cause: error });
  }
  count(`runs: ${run.kind}`);
  active.delete(id);
  model.requests.length = 0;
}

async function soakAll(first, runs) {
  let taken = 0;
  const lane = async () => {
    while (taken < runs) await soak(first + taken++, Math.ceil(CHILDREN / RUNS));
  };
  await Promise.all(Array.from({ length: LANES }, lane));
}

/** Whatever Pi starts inherits its home, however detached. */
function processes() {
  return readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`, "utf8").includes(`HOME=${home}\0`);
    } catch {
      return false;
    }
  });
}

async function measure() {
  // Idle connections to the model close after five seconds.
  await setTimeout(8000);
  const { heapUsed, external, rss } = await pi.memoryHeld();
  const entries = (name) => readdirSync(`/proc/${pi.pid}/${name}`).length;
  const others = processes().filter((pid) => Number(pid) !== pi.pid);
  return { heapUsed, external, rss, threads: entries("task"), descriptors: entries("fd"), processes: others.length };
}

function show(when, { heapUsed, external, rss, ...counts }) {
  const mib = (bytes) => `${(bytes / MIB).toFixed(1)} MiB`;
  const rest = Object.entries(counts).map(([name, n]) => `${n} ${name}`);
  console.log(`${when}: heap ${mib(heapUsed)}, external ${mib(external)}, resident ${mib(rss)}, ${rest.join(", ")}`);
}

try {
  // The first run of each kind loads code, and starts Node's own threads.
  await soakAll(0, WARM_UP_RUNS);
  const baseline = await measure();
  show(`${version.name}, warmed up`, baseline);
  for (const name of Object.keys(tally)) delete tally[name];
  let first;
  let last;
  for (let done = 0; done < RUNS; ) {
    const runs = Math.min(100, RUNS - done);
    await soakAll(WARM_UP_RUNS + done, runs);
    done += runs;
    last = await measure();
    first ??= last;
    show(`After ${done} runs`, last);
  }
  console.table(Object.fromEntries(Object.entries(tally).sort()));
  assert.ok(tally.children >= CHILDREN, `Only ${tally.children} children ran`);
  const slack = { heapUsed: SLACK_BYTES, external: MIB, threads: 0, descriptors: 0, processes: 0 };
  for (const [name, allowed] of Object.entries(slack))
    assert.ok(last[name] <= baseline[name] + allowed, `${name} grew from ${baseline[name]} to ${last[name]}`);
  assert.ok(last.rss <= first.rss + RESIDENT_SLACK_BYTES, `rss grew from ${first.rss} to ${last.rss}`);
  assert.deepEqual(valkey.keys(), []);
  await pi.quit();
  console.log("Pi is back at its baseline, and all evidence verified.");
} finally {
  await pi.kill();
  await once(worker, "close", worker.kill());
  await valkey.kill();
  model.close();
  cleanUp();
}
