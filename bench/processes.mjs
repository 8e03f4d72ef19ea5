// Measuring a process of its own. Memory is read from Linux's /proc.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";

/** The peaks of a process and its living descendants. `maxRSS` would count the memory of whoever started it. */
function peakKiB(pid) {
  try {
    const own = Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)?.[1] ?? 0);
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").match(/\d+/g) ?? [];
    return children.reduce((sum, child) => sum + peakKiB(child), own);
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes(error.code)) return 0;
    throw error;
  }
}

/** Runs a program, which must succeed. Its output is kept only with `stdout: "pipe"`. */
export async function execute(command, args, { stdout = "ignore", ...options }) {
  const started = performance.now();
  const cpuBefore = endedCpuMs();
  const child = spawn(command, args, { ...options, stdio: ["ignore", stdout, "pipe"] });
  let peakMiB = 0;
  const sampler = setInterval(() => {
    peakMiB = Math.max(peakMiB, peakKiB(child.pid) / 1024);
  }, 100).unref();
  const ending = [once(child, "close"), text(child.stderr), child.stdout ? text(child.stdout) : undefined];
  const [[code], errors, output] = await Promise.all(ending).finally(() => clearInterval(sampler));
  const ms = performance.now() - started;
  assert.equal(code, 0, `${command} ${args.join(" ")} exited with ${code}.\n${errors}`);
  return { started, ms, cpuMs: endedCpuMs() - cpuBefore, peakMiB, output };
}

export const OUR_ENGINE = join(PACKAGE_ROOT, "bench/engine-process.mjs");

/** Runs an engine's program, which takes a shape, a size and the size of its warm-up, and prints its own time. */
export async function timeEngine(program, args, { node = process.execPath, env } = {}) {
  const { output, peakMiB } = await execute(node, [program, ...args], { env, stdout: "pipe" });
  assert.ok(peakMiB > 0, "The benchmarks read memory from /proc, and need Linux.");
  return { ms: JSON.parse(output), peakMiB };
}

/** Processor time from this process's line in /proc, which counts in hundredths of a second. */
function cpuMsIn(from, to) {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1).split(" ");
  return fields.slice(from, to).reduce((sum, ticks) => sum + 10 * ticks, 0);
}

/** Of this process's children that have ended. */
const endedCpuMs = () => cpuMsIn(13, 15);

/** Of this process too. */
export const treeCpuMs = () => cpuMsIn(11, 15);
