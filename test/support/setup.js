// Gives each test its own home and temporary folder, and fails it if it leaves anything running or open.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { forgetTimers, leaks, processes, SYSTEM_TMP } from "./leaks.js";

const NONE = { busyThreads: 0, timers: [], files: [] };
let root;

beforeEach(() => {
  root = mkdtempSync(join(SYSTEM_TMP, "pwh-"));
  process.env.TMPDIR = root;
  process.env.HOME = join(root, "home");
  mkdirSync(process.env.HOME);
});

afterEach(async () => {
  try {
    await vi.waitFor(() => expect(leaks(root)).toEqual(NONE), { timeout: 3000, interval: 20 });
    // On a busy machine Pi can take seconds to exit.
    await vi.waitFor(() => expect(processes(root)).toEqual([]), { timeout: 15_000, interval: 20 });
  } catch (error) {
    // Not `process.kill`, which would throw for one that has just ended, and hide the error.
    spawnSync("/bin/sh", [
      "-c",
      `kill -9 ${processes(root)
        .map((left) => Number.parseInt(left, 10))
        .join(" ")}`,
    ]);
    throw error;
  } finally {
    forgetTimers();
    process.env.TMPDIR = SYSTEM_TMP;
    rmSync(root, { recursive: true, force: true });
  }
});
