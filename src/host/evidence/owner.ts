// `owner.json` exists while a process is working on a run. It is how a running run is told from one that crashed.
import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, rmSync, statSync, utimes } from "node:fs";
import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { assertReal, createFile, createOnce, readJson } from "./disk/disk.js";
import type { RunFolder } from "./layout.js";

const HEARTBEAT_MS = 5000;
const STOP_POLL_MS = 250;
const STOP_WAIT_MS = 10_000;
const STOP_FILE = "stop-requested";
/** Another machine's processes cannot be seen from here, so their silence decides. */
const SILENCE_MS = 60_000;

const ownerSchema = z.object({
  v: z.literal(1),
  pid: z.int().positive(),
  host: z.string(),
  started: z.string().optional(),
});
export type Owner = z.infer<typeof ownerSchema>;

/** When a live process started. A process id can be reused; the pair cannot. */
function startOf(pid: number): string | undefined {
  try {
    if (process.platform !== "linux") {
      return execFileSync("ps", ["-o", "lstart=", "-p", String(pid)], {
        encoding: "utf8",
        env: { PATH: process.env.PATH, TZ: "UTC" },
      }).trim();
    }
    const stat = readFileSync(`/proc/${pid}/stat`, "utf8");
    const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
    return fields[0] === "Z"
      ? undefined
      : `${readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim()} ${fields[19]}`;
  } catch {
    return undefined;
  }
}

let self: Owner | undefined;

/** Returns the function that gives the run up. */
export function own(folder: RunFolder): () => void {
  const path = folder.runtime("owner.json");
  self ??= { v: 1, pid: process.pid, host: hostname(), started: startOf(process.pid) };
  createFile(path, JSON.stringify(self));
  const timer = setInterval(() => utimes(path, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(timer);
    try {
      rmSync(assertReal(path));
    } catch {
      // Left behind, it names a process that will end.
    }
  };
}

/** The process that is working on a run now, if any is. */
export function liveOwner(folder: RunFolder): Owner | undefined {
  const path = folder.runtime("owner.json");
  try {
    const owner = ownerSchema.parse(readJson(path));
    if (owner.started !== undefined && startOf(owner.pid) === owner.started) return owner;
    const unseen = owner.host !== hostname() || owner.started === undefined;
    return unseen && Date.now() - statSync(path).mtimeMs < SILENCE_MS ? owner : undefined;
  } catch {
    return undefined;
  }
}

export function describeOwner(runId: string, { pid, host }: Owner): string {
  // Killing it would end the very session that is asking.
  if (pid === process.pid && host === hostname())
    return `run ${runId} (in this process). Wait for it, or stop it: pi-workflows stop ${runId}`;
  const where = host === hostname() ? `process ${pid}` : `process ${pid} on ${host}`;
  return `run ${runId} (${where}). Wait for it, or stop it: pi-workflows stop ${runId}, or kill ${pid} (after fg, if it is suspended)`;
}

/** Asks a run's owner, in whatever process, to stop it. False if that was already asked. */
export function requestStop(folder: RunFolder): boolean {
  return createOnce(folder.runtime(STOP_FILE), "");
}

export function stopRequested(folder: RunFolder): boolean {
  return existsSync(folder.runtime(STOP_FILE));
}

/** A stop only asks, so a launch right behind it gives the run time to end. */
export async function awaitStop(folder: RunFolder): Promise<void> {
  const deadline = performance.now() + STOP_WAIT_MS;
  while (stopRequested(folder) && liveOwner(folder) && performance.now() < deadline) await sleep(STOP_POLL_MS / 5);
}

/** Returns the function that ends the watch. Polling also works on a shared disk, where change events do not. */
export function watchForStop(folder: RunFolder, stop: () => void): () => void {
  const timer = setInterval(() => stopRequested(folder) && stop(), STOP_POLL_MS).unref();
  return () => clearInterval(timer);
}
