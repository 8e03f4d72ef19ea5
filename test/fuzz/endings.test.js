// Every way out of a run, with work of every kind in flight and children that take their time to answer and to stop.
import { setTimeout as sleep } from "node:timers/promises";
import fc from "fast-check";
import { runWorkflow, statusOf } from "pi-workflow-host";
import { expect, test } from "vitest";
import { initRepository } from "../support/git.js";
import { fakeRunner, journalOf, storedResult, verifiedArtifacts, workflow } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { cases } from "./support.js";

const SCHEMA = `{ type: "object", properties: { n: { type: "number" } } }`;
const AMPLE = { totalAgents: 1000, totalTokens: 1000, runtimeMs: 600_000 };
const USAGE = { input: 2, output: 1, totalTokens: 3 };

/** Each gives a promise. Every prompt is used once, and is also its call's label. */
const WORK = {
  call: (id) => `ask("${id}")`,
  chain: (id) => `ask("${id}a").then(() => ask("${id}b"))`,
  schema: (id) => `ask("${id}", { schema: ${SCHEMA} })`,
  backOff: (id) => `ask("${id} busy")`,
  group: (id) => `parallel(["a", "b", "c"].map((x) => () => ask("${id}" + x)))`,
  pipeline: (id) => `pipeline(["a", "b"], (x) => ask("${id}" + x).then(() => x), (x) => ask("${id}2" + x))`,
  timer: (id) => `new Promise((done) => setTimeout(done, 15)).then(() => ask("${id}"))`,
  worktree: (id, claude) => `ask("${id}", ${claude ? `{ isolation: "worktree" }` : `{ workspaceMode: "worktree" }`})`,
  saved: (id, claude) =>
    claude
      ? `workflow({ scriptPath: "child.mjs" }, "${id}")`
      : `dsl.invokeWorkflow({ scriptPath: "child.mjs", input: "${id}", key: "${id}", keys })`,
  workspace: (id, claude) =>
    claude
      ? WORK.call(id)
      : `dsl.workspace("${id}", "HEAD").then((workspaceHandle) => ask("${id}", { workspaceHandle }))`,
  publish: (id, claude) =>
    claude ? WORK.call(id) : `ask("${id}").then((text) => dsl.publishArtifact("${id}.md", text))`,
};

const ASK = "const ask = (label, options) => agent(label, { label, ...options });";
const CHILD = workflow(`${ASK} await Promise.race([ask(input + "x"), ask(input + "y")]); return ask(input + "z");`);

const ENDINGS = {
  return: { last: `return "done";`, status: "completed" },
  throw: { last: `throw new Error("planned");`, status: "failed" },
  operator: { last: `dsl.awaitOperator({ reason: "why" }); return "done";`, status: "awaiting_operator" },
};

const STEERING = {
  pause({ pause, goOn }) {
    pause();
    setTimeout(goOn, 50);
  },
  retry: ({ retry }, callId) => retry(callId),
  narrow: ({ setConcurrency }) => setConcurrency(1),
};

const kind = fc.constantFrom(...Object.keys(WORK));
const delays = (...ms) => fc.array(fc.constantFrom(...ms), { minLength: 5, maxLength: 5 });
const sometimes = (arbitrary) => fc.oneof(fc.constant(undefined), fc.constant(undefined), arbitrary);
const interferences = fc.record({
  stopAt: sometimes(fc.integer({ min: 3, max: 30 })),
  steerAt: fc.integer({ min: 3, max: 30 }),
  steer: fc.constantFrom(...Object.keys(STEERING)),
  late: fc.boolean(),
});
const plans = fc.record({
  form: fc.constantFrom("module", "module", "module", "claude", "claude", "full access"),
  steps: fc.array(fc.tuple(fc.constantFrom("await", "leave", "race"), kind, kind), { minLength: 1, maxLength: 4 }),
  ending: fc.constantFrom("return", "return", "throw", "operator"),
  concurrency: fc.integer({ min: 1, max: 5 }),
  answerMs: delays(0, 0, 2, 10, 40, 120),
  abortMs: delays(0, 5, 60, 150),
  limit: sometimes(fc.constantFrom({ totalAgents: 2 }, { totalAgents: 5 }, { totalTokens: 7 }, { runtimeMs: 150 })),
  first: interferences,
  second: interferences,
});

function sourceOf({ form, steps, ending }) {
  const claude = form === "claude";
  const lines = steps.map(([use, ...kinds], n) => {
    const [a, b] = kinds.map((name, side) => WORK[name](`s${n}${"lr"[side]}`, claude));
    return { await: `await ${a};`, leave: `${a}.catch(() => {});`, race: `await Promise.race([${a}, ${b}]);` }[use];
  });
  const keys = JSON.stringify(steps.flatMap((_, n) => [`s${n}l`, `s${n}r`]));
  const body = [ASK, `const keys = ${keys};`, ...lines, ENDINGS[ending].last].join("\n");
  if (claude) return `export const meta = { name: "test", description: "Ends" };\n${body}`;
  return workflow(body) + (form === "full access" ? `import "node:os";` : "");
}

function slowRunner({ answerMs, abortMs }) {
  let started = 0;
  const runner = fakeRunner(async ({ label, shape }, signal, host) => {
    const n = started++ % answerMs.length;
    if (label.endsWith("busy")) await host.onFault({ message: "overloaded", status: 503, retryAfterMs: answerMs[n] });
    await sleep(answerMs[n], undefined, { signal }).catch(() => {});
    if (signal.aborted) return sleep(abortMs[n], { error: "aborted" });
    runner.turns++;
    host.emit({ type: "turn", usage: USAGE, tools: [] });
    if (shape) await host.submit({ calls: [{ value: { n: 1 } }] });
    return `re: ${label}`;
  });
  return Object.assign(runner, { turns: 0 });
}

function checkEvidence(run, runner, { steps }) {
  const status = statusOf(run);
  const journal = journalOf(run);
  const of = (wanted) => journal.filter((line) => line.kind === wanted);
  const ids = (lines) => lines.map(({ callId }) => callId).sort();
  const ended = (how) =>
    of("agent_end").filter((line) => line.status === how && !line.retried && !line.unawaited).length;
  expect(run).toMatchObject(storedResult(run));
  expect(run.finalizationErrors).toBeUndefined();
  expect(of("run_end")).toEqual([{ ...journal.at(-1), status }]);
  expect(ids(of("agent_end").filter(({ replayed }) => !replayed))).toEqual(ids(of("agent_queued")));
  expect(run.totals).toMatchObject({ queued: 0, running: 0, waiting: 0 });
  // Only work that was left without a race is lost.
  const left = steps.some(([use]) => use === "leave");
  expect(run.totals.lost).toBe(left ? journal.filter(({ unawaited }) => unawaited).length : 0);
  expect(run.totals.fresh).toBeGreaterThanOrEqual(runner.prompts.length);
  expect(run.totals).toMatchObject({ completed: ended("completed"), cancelled: ended("cancelled") });
  expect(run.totals.usage.totalTokens).toBe(runner.turns * USAGE.totalTokens);
  expect(run.totals.peakConcurrency).toBeLessThanOrEqual(journal[0].run.concurrency);
  expect(runner.running).toBe(0);
  const children = (run.childRuns ?? []).filter(({ runDir }) => runDir);
  for (const child of children) {
    expect(statusOf(storedResult(child))).toBe(child.status);
    expect(storedResult(child).totals).toMatchObject({ queued: 0, running: 0, waiting: 0 });
  }
  const answers = [run, ...children].flatMap(verifiedArtifacts).filter((artifact) => artifact.kind === "answer");
  expect(answers.length).toBeGreaterThanOrEqual(run.totals.completed);
}

/** Runs or resumes, and interferes at given lines of the journal: at once, or a moment later. */
async function attempt(request, plan, { stopAt, steerAt, steer, late }) {
  const runner = slowRunner(plan);
  const stop = new AbortController();
  const soon = (act) => (late ? setImmediate(act) : act());
  let controls;
  let lines = 0;
  let callId;
  let over = false;
  const run = await runWorkflow({
    ...request,
    runner,
    signal: stop.signal,
    onStart: (given) => {
      controls = given;
    },
    onLine(line) {
      over = line.kind === "run_end";
      callId = line.callId ?? callId;
      if (++lines === stopAt) soon(() => over || stop.abort());
      if (lines === steerAt && controls) soon(() => STEERING[steer](controls, callId));
    },
  });
  const cutShort = stop.signal.aborted ? "cancelled" : run.stoppedBy && "failed";
  expect(statusOf(run), run.error).toBe(cutShort ?? ENDINGS[plan.ending].status);
  if (run.stoppedBy) expect(request.budget[run.stoppedBy]).toBeLessThan(AMPLE[run.stoppedBy]);
  if (!cutShort) expect(run.error ?? run.result).toBe(plan.ending === "throw" ? "planned" : "done");
  checkEvidence(run, runner, plan);
  return run;
}

async function play(given) {
  const { form, steps, concurrency, limit, first, second } = given;
  const plan = form === "claude" && given.ending === "operator" ? { ...given, ending: "return" } : given;
  const uses = (...names) => steps.flat().some((name) => names.includes(name));
  const target = form === "claude" ? "main.js" : "main.mjs";
  const settings = { limits: { backoffMs: 5 } };
  const cwd = scratch({ [target]: sourceOf(plan), "child.mjs": CHILD, ".locus-pi/settings.json": settings });
  if (uses("worktree", "workspace")) initRepository(cwd);
  const common = { cwd, trust: form === "full access", noOperator: false };
  let run = await attempt({ ...common, target, budget: { concurrency, ...limit } }, plan, first);
  const answered = [];
  for (const interference of [second, {}]) {
    if (statusOf(run) === "awaiting_operator") return;
    const ends = () => journalOf(run, "agent_end");
    answered.push(...ends().flatMap(({ status, label }) => (status === "completed" ? label : [])));
    run = await attempt({ ...common, resumeFromRunId: run.runId, budget: AMPLE }, plan, interference);
    const paidTwice = ends().filter(({ label, durationMs }) => durationMs !== undefined && answered.includes(label));
    // What follows a timer runs again where an unanswered call was open beside it.
    if (!uses("timer")) expect(paidTwice.map(({ label }) => label)).toEqual([]);
    if (statusOf(run) !== "cancelled") return;
  }
}

test("however a run ends, its status, totals and evidence agree, and a resume pays for no answer twice", async () => {
  const { numRuns, seed } = cases(16);
  const queue = fc.sample(fc.noBias(plans), { numRuns, seed });
  const failures = [];
  // Most of a case is waiting, so several go at once.
  const lane = async () => {
    for (let plan = queue.pop(); plan; plan = queue.pop())
      await play(plan).catch((error) =>
        failures.push(`${JSON.stringify(plan)}\n${error.stack.split("\n", 3).join("\n")}`),
      );
  };
  await Promise.all([lane(), lane(), lane(), lane()]);
  expect(failures.join("\n\n")).toBe("");
});
