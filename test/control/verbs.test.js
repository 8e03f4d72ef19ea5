// The CLI's verbs on a run that is live in another process: this one.
import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { CLI, cli, cliLoop, execute } from "../support/cli.js";
import { cleanUp } from "../support/enclosure.js";
import { pathIn } from "../support/layout.js";
import { fakeRunner, journalOf, runBody, workflow } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { until } from "../support/until.js";

const say = (host, role, content) =>
  host.emit({ type: "entry", entry: { type: "message", message: { role, content } } });

/** Each child tells its prompt, and works until it is aborted or the test gives its answer. */
async function working(body, { steers, ...options } = {}) {
  const live = { cwd: scratch(), children: [] };
  const stop = new AbortController();
  cleanUp(() => stop.abort());
  const runner = fakeRunner(
    ({ prompt }, signal, host) =>
      new Promise((answer) => {
        say(host, "user", prompt);
        live.children.push({ host, answer });
        signal.addEventListener("abort", () => answer({ error: "aborted" }));
      }),
  );
  const onStart = (controls) => Object.assign(live, { controls, runId: controls.runId });
  live.done = runBody(body, { cwd: live.cwd, runner: { ...runner, steers }, signal: stop.signal, onStart, ...options });
  await until(() => live.children.length > 0);
  const loop = cliLoop();
  live.cli = (...args) => loop(live.cwd, args);
  live.end = async () => {
    stop.abort();
    await loop.close();
    return live.done;
  };
  return live;
}

const REVIEWS = `const review = (file) => () => agent(file, { label: "review" }).catch(() => "lost");
  const files = ["a.ts", "b.ts"];
  return parallel(files.map(review), { keys: files });`;
const ONE_AT_A_TIME = { budget: { concurrency: 1 } };
const refused = (words) => ({ code: 2, stderr: expect.stringContaining(words) });

test("pause, set and unpause return once the run has applied them", async () => {
  const live = await working(REVIEWS, ONE_AT_A_TIME);
  const control = () => journalOf(live, "control").at(-1);
  expect((await live.cli("pause", "last")).stdout).toContain("is paused");
  expect(control().paused).toBe("by hand");
  expect(JSON.parse((await live.cli("set", "last", "--concurrency", "2", "--json")).stdout).ok).toBe(true);
  expect(control().concurrency).toBe(2);
  expect((await live.cli("set", "last", "--max-cost", "$5", "--max-time", "2m")).code).toBe(0);
  expect(await live.cli("set", "last")).toMatchObject(refused("Give a limit to set: --concurrency"));
  expect(await live.cli("set", "last", "--concurrency", "0")).toMatchObject(refused("whole number"));
  await live.cli("unpause", "last");
  expect(control().paused).toBeUndefined();
  await live.end();
  expect(await cli(live.cwd, "pause", "last")).toMatchObject(refused("is not running: it is cancelled"));
});

test("a call is an id, a label or label@key, and a name that is wrong gets the candidates", async () => {
  const live = await working(REVIEWS);
  const both = "call-0001 (review@a.ts), call-0002 (review@b.ts)";
  expect(await live.cli("skip", "last", "review")).toMatchObject(refused(`2 calls match "review": ${both}`));
  expect(await live.cli("retry", "last", "revue")).toMatchObject(refused(`no call "revue". Try: ${both}`));
  expect(await live.cli("steer", "last", "call-0001", "hi")).toMatchObject(refused("runner takes no messages"));
  expect((await live.cli("skip", "last", "review@a.ts")).stdout).toContain("call-0001 (review@a.ts) is skipped");
  expect(await live.cli("skip", "last", "call-0001")).toMatchObject(refused("has already ended"));
  expect((await live.cli("retry", "last", "review")).stdout).toContain("call-0002 (review@b.ts) starts again");
  (await until(() => live.children[2])).answer("second try");
  expect((await live.done).result).toEqual(["lost", "second try"]);
  expect((await live.cli("show", "last", "review@b.ts")).stdout).toContain("✓ call-0003 review b.ts");
  await live.end();
});

test("a retry for which no agent is left is refused, and one in the main checkout warns of the edits that stay", async () => {
  const live = await working(`return agent("a", { label: "only" });`, { budget: { totalAgents: 1 } });
  expect(await live.cli("retry", "last", "only")).toMatchObject(refused("set --max-agents"));
  await live.cli("set", "last", "--max-agents", "2");
  await live.cli("retry", "last", "only");
  (await until(() => live.children[1])).answer("second try");
  expect(await live.done).toMatchObject({
    result: "second try",
    warnings: [expect.stringContaining("on top of its old edits")],
  });
  await live.end();
});

test("a stop of a run that has ended names those that still run", async () => {
  const live = await working(`return agent("a");`);
  const { runId } = await runBody("return 1;", { cwd: live.cwd });
  expect((await cli(live.cwd, "stop", runId)).stderr).toContain(`Still running: ${live.runId}`);
  await live.end();
});

test("a runner gets each text once, a retried child gets them again, and one that is answering takes none", async () => {
  const live = await working(`return agent("a", { label: "only" });`, { steers: true });
  const { controls, children } = live;
  expect([controls.steer("only", "one"), controls.steer("only", " ")]).toEqual([true, false]);
  await live.cli("steer", "last", "only", "two", "words");
  expect(await children[0].host.steering(1)).toEqual(["two words"]);
  controls.retry("only");
  const { host } = await until(() => children[1]);
  expect([await host.steering(0, true), await host.steering(2, true)]).toEqual([["one", "two words"], []]);
  expect(await live.cli("steer", "last", "only", "late")).toMatchObject(refused("handing in its answer"));
  await live.end();
});

test("a child in its last allowed turn is not steered", async () => {
  const live = await working(`return agent("a", { maxTurns: 1 });`, { steers: true });
  expect(await live.cli("steer", "last", "call-0001", "more")).toMatchObject(refused("has no turn left"));
  await live.end();
});

test("show and --events follow a run to its end, and tell each thing once", async () => {
  const live = await working(`return agent("Read it", { label: "reader" });`);
  const [following, events] = [
    cli(live.cwd, "show", "last", "reader", "--follow"),
    cli(live.cwd, "status", "last", "--events"),
  ];
  let seen = "";
  following.child.stdout.on("data", (text) => {
    seen += text;
  });
  await until(() => seen.includes("Read it"));
  const [{ host, answer }] = live.children;
  say(host, "assistant", [{ type: "toolCall", name: "read", arguments: { path: "a.ts" } }]);
  await until(() => seen.includes("a.ts"));
  expect(JSON.parse((await live.cli("show", "last", "reader", "--json")).stdout)).toMatchObject({
    status: "running",
    said: [{ kind: "prompt" }, { kind: "tool", name: "read" }],
  });
  say(host, "assistant", "Fine\x1b[2J");
  answer("Fine");
  const run = await live.done;
  const whole = '▌prompt\n  Read it\n\n▌tool read\n  {"path":"a.ts"}\n\n▌answer\n  Fine\ufffd[2J\n\n✓ call-0001 reader';
  const followed = await following;
  expect({ ...followed, stdout: followed.stdout.slice(0, whole.length) }).toEqual({
    code: 0,
    stdout: whole,
    stderr: "",
  });
  expect((await live.cli("show", "last", "call-0001")).stdout).toBe((await following).stdout);
  const { code, stdout } = await events;
  expect([code, stdout.trim().split("\n").map(JSON.parse)]).toEqual([0, journalOf(run)]);
  await live.end();
});

test("show reads a call whose run seals its index just as that is opened", async () => {
  const run = await runBody(`return agent("Read it");`);
  writeFileSync(pathIn(run, "growingIndex"), "");
  const sealing = `import fs from "node:fs"; import { syncBuiltinESMExports } from "node:module";
    const { open } = fs.promises;
    fs.promises.open = (path, ...rest) => {
      if (path === ${JSON.stringify(pathIn(run, "growingIndex"))}) fs.rmSync(path);
      return open(path, ...rest);
    };
    syncBuiltinESMExports();`;
  const preload = ["--import", `data:text/javascript,${encodeURIComponent(sealing)}`];
  const shown = await execute(run.cwd, process.execPath, [...preload, CLI, "show", "last", "call-0001"]);
  expect(shown).toMatchObject({ code: 0, stdout: expect.stringContaining("▌answer") });
});

test("a command that is written in two parts is taken once it is whole", async () => {
  const live = await working(`return agent("a");`);
  appendFileSync(pathIn(live, "inbox"), '{"id":"a","command":{"name":"pause"}}\n{"id":"b","comm');
  await until(() => journalOf(live, "command").length === 1);
  appendFileSync(pathIn(live, "inbox"), 'and":{"name":"unpause"}}\n');
  await until(() => journalOf(live, "command").length === 2);
  expect(journalOf(live, "command").map(({ commandId }) => commandId)).toEqual(["a", "b"]);
  await live.end();
});

test("status can give every run, and every call", async () => {
  const { cwd, runId } = await runBody(`for (let n = 0; n < 25; n++) await agent("c" + n);`);
  for (let n = 0; n < 20; n++) await runBody("return 1;", { cwd });
  const loop = cliLoop();
  const status = async (...args) => (await loop(cwd, ["status", ...args])).stdout;
  const [some, all] = [JSON.parse(await status("--json")), JSON.parse(await status("--json", "--all"))];
  expect([some.runs.length, some.more, all.runs.length, all.more]).toEqual([20, true, 21, undefined]);
  expect(await status()).toContain("status --all");
  expect(await status(runId)).toContain(`status ${runId} --all`);
  expect((await status(runId, "--all")).match(/^✓ call-\d+/gm)).toHaveLength(25);
  expect(JSON.parse(await status(runId, "--json")).calls).toHaveLength(25);
  await loop.close();
});

test("cost counts each paid attempt once, a crashed run's too, and says what has no price", async () => {
  const cwd = scratch({ "child.mjs": workflow(`return agent("2", { label: "inner" });`) });
  const answer = ({ prompt }, _signal, host) => {
    const usage = { input: 60, output: 40, totalTokens: 100, costTotal: Number(prompt) || undefined };
    host.emit({ type: "turn", usage, tools: ["read"] });
    return { text: "ok", model: usage.costTotal ? "p/priced" : "p/local" };
  };
  const body = `await agent("1", { label: "outer" }); await agent("free", { label: "outer" });
    return dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "k", keys: ["k"] });`;
  const first = await runBody(body, { cwd, answer });
  expect((await runBody(body, { cwd, answer, resumeFromRunId: first.runId })).totals.replayed).toBe(3);
  await runBody(body, { cwd, answer, resumeFromRunId: first.runId, redo: ["inner"] });
  await runBody(`return agent("8");`, { cwd, answer, rehearse: true });
  const crashed = await runBody("return 1;", { cwd });
  rmSync(pathIn(crashed, "result"));
  const turn = (costTotal) => ({ kind: "agent_turn", usage: { totalTokens: 100, costTotal } });
  for (const line of [{ kind: "agent_start", label: "cut", model: "p/priced" }, turn(3), turn(6)])
    appendFileSync(
      pathIn(crashed, "journal"),
      `${JSON.stringify({ ...line, callId: "call-0001", ts: "2020-01-01T00:00:00Z" })}\n`,
    );

  for (const part of ["resumes", "savedChildren"]) writeFileSync(pathIn(first, part, ".DS_Store"), "");

  const loop = cliLoop();
  expect(JSON.parse((await loop(cwd, ["cost", "--json"])).stdout).unreadable).toEqual([]);
  const rows = async (...args) =>
    JSON.parse((await loop(cwd, ["cost", "--json", ...args])).stdout).rows.map(Object.values);
  expect(await rows()).toEqual([["test.workflow.mjs", 3, 5, 500, 11, 100]]);
  expect(await rows("--by", "model")).toEqual([
    ["p/priced", 3, 4, 400, 11, 0],
    ["p/local", 1, 1, 100, 0, 100],
  ]);
  expect(await rows("--by", "label")).toEqual([
    ["cut", 1, 1, 100, 6, 0],
    ["inner", 2, 2, 200, 4, 0],
    ["outer", 1, 2, 200, 1, 100],
  ]);
  expect((await loop(cwd, ["cost", "--since", "7d"])).stdout).toMatch(
    /total .* \$5\.00, and 100 tokens at an unknown price/,
  );
  expect(await loop(cwd, ["cost", "--since", "7"])).toMatchObject(refused("give a time with its unit"));
  await loop.close();
});
