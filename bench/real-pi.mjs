// Whole Pi processes against a loopback model that answers at once.
import assert from "node:assert/strict";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { openStream, startModelServer } from "../test/support/model-server.js";
import { CURRENT_PI, homeFiles, PACKAGE_ROOT, piEnvironment } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { execute } from "./processes.mjs";
import { ANSWER, mapValues, race } from "./support.mjs";

export const WIDTH = 32;
export const BARE_LOOP = join(PACKAGE_ROOT, "bench/bare-loop.ts");

export function currentPi() {
  assert.ok(!CURRENT_PI.missing, "This part needs Node 24 and the current Pi. Run scripts/install-current-pi.sh.");
  return CURRENT_PI;
}

/** The command that runs `w.mjs`. Its own limit on agents keeps an interactive run from stopping to ask. */
export const runCommand = (calls) => `/workflows run w.mjs --concurrency ${WIDTH} --max-agents ${calls} ${calls}`;

export const piArgs = (extensions) => ["--no-session", ...extensions.flatMap((path) => ["-e", path])];

/** An extension's path, for one that is short enough to give as text. */
export const extension = (source) => join(scratch({ "extension.ts": source }), "extension.ts");

/** A model that reads `w.mjs` in every turn but the last. */
export const reader =
  (turns) =>
  ({ turn }) =>
    turn < turns - 1 ? { calls: [["read", { path: "w.mjs", limit: 1000 + turn }]] } : ANSWER;

/** Names the tool at once, as a real model does, and has written its arguments `writingMs` later. */
async function callTool(request, response) {
  const [name, args, writingMs] = JSON.parse(request.prompt.slice("CALL ".length));
  if (!writingMs) return { calls: [[name, args]] };
  const tool_calls = [{ index: 0, id: "call", type: "function", function: { name, arguments: "" } }];
  openStream(response).write(
    `data: ${JSON.stringify({ id: "c", choices: [{ index: 0, delta: { tool_calls } }] })}\n\n`,
  );
  await setTimeout(writingMs);
  request.at = performance.now();
  return { calls: [[name, args]] };
}

/** `script` plays the model, except that the prompt `CALL [tool, arguments, writingMs]` makes the parent call that tool. */
export async function withPi(pi, body, script = () => ANSWER) {
  const model = await startModelServer((request, response) => {
    request.at = performance.now();
    if (!request.prompt.startsWith("CALL ")) return script(request, response);
    return request.turn === 0 ? callTool(request, response) : ANSWER;
  });
  const env = piEnvironment(pi, scratch(homeFiles(model.url)));

  /** Runs a program in `cwd` to its exit, and checks that the model saw exactly `requests`. */
  async function program(command, args, requests, cwd) {
    model.requests.length = 0;
    const run = await execute(command, args, { cwd, env });
    assert.equal(model.requests.length, requests, "The model did not get the expected number of requests.");
    return run;
  }
  const headless = (extensions, prompts, requests, cwd = scratch()) =>
    program("pi", ["--mode", "json", ...piArgs(extensions), "-p", prompts].flat(), requests, cwd);

  /** Has the parent call a tool that runs children, and whose result must match `done`. */
  async function tool(extension, call, calls, source, done) {
    const run = await headless([extension], `CALL ${JSON.stringify(call)}`, calls + 2, scratch({ "w.mjs": source }));
    const [launch, firstChild] = model.requests;
    assert.match(model.requests.at(-1).toolResults[0], done);
    return { ...run, fromCallMs: firstChild.at - launch.at, fromShellMs: firstChild.at - run.started };
  }

  const workflow = (source) => (calls) =>
    headless([PACKAGE_ROOT], runCommand(calls), calls, scratch({ "w.mjs": source }));
  const workflowTool = (source) => (calls, writingMs) => {
    const args = { scriptPath: "w.mjs", input: String(calls), budget: { concurrency: WIDTH } };
    return tool(PACKAGE_ROOT, ["workflow", args, writingMs], calls, source, new RegExp(`Result:\n${calls}$`));
  };
  const bare = (calls) => headless([BARE_LOOP], `/bare ${calls} ${WIDTH}`, calls);
  return body({ program, headless, tool, workflow, workflowTool, bare, model, env }).finally(model.close);
}

/** Each contender's figures at `calls`, with what one more child costs it: (time for `calls` - time for 1) / (calls - 1). */
export async function marginal(contenders, calls, rounds) {
  const entries = Object.entries(contenders);
  for (const [, run] of entries) await run(1);
  const both = entries.flatMap(([name, run]) => [1, calls].map((size) => [`${name} ${size}`, () => run(size)]));
  const at = await race(Object.fromEntries(both), rounds);
  return mapValues(contenders, (_, name) => {
    const [one, many] = [at[`${name} 1`], at[`${name} ${calls}`]];
    return { ...many, oneMs: one.ms, childMs: (many.ms - one.ms) / (calls - 1) };
  });
}
