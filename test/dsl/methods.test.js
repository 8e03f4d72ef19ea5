import { describe, expect, test } from "vitest";
import { ENGINES } from "../support/engines.js";
import { journalOf, storedResult, verifiedArtifacts } from "../support/library.js";

const failing = ({ prompt }) => (prompt.startsWith("bad") ? { error: "the provider is down" } : `re: ${prompt}`);

describe.each(ENGINES)("with $name", ({ runBody, runSource }) => {
  /** Runs `body`, which may use `fails(fn)` to see an error as data, and gives its result. */
  async function resultOf(body, options) {
    const fails =
      "const fails = async (fn) => { try { await fn(); } catch (e) { return { ...e, message: e.message }; } };";
    const stored = storedResult(await runBody(`${fails}\n${body}`, options));
    expect(stored.error).toBeUndefined();
    return stored.result;
  }

  describe("agent()", () => {
    test("gives the untrimmed answer and files it under its artifact name, label or default", async () => {
      const run = await runBody(
        `phase("outer");
      return [await agent("a", { label: "Plan: Step 1!", title: "First" }),
        await agent("b", { artifact: "notes.md", phase: "inner" }), await agent("c")];`,
        { answer: ({ prompt }) => ` ${prompt}\u0000é😀\n` },
      );
      expect(storedResult(run).result).toEqual(["a", "b", "c"].map((prompt) => ` ${prompt}\u0000é😀\n`));
      expect(journalOf(run, "agent_end")).toMatchObject([
        { label: "Plan: Step 1!", title: "First", phase: "outer" },
        { phase: "inner" },
        { phase: "outer" },
      ]);
      const answers = verifiedArtifacts(run).filter(({ kind }) => kind === "answer");
      expect(answers.map(({ name }) => name)).toEqual(["plan-step-1", "notes.md", "sub-agent"]);
    });

    test("a failed call rejects with its result", async () => {
      const error = await resultOf(`return fails(() => agent("bad", { label: "x" }));`, { answer: failing });
      expect(error).toMatchObject({
        name: "WorkflowAgentExecutionError",
        message: error.result.summary,
        result: { ok: false, status: "failed", failureCause: "provider-error", label: "x" },
      });
    });

    test("two running calls share a label only across branches or phases, and reuse counts rounds", async () => {
      const run = await runBody(`const same = (phase) => agent("p", { label: "l", phase });
      const [first, second] = await Promise.allSettled([same("a"), same("a")]);
      await Promise.all([same("a"), same("b")]);
      await parallel([() => same("c"), () => same("c")]);
      return [first.value, { ...second.reason }];`);
      expect(storedResult(run).result).toMatchObject([
        "re: p",
        { name: "WorkflowAgentSlotConflictError", phase: "a", label: "l" },
      ]);
      const rounds = journalOf(run, "agent_end").map(({ phase, round }) => phase + round);
      expect(rounds.sort()).toEqual(["a1", "a2", "b1", "c1", "c1"]);
    });
  });

  test("bad arguments are refused before any child starts: promises reject and the rest throw", async () => {
    const rejected = {
      'agent(" ")': /prompt/,
      "agent(7)": /prompt/,
      'agent("p", "label")': /options must be an object/,
      'agent("p", { title: "a\\nb" })': /title/,
      'agent("p", { artifact: "../x" })': /artifact/,
      'agent("p", { timeoutMs: NaN })': /timeoutMs/,
      'agent("p", { maxTurns: 0 })': /maxTurns/,
      'parallel("x")': /list of functions/,
      "parallel([Promise.resolve(1)])": /already started/,
      "parallel([() => 1], { concurrency: 0 })": /concurrency/,
      "parallel([() => 1], { limit: 1 })": /unknown option "limit"/,
      'parallel([() => 1, () => 2], { keys: ["a", "a"] })': /unique/,
      "parallel([() => 1], { keys: [] })": /one key for each/,
      'parallel([], { title: " " })': /title/,
      "pipeline([1], 2)": /stage 0/,
      "pipeline(null)": /list of items/,
      "dsl.workflow(() => 1, 5)": /input must be a string/,
    };
    const thrown = {
      'phase("")': /not blank/,
      'dsl.publishArtifact("a/b", "x")': /name/,
      'dsl.publishArtifact("..", "x")': /name/,
      'dsl.publishArtifact("a", 5)': /text/,
      'setTimeout("code")': /takes a function/,
    };
    const run = await runBody(`const told = (e) => e.message;
    const caught = (fn) => { try { fn(); } catch (e) { return told(e); } };
    return [${Object.keys(rejected).map((call) => `await ${call}.catch(told)`)},
      ${Object.keys(thrown).map((call) => `caught(() => ${call})`)}];`);
    expect(storedResult(run).result).toEqual(
      Object.values({ ...rejected, ...thrown }).map((p) => expect.stringMatching(p)),
    );
    expect(run.runner.prompts).toEqual([]);
  });

  describe("groups", () => {
    test("keep input order and identity, obey their own limit, and pass stages their flat index", async () => {
      const result = await resultOf(`const sleep = (ms) => new Promise((done) => setTimeout(done, ms));
      let running = 0, peak = 0; const kept = {};
      const order = await parallel([9, 1, 5, 0].map((ms) => async (...args) => {
        peak = Math.max(peak, ++running); await sleep(ms); running--; return ms + args.length; }), { concurrency: 2 });
      return { order, peak, same: (await parallel([() => kept]))[0] === kept,
        empty: [await parallel([]), await pipeline([], () => 1)], bare: await pipeline([1, "a"]),
        staged: await pipeline(["a", "b"], (v, i) => v + i, async (v, i) => v + i) };`);
      expect(result).toEqual({
        order: [9, 1, 5, 0],
        peak: 2,
        same: true,
        empty: [[], []],
        bare: [1, "a"],
        staged: ["a01", "b23"],
      });
    });

    test("a pipeline has no barrier between stages", async () => {
      const result = await resultOf(`let open; const door = new Promise((resolve) => { open = resolve; });
      return pipeline(["slow", "fast"], (v) => v === "slow" ? door : v, (v) => { open("let through"); return v; });`);
      expect(result).toEqual(["let through", "fast"]);
    });

    test("every branch runs, then the error tells each kind of failure apart", async () => {
      const error = await resultOf(`return fails(() => parallel([
      () => { throw new Error(" a\\n  b "); }, () => undefined, () => ({ ok: false, summary: "no" }),
      () => ({ partial: true, diagnostics: ["half"] }), () => ({ status: "blocked" }), () => () => 1,
      () => Promise.reject("x".repeat(999)), () => null, () => agent("last")], { concurrency: 1 }));`);
      expect(error).toMatchObject({
        name: "WorkflowGroupFailureError",
        code: "WORKFLOW_GROUP_FAILURE",
        groupKind: "parallel",
        total: 9,
        completed: 2,
        failed: 7,
      });
      expect(error.failures).toMatchObject([
        { index: 0, kind: "thrown", message: "a b" },
        { index: 1, kind: "returned-failure", message: expect.stringContaining("undefined") },
        { index: 2, kind: "returned-failure", message: "no" },
        { index: 3, message: "half" },
        { index: 4, status: "blocked" },
        { index: 5, message: expect.stringContaining("function") },
        { index: 6, kind: "thrown", message: `${"x".repeat(239)}…` },
      ]);
      expect(error.slots[0]).toEqual({ index: 0, status: "failed", failure: error.failures[0] });
      expect(error.slots[2].value).toEqual({ ok: false, summary: "no" });
      expect(error.slots[8]).toEqual({ index: 8, status: "completed", value: "re: last" });
      expect(error.partialResults).toMatchObject({ 0: null, 4: { status: "blocked" }, 8: "re: last" });
    });

    test("a failed item skips its later stages, and an uncaught failure merges causes and stores its envelope", async () => {
      const run = await runBody(`await pipeline(["bad", "ok", "bad"], (v) => v, (v) => agent(v), (v) => agent(v));`, {
        answer: failing,
      });
      const { error, result } = storedResult(run);
      expect(run.runner.prompts.sort()).toEqual(["bad", "bad", "ok", "re: ok"]);
      expect(error).toMatch(/^pipeline-1: 2 of 3 failed \(2 branches: [^;]*the provider is down[^;]*\)$/);
      expect(result).toMatchObject({
        ok: false,
        kind: "workflow_group_failure",
        failures: [{ index: 0, stageIndex: 1 }, { index: 2 }],
      });
      expect(result.slots[1]).toEqual({ index: 1, status: "completed" });
    });
  });

  test("a script sees its input, items and folders, and workflow() passes on only the dsl", async () => {
    const run = await runBody(
      `return { input, items: items(), frozen: Object.isFrozen(items()), root: dsl.projectRoot(), workspace: dsl.workspaceDir(),
      inner: await dsl.workflow((inner, given) => [inner === dsl, typeof given]), given: await dsl.workflow((_, text) => text, "t") };`,
      { input: "in", items: ["a", "b"] },
    );
    const { result, workspaceDir } = storedResult(run);
    expect(result).toEqual({
      input: "in",
      items: ["a", "b"],
      frozen: true,
      root: run.cwd,
      workspace: workspaceDir,
      inner: [true, "undefined"],
      given: "t",
    });
  });

  test("artifacts may repeat and take the current phase, and only one is primary", async () => {
    const run = await runBody(`phase("write");
    const refs = [dsl.publishArtifact("a.md", "one"), dsl.publishArtifact("a.md", "två"), dsl.publishPrimaryArtifact("b.md", "", "end")];
    try { dsl.publishPrimaryArtifact("c.md", "x"); } catch (error) { return { refs, second: error.message }; }`);
    const { refs, second } = storedResult(run).result;
    const artifacts = verifiedArtifacts(run);
    expect(second).toMatch(/one primary artifact/);
    expect(artifacts.map(({ kind, stage, text }) => [kind, stage, text])).toEqual([
      ["published", "write", "one"],
      ["published", "write", "två"],
      ["primary", "end", ""],
    ]);
    expect(refs).toEqual(artifacts.map(({ runId, artifactId, name, sha256 }) => ({ runId, artifactId, name, sha256 })));
  });

  describe("globals", () => {
    test("log and console write any value to the journal", async () => {
      const run = await runBody(`const loop = {}; loop.loop = loop;
      log("plain"); log({ toJSON() {} }); console.log("a", 1, { b: [2] }, null, undefined); console.error(new TypeError("t"));
      console.warn(loop); console.info(new Map([["k", new Set([1n])]])); console.table([1]); console.groupEnd();
      console.assert(true, "quiet"); console.assert(false, "loud"); return 1;`);
      const lines = journalOf(run, "log").filter(({ source }) => source === "script");
      expect(lines.map(({ message }) => message)).toEqual([
        "plain",
        "undefined",
        'a 1 {"b":[2]} null undefined',
        "TypeError: t",
        "[a value that cannot be shown]",
        '[["k",["1"]]]',
        "[1]",
        "Assertion failed: loud",
      ]);
    });

    test("timers pass arguments, repeat and clear, and one above 2^31 ms does not fire early", async () => {
      const result = await resultOf(`const seen = [];
      for (const ms of [2 ** 31, 2 ** 40, Infinity]) setTimeout(() => seen.push(ms), ms);
      clearTimeout(setTimeout(() => seen.push("cleared"))); clearTimeout(undefined);
      await new Promise((done) => { const id = setInterval((word) => { if (seen.push(word) === 3) done(clearInterval(id)); }, 1, "tick"); });
      await new Promise((done) => setTimeout(done, 10));
      return seen;`);
      expect(result).toEqual(["tick", "tick", "tick"]);
    });

    test("time, chance, URL, text codecs and structuredClone work", async () => {
      const before = Date.now();
      const { times, draws, ...rest } = await resultOf(`const url = new URL("../ü?q=a b#h", "https://example.com/x/y/");
      url.searchParams.append("r", "1&2");
      const source = { map: new Map([[1, [2]]]), when: new Date(5) }; source.self = source;
      const copy = structuredClone(source);
      return { times: [dsl.now(), Date.now(), +new Date()], draws: Array.from({ length: 50 }, (_, i) => i % 2 ? dsl.random() : Math.random()),
        href: url.href, parses: URL.canParse("nope"), bytes: [...new TextEncoder().encode("é")], text: new TextDecoder().decode(new Uint8Array([195, 169])),
        copy: [copy !== source, copy.self === copy, copy.map.get(1), copy.when instanceof Date, +copy.when] };`);
      expect(times.every((time) => time >= before && time <= Date.now())).toBe(true);
      expect(new Set(draws.filter((draw) => draw >= 0 && draw < 1)).size).toBe(50);
      expect(rest).toEqual({
        href: "https://example.com/x/%C3%BC?q=a+b&r=1%262#h",
        parses: false,
        bytes: [195, 169],
        text: "é",
        copy: [true, true, [2], true, 5],
      });
    });
  });

  test.each([
    ["export function runWorkflow() { return null; }", { ok: true, result: null }],
    ["export default () => ({ at: new Date(0), gone() {} })", { ok: true, result: { at: "1970-01-01T00:00:00.000Z" } }],
    ["const n = await 4; export default () => n", { ok: true, result: 4 }],
    [
      "export default () => ({ partial: true })",
      { ok: false, disposition: { status: "failed" }, result: { partial: true } },
    ],
    ["export default () => {}", { ok: false, resultDiagnostic: { code: "WORKFLOW_RESULT_NOT_JSON_SAFE" } }],
    ["export default 1", { ok: false, error: expect.stringContaining("no entry") }],
    ['throw "early"', { ok: false, error: "early", failureOrigin: "script" }],
    ["export default () => { throw null; }", { ok: false, error: "null" }],
  ])("the outcome of `%s`", async (source, expected) => {
    expect(storedResult(await runSource(source))).toMatchObject(expected);
  });
});
