// Gives each test its own home and temporary folder, and fails it if it leaves anything running or open.
import { createHook } from "node:async_hooks";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, beforeEach, expect, vi } from "vitest";
import { PACKAGE_ROOT } from "./pi-versions.js";

const SYSTEM_TMP = realpathSync(tmpdir());
const threads = new Set();
const timers = new Map();
let root;

process.on("worker", (worker) => {
  threads.add(worker);
  worker.once("exit", () => threads.delete(worker));
});

createHook({
  init(id, type) {
    const stack = type === "Timeout" ? new Error().stack : undefined;
    if (stack?.includes(`${PACKAGE_ROOT}/dist/`)) timers.set(id, stack);
  },
  destroy: (id) => timers.delete(id),
}).enable();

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
function processes() {
  return linked("/proc", (dir, pid) => {
    const ours = /^\d+$/.test(pid) && readFileSync(`${dir}/environ`, "utf8").includes(`TMPDIR=${root}`);
    return ours && `${pid} ${readFileSync(`${dir}/cmdline`, "utf8").replaceAll("\0", " ")}`;
  });
}

function leaks() {
  const files = linked("/proc/self/fd", (fd) => readlinkSync(fd)).filter((path) => path.startsWith(root));
  return { threads: threads.size, timers: [...timers.values()], files, processes: processes() };
}

beforeEach(() => {
  root = mkdtempSync(join(SYSTEM_TMP, "pwh-"));
  process.env.TMPDIR = root;
  process.env.HOME = join(root, "home");
  mkdirSync(process.env.HOME);
});

afterEach(async () => {
  try {
    await vi.waitFor(() => expect(leaks()).toEqual({ threads: 0, timers: [], files: [], processes: [] }), 3000);
  } finally {
    for (const left of processes()) process.kill(Number.parseInt(left, 10), "SIGKILL");
    timers.clear();
    rmSync(root, { recursive: true, force: true });
  }
});
