import { execFile } from "node:child_process";
import { cpSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Worker } from "node:worker_threads";
import { checkSource } from "pi-workflow-host";
import { expect, onTestFinished, test, vi } from "vitest";
import { leaks, noThreads } from "../support/leaks.js";
import { runBody, SCRIPT, untilAborted, workflow } from "../support/library.js";
import { PACKAGE_ROOT } from "../support/pi-versions.js";
import { scratch } from "../support/scratch.js";

test("a run's thread counts as busy until it is stopped, and then every thread goes", async () => {
  const stop = new AbortController();
  let busy;
  const run = await runBody(`agent("?", { schema: { type: "object" } }); await new Promise(() => {});`, {
    signal: stop.signal,
    answer(...call) {
      busy = leaks(process.env.TMPDIR).busyThreads;
      queueMicrotask(() => stop.abort());
      return untilAborted(...call);
    },
  });
  expect(run.disposition.status).toBe("cancelled");
  expect(busy).toBeGreaterThan(0);
  await noThreads();
});

test("a runaway's thread that is slow to die is not replaced by one that stays for ever", async () => {
  await noThreads();
  const { terminate } = Worker.prototype;
  const slow = vi.spyOn(Worker.prototype, "terminate").mockImplementationOnce(function () {
    return sleep(500).then(() => terminate.call(this));
  });
  onTestFinished(() => slow.mockRestore());
  const cwd = scratch({ ".locus-pi/settings.json": { limits: { computeMs: 100 } } });
  const run = await runBody("const big = Array(5e6).fill(1); for (;;) big.includes(2);", { cwd });
  expect(run.error).toMatch(/limits\.computeMs/);
  await noThreads();
});

test("a thread that works with no run around it goes too", async () => {
  await noThreads();
  expect(await checkSource(workflow("return 1;"))).toMatchObject({ diagnostics: [] });
  await noThreads();
});

test("runs fail with the cause, and do not hang, where their threads cannot start", async () => {
  const broken = scratch({ "package.json": { type: "module" }, [SCRIPT]: workflow("return 1;") });
  cpSync(join(PACKAGE_ROOT, "dist"), join(broken, "dist"), { recursive: true });
  symlinkSync(join(PACKAGE_ROOT, "node_modules"), join(broken, "node_modules"));
  rmSync(join(broken, "dist/worker.cjs"));
  const program = `import { runWorkflow } from "./dist/library.js";
    const launch = () => runWorkflow({ target: "${SCRIPT}", runner: { run() {} } });
    const runs = [...(await Promise.all([launch(), launch(), launch()])), await launch()];
    console.log(JSON.stringify(runs.map(({ error }) => error)));`;
  const options = { cwd: broken, timeout: 60_000 };
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program], options);
  expect(JSON.parse(stdout)).toEqual(Array(4).fill(expect.stringMatching(/thread died: Cannot find module.*worker/)));
});
