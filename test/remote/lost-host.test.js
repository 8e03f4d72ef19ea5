import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { seeded } from "../support/crashes.js";
import { shared } from "../support/enclosure.js";
import { journalOf, storedResult, workflow } from "../support/library.js";
import { counted, counting, NO_REPEATS, numbers, OWN } from "../support/losses.js";
import { exchange, hangUp, until } from "../support/pi.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { writeFiles } from "../support/scratch.js";

const HOOK = `export default (pi) => {
  pi.on("tool_call", () => {});
  pi.on("before_provider_request", ({ payload }) => ({ ...payload, user: "hooked" }));
};`;
/** Kills its Pi as that first asks a worker for a child. */
const DIES = `import { Socket } from "node:net";
export default () => {
  const { write } = Socket.prototype;
  Socket.prototype.write = function (...args) {
    if (String(args[0]).includes('"adopt"')) process.kill(process.pid, "SIGKILL");
    return write.apply(this, args);
  };
};`;
/** Kills its Pi as that starts the next process after a child's first file has been written here. */
const DIES_FOLLOWING = `import { ChildProcess } from "node:child_process";
import { existsSync } from "node:fs";
export default () => {
  const { spawn } = ChildProcess.prototype;
  ChildProcess.prototype.spawn = function (options) {
    if ([options.cwd, ...options.args].some((dir) => existsSync(dir + "/a.txt"))) process.kill(process.pid, "SIGKILL");
    return spawn.call(this, options);
  };
};`;
const RUN = `/workflows run w.mjs --trust --remote ${QUEUE}`;
const RESUME = "/workflows resume last --trust";
const SEEDS = (process.env.SEEDS ?? "1").split(",").map(Number);

const kill = (host) => host.child.kill("SIGKILL") && host;

describe.skipIf(NO_VALKEY)("a host that is lost", () => {
  shared(
    async () => {
      const project = await remoteProject({ files: { "hook.ts": HOOK } });
      await Promise.all(["one", "two"].map((name) => project.worker(name, { args: ["--slots", "2"] })));
      return { project };
    },
    ({ project }) => project.close(),
  );

  const save = ({ cwd }, body) => writeFiles(cwd, { "w.mjs": workflow(body) });
  const steps = ({ workers }, what) => workers.flatMap(({ live }) => live.stderr.match(what) ?? []).length;

  async function resultOf(project, host) {
    const { end, stderr } = await host;
    expect(end, stderr).toBeDefined();
    const stored = storedResult(end);
    expect(stored.error).toBeUndefined();
    await until(() => steps(project, / is here/g) === steps(project, / has left/g));
    expect(project.valkey.keys()).toEqual([]);
    return stored.result;
  }

  test.for(SEEDS)(
    "at points from seed %i costs no turn and no tool call",
    { timeout: 240_000 },
    async (seed, { project }) => {
      save(
        project,
        `const workspaceHandle = await dsl.workspace("seed-${seed}", "HEAD");
      return parallel([
        () => agent("own 6", ${OWN}),
        () => agent("shaped 6", { ...${OWN}, schema: { type: "string" } }),
        async () => [await agent("first 3", { workspaceHandle }), await agent("second 3", { workspaceHandle })],
      ]);`,
      );
      const random = seeded(seed);
      const args = seed % 2 ? ["-e", "./hook.ts"] : [];
      let [host, countdown] = [];
      const { repeats } = counting(project.model, () => {
        const doomed = host;
        if (--countdown === 0) setTimeout(() => kill(doomed), random(150));
      });
      for (const command of [RUN, RESUME, RESUME]) {
        countdown = 1 + random(5);
        host = project.headless(command, args);
        expect((await host).signal).toBe("SIGKILL");
      }
      countdown = 0;
      const result = await resultOf(project, project.headless(RESUME, args));
      expect(repeats()).toEqual(NO_REPEATS);
      expect(result).toEqual([counted(6), counted(6), [counted(3), counted(3)]]);
      expect(new Set(project.model.requests.map(({ body }) => body.user))).toEqual(new Set([args[0] && "hooked"]));
    },
  );

  test("leaves children that finish meanwhile, which a resume collects, even after one that died first", async ({
    project,
  }) => {
    save(
      project,
      `return parallel([() => agent("a 1", ${OWN}), () => agent("b 1", { ...${OWN}, choice: ["0", "1"] })]);`,
    );
    const host = project.headless(RUN);
    const { paid, repeats } = counting(project.model, async (_name, turn) => void (turn === 1 && (await host)));
    await until(() => paid.length === 4);
    await kill(host);
    writeFiles(project.cwd, { "dies.ts": DIES });
    expect((await project.headless(RESUME, ["-e", "./dies.ts"])).signal).toBe("SIGKILL");
    expect(await resultOf(project, project.headless(RESUME))).toEqual(["0", "0"]);
    expect(repeats()).toEqual(NO_REPEATS);
  });

  test("has what a person then changes in a child's worktree kept", async ({ project }) => {
    save(project, `return agent("a 2", ${OWN});`);
    const host = project.headless(RUN);
    const { paid } = counting(project.model, async (_name, turn) => void (turn === 1 && (await host)));
    await until(() => paid.length === 2);
    const [started] = (await kill(host)).receipts;
    writeFileSync(join(journalOf(started, "agent_start")[0].worktreePath, "a.txt"), "mine\n");
    expect(await resultOf(project, project.headless(RESUME))).toBe("mine,1");
  });

  test("while its folder was following a worker's has that child taken up all the same", async ({ project }) => {
    save(project, `return agent("a 2", ${OWN});`);
    writeFiles(project.cwd, { "dies.ts": DIES_FOLLOWING });
    const { repeats } = counting(project.model);
    expect((await project.headless(RUN, ["-e", "./dies.ts"])).signal).toBe("SIGKILL");
    expect([await resultOf(project, project.headless(RESUME)), repeats()]).toEqual([counted(2), NO_REPEATS]);
  });

  test("by a cancel leaves no child to take up", async ({ project }) => {
    save(project, `return agent("a 2", ${OWN});`);
    const host = project.headless(RUN);
    const { paid, repeats } = counting(project.model, async (_name, turn) => void (turn === 1 && (await host)));
    await until(() => paid.length === 2);
    host.child.kill("SIGTERM");
    await host;
    await until(() => steps(project, / is here/g) === steps(project, / has left/g));
    expect(await resultOf(project, project.headless(RESUME))).toBe(counted(2));
    expect(repeats()).toEqual({ turns: ["a-1"], tools: [] });
  });

  test("and resumed after an edit has its orphans give up their slots, and end with the run", async ({ project }) => {
    const children = (name, count) =>
      `return parallel([${numbers(count)}].map((n) => () => agent("${name}" + n + " 1", ${OWN})));`;
    save(project, children("old", 9));
    const { paid } = counting(project.model, (name) => name.startsWith("old") && { ending: "silence" });
    const host = project.headless(`${RUN} --concurrency 9`);
    await until(() => paid.length === 4 && project.valkey.keys().some((key) => key.endsWith(":wait")));
    await kill(host);
    save(project, children("new", 4));
    expect(await resultOf(project, project.headless(RESUME))).toEqual(["0", "0", "0", "0"]);
    await until(() => project.model.open === 0);
  });

  test("to /workflows detach has the run carry on with the same workers", async ({ project }) => {
    save(project, `return agent("a 2", ${OWN});`);
    const pi = project.rpc();
    const { paid, repeats } = counting(project.model, async (_name, turn) => void (turn === 1 && (await pi)));
    pi.prompt(RUN);
    await until(() => paid.length === 2);
    const told = (events) => events.map(({ message }) => /carries on as run ([\w-]+)/.exec(message)).find(Boolean);
    const [, runId] = await exchange(pi, "/workflows detach", told);
    await hangUp(pi);
    const run = JSON.parse((await project.cli(["status", runId, "--follow", "--json"])).stdout);
    expect(storedResult(run).result).toBe(counted(2));
    expect(journalOf(run, "agent_placed")).toHaveLength(1);
    expect(repeats()).toEqual({ turns: ["a-1"], tools: [] });
  });
});
