import { expect, onTestFinished, test } from "vitest";
import { journalOf, runBody, untilAborted } from "../support/library.js";
import { startModelServer } from "../support/model-server.js";

const CAUGHT = ".catch((error) => ({ ...error, name: error.name, message: error.message }))";

/** A child that submits each of `turns`, a list of arguments, until one is accepted. */
async function submit(host, signal, ...turns) {
  for (const calls of turns) if (signal.aborted || (await host.submit({ calls })).accepted) break;
  return {};
}

/** A child that submits the JSON on its prompt's first line, twice if need be. */
function parrot({ prompt }, signal, host) {
  const calls = [{ value: JSON.parse(prompt.split("\n")[0]) }];
  return submit(host, signal, calls, calls);
}

test("options and schemas that cannot work are refused before any child, and nothing is fetched", async () => {
  const server = await startModelServer();
  onTestFinished(() => void server.close());
  const remote = `${server.url}/schema.json`;
  const deep = Array.from({ length: 300 }).reduce((items) => ({ type: "array", items }), {});
  const choice = ["a", "b"];
  const refusals = [
    [{ choice: ["a"] }, "two or more"],
    [{ choice: ["a", "a"] }, "repeats"],
    [{ choice: ["a", " "] }, "choice"],
    [{ choice: "a" }, "must be a list"],
    [{ choice, choiceFallback: "c" }, "member of choice"],
    [{ choiceFallback: "a" }, "member of choice"],
    [{ choice, schema: {} }, "only one of"],
    [{ choice, result: "report" }, "only one of"],
    [{ schema: {}, result: "report" }, "only one of"],
    [{ result: "json" }, '"report"'],
    [{ attempts: 0 }, "attempts"],
    [{ attempts: 2, workspaceMode: "worktree" }, "must be 1 in a worktree"],
    [{ attempts: 2, sandbox: "workspace-write" }, "must be 1 in a worktree"],
    [{ maxToolCalls: -1 }, "0 or more"],
    [{ thinking: "hard" }, "thinking"],
    [{ agent: " " }, "agent"],
    [{ schema: null }, "unsupported-schema at /: must be an object"],
    [{ schema: [] }, "unsupported-schema at /: must be an object"],
    [{ schema: { type: "text" } }, "unsupported-schema at /type"],
    [{ schema: { properties: { a: { minLength: -1 } } } }, "unsupported-schema at /properties/a/minLength"],
    [{ schema: { pattern: "(" } }, "Invalid regular expression"],
    [{ schema: { enum: [] } }, "enum"],
    [{ schema: { $ref: "#/$defs/absent" } }, "#/$defs/absent"],
    [{ schema: { $ref: remote } }, remote],
    [{ schema: deep }, "levels deep"],
  ];
  const body = `return parallel(${JSON.stringify(refusals)}.map(([options]) => () => agent("x", options)${CAUGHT}));`;
  const run = await runBody(body);
  expect(run.result).toEqual(refusals.map(([, part]) => ({ name: "Error", message: expect.stringContaining(part) })));
  expect(run.runner.prompts).toEqual([]);
  expect(server.peak).toBe(0);
});

test("a keyword that has no effect draws a warning with the nearest name, in every run", async () => {
  const schema = {
    properties: { tpye: { const: { mine: 1 } }, list: { items: { type: "string", minlength: 1 } } },
    requird: ["list"],
    "x-order": 1,
    description: "d",
    format: "none",
  };
  const body = `await agent("{}", { schema: ${JSON.stringify(schema)} }); return agent("1", { schema: { minimum: 0 } });`;
  for (const _ of [1, 2]) {
    const run = await runBody(body, { answer: parrot });
    expect(run.result).toBe(1);
    expect(run.warnings).toEqual([
      'A schema has no keyword "requird", so it is ignored. Did you mean "required"?',
      'A schema has no keyword "minlength", so it is ignored. Did you mean "minLength"?',
    ]);
  }
});

test("a value is checked as it was sent, and arrives frozen with sorted keys", async () => {
  const withId = (type) => ({
    $id: "urn:test:a",
    properties: { a: { $ref: "urn:test:b" } },
    $defs: { b: { $id: "urn:test:b", type } },
  });
  const cases = [
    [{ items: { type: "integer" } }, ["2"], false],
    [{ type: "boolean" }, false, true],
    [{ type: "string" }, "", true],
    [{ type: "string", maxLength: 1 }, "😀", true],
    [{ type: "string", maxLength: 1 }, "e\u0301", false],
    [{ properties: { a: { default: 1 } }, required: ["a"] }, {}, false],
    [{ required: ["toString"] }, {}, false],
    [{ additionalProperties: false }, { extra: 1 }, false],
    [{ $async: true, type: "integer" }, "x", false],
    [
      { anyOf: [{ properties: { b: { type: "string" } } }, {}], patternProperties: { "^a": { type: "integer" } } },
      { a: 1, b: 1 },
      true,
    ],
    [{ allOf: [{ properties: { a: {} } }], unevaluatedProperties: false }, { a: 1 }, true],
    [{ allOf: [{ properties: { a: {} } }], unevaluatedProperties: false }, { b: 1 }, false],
    [withId("string"), { a: "x" }, true],
    [withId("integer"), { a: 1 }, true],
    [withId("integer"), { a: "x" }, false],
    [{ type: "array", items: { $ref: "#" } }, [[[]]], true],
    [{ type: "array", items: { $ref: "#" } }, [[1]], false],
    [{ $id: "urn:test:c", type: "array", items: { $ref: "urn:test:c" } }, [[]], true],
  ];
  const body = `const verdicts = await parallel(${JSON.stringify(cases)}.map(([schema, value]) => () =>
      agent(JSON.stringify(value), { schema }).then((got) => [got], (error) => error.result?.failureCause ?? error.message)));
    const value = await agent('{"b":[{"d":1,"c":2}],"__proto__":{"x":1},"a":0}', { schema: {} });
    return { verdicts, json: JSON.stringify(value), frozen: [value, value.b, value.b[0]].every(Object.isFrozen) };`;
  expect((await runBody(body, { answer: parrot })).result).toEqual({
    verdicts: cases.map(([, value, fits]) => (fits ? [value] : "output-contract-exhausted")),
    json: '{"__proto__":{"x":1},"a":0,"b":[{"c":2,"d":1}]}',
    frozen: true,
  });
});

test("a pattern that the flag u would refuse is applied", async () => {
  const body = String.raw`const schema = { type: "string", pattern: "^CVE\\-[\\w-.]+$" };
    return Promise.all(['"CVE-1.a"', '"other"'].map((value) => agent(value, { schema }).catch(() => "refused")));`;
  expect((await runBody(body, { answer: parrot })).result).toEqual(["CVE-1.a", "refused"]);
});

test.each(["sort()", "push(3)"])("%s on an answer says that it is frozen", async (change) => {
  const body = `return (await agent("[2, 1]", { schema: { type: "array" } })).${change};`;
  expect((await runBody(body, { answer: parrot })).error).toMatch(/are frozen\. Change a copy/);
});

test("a slow pattern or a deep value costs its own call a submission, while other calls go on", async () => {
  const body = `const order = [];
    const call = (prompt, schema) => () => agent(prompt, { schema }).then((value) => order.push([prompt, value]));
    await parallel([call("slow", { pattern: "^(a+)+$" }), call("deep", {}), call("deeper", {})]);
    return order;`;
  const nested = (depth) => JSON.parse("[".repeat(depth) + "]".repeat(depth));
  const bad = { slow: `${"a".repeat(60)}!`, deep: nested(300), deeper: nested(100_000) };
  const answer = ({ prompt }, signal, host) =>
    submit(host, signal, [{ value: bad[prompt.split("\n")[0]] }], [{ value: "a" }]);
  const run = await runBody(body, { answer });
  expect(run.result.map(([, value]) => value)).toEqual(["a", "a", "a"]);
  const said = journalOf(run, "log").map(({ message }) => message);
  expect(said.filter((message) => /levels deep/.test(message))).toHaveLength(2);
  expect(said.filter((message) => /took over/.test(message))).toHaveLength(1);
});

test("a repeat is harmless in any key order, and a value counts only if the child then finishes", async () => {
  const children = {
    repeat: (host, signal) => submit(host, signal, [{ value: { a: 1, b: 2 } }, { value: { b: 2, a: 1 } }]),
    wrapped: (host, signal) => submit(host, signal, [{ value: 1, note: "x" }], [{}]),
    changed: async (host, signal) =>
      (await submit(host, signal, [{ value: 1 }])) && submit(host, signal, [{ value: 2 }]),
    crashed: async (host, signal) => (await submit(host, signal, [{ value: 1 }])) && { error: "down" },
    unable: () => "text only",
  };
  const body = `return parallel(${JSON.stringify(Object.keys(children))}.map((label) => () => agent(label, { label, schema: {} })${CAUGHT}));`;
  const run = await runBody(body, { answer: ({ label }, signal, host) => children[label](host, signal) });
  expect(run.result).toMatchObject([
    { a: 1, b: 2 },
    { name: "SchemaValidationError", errors: [expect.stringContaining('one key "value"')] },
    { result: { failureCause: "output-contract-conflict" } },
    { result: { failureCause: "provider-error" } },
    { name: "WorkflowOutputCapabilityError", result: { failureCause: "output-contract-unavailable" } },
  ]);
});

test("a report describes the model's failures, which stay failures, and throws any other", async () => {
  const children = { good: () => " fine\n", down: () => ({ error: "503" }), empty: () => " ", slow: untilAborted };
  const body = `const report = (label, more) => agent(label, { label, result: "report", ...more });
    return [await report("good", { title: "T" }), await report("down"), await report("empty"),
      await report("slow", { timeoutMs: 20 }).catch((error) => error.result.failureCause)];`;
  const run = await runBody(body, { answer: (request, signal) => children[request.label](request, signal) });
  expect(run.result).toEqual([
    expect.stringMatching(/^.+\nLabel: good\nTitle: T\nExecution: completed\n.+\n\nAgent answer:\n fine\n$/),
    expect.stringMatching(
      /Execution: failed\nCause: provider-error\nSummary: 503\n.*Result artifact: .*Child trace: /s,
    ),
    expect.stringContaining("Cause: empty-answer"),
    "call-timeout",
  ]);
  expect(journalOf(run, "agent_end").map(({ status }) => status)).toEqual(["completed", "failed", "failed", "failed"]);
});

test("attempts start a new child only after a timeout, and never for a schema call that has begun", async () => {
  const body = `const call = (label, more) => agent(label, { label, attempts: 3, timeoutMs: 50, ...more }).catch((error) => error.result.failureCause);
    return [await call("second"), await call("never"), await call("down"), await call("begun", { schema: {} })];`;
  const tries = {};
  const answer = (request, signal, host) => {
    const { label } = request;
    tries[label] = (tries[label] ?? 0) + 1;
    if (label === "down") return { error: "down" };
    if (label === "begun") host.emit({ type: "turn", tools: [], usage: { input: 1, output: 1, totalTokens: 2 } });
    return label === "second" && tries.second === 2 ? "ok" : untilAborted(request, signal);
  };
  const run = await runBody(body, { answer });
  expect(run.result).toEqual(["ok", "call-timeout", "provider-error", "call-timeout"]);
  expect(tries).toEqual({ second: 2, never: 3, down: 1, begun: 1 });
});

test("a resume reuses shaped answers and reports, and asks again after a fallback or a reported failure", async () => {
  const body = `const value = await agent('{"b":[1],"a":null}', { schema: {} });
    return [JSON.stringify(value), Object.isFrozen(value.b), await agent("null", { schema: {} }),
      await agent('"b"', { choice: ["a", "b"] }), await agent("good", { result: "report" }),
      await parallel([() => agent('"c"', { label: "fallback", choice: ["a", "b"], choiceFallback: "a" }),
        () => agent("down", { result: "report" }).then((report) => report.includes("Cause:"))])];`;
  const answer = (request, ...rest) =>
    request.shape ? parrot(request, ...rest) : request.prompt === "good" ? "fine" : { error: "down" };
  const first = await runBody(body, { answer });
  expect(first.result).toEqual(['{"a":null,"b":[1]}', true, null, "b", expect.stringMatching(/fine$/), ["a", true]]);
  expect(journalOf(first).flatMap((line) => line.choiceDecision?.source ?? [])).toEqual(["validated", "fallback"]);
  const second = await runBody(body, { answer, cwd: first.cwd, resumeFromRunId: first.runId });
  expect(second.result).toEqual(first.result);
  expect(second.runner.prompts.map((prompt) => prompt.split("\n")[0])).toEqual(['"c"', "down"]);
});
