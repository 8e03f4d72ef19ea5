import { setTimeout as sleep } from "node:timers/promises";
import { runWorkflow, statusOf } from "pi-workflow-host";
import { describe, expect, it, onTestFinished } from "vitest";
import * as z from "zod";
import { pattern, within } from "../support/layout.js";
import { fakeRunner, journalOf, runBody, SCRIPT, storedResult, untilAborted } from "../support/library.js";

const resume = ({ cwd, runId }, runner) => runWorkflow({ cwd, resumeFromRunId: runId, runner });

describe("every way out", () => {
  it.each([
    ["a return", "return 1;", "completed"],
    ["a returned failure", "return { ok: false };", "failed"],
    ["a throw", `throw new Error("no");`, "failed"],
    ["a result that is not JSON", "return 1n;", "failed"],
    ["a detached rejection", `Promise.reject(new Error("no")); await agent("hang");`, "failed"],
    ["a stop that the script loops on", `log("stop"); for (;;) await agent("hang").catch(() => {});`, "cancelled"],
  ])("settles every call and aborts every child after %s", async (title, ending, status) => {
    const stop = new AbortController();
    const run = await runBody(
      `const first = agent("go");
      for (let n = 0; n < 5; n++) agent("hang").catch(() => {});
      await first; ${ending}`,
      {
        budget: { concurrency: 3 },
        signal: stop.signal,
        onLine: ({ message }) => message === "stop" && stop.abort(),
        answer: (request, signal) => (request.prompt === "go" ? "ok" : untilAborted(request, signal)),
      },
    );
    expect(statusOf(storedResult(run)), run.error).toBe(status);
    expect(run.totals).toMatchObject({
      queued: 0,
      running: 0,
      completed: 1,
      lost: title.startsWith("a return") ? 5 : 0,
    });
    expect([run.runner.running, run.runner.prompts.length <= 4]).toEqual([0, true]);
    const ids = (kind) => journalOf(run, kind).map(({ callId }) => callId);
    expect(ids("agent_end").sort()).toEqual(ids("agent_queued"));
    expect(journalOf(run).at(-1)).toMatchObject({ kind: "run_end", status });
  });

  it("completes although a child that was left running stops long after the script's thread", async () => {
    const run = await runBody(`await Promise.race([agent("slow to stop"), agent("go")]); return 1;`, {
      answer: (request, signal) =>
        request.prompt === "go" ? "ok" : untilAborted(request, signal).then((result) => sleep(300, result)),
    });
    expect(run, run.error).toMatchObject({ exitCode: 0, result: 1, totals: { completed: 1, cancelled: 1 } });
  });

  it("starts no child when the signal is aborted already", async () => {
    const run = await runBody(`return agent("a");`, { signal: AbortSignal.abort() });
    expect(run).toMatchObject({ disposition: { status: "cancelled", reason: "aborted" }, exitCode: 130 });
    expect(run.runner.prompts).toEqual([]);
  });

  it("starts no child when the stop comes from the line that announces it", async () => {
    const stop = new AbortController();
    const run = await runBody(`return agent("a");`, {
      signal: stop.signal,
      onLine: ({ kind }) => kind === "agent_start" && stop.abort(),
    });
    expect(run).toMatchObject({ exitCode: 130, totals: { completed: 0, cancelled: 1 }, runner: { prompts: [] } });
  });

  it("goes on when a pause is lifted from the line that announces it", async () => {
    let controls;
    const run = await runBody(`return agent("a");`, {
      onLine: ({ paused }) => paused && controls.goOn(),
      onStart(given) {
        controls = given;
        controls.pause();
      },
    });
    expect(run.result).toBe("re: a");
  });

  it("goes on without a child that ignores its abort, and takes nothing more from it", async () => {
    let deaf;
    const run = await runBody(`await agent("deaf", { timeoutMs: 1 }).catch(() => {}); return agent("next");`, {
      budget: { concurrency: 1 },
      answer({ prompt }, _signal, host) {
        deaf?.emit({ type: "turn", usage: { input: 1, output: 1, totalTokens: 2 }, tools: ["bash"] });
        deaf ??= host;
        return prompt === "deaf" ? new Promise(() => {}) : "ok";
      },
    });
    expect(run.result).toBe("ok");
    expect(journalOf(run, "agent_end")[0]).toMatchObject({
      failureCause: "call-timeout",
      evidenceWarnings: [expect.stringContaining("did not stop")],
    });
    expect(journalOf(run, "agent_turn")).toEqual([]);
  });
});

describe("mistakes of the library's caller", () => {
  it("refuses a launch without a runner", async () => {
    await expect(runWorkflow({ target: SCRIPT })).rejects.toThrow(/needs a runner/);
  });

  it("words a refusal the same whatever the caller's own zod is set to", async () => {
    z.config({ customError: () => "the caller's words" });
    onTestFinished(() => z.config({ customError: undefined }));
    await expect(runWorkflow({ target: SCRIPT, rehearse: 3 })).rejects.toThrow(/rehearse.*expected boolean/);
  });

  it("fails only the call whose runner throws or returns something else", async () => {
    const results = { none: undefined, error: { error: new Error("x") }, number: { text: 5 } };
    const run = await runBody(
      `return Promise.all(["none", "error", "number", "throw"].map((n) => agent(n).catch((error) => error.message)));`,
      { answer: ({ prompt }) => (prompt in results ? results[prompt] : Promise.reject(new Error("no session"))) },
    );
    const causes = [/must be an object/, /error must be a string/, /text must be a string/, /no session/];
    expect(run.result).toEqual(causes.map((cause) => expect.stringMatching(cause)));
  });

  it("finishes the run when onLine throws, and says so once", async () => {
    const run = await runBody(`return agent("a");`, { onLine: (line) => line.kind === "agent_end" && line.no.such });
    expect(run).toMatchObject({ ok: true, result: "re: a" });
    expect(journalOf(run, "log").filter(({ message }) => message.includes("onLine threw"))).toHaveLength(1);
  });
});

describe("the verdict", () => {
  it.each([
    [`return { summary: " two\\nlines ", verdict: "v" };`, "two lines"],
    [`return { summary: " ", verdict: false };`, "false"],
    [`return "plain \\x1b[2J";`, "plain \ufffd[2J"],
    ["return null;", "completed"],
    [`return { partial: true, summary: "half", unresolvedRows: ["b", "a", 3] };`, "half · Unresolved: a, b"],
    [`return { status: "blocked" };`, "Its status is blocked."],
    [`return { ok: false, reason: "work_allowance", status: "blocked" };`, "work_allowance"],
    [`return { ok: false, error: "no key" };`, "no key"],
    [`return { partial: true };`, "Its work is partial."],
    [`return { ok: false };`, "Workflow execution failed."],
    [`throw new Error("");`, expect.stringMatching(/\w/)],
  ])("sums up %s", async (body, summary) => {
    const run = await runBody(body);
    expect([run.summary, storedResult(run).summary, journalOf(run).at(-1).message]).toEqual(Array(3).fill(summary));
    expect("failureDiagnostic" in storedResult(run)).toBe(body.startsWith("throw"));
  });

  it.each([
    [true, undefined, "completed"],
    [false, undefined, "failed"],
    [true, { status: "awaiting_operator", detail: "Pick one" }, "awaiting_operator"],
    [false, { status: "cancelled", reason: "operator_stop" }, "cancelled"],
    [true, null, "unknown"],
    [true, "completed", "unknown"],
    [true, { status: "paused" }, "unknown"],
    [true, { status: "completed", partly: true }, "unknown"],
    [false, { status: "completed" }, "unknown"],
    ["true", { status: "completed" }, "unknown"],
    [true, { status: "awaiting_operator", detail: " " }, "unknown"],
    [false, { status: "cancelled", reason: "bored" }, "unknown"],
    [false, { status: "cancelled", reason: "aborted", detail: "x" }, "unknown"],
  ])("reads ok %j with disposition %j as %s", (ok, disposition, status) => {
    expect(statusOf({ ok, disposition })).toBe(status);
  });

  it("does not take a handoff that lost its disposition for a completed run", () => {
    expect(statusOf({ ok: true, operatorHandoff: {} })).toBe("unknown");
  });
});

describe("the failure diagnostic", () => {
  const answer = ({ prompt }) => (prompt === "bad" ? { error: "provider down" } : "fine");

  it.each([
    ["a failed call", `await agent("a"); await agent("bad");`, pattern`${within("envelopes")}/call-0002/`],
    [
      "a kept error",
      `const e = await agent("bad").catch((e) => e); await agent("a"); throw e;`,
      pattern`${within("envelopes")}/call-0001/`,
    ],
    [
      "a rejected answer",
      `await agent("a"); await agent("b"); throw new Error("no");`,
      pattern`${within("answers")}/call-0002-`,
    ],
    ["a throw after a log", `await agent("a"); log("x"); throw new Error("no");`],
    ["a throw after a phase", `await agent("a"); phase("x"); throw new Error("no");`],
    ["a throw after a group", `await parallel([() => agent("a")]); throw new Error("no");`],
    ["a throw after a caught failure", `await agent("a"); await agent("bad").catch(() => {}); throw new Error("no");`],
    ["a refused call", `await agent("a"); await agent("b", { maxTurns: 0 });`],
    ["a failed group", `await parallel([() => agent("a"), () => agent("bad")]);`],
  ])("points only at the evidence of %s", async (_title, body, path) => {
    const { failureDiagnostic } = storedResult(await runBody(body, { answer }));
    expect(failureDiagnostic).toMatchObject({ origin: "script", scriptPath: SCRIPT, line: 2 });
    expect(failureDiagnostic.evidencePath).toEqual(path && expect.stringMatching(path));
  });
});

describe("a plain resume", () => {
  it("starts no child and gives the same result, with races, timers, chance and the clock", async () => {
    const run = await runBody(
      `const order = [];
      const sleep = (ms) => new Promise((done) => setTimeout(done, ms, "timer"));
      const calls = [..."abcd"].map((n) => agent(n).then((text) => { order.push(text); return text; }));
      const winner = await Promise.race([...calls, sleep(15)]);
      await Promise.all(calls);
      const drawn = await parallel([1, 2, 3].map((n) => async () => {
        await sleep(dsl.random() * 10);
        return agent([n, winner, order, Math.random(), Date.now(), new Date().toISOString(), dsl.now()].join());
      }));
      return { order, winner, drawn };`,
      { answer: ({ prompt }) => new Promise((done) => setTimeout(done, { a: 40, b: 1, c: 20 }[prompt] ?? 5, prompt)) },
    );
    const runner = fakeRunner();
    const second = await resume(run, runner);
    const third = await resume({ ...second, cwd: run.cwd }, runner);
    expect([second.result, third.result, runner.prompts]).toEqual([run.result, run.result, []]);
    expect(third).toMatchObject({ ok: true, storageRootRunId: run.runId, totals: { replayed: 7, fresh: 0 } });
  });

  it("keeps the answers through a resume that was stopped before it had read them", async () => {
    const run = await runBody(`return [await agent("a"), await agent("b")];`);
    const { cwd } = run;
    const runner = fakeRunner();
    const stopped = await runWorkflow({ cwd, runner, resumeFromRunId: run.runId, signal: AbortSignal.abort() });
    expect((await resume({ ...stopped, cwd }, runner)).result).toEqual(run.result);
    expect(runner.prompts).toEqual([]);
  });
});
