// What the product has left running or open in this process, and the processes that a test has left.
import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { vi } from "vitest";
import { PACKAGE_ROOT } from "./pi-versions.js";

const threads = new Set();
const timers = new Map();

process.on("worker", (worker) => {
  threads.add(worker);
  worker.once("exit", () => threads.delete(worker));
});

/** A killed process that nobody has reaped yet is listed with state Z. */
export const isAlive = (pid) => /^\s*[^\sZ]/.test(spawnSync("ps", ["-o", "state=", "-p", String(pid).trim()]).stdout);

/** Threads stay a moment after the last run. */
export const noThreads = () => vi.waitUntil(() => threads.size === 0, { timeout: 10_000 });

for (const name of ["setTimeout", "setInterval"]) {
  globalThis[name] = new Proxy(globalThis[name], {
    apply(start, self, args) {
      const timer = Reflect.apply(start, self, args);
      const caller = new Error().stack.split("\n")[2];
      // The one that closes idle threads outlives a run on purpose.
      if (caller.includes(`${PACKAGE_ROOT}/dist/`) && args[0].name !== "closeThreads") timers.set(timer, caller);
      return timer;
    },
  });
}

/** A thread with a task keeps its port active. An idle one does not. */
const activePorts = () => process.getActiveResourcesInfo().filter((type) => type === "MessagePort").length;
const PORTS_AT_START = activePorts();

function linked(dir, read) {
  return (existsSync(dir) ? readdirSync(dir) : []).flatMap((entry) => {
    try {
      return read(join(dir, entry), entry) || [];
    } catch {
      return [];
    }
  });
}

/** Whatever a test starts inherits its temporary folder, however deep and however detached. */
export function processes(root) {
  return linked("/proc", (dir, pid) => {
    const ours = /^\d+$/.test(pid) && readFileSync(`${dir}/environ`, "utf8").includes(`TMPDIR=${root}`);
    return ours && `${pid} ${readFileSync(`${dir}/cmdline`, "utf8").replaceAll("\0", " ")}`;
  });
}

export function leaks(root) {
  for (const timer of timers.keys()) if (timer._destroyed) timers.delete(timer);
  return {
    busyThreads: activePorts() - PORTS_AT_START,
    timers: [...timers.values()],
    files: linked("/proc/self/fd", (fd) => readlinkSync(fd)).filter((path) => path.startsWith(root)),
  };
}

export const forgetTimers = () => timers.clear();
export const SYSTEM_TMP = realpathSync(tmpdir());
