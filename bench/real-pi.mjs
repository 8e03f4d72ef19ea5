// Whole Pi processes against a loopback model that answers at once.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { startModelServer } from "../test/support/model-server.js";
import { homeFiles, PACKAGE_ROOT, piEnvironment } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { ANSWER, race } from "./support.mjs";

export const WIDTH = 32;

export async function withPi(pi, body, script = () => ANSWER) {
  const model = await startModelServer(script);
  const env = piEnvironment(pi, scratch(homeFiles(model.url)));
  /** Milliseconds from start to exit. Checks that the model saw exactly `requests`. */
  async function time(extensions, prompt, requests, files = {}) {
    const args = ["--mode", "json", "--no-session", ...extensions.flatMap((path) => ["-e", path]), "-p", prompt];
    const cwd = scratch(files);
    model.requests.length = 0;
    const started = performance.now();
    const [code] = await once(spawn("pi", args, { cwd, env, stdio: ["ignore", "ignore", "inherit"] }), "close");
    const ms = performance.now() - started;
    assert.deepEqual({ code, requests: model.requests.length }, { code: 0, requests });
    return ms;
  }
  const workflow =
    (source, extensions = []) =>
    (calls) =>
      time([PACKAGE_ROOT, ...extensions], `/workflows run w.mjs --concurrency ${WIDTH} ${calls}`, calls, {
        "w.mjs": source,
      });
  const bare = (calls) => time([`${PACKAGE_ROOT}/bench/bare-loop.ts`], `/bare ${calls} ${WIDTH}`, calls);
  return body({ time, workflow, bare, model, env }).finally(model.close);
}

/** What one more child costs each contender, in milliseconds: (time for `calls` - time for 1) / (calls - 1). */
export async function marginal(contenders, calls, rounds = 5) {
  const entries = Object.entries(contenders);
  for (const [, run] of entries) await run(1);
  const sized = entries.flatMap(([name, run]) => [1, calls].map((size) => [`${name} ${size}`, () => run(size)]));
  const ms = await race(Object.fromEntries(sized), rounds);
  return Object.fromEntries(entries.map(([name]) => [name, (ms[`${name} ${calls}`] - ms[`${name} 1`]) / (calls - 1)]));
}
