import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { startWorker } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { hostHere, useServer } from "../support/host-here.js";
import { fakeRunner, journalOf } from "../support/library.js";
import { counted, counting, NO_REPEATS, OWN, SILENCE_MS } from "../support/losses.js";
import { NO_VALKEY, QUEUE, remoteProject } from "../support/remote.js";
import { scratch } from "../support/scratch.js";
import { until } from "../support/until.js";

const limits = { workerSilenceMs: SILENCE_MS };
const placed = (run) => journalOf(run, "agent_placed").map(({ worker }) => worker);

/** Real workers of one slot each. `busy()` is the one that took a step last. */
function withWorkers(names, work) {
  return async () => {
    const project = await remoteProject();
    const add = (name) => project.worker(name, { args: ["--slots", "1"] });
    const running = () => project.workers.filter(({ child }) => child.exitCode === null);
    const busy = () => until(() => running().find(({ live }) => live.stderr.trim().endsWith(" is here.")));
    try {
      await Promise.all(names.map(add));
      await work({ ...project, add, busy });
      expect(project.valkey.keys()).toEqual([]);
    } finally {
      await project.close();
    }
  };
}

describe.skipIf(NO_VALKEY)("a worker that is lost", { timeout: 180_000 }, () => {
  test(
    "as the last of its queue has its child go on, on the next to come, from the stored turn and its tree",
    withWorkers(["one"], async (project) => {
      const [one] = project.workers;
      const { repeats } = counting(project.model, async (_name, turn) => {
        if (turn !== 2 || one.child.exitCode !== null) return;
        one.signal("SIGKILL");
        await one.exited;
      });
      const warnings = [];
      const onLine = (line) => warnings.push(JSON.stringify(line));
      const running = hostHere(project, `return agent("a 3", { ...${OWN}, schema: { type: "string" } });`, {
        limits,
        onLine,
      });
      await until(() => warnings.some((each) => each.includes("No worker serves the queue")));
      await project.add("two");
      const run = await running;
      expect(run.result).toBe(counted(3));
      expect(repeats()).toEqual({ turns: ["a-2"], tools: [] });
      expect(placed(run)).toEqual(["one", "two"]);
      expect(journalOf(run, "agent_end")).toMatchObject([{ worker: "two", turns: 4, toolCalls: 3 }]);
      expect(warnings.join()).toContain("The worker one was lost: it was silent for 5 s.");
    }),
  );

  test(
    "by freezing is not heard when it wakes, and a command that it had is run again on the tree that it found",
    withWorkers(["one", "two"], async (project) => {
      let frozen;
      let answer;
      const { paid, ran } = counting(project.model, async (_name, turn) => {
        if (turn !== 1) return;
        if (frozen) {
          answer({ calls: [["bash", { command: "echo stale >> a.txt" }]] });
          frozen.signal("SIGCONT");
          return void (await until(() => frozen.live.stderr.includes("has left")));
        }
        frozen = await project.busy();
        frozen.signal("SIGSTOP");
        return new Promise((resolve) => (answer = resolve));
      });
      const once = join(scratch(), "once");
      const running = hostHere(
        project,
        `const workspaceHandle = await dsl.workspace("w", "HEAD");
        const answer = await agent("a 2", { workspaceHandle });
        const { stdout } = await dsl.sh({ workspaceHandle })\`echo sh >> a.txt; cat a.txt; test -e ${once} || { echo $$ > ${once}; sleep 600; }\`;
        return [answer, stdout];`,
        { limits },
      );
      const shell = await until(() => existsSync(once) && Number(readFileSync(once, "utf8")));
      (await project.busy()).signal("SIGKILL");
      const run = await running;
      // Nothing is left to end what a killed worker had started.
      process.kill(-shell, "SIGKILL");
      expect(run.result).toEqual([counted(2), "0\n1\nsh\n"]);
      expect([paid, ran()]).toEqual([
        ["a-0", "a-1", "a-1", "a-2"],
        ["a-0", "a-1"],
      ]);
      expect(JSON.stringify(project.model.requests)).not.toContain("stale");
      expect(new Set(placed(run)).size).toBe(2);
    }),
  );

  test(
    "to Ctrl-C hands its child on between turns, at a question or in a pause, however often, and nothing is paid or asked twice",
    withWorkers(["one", "two", "three", "four"], async (project) => {
      let controls;
      const interrupt = async () => {
        const worker = await project.busy();
        worker.signal("SIGINT");
        return worker;
      };
      const question = { questions: [{ id: "go", question: "Go?" }] };
      const { repeats } = counting(project.model, async (_name, turn) => {
        if (turn === 0) await interrupt();
        if (turn === 1) return { calls: [["workflow_ask", question]] };
        if (turn !== 2) return;
        controls.pause();
        void (await interrupt()).exited.then(controls.goOn);
      });
      let asked = 0;
      const operator = {
        async ask() {
          asked++;
          await (await interrupt()).exited;
          return [{ id: "go", question: "Go?", status: "answered", answer: "yes" }];
        },
      };
      const onStart = (given) => (controls = given);
      const run = await hostHere(project, `return agent("a 4", { ...${OWN}, ask: true });`, {
        operator,
        noOperator: false,
        onStart,
        budget: { concurrency: 1 },
      });
      expect([run.result, asked, repeats()]).toEqual(["0,2,3", 1, NO_REPEATS]);
      expect(project.model.requests.at(-1).toolResults[1]).toContain("yes");
      expect(new Set(placed(run)).size).toBe(4);
      expect(journalOf(run, "agent_end")).toMatchObject([{ turns: 5 }]);
    }),
  );

  test(
    "fails the run by name if the only other is in another database",
    withWorkers([], async (project) => {
      const start = (url, options) => {
        useServer(url);
        return startWorker({ queue: QUEUE, runner: fakeRunner(), ...options });
      };
      const workers = [await start(`${project.valkey.url}/3`), await start(project.valkey.url, { once: true })];
      const body = `await agent("a", ${OWN}); await agent("b", ${OWN});`;
      const run = await hostHere(project, body, { limits: { workerWaitMs: 3000 } });
      await Promise.all(workers.map((each) => each.stop()));
      expect(JSON.stringify(run.error)).toContain("No worker serves the queue");
    }),
  );

  test(
    "to its own child, for the third time, ends that call by name",
    withWorkers(["one", "two", "three"], async (project) => {
      counting(project.model, () => ({ calls: [["bash", { command: "kill -TERM $PPID; sleep 600" }]] }));
      const run = await hostHere(project, `return agent("a 1", ${OWN});`, { limits });
      expect(journalOf(run, "agent_end")).toMatchObject([{ failureCause: "worker-lost" }]);
      expect(JSON.stringify(run.error)).toContain("has now lost 3 workers");
      expect(project.model.requests.at(-1).toolResults).toEqual(
        Array(2).fill(expect.stringContaining("was interrupted")),
      );
      expect(new Set(placed(run)).size).toBe(3);
    }),
  );
});
