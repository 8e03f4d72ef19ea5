// Drives real Pi, offline, in a project and a home of its own.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { CLI } from "./cli.js";
import { cleanUp } from "./enclosure.js";
import { isAlive } from "./leaks.js";
import { startModelServer } from "./model-server.js";
import { homeFiles, PACKAGE_ROOT, PIS, piEnvironment } from "./pi-versions.js";
import { scratch } from "./scratch.js";
import { until } from "./until.js";

export { PACKAGE_ROOT, until };

/** The Pi that the tests drive: the newest that is installed, unless the earlier is asked for. CI does both. */
export const PI = process.env.EARLIER_PI ? PIS[0] : PIS.at(-1);

/** A model's reply that starts a `bash` tool which runs until it is killed. */
export const HANG = { calls: [["bash", { command: "sleep 600 & echo $! > sleeper.pid; wait" }]] };

/** Waits for the tool of `HANG` to run, and returns a check of whether it has ended. */
export async function hanging({ cwd }) {
  const file = join(cwd, "sleeper.pid");
  const pid = await until(() => existsSync(file) && Number(readFileSync(file, "utf8")));
  rmSync(file);
  return () => !isAlive(pid);
}

/** A promise of the finished process, which also has the live one's `child`, `events`, `receipts`, `send` and `prompt`. */
function start(command, args, { stdin = "ignore", ...options }) {
  const child = spawn(command, args, { ...options, stdio: [stdin, "pipe", "pipe"] });
  const live = { child, stdout: "", stderr: "", events: [], receipts: [] };
  live.send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  live.prompt = (message) => live.send({ type: "prompt", message });
  child.stderr.setEncoding("utf8").on("data", (text) => {
    live.stderr += text;
  });
  child.stdout.setEncoding("utf8").on("data", (text) => {
    live.stdout += text;
  });
  createInterface({ input: child.stdout }).on("line", (line) => {
    const event = line.startsWith('{"') ? JSON.parse(line) : undefined;
    if (event) live.events.push(event);
    const { role, customType, content, details } = event?.type === "message_end" ? event.message : {};
    if (role === "custom") live.receipts.push({ customType, content, ...details });
  });
  const done = once(child, "close").then(([code, signal]) => ({
    ...live,
    code,
    signal,
    end: live.receipts.find(({ eventKind }) => eventKind === "workflow_end"),
  }));
  const { events, receipts, send, prompt } = live;
  return Object.assign(done, { child, events, receipts, send, prompt, live });
}

/** Pi keeps the extensions that it has transpiled in the temporary folder, which is new for each test. */
function shareTranspiled() {
  const [shared, link] = [join(PACKAGE_ROOT, ".cache/jiti", PI.name), join(process.env.TMPDIR, "jiti")];
  mkdirSync(shared, { recursive: true });
  if (!existsSync(link)) symlinkSync(shared, link);
}

/** `files` go in the project and `home` in the home; `script` plays the model, as in model-server.js. */
export async function piProject({ files, home: extraHome, script, models, env: extraEnv } = {}) {
  const model = await startModelServer(script);
  cleanUp(() => void model.close());
  const cwd = scratch(files);
  const home = scratch({ ...homeFiles(model.url, models), ...extraHome });
  const env = { ...piEnvironment(PI, home), PATH: `${import.meta.dirname}/bin:${PI.path}`, ...extraEnv };
  shareTranspiled();
  const base = ["--no-session", "-e", PACKAGE_ROOT];
  return {
    cwd,
    home,
    env,
    model,
    /** `pi --mode json -p <prompt>`; a list of prompts is taken in turn by one process. */
    headless: (prompt, args = []) =>
      start("pi", [...base, ...args, "--mode", "json", "-p", prompt].flat(), { cwd, env }),
    /** `pi --mode rpc`; close `child.stdin` to end it. */
    rpc: (args = [], options) =>
      start("pi", [...base, ...args, "--mode", "rpc"], { cwd, env, stdin: "pipe", ...options }),
    /** As `rpc`, but it stores its session. */
    kept: (args) => start("pi", ["-e", PACKAGE_ROOT, ...args, "--mode", "rpc"], { cwd, env, stdin: "pipe" }),
    pi: (args) => start("pi", [...base, ...args], { cwd, env }),
    cli: (args, options) => start(process.execPath, [CLI, ...args], { cwd, env, ...options }),
  };
}

/** Gives a Pi in RPC mode a prompt, and waits until `find` picks something from the events that follow. */
export function exchange(pi, prompt, find) {
  const from = pi.events.length;
  pi.prompt(prompt);
  return until(() => find(pi.events.slice(from)));
}

/** Ends a Pi in RPC mode as its client would, and gives its exit. */
export function hangUp(rpc) {
  rpc.child.stdin.end();
  return rpc;
}
