// Workers in the test's own process, for tests of trees. A child's prompt is a shell command.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { promisify } from "node:util";
import { startWorker } from "pi-workflow-host";
import { cleanUp, shared } from "./enclosure.js";
import { fakeRunner, runBody } from "./library.js";
import { scratch } from "./scratch.js";
import { startValkey } from "./valkey.js";

export { NO_VALKEY } from "./valkey.js";

const shellChild = async ({ prompt, cwd }) => (await promisify(execFile)("bash", ["-ec", prompt], { cwd })).stdout;

/** Gives the tests of a `describe()` one Valkey. */
export function sharedValkey() {
  shared(
    async () => {
      const valkey = await startValkey(scratch());
      process.env.PI_WORKFLOWS_REMOTE = valkey.url;
      cleanUp(() => void delete process.env.PI_WORKFLOWS_REMOTE);
      return { valkey };
    },
    ({ valkey }) => valkey.kill(),
  );
}

/** The script has a workspace `w`, and `run(command, handle = w)`, which gives what a command printed. */
export const inWorkspace = (body) => `const w = await dsl.workspace("w", "HEAD");
const run = async (command, workspaceHandle = w) => (await dsl.sh({ workspaceHandle })\`bash -ec \${command}\`).stdout.trimEnd();
${body}`;

/** Runs `body` with a queue of its own. With `once`, each step has a new worker, which has nothing of the one before. */
export async function runAway(body, { worker: { once, ...settings } = {}, answer = shellChild, ...options }) {
  const queue = `q${randomUUID().slice(0, 8)}`;
  const runner = fakeRunner(answer);
  const starting = [];
  const add = () => {
    const log = (line) => once && line.endsWith("is here.") && void add();
    starting.push(startWorker({ queue, runner, slots: 1, once, log, name: `w${starting.length}`, ...settings }));
    return starting.at(-1);
  };
  await add();
  try {
    return await runBody(inWorkspace(body), { remote: queue, trust: true, runner, ...options });
  } finally {
    await Promise.all(starting.map(async (worker) => (await worker).stop(true)));
  }
}
