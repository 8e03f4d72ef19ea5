import { expect, test } from "vitest";
import { runSource, SCRIPT, workflow } from "../support/library.js";
import { marked } from "../support/marked.js";
import { runClaude } from "./support.js";

const META = "export const meta = {\n  name: 'n',\n}\n";

test.each([
  ["the first character", "§missing()"],
  [
    "a minified script",
    'export const meta={name:"é"};for(let a of[1])try{await agent("a")}finally{await 1,§missing()}',
  ],
  ["CRLF and a byte-order mark", `\ufeff${META}await 1\n  §missing()`.replaceAll("\n", "\r\n")],
  ["a callback of then", `${META}await agent('a').then(() => {\n  §missing()\n})`],
  ["a refused call", `${META}await §agent('a', { schema: { type: 'objekt' } })`],
  ["promises given to parallel()", `${META}const started = [agent('a')]\nawait parallel(§started)`],
  ["an unknown workflow", `${META}await §workflow('nothing')`],
])("an error names the author's line and column: %s", async (_name, text) => {
  const { source, line, column } = marked(text);
  expect((await runClaude(source)).failureDiagnostic).toMatchObject({ scriptPath: "main.js", line, column });
});

test.each([
  ["const §= 1", "Unexpected token"],
  ["await §import('node:fs')", "uses import()"],
  ["§import fs from 'node:fs'", "uses node:fs"],
  ["const fs = §require('fs')", "uses require()"],
])("%s is refused with its place before any call", async (text, problem) => {
  const { source, line, column } = marked(`${META}await agent('a');\n${text}`);
  const { refused, error, runner } = await runClaude(source);
  expect([refused, runner.prompts]).toEqual([true, []]);
  expect(error).toContain(`main.js:${line}:${column}: `);
  expect(error).toContain(problem);
});

test("a *.workflow.mjs file needs an entry, and says where a script without one belongs", async () => {
  expect((await runSource(`${META}return 1`)).error).toMatch(/mjs:4:1: 'return' outside.*ends in \.js/);
});

test.each([
  ["main.js", runClaude, (body) => META + body],
  [SCRIPT, runSource, workflow],
])("a slip inside the branches of %s is told once, with its own line", async (file, run, wrap) => {
  const { source, line, column } = marked(
    wrap("await pipeline([1, 2], (n) => agent('a' + n),\n  async () => { await 1; §missing() })"),
  );
  const { warnings } = await run(source);
  expect(warnings).toEqual([expect.stringMatching(`^A branch threw at ${file}:${line}:${column}\\b.*missing`)]);
});
