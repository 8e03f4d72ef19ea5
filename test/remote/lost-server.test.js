import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { shared } from "../support/enclosure.js";
import { hostHere } from "../support/host-here.js";
import { journalOf, verifiedArtifacts } from "../support/library.js";
import { counted, counting, NO_REPEATS, numbers, OWN } from "../support/losses.js";
import { openStream } from "../support/model-server.js";
import { NO_VALKEY, remoteProject } from "../support/remote.js";
import { until } from "../support/until.js";

const children = (count, steps) =>
  `return parallel(${JSON.stringify(numbers(count))}.map((n) => () => agent("c" + n + " ${steps}", ${OWN})));`;
/** More than there are slots, so that some tickets wait in the queue. */
const budget = { concurrency: 4 };

describe.skipIf(NO_VALKEY)("a worker with two slots", { timeout: 180_000 }, () => {
  shared(
    async () => {
      const project = await remoteProject();
      await project.worker("one", { args: ["--slots", "2"] });
      return { project };
    },
    ({ project }) => project.close(),
  );

  const queued = ({ valkey }) => valkey.cli("llen", valkey.keys().find((key) => key.endsWith(":wait")) ?? "none");

  test.for([
    ["emptied", (valkey) => valkey.cli("flushall")],
    ["restarted", (valkey) => valkey.kill().then(valkey.start)],
  ])("repeats nothing, and leaves no key, when the server is %s", async ([, upset], { project }) => {
    let [controls, over] = [];
    const upsetOver = new Promise((resolve) => (over = resolve));
    const { paid, repeats } = counting(project.model, (_name, turn) => (turn === 1 ? upsetOver : undefined));
    const onStart = (given) => (controls = given);
    const running = hostHere(project, children(4, 2), { budget: { concurrency: 2 }, onStart });
    // Two children are in a request, and two tickets in the queue.
    await until(() => paid.length === 4);
    controls.setConcurrency(4);
    await until(() => queued(project) === "2");
    await upset(project.valkey);
    over();
    const run = await running;
    expect([run.result, repeats()]).toEqual([Array(4).fill(counted(2)), NO_REPEATS]);
    expect(journalOf(run, "agent_placed")).toHaveLength(4);
    expect(project.valkey.keys()).toEqual([]);
  });

  test("keeps its child for a resume when the server stays away, and the run fails by name", async ({ project }) => {
    const { valkey, model } = project;
    const { repeats } = counting(model, async (_name, turn) => void (turn === 1 && (await valkey.kill())));
    const failed = await hostHere(project, children(1, 2), { limits: { workerWaitMs: 3000 } });
    expect(JSON.stringify(failed.error)).toContain(`The server ${valkey.url} does not answer`);
    await valkey.start();
    await until(
      () => valkey.cli("pubsub", "channels", "*workers*") && valkey.cli("client", "list").includes("cmd=publish"),
    );
    const run = await hostHere(project, children(1, 2), { resumeFromRunId: failed.runId });
    expect([run.result, repeats()]).toEqual([[counted(2)], NO_REPEATS]);
    expect(valkey.keys()).toEqual([]);
  });

  test("gets through more children than that when each is told to back off", async ({ project }) => {
    const refused = new Set();
    const busy = { status: 429, headers: { "retry-after": "1" } };
    const { ran } = counting(
      project.model,
      (name, turn) => turn === 1 && !refused.has(name) && refused.add(name) && busy,
    );
    const run = await hostHere(project, children(4, 1), { budget, limits: { backoffMs: 10 } });
    expect([run.result, ran().length, refused.size]).toEqual([Array(4).fill("0"), 4, 4]);
  });

  test("gets through them after a pause that leaves room for only one", async ({ project }) => {
    let controls;
    const { paid, repeats } = counting(project.model, () => void (paid.length === 2 && controls.pause()));
    let placed = 0;
    const onLine = ({ kind }) => kind === "agent_placed" && placed++;
    const running = hostHere(project, children(4, 2), { budget, onLine, onStart: (given) => (controls = given) });
    // Those that are paused have given their slots to the others.
    await until(() => placed === 4);
    controls.setConcurrency(1);
    controls.goOn();
    expect([(await running).result, repeats()]).toEqual([Array(4).fill(counted(2)), NO_REPEATS]);
  });

  test("sends a transcript of 20 MB and a command's output of as much", async ({ project }) => {
    const piece = "é😀 0123456789\n".repeat(3000);
    const text = `${piece.repeat(400)}End`;
    // Pi 0.73 takes minutes over one event of that size.
    project.model.script = (_request, response) => {
      const event = JSON.stringify({ choices: [{ index: 0, delta: { content: piece } }] });
      openStream(response).write(`data: ${event}\n\n`.repeat(400));
      return "End";
    };
    const run = await hostHere(
      project,
      `const workspaceHandle = await dsl.workspace("w", "HEAD");
      await dsl.sh({ workspaceHandle })\`seq 3000000\`;
      return (await agent("long", { workspaceHandle })).length;`,
    );
    expect(run.result).toBe(text.length);
    const texts = verifiedArtifacts(run).map((each) => each.text);
    const printed = `${numbers(3_000_000)
      .map((n) => n + 1)
      .join("\n")}\n`;
    const transcript = readFileSync(journalOf(run, "agent_end").at(-1).childTrace.path, "utf8");
    expect([transcript.includes(JSON.stringify(text)), texts.includes(printed)]).toEqual([true, true]);
    expect(project.valkey.keys()).toEqual([]);
  });
});
