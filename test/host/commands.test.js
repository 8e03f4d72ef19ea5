// Commands and questions: the one path of each, and what the journal says of them.
import { appendFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { pathIn } from "../support/layout.js";
import { journalOf, runBody, untilAborted } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { until } from "../support/until.js";

/** Starts a run whose first child works until it is aborted, and waits for that child. */
async function working(options) {
  const live = { cwd: scratch(), lines: [] };
  live.done = runBody(`return agent("a").catch((error) => error.message);`, {
    cwd: live.cwd,
    onStart: (controls) => Object.assign(live, { controls, runId: controls.runId }),
    onLine: (line) => live.lines.push(line),
    answer(request, signal) {
      live.atWork = true;
      return request.callId === "call-0001" ? untilAborted(request, signal) : "second";
    },
    ...options,
  });
  await until(() => live.atWork);
  live.post = (id, command) => appendFileSync(pathIn(live, "inbox"), `${JSON.stringify({ id, command })}\n`);
  return live;
}

const acknowledged = (run) =>
  journalOf(run, "command").map(({ command, commandId, applied }) => [command.name, commandId, applied]);

test("each of the library's controls is acknowledged in the journal, with whether it had any effect", async () => {
  const { controls, done } = await working();
  controls.pause();
  controls.setConcurrency(2);
  controls.goOn();
  expect([controls.skip("call-0009"), controls.retry("call-0001")]).toEqual([false, true]);
  const run = await done;
  expect(run.result).toBe("second");
  expect(acknowledged(run).map(([name, , applied]) => [name, applied])).toEqual([
    ["pause", true],
    ["set", true],
    ["unpause", true],
    ["skip", false],
    ["retry", true],
  ]);
});

test("the same commands reach a run through its inbox, once each and in order", async () => {
  const { post, lines, done } = await working();
  post("a", { name: "pause" });
  await until(() => lines.some(({ commandId }) => commandId === "a"));
  post("b", { name: "set", budget: { concurrency: 2 } });
  post("c", { name: "unpause" });
  post("d", { name: "skip", callId: "call-0001" });
  const run = await done;
  expect(run.result).toMatch(/operator skipped/);
  expect(acknowledged(run)).toEqual(["pause", "set", "unpause", "skip"].map((name, n) => [name, "abcd"[n], true]));
  expect(journalOf(run, "control").map(({ paused, concurrency }) => [paused, concurrency])).toEqual([
    ["by hand", 4],
    ["by hand", 2],
    [undefined, 2],
  ]);
});

test("a line of the inbox that is no command is passed over", async () => {
  const live = await working();
  appendFileSync(pathIn(live, "inbox"), '{"id":"torn","comm\n');
  live.post("zero", { name: "set", budget: { concurrency: 0 } });
  live.post("newer", { name: "dance" });
  live.post("stop", { name: "stop", reason: "operator_stop" });
  const run = await live.done;
  expect([run.disposition.reason, acknowledged(run)]).toEqual(["operator_stop", [["stop", "stop", true]]]);
});

test("only a run's owner can write to its inbox", async () => {
  const stop = new AbortController();
  const live = await working({ signal: stop.signal });
  const modes = ["inbox", "runtime"].map((part) => statSync(pathIn(live, part)).mode & 0o777);
  stop.abort();
  expect([modes, acknowledged(await live.done)]).toEqual([[0o600, 0o700], [["stop", undefined, true]]]);
});

const WHY = { id: "why", question: "Why?", options: [] };
const asking = async (_request, _signal, host) => (await host.ask([WHY], "tool-call"))[0].status;
const questions = (run) => journalOf(run).filter(({ kind }) => kind.startsWith("question"));

test.for(["answered", "declined"])("a child's question is open in the journal until it is %s", async (status) => {
  const lines = [];
  let whileOpen;
  const operator = {
    async ask([{ id, question }]) {
      whileOpen = lines.at(-1);
      return [{ id, question, status }];
    },
  };
  const run = await runBody(`return agent("a", { ask: true });`, {
    operator,
    noOperator: false,
    answer: asking,
    onLine: (line) => lines.push(line),
  });
  expect([run.result, whileOpen]).toMatchObject([
    status,
    { kind: "question", about: "call", callId: "call-0001", questions: [WHY] },
  ]);
  expect(questions(run)[1]).toMatchObject({ kind: "question_end", questionId: whileOpen.questionId, status });
});

test("a question that a stop takes down is withdrawn", async () => {
  const stop = new AbortController();
  const operator = {
    async ask() {
      stop.abort();
      return [];
    },
  };
  const run = await runBody(`return agent("a", { ask: true });`, {
    operator,
    noOperator: false,
    answer: asking,
    signal: stop.signal,
  });
  expect(questions(run)).toMatchObject([{ about: "call" }, { status: "withdrawn" }]);
});

test("a hold is a question, and declining it is a stop", async () => {
  const cwd = scratch({ ".locus-pi/settings.json": { holds: { agents: 1 } } });
  const operator = { ask: async ([{ id, question }]) => [{ id, question, status: "declined" }] };
  const run = await runBody(`await agent("a"); return agent("b");`, { cwd, operator });
  expect(questions(run)).toMatchObject([{ about: "hold" }, { status: "declined" }]);
  expect(journalOf(run, "command")).toMatchObject([{ command: { name: "stop", reason: "operator_stop" } }]);
});

test("a handoff's questions stay open in the journal, in the form of any other", async () => {
  const run = await runBody(
    `const continuationArtifactRefs = [dsl.publishArtifact("plan", "text")];
    const questions = [{ id: "go", kind: "select", prompt: "Go?", options: [{ label: "no" }, { label: "yes" }], recommended: "yes" }];
    dsl.awaitOperator({ reason: "ask", operatorHandoff: { title: "Ask", questions, continuationArtifactRefs } });
    return 1;`,
    { noOperator: false },
  );
  const asked = { id: "go", question: "Go?", options: ["no", "yes"], recommended: 1, closed: true };
  expect(questions(run)).toMatchObject([{ kind: "question", about: "handoff", questions: [asked] }]);
});
