// Workers with runners of their own, which reach the server through a relay that misbehaves.
import { EventEmitter, once } from "node:events";
import { appendFileSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { setTimeout } from "node:timers/promises";
import { startWorker } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { seeded } from "../support/crashes.js";
import { repository } from "../support/git.js";
import { hostHere, useServer } from "../support/host-here.js";
import { journalOf } from "../support/library.js";
import { counted, numbers, OWN } from "../support/losses.js";
import { NO_VALKEY, QUEUE } from "../support/remote.js";
import { scratch } from "../support/scratch.js";
import { startValkey } from "../support/valkey.js";

const SEEDS = (process.env.SEEDS ?? "1").split(",").map(Number);

/** Each chunk, in either direction, waits for `pass(chunk, isUpward, socket)`. If that throws, its connection is dropped. */
function through(pass, work) {
  return async () => {
    const valkey = await startValkey(scratch());
    const passing = (isUpward, socket) =>
      async function* (chunks) {
        for await (const chunk of chunks) {
          await pass(chunk, isUpward, socket);
          yield chunk;
        }
      };
    const sockets = [];
    const relay = createServer({ noDelay: true }, (near) => {
      sockets.push(near);
      const far = connect({ port: valkey.port, host: "127.0.0.1", noDelay: true });
      pipeline(near, passing(true, near), far).catch(() => far.destroy());
      pipeline(far, passing(false, near), near).catch(() => near.destroy());
    });
    await once(relay.listen(0, "127.0.0.1"), "listening");
    const url = `redis://127.0.0.1:${relay.address().port}`;
    const workers = [];
    const add = async (runner, options) => {
      useServer(url);
      workers.push(await startWorker({ queue: QUEUE, slots: 2, runner, ...options }));
      return workers.at(-1);
    };
    try {
      await work({ cwd: repository(), valkey: { ...valkey, url }, direct: valkey, add, sockets });
    } finally {
      await Promise.all(workers.map((each) => each.stop(true)));
      relay.close();
      for (const socket of sockets) socket.destroy();
      await valkey.kill();
    }
  };
}

describe.skipIf(NO_VALKEY)("a bad link", { timeout: 180_000 }, () => {
  for (const seed of SEEDS) {
    const random = seeded(seed);
    let drops = 0;
    const pass = () => {
      if (drops > 0 && random(25) === 0 && drops--) throw new Error("dropped");
    };
    test(
      `that drops connections at points from seed ${seed} loses and repeats nothing`,
      through(pass, async (project) => {
        const started = [];
        const padding = "x".repeat(100_000);
        async function run({ prompt, cwd }, _signal, host) {
          started.push(prompt);
          for (const turn of numbers(20)) {
            await host.beforeTurn();
            host.emit({ type: "entry", entry: { type: "custom", turn, padding: turn % 5 ? undefined : padding } });
            await host.beforeTool({ name: "write", readOnly: false });
            appendFileSync(join(cwd, "n.txt"), `${turn},`);
          }
          return { text: prompt };
        }
        await Promise.all([project.add({ run }), project.add({ run })]);
        const body = `return parallel([0, 1, 2, 3, 4, 5].map((n) => async () => {
          const workspaceHandle = await dsl.workspace("w" + n, "HEAD");
          return (await agent("c" + n, { workspaceHandle })) + (await dsl.sh({ workspaceHandle })\`cat n.txt\`).stdout;
        }));`;
        const ended = await hostHere(project, body, { onStart: () => (drops = 5) });
        expect(drops).toBeLessThan(5);
        drops = 0;
        expect(ended.result).toEqual(numbers(6).map((n) => `c${n}${counted(20)},`));
        expect(started).toHaveLength(6);
        const ends = journalOf(ended, "agent_end").filter((end) => end.childTrace);
        expect(ends).toHaveLength(6);
        for (const { turns, toolCalls, childTrace } of ends) {
          const logged = readFileSync(childTrace.path, "utf8").match(/(?<="turn":)\d+/g);
          expect([turns, toolCalls, logged.join()]).toEqual([20, 20, counted(20)]);
        }
      }),
    );
  }

  test(
    "that takes longer than the silence limit over one message does not lose its worker",
    through(
      // 500 kB a second.
      (chunk, isUpward) => isUpward && setTimeout(chunk.length / 500),
      async (project) => {
        await project.add({ run: async () => ({ text: "x".repeat(3_500_000) }) });
        const options = { limits: { workerSilenceMs: 4000 } };
        const run = await hostHere(
          { ...project, valkey: project.direct },
          `return (await agent("a", ${OWN})).length;`,
          options,
        );
        expect([run.result, journalOf(run, "agent_placed").length]).toEqual([3_500_000, 1]);
      },
    ),
  );

  let dead = [];
  test(
    "whose connections die without a word is made anew, and its worker keeps its child and takes the next",
    through(
      (_chunk, _isUpward, socket) => dead.includes(socket) && new Promise(() => {}),
      async (project) => {
        async function run({ prompt }) {
          if (dead.length === 0) dead = [...project.sockets];
          return { text: prompt };
        }
        await project.add({ run });
        const body = `return [await agent("a", ${OWN}), await agent("b", ${OWN})];`;
        const ended = await hostHere({ ...project, valkey: project.direct }, body);
        expect([ended.result, journalOf(ended, "agent_placed").length]).toEqual([["a", "b"], 2]);
      },
    ),
  );

  let isCut = false;
  test(
    "that is cut until the run has ended has its worker end the stale child as soon as it is back",
    through(
      () => {
        if (isCut) throw new Error("dropped");
      },
      async (project) => {
        const child = new EventEmitter();
        const [begun, ended] = [once(child, "begun"), once(child, "ended")];
        async function run(_request, signal, host) {
          // The host answers only once it has heard that the child has started.
          await host.beforeTurn();
          isCut = true;
          child.emit("begun");
          await once(signal, "abort");
          child.emit("ended");
          return {};
        }
        await project.add({ run });
        const body = `await agent("a", ${OWN});`;
        const running = hostHere({ ...project, valkey: project.direct }, body, { limits: { workerSilenceMs: 3000 } });
        await begun;
        const other = await startWorker({ queue: QUEUE, runner: { run: async () => ({ text: "moved" }) } });
        await running.finally(() => other.stop(true));
        const left = () => project.direct.cli("keys", "*:left:*").trim().split("\n");
        const keys = left();
        expect(Number(project.direct.cli("ttl", keys[0]))).toBeGreaterThan(0);
        isCut = false;
        await ended;
        expect(left()).not.toEqual(keys);
      },
    ),
  );

  let onChunk = () => {};
  test(
    "that loses a command's worker after its tree has arrived has it run on the tree that it found, three times at most",
    through(
      (chunk) => onChunk(String(chunk)),
      async (project) => {
        const exec =
          (worker) =>
          async ({ cwd }, _signal, host) => {
            await host.started();
            appendFileSync(join(cwd, "a.txt"), "more\n");
            found.push(readFileSync(join(cwd, "a.txt"), "utf8"));
            onChunk = (text) => {
              if (!text.includes('"name":"done"')) return;
              void worker().stop(true);
              throw new Error("dropped");
            };
            return { exitCode: 0 };
          };
        const found = [];
        for (const _ of numbers(3)) {
          const worker = await project.add({ run() {}, exec: exec(() => worker) });
        }
        const body = `await dsl.sh({ workspaceHandle: await dsl.workspace("w", "HEAD") })\`append\`;`;
        const run = await hostHere({ ...project, valkey: project.direct }, body, { limits: { workerSilenceMs: 3000 } });
        expect(found).toEqual(Array(3).fill("one\nmore\n"));
        expect(JSON.stringify(run.error)).toContain("has now lost 3 workers");
      },
    ),
  );

  test(
    "does not have a child's wait for its next worker counted against its timeout",
    through(
      () => {},
      async (project) => {
        const first = await project.add({ run: async () => ({ text: await void first.stop(true) }) });
        const running = hostHere(project, `return agent("a", { ...${OWN}, timeoutMs: 3000 });`);
        await first.done;
        await setTimeout(3000);
        await project.add({ run: async () => ({ text: "late" }) });
        expect((await running).result).toBe("late");
      },
    ),
  );
});
