// Runs a launch in the user's own `pi`, so that providers, logins and extensions are theirs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, open, readFile, realpath, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { codeOf, messageOf, Refusal } from "../../common/errors.js";
import { outputInodes } from "../../common/files.js";
import { REMOTE_VARIABLE } from "../../common/processes.js";
import type { FinishedRun, Start } from "../../model/result.js";
import { BRIDGE, type BridgeEvent, type BridgeRequest, type WorkerRequest } from "../../protocol/bridge.js";
import { Tail } from "../store/reader.js";

const POLL_MS = 100;
const INSTALL = "npm install -g @earendil-works/pi-coding-agent";

export interface Watcher {
  /** Where Pi starts. Default: this process's working directory. */
  cwd?: string;
  /** Pi is sent the first of these that this process gets. */
  signals?: NodeJS.Signals[];
  started?(start: Start, journalPath: string): void;
  said?(line: string): void;
  poll?(): Promise<void> | undefined;
}

type ToLaunch = Omit<BridgeRequest, "outputInodes"> | WorkerRequest;

export interface Exit {
  start?: Start;
  /** Pi goes on by itself, and no longer needs the folder. */
  detached?: boolean;
  /** Absent if Pi died during the run. */
  finished?: FinishedRun;
  /** A worker has stopped as it should. */
  stopped?: boolean;
  /** What this process was sent, and passed on. */
  signal?: NodeJS.Signals;
  stderr: string;
}

async function drive(dir: string, launch: ToLaunch, piArgs: string[], watcher: Watcher): Promise<Exit> {
  const { signals = [] } = watcher;
  const isWorker = "worker" in launch;
  // A worker has no project, and its tools must not find the server's address.
  const place = isWorker ? { cwd: dir, env: { ...process.env, [REMOTE_VARIABLE]: undefined } } : { cwd: watcher.cwd };
  await writeFile(join(dir, BRIDGE.request), JSON.stringify({ ...launch, outputInodes: outputInodes() }));
  await writeFile(join(dir, BRIDGE.events), "");
  const stderr = await open(join(dir, "stderr"), "w");
  const shim = fileURLToPath(new URL("../bridge.ts", import.meta.url));
  const args = [
    "--mode",
    "json",
    "--no-session",
    "-e",
    shim,
    ...piArgs,
    "-p",
    `/${isWorker ? BRIDGE.workerCommand : BRIDGE.command} ${dir}`,
  ];
  // An open stdin would hang Pi. Its own process group keeps a terminal's Ctrl-C from reaching it twice.
  const pi = spawn("pi", args, { ...place, stdio: ["ignore", "ignore", stderr.fd], detached: true });
  const exit: Exit = { stderr: "" };
  const forward = (signal: NodeJS.Signals) => {
    // At SIGTERM Pi kills its tools at once, so a worker gets that only the second time.
    if (isWorker) pi.kill(exit.signal ? "SIGTERM" : "SIGINT");
    else if (!exit.signal) pi.kill(signal);
    exit.signal ??= signal;
  };
  for (const signal of signals) process.on(signal, forward);
  try {
    const closed = once(pi, "close").then(() => true);
    const events = new Tail(join(dir, BRIDGE.events));
    for (let over = false; !over; ) {
      over = await Promise.race([closed, setTimeout(POLL_MS, false, { ref: false })]);
      for await (const lines of events.read()) {
        for (const event of lines.map((line): BridgeEvent => JSON.parse(line))) {
          if ("refused" in event) throw new Refusal(event.refused.code, event.refused.message);
          if ("started" in event) {
            Object.assign(exit, { start: event.started, detached: event.detached });
            watcher.started?.(event.started, event.journalPath);
          } else if ("said" in event) watcher.said?.(event.said);
          else Object.assign(exit, event);
        }
      }
      await watcher.poll?.();
      over ||= exit.detached === true && !exit.signal;
    }
    pi.unref();
  } catch (error) {
    if (pi.pid !== undefined) throw error;
    const problem = codeOf(error) === "ENOENT" ? "is not on the PATH" : `could not be started (${messageOf(error)})`;
    throw new Refusal("runner_prestart_failed", `Workflows run in Pi, and "pi" ${problem}. Install it: ${INSTALL}`);
  } finally {
    for (const signal of signals) process.off(signal, forward);
    await stderr.close();
  }
  return { ...exit, stderr: await readFile(join(dir, "stderr"), "utf8") };
}

export async function runThroughPi(launch: ToLaunch, piArgs: string[], watcher: Watcher): Promise<Exit> {
  const dir = await realpath(await mkdtemp(join(tmpdir(), "pi-workflows-")));
  return drive(dir, launch, piArgs, watcher).finally(() => rm(dir, { recursive: true, force: true }));
}
