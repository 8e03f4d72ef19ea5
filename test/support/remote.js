// A host and real Pi workers, each with a home of its own, around one Valkey and one scripted model.
import { execFileSync } from "node:child_process";
import { initRepository } from "./git.js";
import { piProject } from "./pi.js";
import { homeFiles } from "./pi-versions.js";
import { scratch } from "./scratch.js";
import { until } from "./until.js";
import { startValkey } from "./valkey.js";

export { NO_VALKEY } from "./valkey.js";

export const QUEUE = "build";

/** As `piProject`, in a repository. Call `close()` before the test ends. */
export async function remoteProject({ valkey: given, env, ...options } = {}) {
  const valkey = given ?? (await startValkey(scratch()));
  const project = await piProject({ ...options, env: { PI_WORKFLOWS_REMOTE: valkey.url, ...env } });
  initRepository(project.cwd);
  const workers = [];
  return {
    ...project,
    valkey,
    workers,
    /** Resolves once it serves. `exited` is its CLI's end, and `signal()` goes to its Pi. */
    async worker(name, { args = [], home, env: more } = {}) {
      const HOME = scratch({ ...homeFiles(project.model.url, options.models), ...home });
      const words = ["worker", "--queue", QUEUE, "--name", name, ...args];
      const exited = project.cli(words, { cwd: HOME, env: { ...project.env, HOME, ...more } });
      const { child, live } = exited;
      await until(() => live.stderr.includes("serves the queue") || child.exitCode !== null);
      if (child.exitCode !== null) throw new Error(live.stderr);
      const pid = Number(execFileSync("pgrep", ["-P", child.pid]));
      const worker = { name, home: HOME, child, live, exited, signal: (which) => process.kill(pid, which) };
      workers.push(worker);
      return worker;
    },
    async close() {
      for (const { child } of workers) child.kill("SIGTERM");
      await Promise.all(workers.map(({ exited }) => exited));
      if (!given) await valkey.kill();
    },
  };
}
