// A runner whose child only returns `{ error }` can be sent no plain request, so other calls are all the evidence.
import { setImmediate } from "node:timers/promises";
import fc from "fast-check";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { fakeRunner, journalOf, runBody, workflow } from "../support/library.js";
import { resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";

const numbered = (prefix, length) => Array.from({ length }, (_, n) => `${prefix}${n}`);
const FAN = 'return parallel(items().map((prompt) => () => agent(prompt).catch(() => "caught")));';
const LINE =
  'const got = []; for (const prompt of items()) got.push(await agent(prompt).catch(() => "caught")); return got;';
const STOPPED = { exitCode: 75, stoppedBy: "providerLimit", totals: { lost: 0 } };

let serial = 0;
const no = () => ({
  error: `Nope: ${(++serial) ** 3} of 9,000 used at ${new Date(serial * 1e7).toISOString()} (req_${crypto.randomUUID()})`,
});

test.for([
  ["together", FAN, 8],
  ["one by one", LINE, 5],
])("calls that meet one error %s stop the run, and a resume runs them all", async ([, body, most]) => {
  const items = numbered("p", 40);
  const run = await runBody(body, { items, answer: no });
  expect(run).toMatchObject(STOPPED);
  expect(run.runner.prompts.length).toBeLessThanOrEqual(most);
  expect(journalOf(run, "agent_excused")).toHaveLength(run.runner.prompts.length);
  const again = await resume(run, { keepFailures: true });
  expect(again).toMatchObject({ exitCode: 0, result: items.map((prompt) => `re: ${prompt}`) });
});

test("known words stop it at once, and a run that may wait starts the child again", async () => {
  const error = "Your credit balance is too low.";
  expect(await runBody(LINE, { items: ["a"], answer: () => ({ error }) })).toMatchObject(STOPPED);
  writeFiles(process.env.HOME, { ".locus-pi/settings.json": { limits: { backoffMs: 1 } } });
  let left = 6;
  const answer = () => (left-- > 0 ? { error } : "ok");
  const waited = await runBody(FAN, { items: numbered("p", 8), answer, waitForQuotaMs: 3_600_000 });
  expect(waited).toMatchObject({ exitCode: 0, result: Array(8).fill("ok") });
});

test("one bad prompt sent often, errors that differ and errors about a request stop nothing", async () => {
  const cases = [
    [Array(20).fill("same"), no],
    [[..."abcdefghij"], ({ prompt }) => ({ error: `No rule ${prompt}` })],
    [numbered("p", 10), () => ({ error: "Your input was flagged." })],
  ];
  for (const [items, answer] of cases)
    expect(await runBody(FAN, { items, answer })).toMatchObject({ exitCode: 4, totals: { lost: items.length } });
});

test("refusals that outrun the answers around them stop nothing", async () => {
  const fates = fc.array(fc.boolean(), { minLength: 10, maxLength: 30 });
  const holds = fc.asyncProperty(fates, async (bad) => {
    // An answer is held back for as long as any refusal can still come, and one is always on its way.
    const items = bad.map((isBad, n) => `${isBad ? "bad" : "good"}${n}`).concat("good");
    const runner = fakeRunner(async ({ prompt }) => {
      if (prompt.startsWith("bad")) return no();
      while (runner.prompts.length < items.length + 1) await setImmediate();
      return "ok";
    });
    const run = await runBody(FAN, { items: ["good first", ...items], runner, budget: { concurrency: 32 } });
    expect([run.stoppedBy, run.totals.lost]).toEqual([undefined, bad.filter(Boolean).length]);
  });
  await fc.assert(holds, { seed: 15, numRuns: 10 });
});

test("bad prompts that were taken for an outage do not stop the resume", async () => {
  const answer = ({ prompt }) => (prompt.startsWith("bad") ? no() : "ok");
  const run = await runBody(LINE, { items: [...numbered("bad", 6), "good"], answer });
  expect(run).toMatchObject(STOPPED);
  expect(await resume(run, { answer })).toMatchObject({ exitCode: 4, totals: { lost: 6, completed: 1 } });
});

test("a failure from before the last answer stays lost, and those of saved children are excused", async () => {
  const cwd = scratch({ "child.mjs": workflow('return agent(input).catch(() => "caught");') });
  const body = `for (const key of items())
    await dsl.invokeWorkflow({ scriptPath: "child.mjs", key, keys: items(), input: key });`;
  const answer = ({ prompt }) => (prompt === "good" ? "ok" : no());
  const run = await runBody(body, { cwd, items: ["early", "good", ...numbered("p", 9)], answer });
  expect(run).toMatchObject({ exitCode: 75, totals: { lost: 1, completed: 1, fresh: 7 } });
});

test("a rehearsal's scripted errors stop nothing", async () => {
  const items = numbered("p", 8);
  const errors = ["Nope.", "402 Your credit balance is too low."];
  for (const error of errors) {
    const answers = Object.fromEntries(items.map((label) => [label, { error }]));
    const source = workflow("for (const label of items()) await agent(label, { label }).catch(() => {}); return 1;");
    const run = await runWorkflow({ source, cwd: scratch(), items, rehearse: true, answers });
    expect(run).toMatchObject({ exitCode: 4, totals: { lost: 8 } });
  }
});

test.for([
  ["known words", "Your credit balance is too low."],
  ["words that say nothing", "Nope."],
])("a refusal in %s that was on its way when a person said to go on is sent again, unasked", async ([, error]) => {
  let goOn;
  const wentOn = new Promise((resolve) => {
    goOn = resolve;
  });
  let asked = 0;
  const runner = fakeRunner(async ({ prompt }) => {
    if (asked > 0) return "ok";
    if (prompt === "first") return { error: "Your credit balance is too low." };
    await wentOn;
    return { error };
  });
  runner.operator = {
    async ask([{ options }]) {
      asked++;
      void setImmediate().then(goOn);
      return [{ answer: options[0] }];
    },
  };
  const run = await runBody(FAN, { items: ["late", "first"], runner, noOperator: false });
  expect([asked, run.result]).toEqual([1, ["ok", "ok"]]);
});
