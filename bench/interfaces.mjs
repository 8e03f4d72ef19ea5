// Runs a job of features.mjs in each way that users can, and checks its result. Each resolves to `{ ms, pauseMs }`.
import assert from "node:assert/strict";
import { CLI } from "../test/support/cli.js";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { watchThread } from "./probe.mjs";
import { probeHeadless } from "./probed.mjs";
import { execute } from "./processes.mjs";
import { currentPi, WIDTH, withPi } from "./real-pi.mjs";
import { ANSWER, runInstant, SCRIPT } from "./support.mjs";

const words = ({ calls, trust, resume }) =>
  resume ? ["resume", resume] : ["run", SCRIPT, "--concurrency", WIDTH, ...(trust ? ["--trust"] : []), calls];

async function inPi(job, launch) {
  const { calls, requests = calls, model } = job;
  const cwd = job.project();
  const started = performance.now();
  const { pauseMs = 0 } = await withPi(currentPi(), (pi) => launch(pi, cwd, requests), model);
  const ms = performance.now() - started;
  const { output } = await execute(process.execPath, [CLI, "result", "last"], { cwd, stdout: "pipe" });
  assert.equal(JSON.parse(output), calls);
  return { ms, pauseMs };
}

export const INTERFACES = {
  command: (job) =>
    inPi(job, (pi, cwd, requests) =>
      probeHeadless(pi, { cwd, requests, command: `/workflows ${words(job).join(" ")}` }),
    ),

  tool: (job) =>
    inPi(job, ({ headless }, cwd, requests) => {
      const launch = { scriptPath: SCRIPT, input: String(job.calls), budget: { concurrency: WIDTH } };
      const call = ["workflow", job.resume ? { resumeFromRunId: job.resume } : launch];
      return headless([PACKAGE_ROOT], `CALL ${JSON.stringify(call)}`, requests + 2, cwd);
    }),

  CLI: (job) => inPi(job, ({ program }, cwd, requests) => program("node", [CLI, ...words(job)], requests, cwd)),

  async library({ project, calls, text = ANSWER, trust, resume }) {
    const options = { cwd: project(), trust, resumeFromRunId: resume, runner: { run: async () => ({ text }) } };
    const stop = watchThread();
    const { replay } = await runInstant(undefined, calls, options);
    assert.equal(replay.replayedCalls, resume ? calls : 0);
    return stop();
  },
};
