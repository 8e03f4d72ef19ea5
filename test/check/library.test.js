import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "acorn";
import fc from "fast-check";
import { checkSource } from "pi-workflow-host";
import { afterEach, expect, test } from "vitest";
import { analyze } from "../../dist/analyze.cjs";
import { runBody } from "../support/library.js";
import { PACKAGE_ROOT } from "../support/pi-versions.js";
import { CLAUDE, FULL, MODULES, ORCHESTRATION, ordinary, standard } from "./cases.js";

// The compute thread idles for a minute, unless the end of a run closes it.
afterEach(() => runBody("return 1;"));

const tokensOf = (source) => source.match(/"[^"\n]*"|\w+|\s+|./gs);
const isWord = (token) => /^["\w]/.test(token);
const SEEDS = [...FULL, ...FULL, ...[...MODULES, ...CLAUDE].map(([source]) => source)]
  .filter((source) => source.length < 5000)
  .map(tokensOf);
const SPLICES = [
  ...["dsl", "agent", "input", "plan", "__proto__", "constructor", "null", "1n", "/a/", "this", "import.meta", "[,]"],
  ...[
    "(() => {})",
    "(async (...[a = dsl]) => a)",
    "({ ...dsl })",
    "agent()",
    "dsl?.[input]",
    "[].map()",
    "items().map(x => x)",
  ],
  ...["(class { static #a; })", "(await parallel())", "agent`a`", "phase()", "", "(", "`", "\u2028"],
];

test("a mutated script always gets a verdict with spans inside it, and a rewrite that parses", async () => {
  const edits = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(), fc.constantFrom(...SPLICES))), {
    minLength: 1,
    maxLength: 3,
  });
  const seeds = fc.oneof(fc.constantFrom(...SEEDS), fc.constantFrom(...SEEDS.slice(0, FULL.length)));
  const modes = fc.constantFrom(undefined, "orchestration-only");
  const names = fc.constantFrom("a.workflow.mjs", "a.js");
  let parsed = 0;
  const property = fc.asyncProperty(seeds, edits, names, modes, async (seed, changes, name, mode) => {
    const tokens = [...seed];
    const words = [...tokens.keys()].filter((n) => isWord(tokens[n]));
    const pick = (n) => words[n % words.length];
    for (const [at, change] of changes) tokens[pick(at)] = typeof change === "string" ? change : seed[pick(change)];
    const source = tokens.join("");
    const { diagnostics } = await checkSource(source, name, mode);
    const lines = source.split("\n");
    for (const { line, column, endLine, endColumn } of diagnostics) {
      expect(column <= lines[line - 1].length + 1 && endColumn <= lines[endLine - 1].length + 1).toBe(true);
    }
    const { files, problem } = analyze({ bytes: Buffer.from(source), shown: name, maxBytes: Infinity });
    const unreadable = problem !== undefined && !/: (This uses|Nothing calls) /.test(problem);
    expect(unreadable, problem).toBe(diagnostics[0]?.code === "WF_SOURCE_PARSE");
    if (files) parsed += Boolean(parse(files[0].code, { ecmaVersion: 2025, sourceType: "module" }));
  });
  await fc.assert(property, { seed: 7, numRuns: 750, unbiased: true });
  expect(parsed).toBeGreaterThan(100);
});

test("long chains, cycles and constants that double get a verdict", async () => {
  const lines = (total, line) => Array.from({ length: total }, (_, n) => line(n + 1, n)).join("\n");
  const aliases = `const a0 = await agent("p");\n${lines(20_000, (n, m) => `const a${n} = a${m};`)}\nreturn a20000.length;`;
  expect((await checkSource(standard(aliases))).diagnostics).toMatchObject([{ code: "WF_DATA_FLOW" }]);
  const doubling = `const s0 = {};\n${lines(60, (n, m) => `const s${n} = { allOf: [s${m}, s${m}] };`)}`;
  const cycle = "const a = { not: b }, b = { not: a }, f = () => g(), g = () => f();";
  const calls = 'await agent("p", { schema: a }); await agent(f(), { schema: s60 });';
  expect((await checkSource(ordinary(calls, doubling + cycle))).diagnostics).toEqual([]);
});

test("a long list of diagnostics is cut, and equal messages count as one error", async () => {
  const report = await checkSource(ordinary("missing;\n".repeat(1200)));
  expect(report).toMatchObject({ errorCount: 1, omitted: 200, diagnostics: { length: 1000 } });
});

test("a repeated label points at the first", async () => {
  const source = standard('await agent("p", { label: "a" });\nawait agent("q", { label: "a" });');
  expect((await checkSource(source, undefined, "orchestration-only")).diagnostics).toMatchObject([
    { line: 6, column: 27, endLine: 6, endColumn: 30, related: [{ line: 5, column: 27 }] },
  ]);
});

test("every global and DSL method of the real sandbox is known", async () => {
  const { result } = await runBody("return [Object.getOwnPropertyNames(globalThis), Object.keys(dsl)];");
  const [globals, methods] = result;
  const uses = [...globals.filter((name) => /^[a-z]/i.test(name)), ...methods.map((name) => `dsl.${name}`)];
  const { diagnostics } = await checkSource(ordinary(`return [${uses}];`));
  expect(diagnostics.map(({ message }) => message).filter((message) => !message.includes("was removed"))).toEqual([]);
});

test("a check outlives a run that ends beside it", async () => {
  const checking = checkSource(ordinary("log(input);\n".repeat(40_000)));
  await runBody("return 1;");
  expect(await checking).toMatchObject({ errorCount: 0 });
});

test("the manual lists the codes that the cases draw", () => {
  const codes = (text) => [...new Set(text.match(/WF_[A-Z_]+/g))].sort();
  const drawn = [...MODULES, ...ORCHESTRATION].flatMap(([, ...each]) => each).join(" ");
  expect(codes(readFileSync(join(PACKAGE_ROOT, "docs/checker.md"), "utf8"))).toEqual(codes(drawn));
});
