import { execFile } from "node:child_process";
import { cpSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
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
