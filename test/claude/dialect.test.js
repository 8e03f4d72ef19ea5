import { expect, test } from "vitest";
import { journalOf, workflow } from "../support/library.js";
import { refusalOf, resume } from "../support/resume.js";
import { writeFiles } from "../support/scratch.js";
import { mortal, runClaude } from "./support.js";

test.each([
  ["no meta, and nothing returned", "await agent('a')", null],
  ["a meta without a description, which the body can read", "export const meta = { name: 'n' }\nreturn meta.name", "n"],
  [
    "a hashbang, a byte-order mark and CRLF",
    "\ufeff#!/usr/bin/env node\r\n// c\r\nexport const meta = {}\r\nreturn 1 // end",
    1,
  ],
  ["meta exported by name", "const m = { name: 'n' }; export { m as meta }; return m.name", "n"],
  [
    "locals that shadow the globals",
    "const phase = 1, args = 2; let log = 3; function agent() { return 4 }\nreturn [phase, args, log, agent()]",
    [1, 2, 3, 4],
  ],
  ["a function of its own named require", "const require = (ok) => ok; return require('import(\"x\")')", 'import("x")'],
  [
    "phase() and log() give nothing",
    "return [typeof phase('Not declared'), typeof log('x')]",
    ["undefined", "undefined"],
  ],
  [
    "no args and no budget",
    "return [typeof args, budget.total, budget.spent(), String(budget.remaining())]",
    ["undefined", null, 0, "Infinity"],
  ],
  [
    "a branch that throws or dies",
    "return parallel([() => { throw 1 }, () => agent('die'), () => agent('a'), () => 4])",
    [null, null, "re: a", 4],
  ],
  [
    "failure-like values in branches",
    "return parallel([() => ({ ok: false }), () => ({ status: 'blocked' })])",
    [{ ok: false }, { status: "blocked" }],
  ],
  [
    "a failure-like result",
    "return { ok: false, status: 'blocked', partial: true }",
    { ok: false, status: "blocked", partial: true },
  ],
  [
    "a stage's arguments",
    "return pipeline(['a', 'b'], (...all) => all.join(), (...all) => all)",
    [
      ["a,a,0", "a", 0],
      ["b,b,1", "b", 1],
    ],
  ],
  [
    "a null or a throw ends an item's chain, and other falsy values do not",
    "return pipeline([null, 'null', 'throw', 0], (x) => x === 'null' ? null : x === 'throw' ? x() : x, (x) => [x])",
    [null, null, null, [0]],
  ],
  [
    "no barrier between stages",
    "let open; const gate = new Promise((r) => { open = r }); return pipeline([0, 1], (x) => x || gate, (x) => (open('late'), x))",
    ["late", 1],
  ],
  [
    "nested and empty groups",
    "return parallel([() => pipeline([1], (x) => parallel([() => x, () => x.y.z])), () => parallel([])])",
    [[[1, null]], []],
  ],
  [
    "groups given the wrong things",
    "return Promise.all([parallel([1]), parallel(), pipeline('ab', (x) => x)].map((p) => p.catch((e) => e.name)))",
    ["TypeError", "TypeError", "TypeError"],
  ],
  [
    "one label on calls that overlap",
    "return Promise.all(['a', 'b'].map((p) => agent(p, { label: 'same' })))",
    ["re: a", "re: b"],
  ],
  [
    "a timer that is still set at the end",
    "setTimeout(() => agent('never'), 1e7); return new Date(0).toISOString()",
    "1970-01-01T00:00:00.000Z",
  ],
])("a script completes with %s", async (_name, source, result) => {
  const run = await runClaude(source, { answer: mortal });
  expect([run.error, run.disposition.status, run.result]).toEqual([undefined, "completed", result]);
});

test.each([
  [{ input: ' {"b":1,"a":[2]}' }, '{"b":1,"a":[2]}'],
  [{ input: "[draft] notes" }, '"[draft] notes"'],
  [{ input: "42" }, '"42"'],
  [{ args: '{"a":1}' }, '"{\\"a\\":1}"'],
  [{ args: null }, "null"],
  [{ args: false }, "false"],
])("args for %j, on a run and on its resume", async (given, json) => {
  const run = await runClaude("return JSON.stringify(args)", given);
  expect([run.result, (await resume(run)).result]).toEqual([json, json]);
});

test.each([
  ["return 1", { items: ["a"] }, /cannot read items.*give it args/],
  ["return 1", { args: 1, input: "text" }, /never see the input/],
  [workflow("return 1"), { args: 1 }, /cannot read args/],
])("what a script could not read is refused: %#", async (source, given, message) => {
  expect(await refusalOf(runClaude(source, given))).toMatch(message);
});

test("phases, logs and the console reach the journal, and a call's phase overrides the current one", async () => {
  const run = await runClaude(
    "phase('A'); log('one'); console.log({ n: 2 }); await agent('a'); await agent('b', { phase: 'B' }); await agent('c')",
  );
  expect(journalOf(run, "agent_end").map(({ phase }) => phase)).toEqual(["A", "B", "A"]);
  expect(journalOf(run, "log").flatMap(({ source, message }) => (source === "script" ? [message] : []))).toEqual([
    "one",
    '{"n":2}',
  ]);
});

test("a shaped answer is mutable and keeps its key order, live and replayed", async () => {
  const answer = async (_request, _signal, host) => {
    await host.submit({ calls: [{ value: { z: [1], a: 2 } }] });
    return "";
  };
  const run = await runClaude(
    "const v = await agent('a', { schema: { type: 'object' } }); v.z.push(3); v.m = 4; return JSON.stringify(v)",
    { answer },
  );
  const again = await resume(run);
  expect([run.result, again.result, again.totals.fresh]).toEqual([...Array(2).fill('{"z":[1,3],"a":2,"m":4}'), 0]);
});

test("five invalid answers throw, or give null in a branch", async () => {
  const answer = async ({ shape }, signal, host) => {
    while (shape && !signal.aborted) await host.submit({ calls: [{ value: 1 }] });
    return "text";
  };
  const run = await runClaude(
    `const ask = () => agent('a', { schema: { type: 'object' } })
    return [await agent('b'), await ask().catch((e) => e.attempts), await parallel([ask])]`,
    { answer },
  );
  expect(run).toMatchObject({ result: ["text", 5, [null]], totals: { lost: 2 }, exitCode: 4 });
});

test("a run in which every call failed is failed, whatever it returns", async () => {
  const run = await runClaude("await parallel([() => agent('die 1'), () => agent('die 2')]); return 'No bugs.'", {
    answer: mortal,
  });
  expect(run).toMatchObject({ ok: false, exitCode: 1, error: expect.stringMatching(/^Every call failed.*it broke/) });
});

test("a run that a budget stopped is failed, whatever it catches", async () => {
  const run = await runClaude(
    "try { await parallel([1, 2, 3].map((n) => () => agent('a' + n))) } catch {} return 'fine'",
    { budget: { totalAgents: 1 } },
  );
  expect(run).toMatchObject({ ok: false, stoppedBy: "totalAgents", warnings: undefined });
});

test("the budget, the clock and chance replay", async () => {
  const answer = (_request, _signal, host) => {
    host.emit({ type: "turn", usage: { input: 20, output: 10, totalTokens: 30 }, tools: [] });
    return "ok";
  };
  const source = `const seen = [Date.now(), Math.random(), +new Date()]
    while (budget.remaining() > 40) await agent('spent ' + budget.spent() + ' ' + seen)
    return [budget.total, budget.spent(), budget.remaining(), seen]`;
  const run = await runClaude(source, { answer, budget: { totalTokens: 100, totalAgents: 5 } });
  expect(run.result.slice(0, 3)).toEqual([100, 60, 40]);
  expect(await resume(run)).toMatchObject({ result: run.result, totals: { fresh: 0, replayed: 2 } });
});

const files = {
  ".claude/workflows/echo.js": "return [args, await agent('child')]",
  ".claude/workflows/dies.js": "return { answer: await agent('die') }",
  ".claude/workflows/deep.js": "return workflow('echo')",
  ".claude/workflows/broken.js": "\nconst = 1",
  ".claude/workflows/throws.js": "\n\nargs.missing.field",
  ".locus-pi/workflows/ours.workflow.mjs": workflow("return input"),
};

test("workflow() runs scripts of either dialect, several at once, under the run's concurrency", async () => {
  const source =
    "return Promise.all([workflow('echo', '[1]'), workflow('echo', '[1]'), workflow('ours', { a: 1 }), workflow('dies')])";
  const run = await runClaude(source, { files, answer: mortal, budget: { concurrency: 1 } });
  expect(run.error).toBeUndefined();
  expect(run.result).toEqual([["[1]", "re: child"], ["[1]", "re: child"], '{"a":1}', { answer: null }]);
  expect([run.runner.peak, run.totals.lost]).toEqual([1, 1]);
  expect((await resume(run)).runner.prompts).toEqual(["die"]);
});

test("a run is failed if every call of its nested scripts failed", async () => {
  expect((await runClaude("return workflow('dies')", { files, answer: mortal })).error).toMatch(/^Every call failed/);
});

test("workflow() throws what went wrong, and where", async () => {
  const source =
    "return Promise.all(['ecko', { scriptPath: 'no.js' }, 'broken', 'throws', 'deep', 7].map((t) => workflow(t, {}).catch((e) => e.message)))";
  expect((await runClaude(source, { files })).result).toEqual(
    [
      /No workflow is named "ecko".*echo/,
      /no script at no\.js/,
      /broken\.js:2:7/,
      /throws\.js:3\b/,
      /cannot invoke another/,
      /must be a name/,
    ].map((pattern) => expect.stringMatching(pattern)),
  );
});

test("a name is looked for in our folders, then in the nearest .claude/workflows, then at home", async () => {
  const named = (name, result) => `/* c */ export const meta = { name: "${name}" }\nreturn "${result}"`;
  writeFiles(process.env.HOME, {
    ".claude/workflows/a.js": named("mine", "home"),
    ".claude/workflows/b.js": named("near", "home"),
  });
  const { cwd } = await runClaude("", {
    files: {
      ".git/HEAD": "",
      ".locus-pi/workflows/ours.workflow.mjs": workflow("return 'ours'"),
      ".claude/workflows/ours.js": named("ours", "claude"),
      ".claude/workflows/near.js": named("near", "root"),
      ".claude/workflows/audit.js": named("old-audit", "by file"),
      ".claude/workflows/v2.js": named("audit", "by meta"),
      ".claude/workflows/min.js": 'export const meta={name:"joined"},r=await agent("a");return r',
      "app/.claude/workflows/x.js": named("near", "app"),
    },
  });
  const run = (target) => runClaude("", { target, cwd: `${cwd}/app` });
  const runs = await Promise.all(["ours", "near", "mine", "audit", "v2", "joined"].map(run));
  expect(runs.map(({ result }) => result)).toEqual(["ours", "app", "home", "by meta", "by meta", "re: a"]);
  const shadowing = runs.filter((each) =>
    journalOf(each).some(({ message }) => message?.includes("shadows the personal")),
  );
  expect(shadowing.map(({ workflow }) => workflow)).toEqual(["near"]);
});
