import { once } from "node:events";
import { appendFileSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import { runStatus } from "pi-workflow-host";
import { expect, test } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { pathIn } from "../support/layout.js";
import { journalOf, readLines, storedResult, workflow } from "../support/library.js";
import { exchange, hangUp, piProject, until } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";

const GATE = `export default (pi) => {
  pi.registerFlag("why", { type: "string" });
  pi.on("tool_call", ({ input }) => ({ block: input.command === "echo ran", reason: pi.getFlag("why") }));
};`;
const MODELS = [
  { id: "m" },
  { id: "other", reasoning: true, cost: { input: 1e6, output: 0, cacheRead: 0, cacheWrite: 0 } },
];
const SAME = ["--no-extensions", "-e", "./gate.ts", "--why", "gated", "--model", "mock/other", "--thinking", "high"];

const told = (pattern) => (events) => events.find(({ message }) => pattern.test(message))?.message.match(pattern);

test("a run that is detached keeps its model, gates, consent and what is left of its budget", async () => {
  // Each turn costs $10.
  const body = `await dsl.sh\`true\`; await agent("first"); await agent("tool"); return agent("never");`;
  let waits = true;
  const script = ({ prompt, turn }) => {
    if (prompt !== "tool" || turn > 0) return "ok";
    return waits ? undefined : { calls: [["bash", { command: "echo ran" }]] };
  };
  const project = await piProject({ files: { "w.mjs": workflow(body), "gate.ts": GATE }, script, models: MODELS });
  const { requests } = project.model;
  const pi = project.rpc(SAME);
  pi.prompt("/workflows run w.mjs --trust --max-cost 30");
  await until(() => requests.length === 2);
  pi.send({ type: "set_model", provider: "mock", modelId: "m" });
  await until(() => pi.events.some(({ command }) => command === "set_model"));
  waits = false;
  const [, runId] = await exchange(pi, "/workflows detach", told(/carries on as run ([\w-]+)/));
  await hangUp(pi);
  const { stdout } = await project.cli(["status", runId, "--follow", "--json"]);
  expect(storedResult(JSON.parse(stdout))).toMatchObject({ stoppedBy: "costUsd", budget: { costUsd: 30 } });
  expect(requests.map(({ prompt }) => prompt)).toEqual(["first", "tool", "tool", "tool"]);
  expect(requests[3]).toMatchObject({ model: "other", body: { reasoning_effort: "high" }, toolResults: ["gated"] });
});

test("a run carries on paused and under its old id too, and a changed script or a lost gate is refused", async () => {
  const files = { "w.mjs": workflow(`return agent("a");`), "gate.ts": GATE };
  const project = await piProject({ files, script: () => undefined });
  const { cwd, model } = project;
  const pi = project.rpc(["-e", "./gate.ts"]);
  const start = async (line) => {
    const before = model.requests.length;
    pi.prompt(`/workflows ${line}`);
    await until(() => model.requests.length > before);
    return pi.receipts.findLast(({ eventKind }) => eventKind === "workflow_start").runId;
  };

  const oldId = await start("run w.mjs");
  const inbox = pathIn({ cwd, runId: oldId }, "inbox");
  appendFileSync(inbox, `${JSON.stringify({ id: "a", command: { name: "pause" } })}\n`);
  await until(() => journalOf({ cwd, runId: oldId }, "command").length > 0);
  const [, runId] = await exchange(pi, `/workflows detach ${oldId}`, told(/as run ([\w-]+).*\nIt is still paused/));
  await until(() => pi.events.some(({ widgetLines }) => /paused: by hand.*1 queued/.test(widgetLines)));
  await exchange(pi, `/workflows stop ${oldId}`, told(new RegExp(runId.slice(-4))));
  await until(() => runStatus(runId, cwd) === "cancelled");

  const stays = await start("resume last");
  writeFiles(cwd, { "w.mjs": workflow(`return agent("b");`) });
  await exchange(pi, "/workflows detach", told(/cannot carry on. Its script has changed.*\n.*\/workflows resume/));
  expect(await cli(cwd, "status", stays, "--follow")).toMatchObject({ code: 130 });
  expect(await cliJson(cwd, "stop", stays)).toMatchObject({ outcome: "already_settled" });

  rmSync(join(cwd, "gate.ts"));
  pi.prompt("/workflows run w.mjs --detach");
  const { content } = await until(() => pi.receipts.find(({ eventKind }) => eventKind === "workflow_rejected"));
  expect(content).toContain("gate.ts");
  await hangUp(pi);
  expect(model.requests).toHaveLength(2);
});

test("those who follow a run or a call go with it when it moves, and the model gets its result", async () => {
  // The unlabelled calls get other ids after the move: one that goes on, and one that was queued.
  const body = `const calls = ["long", "quick", "second", "queued"].map((prompt) => agent(prompt));
    return (await Promise.all(calls)).join();`;
  let moved = false;
  const launch = { scriptPath: "w.mjs", background: true, budget: { concurrency: 2 } };
  const script = ({ prompt, turn, userTexts, toolResults }) => {
    const [, runId] = userTexts.at(-1).match(/^result of (.+)/) ?? [];
    if (runId && toolResults.length === 1) return { calls: [["workflow", { action: "result", runId }]] };
    if (prompt === "go") return turn === 0 ? { calls: [["workflow", launch]] } : "started";
    if (prompt === "long" && turn === 0) return { calls: [["bash", { command: "echo once" }]] };
    return prompt === "quick" || moved ? `re: ${prompt}` : undefined;
  };
  const project = await piProject({ files: { "w.mjs": workflow(body) }, script });
  const { cwd, model } = project;
  const pi = project.rpc();
  const asked = (name) => model.requests.filter(({ prompt }) => prompt === name).length;
  await exchange(pi, "go", () => asked("long") === 2 && asked("second") === 1 && asked("go") === 2);
  const oldId = (await cliJson(cwd, "status", "last")).runId;
  const attached = async (stream, ...args) => {
    const follower = cli(cwd, ...args);
    await once(follower.child[stream], "data");
    return [follower];
  };
  const [status] = await attached("stderr", "status", oldId, "--follow", "--json");
  const [long] = await attached("stdout", "show", oldId, "call-0001", "--follow");
  await exchange(pi, `/workflows show ${oldId} call-0003 --follow`, told(/▌prompt/));
  await exchange(pi, `/workflows status ${oldId} --events`, told(/"kind":"agent_start"/));
  moved = true;
  const [, runId] = await exchange(pi, "/workflows detach", told(/carries on as run ([\w-]+), in/));

  const { code, stdout, stderr } = await status;
  expect([code, JSON.parse(stdout)]).toMatchObject([0, { runId, status: "completed" }]);
  expect(stderr).toContain(`carries on as run ${runId}`);
  const shown = (await long).stdout;
  expect(shown.match(/▌prompt|echo once|re: \w+|^[✓⊘]/gm)).toEqual(["▌prompt", "echo once", "re: long", "✓"]);
  expect((await cli(cwd, "show", oldId, "call-0004", "--follow")).stdout).toMatch(/re: queued\s+✓/);
  expect(await cli(cwd, "result", oldId)).toMatchObject({
    code: 0,
    stdout: "re: long,re: quick,re: second,re: queued\n",
  });
  const events = await cli(cwd, "status", oldId, "--events");
  const ends = events.stdout.split("\n").filter((line) => line.includes('"run_end"'));
  expect([events.code, ...ends.map((line) => JSON.parse(line).runId)]).toEqual([0, oldId, runId]);
  const lastLine = events.stdout.trim().split("\n").at(-1);
  await until(() => pi.events.some(({ method, message }) => method === "notify" && message.includes(lastLine)));
  const { receipts } = await project.headless(`/workflows status ${oldId} --events`);
  expect(receipts.map((receipt) => `${receipt.content}\n`).join("")).toBe(events.stdout);

  const { content } = await until(() => pi.receipts.find(({ eventKind }) => eventKind === "workflow_background_end"));
  expect(content).toMatch(RegExp(`workflow ${runId} · completed.*re: long,re: quick`, "s"));

  // The result has started a turn, during which Pi would refuse a prompt.
  await until(() => pi.events.filter(({ type }) => type === "agent_end").length === 2);
  // A call's answer and its last line may come apart.
  await until(() => told(/re: second/)(pi.events) && told(/^✓ call-/m)(pi.events));
  await exchange(pi, `/workflows result ${oldId}`, told(/re: long,re: quick/));
  const { toolResults } = await exchange(pi, `result of ${oldId}`, () =>
    model.requests.find((request) => request.toolResults.length === 2),
  );
  expect(toolResults.at(-1)).toMatch(RegExp(`^workflow ${runId} · completed.*re: long,re: quick`, "s"));
  await hangUp(pi);
});

test("run --detach returns with the run's id, and the run outlives Pi", async () => {
  let answer;
  const script = () => new Promise((resolve) => (answer = resolve));
  const project = await piProject({ files: { "w.mjs": workflow(`return agent("a");`) }, script });
  const { code, receipts } = await project.headless("/workflows run w.mjs --detach");
  const [{ eventKind, runId, content }] = receipts;
  expect([code, eventKind]).toEqual([0, "workflow_detached"]);
  expect(content).toContain("stops past: $25.00");
  (await until(() => answer))("late");
  expect(await project.cli(["status", runId, "--follow"])).toMatchObject({ code: 0 });
});

test("a model's own budget does not lift the ceiling, and a subscription does not reach it", async () => {
  const cost = { input: 1e6, output: 0, cacheRead: 0, cacheWrite: 0 };
  const login = { type: "oauth", access: "mock", refresh: "mock", expires: Date.now() + 86_400_000 };
  const project = await piProject({
    files: { "w.mjs": workflow(`for (let n = 0; n < 5; n++) await agent("a", { model: input }); return 1;`) },
    home: { ".pi/agent/auth.json": { anthropic: login } },
    script: ({ prompt, turn }) => {
      const launch = { scriptPath: "w.mjs", input: "mock/m", budget: { costUsd: 1000 } };
      return prompt === "go" && turn === 0 ? { calls: [["workflow", launch]] } : "ok";
    },
  });
  const { url, origin, requests } = project.model;
  const providers = {
    mock: { baseUrl: url, api: "openai-completions", apiKey: "mock", models: [{ id: "m", cost }] },
    anthropic: { baseUrl: origin, modelOverrides: { "claude-haiku-4-5": { cost } } },
  };
  writeFiles(project.home, { ".pi/agent/models.json": { providers } });
  const { end } = await project.headless(["go", "/workflows run w.mjs anthropic/claude-haiku-4-5"]);
  expect(requests.find(({ turn }) => turn > 0).toolResults[0]).toContain("passed $25.00, the ceiling");
  expect(storedResult(end)).toMatchObject({ ok: true, totals: { usage: { costTotal: 50 } } });
});

/** Each command runs by itself, so the lines come in any order. */
async function eventsIn(cwd) {
  const read = () => (existsSync(join(cwd, "events")) ? readLines(join(cwd, "events")) : []);
  await until(() => read().some(({ event }) => event === "end"));
  return read().toSorted((a, b) => a.ts.localeCompare(b.ts));
}

test("a run that moves lets its command end, and keeps its steer, its answers and its notifier, which hears of one end", async () => {
  const body = `const first = await dsl.ask("First?", { label: "first" });
    const work = [() => agent(first, { label: "a" }), () => dsl.sh\`echo 1 >> ran; until [ -e go ]; do sleep 0.1; done\`,
      () => dsl.sh({ repeatable: true })\`until [ -e end ]; do sleep 0.1; done\`];
    return (await parallel([() => dsl.ask("Second?"), ...work]))[0];`;
  let waits = true;
  const script = ({ turn }) => (turn === 0 ? { calls: [["bash", { command: "true" }]] } : waits ? undefined : "ok");
  const project = await piProject({ files: { "w.mjs": workflow(body) }, script, models: MODELS });
  const { cwd, model } = project;
  const pi = project.rpc(["--model", "mock/other"]);
  const launch = `/workflows run w.mjs --trust --max-cost none --notify "cat >> events"`;
  await exchange(pi, launch, (events) => events.find(({ method }) => method === "input"));
  await exchange(pi, "/workflows continue last --answer one", told(/Answered/));
  await until(() => model.requests.length === 2 && existsSync(join(cwd, "ran")));
  await exchange(pi, "/workflows steer last a Mind the gap.", told(/gets the text/));
  waits = false;
  const oldId = pi.receipts[0].runId;
  const moved = exchange(pi, "/workflows detach", told(/carries on as run ([\w-]+).*\nfollow/));
  await until(() => journalOf({ cwd, runId: oldId }, "control").length > 0);
  writeFiles(cwd, { go: "" });
  const [, runId] = await moved;
  await hangUp(pi);
  await until(async () => (await project.cli(["status", runId])).stdout.includes("Second?"));
  expect((await project.cli(["continue", oldId, "--answer", "two"])).code).toBe(0);
  writeFiles(cwd, { end: "" });
  const events = (await eventsIn(cwd)).filter(({ event }) => event !== "question");
  expect(events).toMatchObject([
    { event: "start", runId: oldId },
    { event: "start", runId, follows: oldId },
    { event: "end", runId, status: "completed", summary: "two" },
  ]);
  expect([model.requests.length, readLines(join(cwd, "ran"))]).toEqual([3, [1]]);
  expect(JSON.stringify(model.requests[2].body).match(/Mind the gap/g)).toHaveLength(1);
  expect(JSON.parse((await project.cli(["cost", "--json"])).stdout).total.costUsd).toBe(20);
  const { stdout } = await project.cli(["status", oldId]);
  expect(stdout).toContain(`status ${runId}`);
  expect(stdout).not.toMatch(new RegExp(`(resume|continue) ${oldId}`));
});

test("a stop during the move holds, and the notifier then hears of the end", async () => {
  const slow = `import { existsSync, writeFileSync } from "node:fs";
    export default async () => {
      if (!process.argv.includes("-p")) return;
      writeFileSync("moving", "");
      while (!existsSync("go")) await new Promise((resolve) => setTimeout(resolve, 20));
    };`;
  const files = { "w.mjs": workflow(`return agent("a");`), "slow.ts": slow };
  const project = await piProject({ files, script: () => undefined });
  const { cwd, model } = project;
  const pi = project.rpc(["-e", "./slow.ts"]);
  await exchange(pi, `/workflows run w.mjs --notify "cat >> events"`, () => model.requests.length > 0);
  const moved = exchange(pi, "/workflows detach", told(/carries on|cannot carry on.*/));
  await until(() => existsSync(join(cwd, "moving")));
  await exchange(pi, "/workflows stop", (events) => events.find(({ method }) => method === "notify"));
  writeFiles(cwd, { go: "" });
  expect((await moved)[0]).toContain("It was told to stop");
  expect(await eventsIn(cwd)).toMatchObject([{ event: "start" }, { event: "end", status: "cancelled" }]);
  await hangUp(pi);
  expect(model.requests).toHaveLength(1);
});

test("a run that a session starts detached can hand off, and a dialog answers a run of another process", async () => {
  const files = {
    "hand.mjs": workflow(`dsl.awaitOperator({ reason: "Look" }); return 1;`),
    "w.mjs": workflow(
      `return (await parallel([() => dsl.ask("Colour?").then((it) => agent(it)), () => agent("slow")]))[0];`,
    ),
  };
  const project = await piProject({ files, script: () => undefined });
  const { cwd, model } = project;
  const pi = project.rpc();
  const detached = async (name) => {
    const before = pi.receipts.length;
    return (await exchange(pi, `/workflows run ${name} --detach`, () => pi.receipts[before])).runId;
  };
  expect((await project.cli(["status", await detached("hand.mjs"), "--follow"])).code).toBe(3);

  const runId = await detached("w.mjs");
  await until(() => journalOf({ cwd, runId }, "question").length > 0);
  const dialog = () =>
    exchange(pi, `/workflows continue ${runId}`, (all) => all.find(({ method }) => method === "input"));
  pi.send({ type: "extension_ui_response", id: (await dialog()).id, cancelled: true });
  await until(() => pi.receipts.some(({ content }) => content.includes("stays open")));
  pi.send({ type: "extension_ui_response", id: (await dialog()).id, value: "red" });
  await until(() => model.requests.some(({ prompt }) => prompt === "red"));
  await project.cli(["stop", runId]);
  await until(() => runStatus(runId, cwd) === "cancelled");
  await hangUp(pi);
});

test("a Pi that quits lets a command end before its run moves", async () => {
  const body = `await dsl.sh\`echo 1 >> ran; until [ -e go ]; do sleep 0.1; done\`; return agent("a");`;
  const home = { ".locus-pi/settings.json": { carryOn: "always" } };
  const project = await piProject({ files: { "w.mjs": workflow(body) }, home, script: () => "ok" });
  const { cwd } = project;
  const pi = project.rpc();
  await exchange(pi, `/workflows run w.mjs --trust --notify "cat >> events"`, () => existsSync(join(cwd, "ran")));
  const { runId } = await until(() => pi.receipts[0]);
  pi.child.stdin.end();
  await until(() => journalOf({ cwd, runId }, "control").length > 0);
  writeFiles(cwd, { go: "" });
  await pi;
  expect((await eventsIn(cwd)).at(-1)).toMatchObject({ follows: runId, status: "completed" });
  expect(readLines(join(cwd, "ran"))).toEqual([1]);
});

test("a run whose command outlasts the wait stays where it is, and goes on", async () => {
  const body = `await dsl.sh\`touch ran; until [ -e go ]; do sleep 0.1; done\`; return agent("a");`;
  const project = await piProject({ files: { "w.mjs": workflow(body) }, script: () => "ok" });
  const pi = project.rpc();
  await exchange(pi, "/workflows run w.mjs --trust", () => existsSync(join(project.cwd, "ran")));
  await exchange(pi, "/workflows detach", told(/would cut short `touch ran.*has ended\.$/));
  writeFiles(project.cwd, { go: "" });
  await until(() => pi.receipts.some(({ workflowStatus }) => workflowStatus === "completed"));
  await hangUp(pi);
});
