// A run in a process of its own, which a test can starve, hide in a container or kill.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { workflow } from "./library.js";
import { PACKAGE_ROOT } from "./pi-versions.js";
import { scratch } from "./scratch.js";

const HOST = `import { runWorkflow } from ${JSON.stringify(join(PACKAGE_ROOT, "dist/library.js"))};
  let runId;
  // The journal and the index are written at the end of this turn of the event loop.
  const hang = () => new Promise(() => setImmediate(console.log, runId));
  const runner = { run: ({ prompt }) => (prompt === "quick" ? { text: "ok" } : hang()) };
  const onLine = ({ message }) => message === "computing" && console.log(runId);
  const run = await runWorkflow({ target: "w.mjs", runner, onLine, onStart: (run) => { runId = run.runId; } });
  console.log(run.summary);`;

/** Resolves once a call hangs or the script logs "computing". */
export async function host(body, wrapper = [], files = {}) {
  const cwd = scratch({ "host.mjs": HOST, "w.mjs": workflow(body), ...files });
  const [command, ...args] = [...wrapper, process.execPath, "host.mjs"];
  const child = spawn(command, args, { cwd, detached: true, stdio: ["ignore", "pipe", "inherit"] });
  const closed = once(child, "close");
  const signal = (name) => spawnSync("/bin/sh", ["-c", `kill -${name} -${child.pid}`]);
  onTestFinished(() => (child.exitCode ?? child.signalCode) === null && signal("KILL") && closed);
  const runId = String((await once(child.stdout, "data"))[0]).trim();
  return { cwd, child, runId, signal, closed };
}
