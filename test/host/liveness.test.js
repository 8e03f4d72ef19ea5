// A run in a process of its own, which is starved, hidden in a container, or killed.
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, truncateSync, utimesSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { runStatus, runWorkflow } from "pi-workflow-host";
import { expect, test, vi } from "vitest";
import { host } from "../support/hanging-host.js";
import { pathIn, within } from "../support/layout.js";
import { fakeRunner, runBody } from "../support/library.js";
import { scratch } from "../support/scratch.js";

const UNSHARE = ["unshare", ...(process.getuid() === 0 ? [] : ["--user", "--map-root-user"]), "--pid", "--fork"];
const canUnshare = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "--mount-proc", "true"]).status === 0;

test.skipIf(!canUnshare).each([
  ["its own /proc", ["--mount-proc"]],
  ["its host's /proc", []],
])("a run in a PID namespace with %s is running, also when long suspended", async (_name, flags) => {
  const { cwd, runId, signal, closed } = await host('return agent("deploy");', [...UNSHARE, ...flags]);
  const resume = () => runWorkflow({ cwd, resumeFromRunId: runId, runner: fakeRunner() });
  expect(runStatus(runId, cwd)).toBe("running");
  await expect(resume()).rejects.toThrow("in another container");
  signal("STOP");
  utimesSync(pathIn({ cwd, runId }, "owner"), 0, 0);
  expect(runStatus(runId, cwd)).toBe("running");
  signal("KILL");
  await closed;
  await expect.poll(() => runStatus(runId, cwd), { timeout: 30_000 }).toBe("interrupted");
  expect((await resume()).result).toBe("re: deploy");
});

test("a starved script is held to the time that it computed", async () => {
  const body = `log("computing"); await new Promise((resolve) => setTimeout(resolve, 1));
    for (const end = Date.now() + 3000; Date.now() < end; ) for (let n = 0; n < 1e5; n++); return "finished";`;
  const { child, closed } = await host(body, [], { ".locus-pi/settings.json": { limits: { computeMs: 1200 } } });
  const summary = once(child.stdout, "data");
  let over = false;
  void closed.then(() => {
    over = true;
  });
  for (let n = 0; n < 60 && !over; n++) {
    child.kill("SIGSTOP");
    await setTimeout(50);
    child.kill("SIGCONT");
    await setTimeout(2);
  }
  expect(String((await summary)[0])).toBe("finished\n");
});

test.each(["growingIndex", "journal", "record"])("a run whose %s is emptied fails", async (part) => {
  const cwd = scratch();
  let runId;
  const answer = async ({ prompt }) => {
    if (prompt === "a") return "ok";
    const path = pathIn({ cwd, runId }, part);
    // The first call's files are made behind its reply.
    await vi.waitUntil(() => readFileSync(path).length > 0, { timeout: 30_000, interval: 5 });
    truncateSync(path);
    return "ok";
  };
  const onStart = (run) => {
    runId = run.runId;
  };
  const run = await runBody('await agent("a"); return agent("b");', { cwd, answer, onStart });
  expect(run).toMatchObject({ exitCode: 1, error: expect.stringContaining(`${within(part, "runtime")} was changed`) });
});
