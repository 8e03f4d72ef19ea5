// Each feature at a large size and at a quarter of it, through each interface, to find what grows faster than its work.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { CLI } from "../test/support/cli.js";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { FEATURES, STEPS } from "./features.mjs";
import { INTERFACES } from "./interfaces.mjs";
import { probeTerminal } from "./probed.mjs";
import { execute } from "./processes.mjs";
import { currentPi, withPi } from "./real-pi.mjs";
import { fanOut, figure, race, row, runInstant, sized } from "./support.mjs";

const verb = (name, check) => async (run) => {
  const { ms, output } = await execute(process.execPath, [CLI, name, "last"], { cwd: run.cwd, stdout: "pipe" });
  assert.ok(check(output, run), output);
  return { ms };
};

function viewer({ cwd, result: calls }) {
  const shows = [new RegExp(`${calls}/${calls}`)];
  const job = { cwd, extension: PACKAGE_ROOT, command: "/workflows status last", requests: 0, shows, leave: "q" };
  return withPi(currentPi(), (pi) => probeTerminal(pi, job));
}

/** The ways to read a run that has ended. */
const READERS = {
  status: verb("status", (output, { runId }) => output.includes(runId) && output.includes("completed")),
  report: verb("report", (_, { runDir, result: calls }) =>
    readFileSync(join(runDir, "report.html")).includes(`CHILD ${calls - 1}: say ok`),
  ),
  viewer,
};

async function growth(work, unit, size, prepare, ways, times = 4) {
  const [one, part, whole] = [await prepare(1), await prepare(size / times), await prepare(size)];
  const timed = [];
  for (const [name, run] of Object.entries(ways)) {
    const at = await race({ one: () => run(one), small: () => run(part), large: () => run(whole) }, 3);
    // The cost of starting would hide growth. Less than a fifth of it cannot be told from noise.
    const each = ({ ms }, units) => Math.max(ms - at.one.ms, at.one.ms / 5) / (units - 1);
    timed.push({ ...at, name, ratio: each(at.large, size) / each(at.small, size / times) });
  }
  const told = (which) => {
    const pauseMs = Math.max(...timed.map((way) => way[which].pauseMs ?? 0));
    const times = timed.map((way) => `${way.name} ${figure(way[which].ms)}`).join(", ");
    return `${times} ms; longest pause ${figure(pauseMs)} ms`;
  };
  const worst = Math.max(...timed.map(({ ratio }) => ratio));
  const beside = `${figure(size / times)}: ${told("small")}`;
  return row(`${work}, ${figure(size)} ${unit}`, told("large"), beside, worst, ["<=", 1.5]);
}

/** `times` is how much larger a feature's size is than the one beside it. */
function* growthOf(features, times) {
  for (const [work, unit, size, prepare, without] of features) {
    const ways = Object.entries(INTERFACES).filter(([name]) => name !== without);
    yield growth(work, unit, size, prepare, Object.fromEntries(ways), times);
  }
}

export default async function* wide() {
  yield* growthOf(FEATURES, 4);
  yield growth("Reading a run", "calls", sized(100_000, 500), (calls) => runInstant(fanOut(), calls), READERS);
}

export const steps = () => growthOf(STEPS, 10);
