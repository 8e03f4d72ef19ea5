// What workers add to a child and to a turn, how many children one host can serve, and how work spreads.
import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { repository } from "../test/support/git.js";
import { scratch } from "../test/support/scratch.js";
import { NO_VALKEY, startValkey } from "../test/support/valkey.js";
import { treeCpuMs } from "./processes.mjs";
import { scripted } from "./remote-worker.mjs";
import { compare, figure, race, row, sized } from "./support.mjs";

const FILES = Object.fromEntries(Array.from({ length: 600 }, (_, n) => [`file-${n}.txt`, `${n}\n`.repeat(500)]));
const SLEEP_S = sized(4, 0.2);
const COMMANDS_EACH = sized(4, 1);

/** It times itself, once its trees are made and each lane has had one step. */
const SCRIPT = `export default async ({ agent, parallel, sh, workspace, log }, input) => {
  const { lanes, each, prompt, own, sleep } = JSON.parse(input);
  const shared = own || sleep ? undefined : await workspace("shared", "HEAD");
  const steps = await parallel(Array.from({ length: lanes }, (_, n) => async () => sleep ? workspace("w" + n, "HEAD") : ""));
  const options = own ? { workspaceMode: "temporary-worktree" } : { workspaceHandle: shared, readOnly: lanes > 1 };
  const step = (n) => sleep ? sh({ workspaceHandle: steps[n] })\`sleep \${sleep}\` : agent(prompt, options);
  const round = (times) => parallel(steps.map((_, n) => async () => { for (let i = 0; i < times; i++) await step(n); return n; }));
  await round(1);
  log("timed");
  await round(each);
  log("timed");
  return "done";
};`;

async function startWorkers(queue, count, slots) {
  const program = join(import.meta.dirname, "remote-worker.mjs");
  const workers = Array.from({ length: count }, () => fork(program, [queue, slots], { execArgv: [] }));
  await Promise.all(workers.map((each) => once(each, "message")));
  return () => Promise.all(workers.map((each) => once(each, "exit", each.disconnect())));
}

export default async function* remote() {
  assert.ok(!NO_VALKEY, "This part needs Valkey. Run scripts/install-valkey.sh.");
  const valkey = await startValkey(scratch());
  process.env.PI_WORKFLOWS_REMOTE = valkey.url;
  const cwd = repository({ ...FILES, "w.mjs": SCRIPT });

  /** Gives the time and the host's processor time for each step. */
  async function time(remote, { lanes = 1, ...work }) {
    const marks = [];
    const onLine = ({ message }) => message === "timed" && marks.push([performance.now(), treeCpuMs()]);
    const input = JSON.stringify({ lanes, ...work });
    const limits = { budget: { concurrency: lanes, totalAgents: 100_000 }, trust: true };
    const run = await runWorkflow({ target: "w.mjs", cwd, input, remote, runner: scripted, onLine, ...limits });
    assert.ok(run.ok && run.totals.lost === 0, run.summary);
    const [ms, cpuMs] = marks[1].map((end, n) => (end - marks[0][n]) / (lanes * work.each));
    return { ms, cpuMs };
  }

  async function added(name, work, units, limitMs) {
    const { here, away } = await race({ here: () => time("off", work), away: () => time("two", work) }, 5);
    const ms = (away.ms - here.ms) / units;
    const ours = `${figure(ms)} ms; the host computes for ${figure(away.cpuMs / units)} ms in all`;
    if (limitMs) return row(name, ours, `the limit: ${limitMs} ms`, ms / limitMs, ["<=", 1]);
    return row(name, ours, `the whole, locally: ${figure(here.ms / units)} ms`, away.ms / here.ms);
  }

  const stop = await startWorkers("two", 2, 32);
  try {
    yield added("A worker adds to a child", { prompt: "read 0", each: sized(300, 5) }, 1, 10);
    yield added("A worker adds to a turn that reads", { prompt: "read 200", each: sized(3, 1) }, 201, 3);
    yield added("A worker adds to a turn that writes", { prompt: "write 20", each: 1 }, 20);
    yield added("A worker adds to a child in a tree of its own", { prompt: "read 0", each: 10, own: true }, 1);
    const { wide } = await race({ wide: () => time("two", { prompt: "read 0", lanes: 64, each: sized(50, 1) }) }, 3);
    yield compare("Children on two workers, 64 at once", "/s", 1000 / wide.ms, ["the goal", 300], [">=", 1]);
    const rates = [];
    for (const count of [1, 8]) {
      const stopThese = await startWorkers(`of-${count}`, count, 2);
      const work = { lanes: 2 * count, each: COMMANDS_EACH, sleep: SLEEP_S };
      rates.push(1000 / (await time(`of-${count}`, work).finally(stopThese)).ms);
    }
    yield compare(
      "Commands that sleep, on 8 workers",
      "/s",
      rates[1],
      ["8 times one worker", 8 * rates[0]],
      [">=", 0.85],
    );
  } finally {
    await stop();
    await valkey.kill();
  }
}
