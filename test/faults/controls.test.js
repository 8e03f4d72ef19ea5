import { readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { pathIn } from "../support/layout.js";
import { fakeRunner, journalOf, runBody, untilAborted } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { until } from "../support/until.js";

async function steer(body, options) {
  let done;
  const controls = await new Promise((onStart) => {
    done = runBody(body, { ...options, onStart });
  });
  return { ...controls, done };
}

test("a pause holds children before their next turn, and freezes timeouts, the run's clock and script timers", async () => {
  // The run's clock also counts the start of its thread, which on a busy machine can take over a second.
  const LIMIT_MS = 4000;
  const seen = [];
  const run = await steer(
    `const answer = agent("work", { timeoutMs: ${LIMIT_MS} });
    const timer = setTimeout(() => log("rang"), ${LIMIT_MS});
    return answer.finally(() => clearTimeout(timer));`,
    {
      budget: { runtimeMs: LIMIT_MS },
      async answer(_request, _signal, host) {
        run.pause();
        seen.push("paused");
        await host.beforeTurn();
        seen.push("turn");
        return "done";
      },
    },
  );
  await until(() => seen.length > 0);
  await setTimeout(LIMIT_MS + 100);
  expect(seen).toEqual(["paused"]);
  run.goOn();
  const done = await run.done;
  expect(done).toMatchObject({ ok: true, result: "done" });
  expect(journalOf(done, "log").map(({ message }) => message)).not.toContain("rang");
  expect(journalOf(done, "control").map(({ paused }) => paused)).toEqual(["by hand", undefined]);
});

test("concurrency can be raised and lowered, and a paused run can be cancelled", async () => {
  const waiting = [];
  const runner = fakeRunner((request, signal) =>
    Promise.race([new Promise((resolve) => waiting.push(resolve)), untilAborted(request, signal)]),
  );
  const cancel = new AbortController();
  const run = await steer('return parallel(Array.from({ length: 30 }, () => () => agent("work")));', {
    runner,
    budget: { concurrency: 1 },
    signal: cancel.signal,
  });
  await until(() => waiting.length === 1);
  expect(() => run.setConcurrency(0)).toThrow(/concurrency/);
  run.setConcurrency(12);
  await until(() => waiting.length === 12);
  run.setConcurrency(2);
  for (const answer of waiting.splice(0)) answer("done");
  await until(() => waiting.length === 2);
  run.pause();
  cancel.abort();
  expect(await run.done).toMatchObject({ disposition: { status: "cancelled" }, totals: { fresh: 14, completed: 12 } });
});

test("a running call can be started again, and a skipped one is lost", async () => {
  const ids = [];
  const answer = (request, signal) => (ids.push(request.callId) === 2 ? "second try" : untilAborted(request, signal));
  const run = await steer('return [await agent("a"), await agent("b").catch((error) => error.message)];', { answer });
  await until(() => ids[0]);
  expect([run.retry("nothing"), run.retry(ids[0]), run.retry(ids[0])]).toEqual([false, true, false]);
  await until(() => ids[2]);
  expect([run.skip(ids[1]), run.skip(ids[2])]).toEqual([false, true]);
  const done = await run.done;
  expect(done).toMatchObject({
    result: ["second try", expect.stringContaining("skipped")],
    exitCode: 4,
    totals: { lost: 1 },
  });
  const report = readFileSync(pathIn(done, "summary"), "utf8").split("\n");
  expect(report.find((line) => line && !line.startsWith("#"))).toContain("1 lost call");
  run.pause();
  expect(journalOf(done, "control")).toEqual([]);
});

test("a child that has timed out but is slow to stop can be neither skipped nor started again", async () => {
  const taken = [];
  const run = await steer('return agent("a", { timeoutMs: 1, attempts: 2 });', {
    async answer(request, signal) {
      if (taken.length > 0) return "second try";
      await untilAborted(request, signal);
      taken.push(run.skip(request.callId), run.retry(request.callId));
      return {};
    },
  });
  expect([(await run.done).result, taken]).toEqual(["second try", [false, false]]);
});

test("a child that is aborted in a back-off does not count as running while it stops", async () => {
  const started = [];
  const run = await steer(
    'return parallel([() => agent("busy"), () => agent("a"), () => agent("b")], { concurrency: 3 });',
    {
      budget: { concurrency: 1 },
      async answer({ prompt, callId }, _signal, host) {
        if (started.push(prompt) > 1) return "ok";
        const backOff = host.onFault({ message: "overloaded", status: 503, retryAfterMs: 0 });
        run.retry(callId);
        await backOff;
        await until(() => started.includes("b"));
        return {};
      },
    },
  );
  expect(await run.done).toMatchObject({ result: ["ok", "ok", "ok"], totals: { peakConcurrency: 1 } });
});

test("a provider's words decide whether a call is retried", async () => {
  const cases = {
    "connect ETIMEDOUT api.example.test:443": true,
    "connect ENETUNREACH 192.0.2.1:443": true,
    "Request timed out.": true,
    "Anthropic stream ended before message_stop": true,
    "Stream ended without finish_reason": true,
    "429 You exceeded your current quota. Please retry in 0.001s.": true,
    "429 Request too large for m on tokens per min (TPM)": false,
    "403 Your input was flagged by moderation": false,
    "Provider finish_reason: content_filter": false,
  };
  const run = await runBody("return parallel(items().map((message) => () => agent(message)));", {
    cwd: scratch({ ".locus-pi/settings.json": { limits: { backoffMs: 1 } } }),
    items: Object.keys(cases),
    answer: async ({ prompt }, _signal, host) => String(await host.onFault({ message: prompt })),
  });
  expect(run.result).toEqual(Object.values(cases).map(String));
});
