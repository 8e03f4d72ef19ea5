import { readFileSync } from "node:fs";
import { answerRun, checkSource, planResume, runWorkflow } from "pi-workflow-host";
import { describe, expect, test } from "vitest";
import { cli, cliJson } from "../support/cli.js";
import { repository } from "../support/git.js";
import { host } from "../support/hanging-host.js";
import { fakeRunner, journalOf, runBody, runSource, SCRIPT, untilAborted, workflow } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";

const LAND = `dsl.ask("Land it?", { label: "land", choice: ["land", "drop"], detail: plan })`;
const PLAN_AND_ASK = `const plan = await agent("plan " + input); const answer = await ${LAND}; return agent(answer + items());`;

const idsOf = ({ questions = [] }) => questions.map(({ id }) => id);

async function resume({ cwd, runId }, request) {
  const runner = fakeRunner();
  return { ...(await runWorkflow({ cwd, runner, resumeFromRunId: runId, ...request })), cwd, runner };
}

const goOn = async (run, ...answers) => resume(run, (await answerRun(run.cwd, run.runId, answers)).request);

/** A person who leaves each dialog open. */
function absent() {
  const dialogs = [];
  const ask = (questions, _from, signal) => {
    dialogs.push({ questions, signal });
    return untilAborted(undefined, signal).then(() => questions.map(({ id }) => ({ id, status: "declined" })));
  };
  return { ask, dialogs };
}

/** Resolves once a dialog is open. */
async function attended(body, options) {
  const live = { cwd: scratch(), operator: absent() };
  const onStart = (controls) => Object.assign(live, controls);
  live.done = runBody(body, { cwd: live.cwd, operator: live.operator, onStart, ...options });
  await until(() => live.operator.dialogs.length > 0);
  await until(() => journalOf(live, "question").length > 0);
  return live;
}

describe("with nobody attached", () => {
  test("the run ends waiting, and continue goes on with its input and items, paying for nothing twice", async () => {
    const first = await runBody(PLAN_AND_ASK, { input: "x", items: ["a"] });
    expect(first).toMatchObject({ exitCode: 3, disposition: { status: "awaiting_operator", detail: "Land it?" } });
    expect(first.questions).toMatchObject([{ id: "land", options: ["land", "drop"], detail: "re: plan x" }]);
    expect(readFileSync(first.questions[0].detailPath, "utf8")).toBe("re: plan x");
    const { stdout } = await cli(first.cwd, "status", "last");
    expect(stdout).toContain("land: Land it? [land | drop]");
    expect(stdout).toContain(`pi-workflows continue ${first.runId} --answer`);
    expect((await planResume({ resumeFromRunId: "last" }, first.cwd)).fresh).toMatchObject([{ name: "land" }]);
    await expect(goOn(first, "maybe")).rejects.toThrow("not one of the options");
    await expect(goOn(first)).rejects.toThrow("--answer land=<land | drop>");

    const second = await goOn(first, "DROP");
    expect([second.result, second.runner.prompts, second.questions]).toEqual(["re: dropa", ["dropa"], undefined]);
    await expect(goOn(first, "land")).rejects.toThrow(`already continued by run ${second.runId}`);
    expect((await cli(first.cwd, "status")).stdout).toMatch(new RegExp(`${first.runId} +continued`));
    expect((await cli(first.cwd, "status", first.runId)).stdout).not.toContain("--answer");
    const third = await resume(second);
    expect([third.result, third.runner.prompts]).toEqual(["re: dropa", []]);
    expect(idsOf(await resume(third, { redo: ["land"] }))).toEqual(["land"]);
  });

  test("it first does all else: timers, later branches and nested groups, within each limit", async () => {
    const body = `const one = (key) => async () => { await agent("before " + key); return agent(await dsl.ask("Keep?", { label: "keep" })); };
      const keys = ["a", "b", "c", "d", "e"];
      const late = new Promise((resolve) => setTimeout(resolve, 30)).then(() => agent("late"));
      const inner = () => parallel(keys.map(one), { keys, concurrency: 2 });
      return [await parallel([inner, () => agent("last")]), await late];`;
    const first = await runBody(body, { budget: { concurrency: 1 } });
    expect(first.runner.prompts.toSorted()).toEqual([..."abcde"].map((key) => `before ${key}`).concat("last", "late"));
    expect(idsOf(first)).toEqual([..."abcde"].map((key) => `keep@#0/${key}`));
    await expect(goOn(first, "yes")).rejects.toThrow("names no open question");

    const second = await goOn(first, "keep@#0/e=E=1");
    expect([second.runner.prompts, idsOf(second).length]).toEqual([["E=1"], 4]);
    const { request } = await answerRun(
      first.cwd,
      "last",
      [..."abcd"].map((key) => `keep@#0/${key}=${key}`),
    );
    const third = await resume(second, { ...request, budget: { concurrency: 8 } });
    expect(third.result).toEqual([[["re: a", "re: b", "re: c", "re: d", "re: E=1"], "re: last"], "re: late"]);
    expect(third.runner.peak).toBeLessThanOrEqual(2);
  });

  test("a sequence keeps its order, and a timer can stand in for a person", async () => {
    const run = await runBody(`return parallel([() => dsl.ask("First?"), () => agent("second")], { concurrency: 1 });`);
    expect([idsOf(run), run.runner.prompts]).toEqual([["ask"], []]);
    const raced = await runBody(`return Promise.race([dsl.ask("Now?"), new Promise((r) => setTimeout(r, 20, "no"))]);`);
    expect([raced.result, raced.exitCode, raced.questions]).toEqual(["no", 0, undefined]);
  });

  test("a question in a loop is asked each time, and a failure that the script caught is not paid for again", async () => {
    const body = `await agent("bad").catch(() => {}); let n = 0; while ((await dsl.ask("More?")) === "yes") n++; return n;`;
    const second = await goOn(await runBody(body, { answer: () => ({ error: "no" }) }), "yes");
    expect([second.exitCode, second.runner.prompts]).toEqual([3, []]);
    expect((await goOn(await goOn(second, "yes"), "no")).result).toBe(2);
  });

  test("a saved child and a script with full access can ask", async () => {
    const cwd = scratch({ "child.mjs": workflow(`return dsl.ask("Child?");`) });
    const invoke = `dsl.invokeWorkflow({ scriptPath: "child.mjs", key: "k", keys: ["k"] })`;
    const parent = await runBody(`return (await ${invoke}).result;`, { cwd });
    expect(parent.childRuns).toMatchObject([{ status: "awaiting_operator" }]);
    expect((await goOn(parent, "mine")).result).toBe("mine");

    const body = `const slow = new Promise((resolve) => execFile("sleep", ["0.2"], resolve)).then(() => agent("after"));
      return [await dsl.ask("Native?"), await slow];`;
    const native = await runSource(`import { execFile } from "node:child_process";\n${workflow(body)}`, {
      trust: true,
    });
    expect([native.exitCode, native.runner.prompts]).toEqual([3, ["after"]]);
    const { request } = await answerRun(native.cwd, "last", ["yes"]);
    expect((await resume(native, { ...request, trust: true })).result).toEqual(["yes", "re: after"]);
  });

  test("a worktree is as it was when the run goes on, and prune keeps the run only until then", async () => {
    const body = `const workspaceHandle = await dsl.workspace("w");
      await dsl.sh({ workspaceHandle })\`echo more >> a.txt\`;
      await dsl.ask("Land it?", { detail: await dsl.diff(workspaceHandle) });
      return dsl.readFile("a.txt", { workspaceHandle });`;
    const first = await runBody(body, { cwd: repository({ "a.txt": "a\n" }), trust: true });
    const prune = async () => (await cli(first.cwd, "prune", "--older-than", "1ms")).stdout;
    expect(first.questions[0].detail).toContain("+more");
    expect(await prune()).toContain("waits for an answer");
    const { request } = await answerRun(first.cwd, "last", ["yes"]);
    expect((await resume(first, { ...request, trust: true })).result).toBe("a\nmore\n");
    expect(await prune()).not.toContain("waits for an answer");
    const { stderr } = await cli(first.cwd, "result", first.runId);
    expect([stderr.includes("Land it?"), stderr.includes("pi-workflows continue")]).toEqual([true, false]);
  });

  test("of two launches that answer at once, one is used and the other is told", async () => {
    const first = await runBody(PLAN_AND_ASK);
    const both = await Promise.all(["land", "drop"].map((each) => answerRun(first.cwd, "last", [each])));
    const settled = await Promise.allSettled(both.map(({ request }) => resume(first, request)));
    const won = settled.findIndex(({ value }) => value);
    expect(settled[won].value.result).toBe(`re: ${["land", "drop"][won]}`);
    expect(settled[1 - won].reason.message).toContain("This answer was not used");
    await expect(resume(first, both[1 - won].request)).rejects.toThrow("This answer was not used");
  });

  test.for([
    ["its detail", PLAN_AND_ASK.replace("detail: plan", 'detail: plan + "!"')],
    ["the work before it", PLAN_AND_ASK.replace("const answer", 'await agent("more"); const answer')],
  ])("an answer is not reused once %s has changed", async ([, edited]) => {
    const answered = await goOn(await runBody(PLAN_AND_ASK), "land");
    writeFiles(answered.cwd, { [SCRIPT]: workflow(edited) });
    expect(idsOf(await resume(answered, { keepAnswers: true }))).toEqual(["land"]);

    const waiting = await runBody(PLAN_AND_ASK);
    writeFiles(waiting.cwd, { [SCRIPT]: workflow(edited) });
    expect(idsOf(await resume(await goOn(waiting, "land")))).toEqual(["land"]);
  });

  test("a spent budget ends the run though a question is open", async () => {
    const body = `return parallel([() => dsl.ask("Well?"), async () => [await agent("a"), await agent("b")]]);`;
    const ask = (questions, ...rest) => (questions[0].id === "budget" ? [] : absent().ask(questions, ...rest));
    const run = await runBody(body, { budget: { totalAgents: 1 }, operator: { ask } });
    expect([run.disposition.status, run.stoppedBy]).toEqual(["failed", "totalAgents"]);
  });
});

describe("in a live run", () => {
  test("a limit that comes with the answer holds, and other options are said to be unused", async () => {
    const { cwd, done } = await attended(`await dsl.ask("Go?"); await agent("a"); return agent("b");`, {
      onLine: ({ about }) => about === "hold" && void cli(cwd, "stop", "last"),
    });
    const { stdout } = await cli(cwd, "continue", "last", "--answer", "go", "--max-agents", "1", "--notify", "true");
    expect(stdout).toMatch(/totalAgents=1.*Answered.*Not used: notify\./s);
    expect((await done).runner.prompts).not.toContain("b");
  });

  test("a limit that takes a budget's question down is told of, though the answer is not used", async () => {
    const { cwd, done } = await attended(`await agent("a"); return agent("b");`, { budget: { totalAgents: 1 } });
    await expect(answerRun(cwd, "last", ["2"], { budget: { totalAgents: 3 } })).rejects.toThrow("totalAgents=3");
    expect((await done).budget.totalAgents).toBe(3);
  });

  test("a dialog shows the detail and answers it; one that is dismissed answers nothing", async () => {
    const shown = [];
    const saying = (response) => ({ ask: async ([{ question }]) => shown.push(question) && [response] });
    const run = await runBody(PLAN_AND_ASK, { input: "x", operator: saying({ status: "answered", answer: "drop" }) });
    expect([run.result, shown]).toEqual(["re: drop", [expect.stringMatching(/^Land it\?\n.*re: plan x$/s)]]);
    expect(idsOf(await runBody(PLAN_AND_ASK, { operator: saying({ status: "declined" }) }))).toEqual(["land"]);
  });

  test("other processes see what it waits on; of two that answer, one wins, and the dialog goes", async () => {
    const { cwd, done, operator, runId, pause, goOn } = await attended(
      `return [await dsl.ask("Colour?"), await dsl.ask("Size?", { label: "size" })];`,
    );
    pause();
    const waitingOn = "paused: by hand · waiting for an answer: Colour?";
    const [list, one] = await Promise.all([cli(cwd, "status"), cliJson(cwd, "status", "last")]);
    expect(list.stdout).toContain(waitingOn);
    expect(one).toMatchObject({ status: "running", waitingOn, questions: [{ id: "ask", question: "Colour?" }] });
    goOn();
    const colours = ["red", "blue"];
    const settled = await Promise.allSettled(colours.map((each) => answerRun(cwd, runId, [each])));
    const won = settled.findIndex(({ value }) => value);
    expect(settled[1 - won].reason.message).toContain("already answered");
    expect(operator.dialogs[0].signal.aborted).toBe(true);
    await until(() => operator.dialogs.length === 2);
    expect(await cli(cwd, "continue", "last", "--answer", "size=big")).toMatchObject({
      code: 0,
      stdout: "Answered: size.\n",
    });
    expect((await done).result).toEqual([colours[won], "big"]);
  });

  test("a hold and a child's questions are answered by the same command", async () => {
    const questions = ["a", "b"].map((id) => ({ id, question: `${id}?`, options: [] }));
    const answer = async (_request, _signal, host) =>
      (await host.ask(questions, "t")).map((each) => each.answer).join();
    const child = await attended(`return agent("go", { ask: true });`, { answer, noOperator: false });
    await expect(answerRun(child.cwd, "last", ["a=1"])).rejects.toThrow("Answer them together");
    await answerRun(child.cwd, "last", ["b=2", "a=1"]);
    expect((await child.done).result).toBe("1,2");

    const cwd = scratch({ ".locus-pi/settings.json": { holds: { agents: 1 } } });
    const operator = absent();
    const held = runBody(`await agent("a"); return agent("b");`, { cwd, operator });
    await until(() => operator.dialogs.length > 0);
    expect((await cli(cwd, "continue", "last", "--answer", "go on")).code).toBe(0);
    expect((await held).result).toBe("re: b");
  });

  test("a kill loses neither an open question nor an answer that was acknowledged", async () => {
    const body = `const first = await agent("quick");
      return [first, ...(await parallel([() => dsl.ask("A?", { label: "a" }), () => dsl.ask("B?", { label: "b" }), () => agent("hang")]))];`;
    const live = await host(body);
    await until(() => journalOf(live, "question").length === 2);
    await answerRun(live.cwd, "last", ["a=1"]);
    live.signal("KILL");
    await live.closed;
    expect(await cliJson(live.cwd, "status", "last")).toMatchObject({
      status: "interrupted",
      questions: [{ id: "b" }],
    });
    const run = await goOn(live, "2");
    expect([run.result, run.runner.prompts]).toEqual([["ok", "1", "2", "re: hang"], ["hang"]]);
  });
});

test("a rehearsal takes the first choice or the scripted answer, and --no-operator makes it throw", async () => {
  const body = `const plan = ""; return ${LAND};`;
  expect((await runBody(body, { rehearse: true })).result).toBe("land");
  expect((await runBody(body, { answers: { land: "drop" } })).result).toBe("drop");
  expect((await runBody(body, { answers: { land: "no" } })).error).toContain("must be one of: land, drop");
  expect((await runBody(body, { noOperator: true })).error).toContain("nobody can be asked");
  expect((await runBody(`return dsl.ask("Q?", { choices: ["a"] });`)).error).toContain("choices");
});

test("it is a global of Claude Code's dialect, unless the script has its own", async () => {
  const claude = (body) => {
    const source = `export const meta = { name: "c", description: "d" };\n${body}`;
    return runWorkflow({ cwd: scratch(), source, rehearse: true });
  };
  expect((await claude(`return await ask("Q?", { choice: ["x", "y"] });`)).result).toBe("x");
  expect((await claude(`const ask = (text) => text + "!"; return ask("own");`)).result).toBe("own!");
});

test("the checker knows its options, and lets a strict script decide on a choice", async () => {
  const codes = async (body) => {
    const source = `export const meta = { name: "w", description: "d", profile: "standard" };\nexport default async function ({ agent, ask }) {\n${body}\n}`;
    const { diagnostics } = await checkSource(source, "w.workflow.mjs", "orchestration-only");
    return diagnostics.map(({ code }) => code);
  };
  const body = `const plan = await agent("Plan.", { label: "plan" });
    const answer = await ask("Land it?", { label: "land", choice: ["land", "drop"], detail: plan });
    if (answer === "drop") return "Dropped.";
    return plan;`;
  expect(await codes(body)).toEqual([]);
  expect(await codes(body.replace("detail:", "details:"))).toContain("WF_OPTION_UNKNOWN");
  await runBody("return 1;");
});
