// The worked cases of the reuse rule, each with the calls that a resume pays for.
import { expect, test } from "vitest";
import { fakeRunner, runBody, runSource, untilAborted } from "../support/library.js";
import { resume as resumeById } from "../support/resume.js";
import { until } from "../support/until.js";
import { failing, inOrder, resume } from "./reuse-support.js";

const chain = (...prompts) => prompts.map((prompt) => `await agent("${prompt}");`).join(" ");
const raw = (...chains) => `await Promise.all([${chains.map((each) => `(async () => { ${each} })()`)}]);`;
const numbers = (length) => Array.from({ length }, (_, n) => n);
const fixes = (names, options = "{}") =>
  `await parallel([${names.map((name) => `async () => { ${chain(`fix ${name}`)} return agent("test"); }`)}], ${options});
   await agent("summary");`;
const stages = (list, ...names) =>
  `pipeline(${JSON.stringify(list)}, ${names.map((name) => `async (item) => { await agent("${name} " + item); return item; }`)})`;
const MORE = numbers(25).map((n) => `more ${n}`);
const timed = (prompt) =>
  `await Promise.race([agent("${prompt}"), new Promise((done) => setTimeout(done, 600000))]); ${chain(...MORE)}`;
const alike = (keys) => `const keys = ${JSON.stringify(keys)};
  await parallel(keys.map((key) => async () => { await agent("look"); return agent("fix " + key); }), { keys });`;
const ONE_BY_ONE = "{ concurrency: 1 }";

test.for([
  {
    title: "removing a call reruns what followed it",
    before: chain("A", "B", "C", "test"),
    after: chain("A", "C", "test"),
    fresh: ["C", "test"],
  },
  {
    title: "swapping two calls reruns both and what follows",
    before: chain("A", "B", "C", "test"),
    after: chain("A", "C", "B", "test"),
    fresh: ["C", "B", "test"],
  },
  {
    title: "a call inserted in one raw chain leaves the other reused",
    before: raw(chain("A", "test"), chain("B", "test")),
    after: raw(chain("A", "X", "test"), chain("B", "test")),
    fresh: ["X", "test"],
  },
  {
    title: "of 100 branches only the two that failed run again, then the summary",
    before: `await parallel(${JSON.stringify(numbers(100))}.map((n) => () => agent("job " + n))); ${chain("summary")}`,
    fails: ["job 1", "job 70"],
    fresh: ["job 1", "job 70", "summary"],
  },
  {
    title: "a pipeline of 100 items takes up two of them at the stage that failed",
    before: `await ${stages(numbers(100), "read", "fix", "check")}; ${chain("summary")}`,
    fails: ["fix 1", "fix 70"],
    fresh: ["fix 1", "fix 70", "check 1", "check 70", "summary"],
  },
  {
    title: "a failed last stage in one of two concurrent pipelines is the only call to run again",
    before: `const ends = await Promise.allSettled([${stages([1, 2, 3], "a", "b")}, ${stages([1, 2, 3], "c", "d")}]);
      return ends.length;`,
    fails: ["b 2"],
    fresh: ["b 2"],
  },
  {
    title: "editing an unkeyed branch reruns that branch and the summary",
    before: fixes([1, 2, 3]),
    after: fixes([1, "two", 3]),
    fresh: ["fix two", "test", "summary"],
  },
  {
    title: "a branch added in front leaves the unkeyed branches behind it reused",
    before: fixes([1, 2, 3]),
    after: fixes([0, 1, 2, 3]),
    fresh: ["fix 0", "test", "summary"],
  },
  {
    title: "removing a branch reruns only the summary",
    before: fixes([1, 2, 3]),
    after: fixes([1, 3]),
    fresh: ["summary"],
  },
  {
    title: "under concurrency 1 an edit also reruns the later branches",
    before: fixes([1, 2, 3], ONE_BY_ONE),
    after: fixes([1, "two", 3], ONE_BY_ONE),
    fresh: ["fix two", "test", "fix 3", "test", "summary"],
  },
  {
    title: "a caught failure is tried again, and so is what followed its fallback",
    before: `${chain("A")} await agent("B").catch(() => agent("fallback")); ${chain("C")}`,
    fails: ["B"],
    fresh: ["B", "C"],
  },
  {
    title: "editing a call that beat its timeout reruns it and the 25 after it",
    before: timed("A"),
    after: timed("edited"),
    fresh: ["edited", ...MORE],
  },
  {
    title: "keyed branches that open alike keep their answers when one is removed and the rest are reordered",
    before: alike(["a", "b", "c"]),
    after: alike(["c", "new", "a"]),
    fresh: ["look", "fix new"],
  },
  {
    title: "pipeline items are matched by value",
    before: `await ${stages([1, 2, 3], "read", "fix")};`,
    after: `await ${stages([3, 4, 1], "read", "fix")};`,
    fresh: ["read 4", "fix 4"],
  },
  {
    title: "a branch starts no sooner than it did, so it reads the same from shared variables",
    before: `let done = 0;
      await parallel([1, 2, 3, 4, 5].map((n) => async () => { await agent(n + " after " + done); return done++; }), { concurrency: 2 });
      ${chain("last")}`,
    fails: ["last"],
    fresh: ["last"],
  },
])("$title", async ({ before, after = before, fails = [], fresh }) => {
  const first = await runBody(`${before} return 1;`, { answer: failing(...fails) });
  expect(first.totals.lost).toBe(fails.length);
  const second = await resume(first, `${after} return 1;`);
  expect(second.exitCode, second.summary).toBe(0);
  expect(second.runner.prompts.toSorted()).toEqual(fresh.toSorted());
  expect(second.replay.freshCalls).toBe(fresh.length);
});

test("raw chains, a race and random() replay whole, whatever the children's speeds would be now", async () => {
  const body = `const seen = [];
    const chains = ["A", "B"].map(async (name) => {
      seen.push(await agent(name));
      seen.push(await agent(name + 2));
      return name + dsl.random();
    });
    const winner = await Promise.race(chains);
    await Promise.all(chains);
    return [seen, await agent([winner, Math.random(), Date.now(), dsl.now()].join())];`;
  const first = await runBody(body, inOrder(["B", "A", "B2", "A2"]));
  expect(first.result).toEqual([["re: B", "re: A", "re: B2", "re: A2"], expect.stringMatching(/^re: B0\./)]);
  const second = await resume(first, body, inOrder(["A", "A2", "B", "B2"]));
  expect(second.runner.prompts).toEqual([]);
  expect(second.result).toEqual(first.result);
});

test("an edited call does not lose to the timeout that beat it before", async () => {
  const body = (prompt) => `await new Promise((done) => setTimeout(done, 1));
    const late = new Promise((done) => setTimeout(done, 1500, "late"));
    const call = agent("${prompt}");
    await agent("after " + (await Promise.race([call, late])));`;
  const answer = (request, signal) => (request.prompt === "slow" ? untilAborted(request, signal) : "ok");
  const first = await runBody(body("slow"), { answer });
  expect(first.runner.prompts).toContain("after late");
  expect((await resume(first, body("slow"), { answer })).replay.replayedCalls).toBe(1);
  expect((await resume(first, body("quick"), { answer })).replay.replayedCalls).toBe(0);
});

test("20 branches that are interrupted three times, after five answers each, leave five calls", async () => {
  const body = `return parallel(${JSON.stringify(numbers(20))}.map((n) => async () => {
    const answer = await agent("job " + n);
    log("got");
    return answer;
  }));`;
  let run;
  for (const round of [1, 2, 3]) {
    const stop = new AbortController();
    let started = 0;
    let got = 0;
    const options = {
      signal: stop.signal,
      answer: (request, signal) => (++started > 5 ? untilAborted(request, signal) : `re: ${request.prompt}`),
      onLine: ({ message }) => message === "got" && ++got === 5 * round && stop.abort(),
    };
    run = await (run ? resume(run, body, options) : runBody(body, options));
    expect(run.disposition.status).toBe("cancelled");
  }
  const last = await resume(run, body);
  expect(last.replay).toMatchObject({ replayedCalls: 15, freshCalls: 5 });
  expect(last.result).toEqual(numbers(20).map((n) => `re: job ${n}`));
});

test("a group keeps to its limit although the walk of the record opened more branches", async () => {
  const body = `let open = 0, peak = 0;
    await parallel(${JSON.stringify(numbers(6))}.map((n) => async () => {
      await agent("first " + n);
      peak = Math.max(peak, ++open);
      await agent("second " + n);
      return open--;
    }), { concurrency: 2 });
    return peak;`;
  const first = await runBody(body, { answer: failing(...numbers(6).map((n) => `first ${n}`)) });
  const runner = fakeRunner(() => until(() => runner.peak >= 2 && "ok"));
  const second = await resume(first, body, { runner, budget: { concurrency: 8 } });
  expect([second.result, second.runner.peak, second.replay.freshCalls]).toEqual([2, 2, 12]);
});

test("budget.spent() replays, and a value that the record lacks is drawn without ending the reuse", async () => {
  const source = (extra) => `export const meta = { name: "spender", description: "Spends" };
    await agent("a"); ${extra}
    return agent("spent " + budget.spent());`;
  const answer = ({ prompt }, _signal, host) => {
    host.emit({ type: "turn", usage: { input: 60, output: 40, totalTokens: 100 }, tools: [] });
    return prompt;
  };
  const first = await runSource("", { target: undefined, source: source(""), answer });
  const second = await resumeById(first, { source: source("Math.random();") });
  expect([first.result, second.result, second.runner.prompts]).toEqual(["spent 100", "spent 100", []]);
});
