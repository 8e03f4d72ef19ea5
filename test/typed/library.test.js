// Typed input, through the library.
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { answerHandoff, checkSource, planResume, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { pathIn } from "../support/layout.js";
import { fakeRunner, runBody, runSource, storedResult, workflow } from "../support/library.js";
import { scratch } from "../support/scratch.js";
import { ASKS, metaWith, SCHEMA, typed } from "./support.js";

const sha256 = (text) => createHash("sha256").update(text).digest("hex");
const next = ({ cwd }, request, runner = fakeRunner()) => runWorkflow({ cwd, runner, ...request });
const resume = (run, request, runner) => next(run, { resumeFromRunId: run.runId, ...request }, runner);
const filesOf = (cwd) =>
  readdirSync(cwd, { recursive: true })
    .map((name) => join(cwd, name))
    .filter((path) => statSync(path).isFile());
const holding = (cwd, text) => filesOf(cwd).filter((path) => readFileSync(path, "utf8").includes(text));

test.each([
  ["sandboxed", ""],
  ["with full access", 'import "node:os";\n'],
])("a script %s gets a deeply frozen copy with sorted keys, and nothing added or stripped", async (_, head) => {
  const inputValue = JSON.parse('{"z":{"b":[{}],"a":1},"path":"p","__proto__":{"x":1}}');
  const body =
    "return [JSON.stringify(input), [input, input.z.b, input.z.b[0]].map(Object.isFrozen), input.x ?? 0, arguments[2] ?? 0];";
  const run = await runSource(head + typed(SCHEMA, body), { inputValue, trust: true });
  const json = '{"__proto__":{"x":1},"path":"p","z":{"a":1,"b":[{}]}}';
  expect(run.result).toEqual([json, [true, true, true], 0, 0]);
  expect(storedResult(run).typedInput.valueSha256).toBe(sha256(json));
  expect(Object.isFrozen(inputValue)).toBe(false);
});

test.each([null, false, 0, "", "[1]"])("%j is a value, beside items, and a resume restores it", async (inputValue) => {
  const run = await runSource(typed({ title: "any", description: "d" }, "return [input, items()];"), {
    inputValue,
    items: ["i"],
  });
  const schemaSha256 = sha256('{"description":"d","title":"any"}');
  const typedInput = { kind: "json", valueSha256: sha256(JSON.stringify(inputValue)), schemaSha256 };
  for (const each of [run, await resume(run)]) expect(each).toMatchObject({ result: [inputValue, ["i"]], typedInput });
});

test.each([
  "const S = { type: 'integer' };\nexport const meta = { inputSchema: S };",
  "export const inputSchema = /** @type {const} */ ({ type: 'integer' }), meta = { inputSchema };",
])("the schema may be a constant: %s", async (head) => {
  const source = `${head}\n${workflow("return input;")}`;
  expect((await runSource(source, { inputValue: 3 })).result).toBe(3);
  await expect(runSource(source, { inputValue: "3" })).rejects.toThrow("/: must be integer");
});

const circular = {};
circular.path = circular;
const TYPED = typed(SCHEMA);
const withMeta = (head) => `${head}\n${workflow("return 1;")}`;

test.each([
  [TYPED, {}, /takes typed input\. Give --arg path=<string>.*"required":\["path"\]/],
  [TYPED, { rehearse: true }, /takes typed input/],
  [TYPED, { input: '{"path":"p"}' }, /not text/],
  [TYPED, { input: "a", inputValue: { path: "p" } }, /Give the input once/],
  [TYPED, { input: "a", namedArgs: ["path=p"] }, /not text/],
  [TYPED, { args: { path: "p" }, inputValue: { path: "p" } }, /Give the input once/],
  [TYPED, { inputValue: { path: "p", ids: [1, "2"] } }, "/ids/1: must be integer"],
  [TYPED, { inputValue: { path: "p", a: [Number.NaN] } }, "/a/0 is NaN"],
  [TYPED, { inputValue: { path: "p", depth: undefined } }, "/depth is undefined"],
  [TYPED, { inputValue: { path: new Date() } }, "/path is no plain object"],
  [TYPED, { inputValue: circular }, "circular"],
  [TYPED, { namedArgs: ["path=p", "depth=two"] }, "/depth: must be integer"],
  [TYPED, { namedArgs: ["path=p", "depth=12345678901234567891"] }, "/depth: must be integer"],
  [TYPED, { namedArgs: ["path=p", "dpeth=1"] }, /dpeth: is none of its fields \(path, depth/],
  [TYPED, { namedArgs: ["path=p", "path=q"] }, /path: is no list/],
  [typed({ type: "array" }), { inputValue: [], namedArgs: ["a=1"] }, /is no object/],
  [typed({ type: "object", additionalProperties: false }), { inputValue: { a: 1 } }, /additional properties \("a"\)/],
  [workflow("return 1;"), { inputValue: null }, /no meta.inputSchema/],
  [workflow("return 1;"), { namedArgs: ["a=1"] }, /no meta.inputSchema/],
  [typed({ type: "text" }), { inputValue: 1 }, /not a JSON Schema, at \/type/],
  [typed(null), { inputValue: 1 }, /not a JSON Schema/],
  [withMeta("let S = {}; export const meta = { inputSchema: S };"), { inputValue: 1 }, /literal JSON Schema/],
  [withMeta("export const meta = { inputSchema: make() };"), {}, /literal JSON Schema/],
])("refusal %# leaves no run", async (source, request, message) => {
  const cwd = scratch();
  await expect(runSource(source, { cwd, ...request })).rejects.toThrow(message);
  expect(filesOf(cwd)).toHaveLength(1);
});

test.each([
  [["path=007", "depth=3", "deep=false", "limit=null"], { deep: false, depth: 3, limit: null, path: "007" }],
  [["path=a=b", "tags=1", "ids=1", "ids=2", "limit=4"], { ids: [1, 2], limit: 4, path: "a=b", tags: ["1"] }],
  [["path=", 'tags=["a","b"]', "ids=5"], { ids: [5], path: "", tags: ["a", "b"] }],
  [["path=null", "tags=[draft]"], { path: "null", tags: ["[draft]"] }],
])("the schema types %j", async (namedArgs, value) => {
  expect((await runSource(TYPED, { namedArgs })).result).toBe(JSON.stringify(value));
});

test("a misspelt keyword is told of, and a field called __proto__ is a field", async () => {
  const lines = [];
  const onLine = ({ message }) => lines.push(message);
  const run = await runSource(typed({ type: "object", requried: ["a"] }), { namedArgs: ["__proto__=x"], onLine });
  expect(run.result).toBe('{"__proto__":"x"}');
  expect(lines.join()).toMatch(/"requried".*Did you mean "required"/);
});

test("only the binding holds the value, however large, and wherever it is passed on", async () => {
  const cwd = scratch({ "child.mjs": typed(SCHEMA, 'await agent("c"); return input.path.length;') });
  const body = `const child = await dsl.invokeWorkflow({ scriptPath: "child.mjs", inputValue: input, key: "k", keys: ["k"] });
    return [child.result, await dsl.workflow((_, { path }) => path.length, { inputValue: input, inputSchema: {} })];`;
  const path = "marker-7".repeat(250_000);
  const run = await runSource(typed(SCHEMA, body), { cwd, inputValue: { path } });
  expect(run.result).toEqual([path.length, path.length]);
  expect(holding(cwd, "marker-7")).toEqual([pathIn(run, "binding")]);
  expect(statSync(pathIn(run, "binding")).mode & 0o077).toBe(0);
  expect(storedResult(run.childRuns[0]).typedInput).toEqual(run.typedInput);
});

test("a resume takes a new value or field, and repeats only what that changes", async () => {
  const body = "await parallel([() => agent(input.path), () => agent('depth ' + input.depth)]); return input;";
  const run = await runSource(typed(SCHEMA, body), { inputValue: { path: "p", depth: 1 } });
  const same = await planResume({ resumeFromRunId: run.runId, inputValue: { depth: 1, path: "p" } }, run.cwd);
  expect(same).toMatchObject({ reused: 2, notices: [] });
  const runner = fakeRunner();
  expect((await resume(run, { namedArgs: ["depth=2"] }, runner)).result).toEqual({ path: "p", depth: 2 });
  expect(runner.prompts).toEqual(["depth 2"]);
  expect((await resume(run, { inputValue: { path: "q" } })).result).toEqual({ path: "q" });
  await expect(resume(run, { inputValue: null })).rejects.toThrow("/: must be object");
  await expect(resume(run, { input: "text" })).rejects.toThrow("not text");
});

test("a continuation keeps the value, and brings the answer as a third argument, in its resumes too", async () => {
  const run = await runSource(ASKS, { inputValue: { path: "p" }, noOperator: false });
  expect(run.result).toBe('[{"path":"p"},"none"]');
  const request = answerHandoff(run.cwd, run.runId, ["this"]);
  for (const other of [{ args: { path: "q" } }, { namedArgs: ["path=q"] }])
    await expect(next(run, { ...request, ...other })).rejects.toThrow("another input");
  const continued = { ...(await next(run, request)), cwd: run.cwd };
  for (const each of [continued, await resume(continued)])
    expect(each).toMatchObject({ result: '[{"path":"p"},{"operatorAnswer":"this"}]', typedInput: run.typedInput });
  expect((await resume(continued, { inputValue: { path: "q" } })).result).toBe(
    '[{"path":"q"},{"operatorAnswer":"this"}]',
  );
});

test("saved children and inline workflows are held to the same rules", async () => {
  const cwd = scratch({
    "typed.mjs": TYPED,
    "any.mjs": typed({}),
    "plain.mjs": workflow("return 1;"),
    "claude.js": `${metaWith(SCHEMA)}return args.path;`,
  });
  const invoke = (file, given) =>
    `dsl.invokeWorkflow({ scriptPath: "${file}", ${given}, key, keys }).then((it) => it.result)`;
  const inline = (given) => `dsl.workflow((_, it) => JSON.stringify([it, Object.isFrozen(it)]), { ${given} })`;
  const rows = [
    [invoke("typed.mjs", 'inputValue: { path: "p", depth: 1 }'), '{"depth":1,"path":"p"}'],
    [invoke("any.mjs", "inputValue: null"), "null"],
    [invoke("any.mjs", `inputValue: JSON.parse('{"__proto__":1}')`), '{"__proto__":1}'],
    [invoke("claude.js", 'inputValue: { path: "as args" }'), "as args"],
    [invoke("typed.mjs", "inputValue: { path: 1 }"), "/path: must be string"],
    [invoke("typed.mjs", "items: []"), "takes typed input"],
    [invoke("typed.mjs", 'input: "a", inputValue: {}'), "not both"],
    [invoke("any.mjs", "inputValue: [1 / 0]"), "/0 is Infinity"],
    [invoke("plain.mjs", "inputValue: 1"), "no meta.inputSchema"],
    [inline("inputValue: { b: 1, a: 2 }, inputSchema: {}"), '[{"a":2,"b":1},true]'],
    [inline('inputValue: null, inputSchema: { type: "null" }'), "[null,true]"],
    [inline('inputValue: ["1"], inputSchema: { items: { type: "number" } }'), "/0: must be number"],
    [inline("inputValue: new Set(), inputSchema: {}"), "no plain object"],
    [inline("inputValue: 1"), "with both"],
    [inline("inputSchema: {}"), "with both"],
  ];
  const body = `const tries = [${rows.map(([code]) => `async (key) => ${code}`)}];
    const keys = tries.map((_, n) => "k" + n);
    return parallel(tries.map((each, n) => () => each(keys[n]).catch((error) => error.message)));`;
  expect((await runBody(body, { cwd })).result).toEqual(rows.map(([, text]) => expect.stringContaining(text)));
});

test("in Claude Code's dialect the schema checks args, however they come", async () => {
  const cwd = scratch({
    "a.js": `${metaWith(SCHEMA)}return [args, await workflow({ scriptPath: "b.mjs" }, args), await workflow({ scriptPath: "b.mjs" }, 5).catch(String)];`,
    "b.mjs": TYPED,
  });
  const value = { path: "p" };
  const result = [value, '{"path":"p"}', expect.stringContaining("/: must be object")];
  for (const given of [{ args: value }, { inputValue: value }, { input: '{"path":"p"}' }, { namedArgs: ["path=p"] }]) {
    const run = await next({ cwd }, { target: "a.js", ...given });
    expect(run).toMatchObject({ result, typedInput: { valueSha256: sha256('{"path":"p"}') } });
  }
  expect((await next({ cwd }, { resumeFromRunId: "last" })).result).toEqual(result);
  await expect(next({ cwd }, { target: "a.js", args: { path: 1 } })).rejects.toThrow("/path: must be string");
  await expect(next({ cwd }, { target: "a.js" })).rejects.toThrow("takes typed input");
});

test("the checker takes the new fields, and dataflow-v1 as the default check", async () => {
  const messages = async (...given) => (await checkSource(...given)).diagnostics.map(({ message }) => message);
  const script = (profile, body) => `const INPUT = ${JSON.stringify(SCHEMA)};
    export const meta = { profile: "${profile}", inputSchema: INPUT, info: [{ title: "T", detail: "D" }] };
    export default async function run({ agent, invokeWorkflow }, input) { ${body} }`;
  const fine = `await invokeWorkflow({ name: "n", inputValue: input, key: "k", keys: ["k"] });
    await invokeWorkflow({ name: "n", inputValue: { at: input.path }, key: "k", keys: ["k"] });
    return agent(\`See \${input.path}\`, { label: "see" });`;
  expect(await messages(script("standard", fine))).toEqual([]);
  for (const mode of [undefined, "dataflow-v1"])
    expect(await checkSource(script("dataflow-v1", "return input.path.trim();"), undefined, mode)).toMatchObject({
      kind: "ordinary",
      diagnostics: [],
    });
  expect(await messages(typed({ type: "text" }))).toEqual([expect.stringContaining("/type")]);
  expect(await messages(withMeta("export const meta = { inputSchema: Object.freeze({}) };"))).toEqual([
    expect.stringContaining("literal"),
  ]);
});
