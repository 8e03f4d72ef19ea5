import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { fakeRunner, runBody, runSource, SCRIPT, storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";
import { scratch, writeFiles } from "../support/scratch.js";

const CAUGHT = ".catch(String)";
const script = (body) => `import { z } from "zod";\n${workflow(body)}`;

/** Children that submit in turn the values on their prompt's first line. `told` has each refusal. */
function submitting() {
  const runner = fakeRunner(async ({ prompt, shape }, signal, host) => {
    runner.shapes.push(shape);
    for (const value of JSON.parse(prompt.split("\n")[0])) {
      const { accepted, message } = await host.submit({ calls: [{ value }] });
      if (accepted || signal.aborted) break;
      runner.told.push(message);
    }
    return {};
  });
  return Object.assign(runner, { told: [], shapes: [] });
}

const run = (body, options) => runSource(script(body), { runner: submitting(), ...options });

test("the child is shown the input's JSON Schema, and the script gets zod's output", async () => {
  const { result, runner, warnings } = await run(`
    const schema = z.object({
      day: z.iso.date().describe("When").transform((text) => new Date(text)),
      count: z.int().default(7),
      tags: z.array(z.string().trim()),
    });
    const answer = await agent('[{ "day": "2020-02-03", "tags": [" b", "a"], "more": 1 }]', { schema });
    return { ...answer, day: answer.day.getUTCMonth(), tags: answer.tags.sort() };`);
  expect([result, warnings]).toEqual([{ day: 1, count: 7, tags: ["a", "b"] }, undefined]);
  expect(runner.shapes[0].schema).toMatchObject({ required: ["day", "tags"], properties: { day: { type: "string" } } });
  expect(runner.shapes[0].shown.schema.properties.count).toEqual({
    type: "integer",
    description: 'Also: {"default":7}',
  });
});

test("a failed refinement goes back to the child, and fails the call the second time", async () => {
  const { result, runner, totals } = await run(`
    const schema = z.object({ n: z.number().refine((n) => n % 2 === 0, "must be even") });
    return parallel(['[{"n":1},{"n":2}]', '[{"n":1},{"n":"x"}]'].map((turns) => () => agent(turns, { schema })${CAUGHT}));`);
  expect(result).toEqual([
    { n: 2 },
    expect.stringMatching(/^SchemaValidationError: .*\/n: must be even; \/n: .*number/),
  ]);
  expect(runner.told[0]).toContain("/n: must be even");
  expect(totals.lost).toBe(1);
});

test("zod decides where JSON Schema would differ", async () => {
  const { result, error, warnings } = await run(`
    const Node = z.object({ get kids() { return z.array(Node); } }).meta({ id: "Node" });
    return [
      await agent('["ABC"]', { schema: z.string().regex(/^abc$/i) }),
      await agent('["a", "a-b"]', { schema: z.string().regex(/^a\\-b$/).regex(/b/) }),
      await agent('["no url", "https://example.com/"]', { schema: z.url() }),
      await agent('[5]', { schema: z.enum(["a", "b"]).catch("b") }),
      await agent('[{"kids":[1]}, {"kids":[{"kids":[]}]}]', { schema: Node }),
      await agent('[1, 6]', { schema: z.any().meta({ title: "number" }).superRefine((n, to) => n > 1 || to.addIssue("small")) }),
      await agent('[null]', { schema: z.string().nullable() }),
      await agent('[1, "a"]', { schema: z.toJSONSchema(z.string()) }),
    ];`);
  expect([error, warnings]).toEqual([undefined, undefined]);
  expect(result).toEqual(["ABC", "a-b", "https://example.com/", "b", { kids: [{ kids: [] }] }, 6, null, "a"]);
});

test("what cannot work is refused by name before any child", async () => {
  const refusals = [
    ["z.object({ at: z.date() })", "/properties/at: Date cannot be represented"],
    ["z.array(z.map(z.string(), z.string()))", "/items: Map cannot"],
    [
      "z.object({ a: z.string().refine(async () => true) })",
      "/properties/a: A refinement or transform cannot be async",
    ],
    ["z.string().transform(async (text) => text)", "/: A refinement or transform cannot be async"],
    ["z.array(z.string().superRefine(async () => {}))", "/items: A refinement or"],
    ["z.string().check(async () => {})", "/: A refinement or"],
    ["z.preprocess(async (text) => text, z.string())", "/: A refinement or"],
    ["z.any().pipe(z.object({ a: z.string().refine(async () => true) }))", "/: A refinement or"],
    ["z.codec(z.string(), z.number(), { decode: async () => 1, encode: String })", "/: A refinement or"],
    ["{ name: z.string() }", "/name: this is not JSON Schema"],
    ['{ type: "array", items: z.boolean() }', "/items: this is not JSON Schema"],
  ];
  const calls = refusals.map(([schema]) => `await agent("x", { schema: ${schema} })${CAUGHT}`);
  const { result, runner } = await run(`return [${calls}];`);
  expect(result).toEqual(refusals.map(([, part]) => expect.stringContaining(`unsupported-schema at ${part}`)));
  expect(runner.prompts).toEqual([]);
});

test("an object that is no JSON Schema is refused", async () => {
  const refusals = [
    ['{ name: "string", age: "number" }', '"name" would check nothing'],
    ['{ title: "string", description: "string" }', '"title" would check nothing'],
    ['{ bugs: { type: "array" } }', '"bugs" would check nothing'],
    ['{ type: "object", name: { type: "string" } }', '"name" would check nothing'],
    ['{ name: "answer", strict: true, schema: { type: "string" } }', '"name" would check nothing'],
    ['{ type: "array", items: { file: "string" } }', '/items: this is not JSON Schema, as "file"'],
    ['{ properties: { a: { anyOf: [{ b: { type: "string" } }] } } }', "/properties/a/anyOf/0: this is not"],
    ['{ $ref: "#/$defs/a", $defs: { a: { type: "object", b: "string" } } }', "/$defs/a: this is not"],
    ['{ tpye: "string" }', 'Did you mean "type"?'],
    ["{ name: String, n: 1 }", "at /name: this is not JSON Schema"],
    ["{ _def: {}, parse() {} }", "at /: this is not JSON Schema"],
  ];
  const calls = refusals.map(([schema]) => `await agent("x", { schema: ${schema} })${CAUGHT}`);
  const open = `await agent("[1]", { schema: {} }), await agent("[2]", { schema: { description: "Anything" } }),
    await agent('["x", 3]', { schema: { $ref: "#/$defs/all/n", $defs: { all: { n: { type: "number" } } } } })`;
  const { result, runner } = await runBody(`return [${calls}, ${open}];`, { runner: submitting() });
  expect(result).toEqual([...refusals.map(([, part]) => expect.stringContaining(part)), 1, 2, 3]);
  expect(runner.prompts).toHaveLength(3);

  const inputSchema = '{ name: "string" }';
  const typed = `export const meta = { inputSchema: ${inputSchema} };\nexport default () => 1;`;
  await expect(runSource(typed, { inputValue: 1 })).rejects.toThrow(/"name" would check nothing/);
  const inline = await runBody(`return dsl.workflow(() => 1, { inputValue: 1, inputSchema: ${inputSchema} });`);
  expect(inline.error).toMatch(/"name" would check nothing/);
});

test("a fault in a transform is the script's, and a resume parses the answer that was paid for", async () => {
  const body = (last) => `
    const even = await agent("[1, 2]", { schema: z.number().refine((n) => n % 2 === 0).transform((n) => [n]) });
    return [even, await agent('["a"]', { label: "last", schema: z.string()${last} })];`;
  const first = await run(body(".transform((text) => text.nope())"));
  expect(first.error).toMatch(/not a function/);
  const again = (last) => run(body(last), { cwd: first.cwd, resumeFromRunId: first.runId });
  const mended = await again(".transform((text) => text.toUpperCase())");
  expect([mended.result, mended.runner.prompts]).toEqual([[[2], "A"], []]);
  expect((await again('.refine((text) => text === "b", "not b")')).error).toMatch(/does not pass.*not b.*--redo/);
  expect((await again(".refine(() => Promise.resolve(true))")).result).toEqual([[2], "a"]);
});

test.for([
  ["with full access", 'import "node:os";', { trust: true }, expect.stringMatching(/does not pass.*small.*--redo/)],
  ["in the sandbox", "", {}, 2],
])("%s, a function that returns a promise is awaited, and its steps run once", async ([, first, options, small]) => {
  const source = `${first}${script(`
    const ask = (prompt, schema) => agent(prompt, { schema })${CAUGHT};
    const broken = async () => { throw new Error("broken"); };
    return [
      await ask("[1]", z.number().refine(() => Promise.resolve(true)).transform((n) => Promise.resolve(-n))),
      await ask("[1, 2]", z.number().refine((n) => Promise.resolve(n > 1), "small")),
      await ask("[3]", z.number().refine(() => broken())),
      await parallel([4, 5].map((n) => () => ask(\`[\${n}]\`, z.number().transform((n) => ask(\`[\${n}0]\`, z.number()))))),
    ];`)}`;
  const once = await runSource(source, { runner: submitting(), ...options });
  expect(once.error ?? once.result).toEqual([-1, small, "Error: broken", [40, 50]]);
  expect(once.runner.prompts).toHaveLength(7);
  const resume = { cwd: once.cwd, resumeFromRunId: once.runId };
  const again = await runSource(source, { runner: submitting(), ...options, ...resume });
  expect([again.result, again.runner.prompts]).toEqual([once.result, []]);
});

test.for([
  ["with full access", 'import "node:os";', { trust: true }],
  ["in the sandbox", "", {}],
])("judging leaves no trace in the record, so a resume %s repeats nothing", async ([, first, options]) => {
  const source = `${first}${script(`
    const schema = z.number().refine((n) => n > 1).transform((n) => n + dsl.random());
    const all = await parallel([2, 3, 4].map((n) => async () => agent(\`[1, \${n}]\`, { schema })));
    return agent(JSON.stringify([all]), { schema: z.array(z.number()) });`)}`;
  const once = await runSource(source, { runner: submitting(), ...options });
  expect(once.result.map(Math.floor)).toEqual([2, 3, 4]);
  const again = await runSource(source, {
    runner: submitting(),
    ...options,
    cwd: once.cwd,
    resumeFromRunId: once.runId,
  });
  expect([again.result, again.runner.prompts]).toEqual([once.result, []]);
});

test(`a child of ${PI.name} corrects what a refinement refuses`, async () => {
  const body = `return agent("Pick", { schema: z.object({ n: z.int().refine((n) => n > 1, "too small") }).transform(({ n }) => -n) });`;
  const answer = ({ toolResults: [told] }) => ({
    calls: [["workflow_return", { value: { n: told?.includes("/n: too small") ? 2 : 1 } }]],
  });
  const { headless } = await piProject({ files: { [SCRIPT]: script(body) }, script: answer });
  expect(storedResult((await headless(`/workflows run ${SCRIPT}`)).end).result).toBe(-2);
});

test("a rehearsal makes up a value, or says to script one", async () => {
  const { cwd } = await run(`
    const facts = z.object({ n: z.int(), mail: z.email(), url: z.url(), id: z.uuid(), at: z.iso.datetime(), kind: z.enum(["a", "b"]) });
    const { n, kind } = await agent("[]", { schema: facts });
    return [n, kind, await agent("[]", { label: "file", schema: z.string().refine((path) => path.length === 4) })];`);
  const rehearse = (options) => runWorkflow({ cwd, target: SCRIPT, rehearse: true, ...options });
  expect((await rehearse()).error).toMatch(/give one in --answers/);
  expect((await rehearse({ answers: { file: "a.ts" } })).result).toEqual([0, "a", "a.ts"]);
});

test("a refinement that never ends meets the limit on computing", async () => {
  const body = `return agent("[1]", { schema: z.number().refine(() => { for (;;); }) });`;
  const cwd = scratch();
  writeFiles(cwd, { ".locus-pi/settings.json": { limits: { computeMs: 1500 } } });
  expect((await run(body, { cwd })).error).toMatch(/comput/);
});
