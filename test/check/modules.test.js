// biome-ignore-all lint/suspicious/noTemplateCurlyInString: these are scripts
import { checkFile, checkSource, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { scratch, writeFiles } from "../support/scratch.js";

const ENTRY = "main.workflow.ts";

function project(files) {
  const cwd = scratch();
  writeFiles(cwd, files);
  return cwd;
}

const rows = ({ path: entry, diagnostics }) =>
  diagnostics.map(({ path = entry, line, column, code, severity }) => `${path}:${line}:${column} ${code} ${severity}`);
const check = async (files, mode) => rows(await checkFile(project(files), ENTRY, mode));
const using = (name) => `import { help } from "${name}";\nexport default (dsl: unknown) => help(dsl);`;

test("files, zod and types are no findings, and the digest is the run's", async () => {
  const cwd = project({
    [ENTRY]: `import type { Dsl } from "pi-workflow-host/dsl";
import help from "./lib/help.ts";
import data from "./data.json";
export const meta = { phases: [{ title: "look" }] } as const;
export default async ({ agent }: Dsl) => help(data.topic, agent);`,
    "data.json": '{ "topic": "x" }',
    "lib/help.ts": `import { z } from "zod";
export default function (topic: string, ask: any) { return ask(topic.trim(), { phase: "look", schema: z.string() }); }`,
  });
  const report = await checkFile(cwd, ENTRY);
  expect(report.diagnostics).toEqual([]);
  const run = await runWorkflow({ cwd, target: ENTRY, rehearse: true });
  expect([run.ok, run.scriptIdentity.scriptSha256]).toEqual([true, report.sha256]);
});

test("a helper's mistakes have its own lines and columns, however it is handed the DSL", async () => {
  const files = {
    [ENTRY]: `import * as lib from "./lib.ts";
import { part as some, slow } from "./lib.ts";
export default async function (all: any) {
  const { agent, sh } = all;
  slow().length;
  return [await lib.whole(all), await some({ agent, other: 1 }, sh)];
}`,
    "lib.ts": [
      "\ufeffinterface Wide { a: '漢字' }",
      'export const whole = (given: Wide): unknown => given.agent("x", { lable: "x" });',
      "export async function part({ agent: call, other }: any, run: any) {",
      '  const n: number = call("x", { schema: { name: "string" } }).length;',
      '  return run`echo "${n}" ${other}`;',
      "}",
      "export const slow = async (): Promise<void> => process.exit();",
      "export const later = (sh: any, tools: any) => [sh({ chek: 1 })`a`, tools.sh`echo '${1}'`];",
    ].join("\r\n"),
  };
  expect(await check(files)).toEqual([
    `${ENTRY}:5:3 WF_AWAIT_MISSING error`,
    "lib.ts:2:67 WF_OPTION_UNKNOWN error",
    "lib.ts:4:21 WF_AWAIT_MISSING error",
    "lib.ts:4:41 WF_POLICY error",
    "lib.ts:5:22 WF_POLICY error",
    "lib.ts:7:48 WF_IDENTIFIER error",
    "lib.ts:8:53 WF_OPTION_UNKNOWN error",
    "lib.ts:8:85 WF_POLICY error",
  ]);
  const cwd = project(files);
  const { code, stdout } = await cli(cwd, "check", ENTRY);
  expect(code).toBe(1);
  expect(stdout).toMatch(/lib.ts:2:67 \[WF_OPTION_UNKNOWN\].*\n {2}2 \| export const whole = \(given: Wide\)/);
  expect((await cli(cwd, "check", ENTRY, "--json")).stdout).not.toContain("given: Wide");
});

test.for([
  ["a missing file", 'import "./none.ts";', "lib.ts:2:1 WF_IMPORT error"],
  ["a file outside", 'import "../out.ts";', "lib.ts:2:1 WF_IMPORT error"],
  ["a missing export", 'export { none } from "./main.workflow.ts";', "lib.ts:2:1 WF_IMPORT error"],
  ["another package", 'import "lodash";', "lib.ts:2:1 WF_IMPORT error"],
  ["import()", 'await import("./x.ts");', "lib.ts:2:7 WF_IMPORT error"],
  ["Node, whose globals it then has", 'import "node:os"; process.pid;', "lib.ts:2:1 WF_IMPORT warning"],
  ["a syntax error", "const a: number = ;", "lib.ts:2:19 WF_SOURCE_PARSE error"],
  ["an enum", "enum A { b }", "lib.ts:2:1 WF_SOURCE_PARSE error"],
])("a helper with %s", async ([, line, finding]) => {
  expect(await check({ [ENTRY]: using("./lib.ts"), "lib.ts": `export const help = () => 1;\n${line}` })).toEqual([
    finding,
  ]);
});

test("an entry whose import is refused is still checked, and the strict grammar takes types but no import", async () => {
  expect(await check({ [ENTRY]: `${using("./none.ts")}\nnope;` })).toEqual([
    `${ENTRY}:1:1 WF_IMPORT error`,
    `${ENTRY}:3:1 WF_IDENTIFIER error`,
  ]);
  const standard = (first) => `${first}
export const meta = { profile: "standard" } as const;
export default async function run({ agent }: Dsl) { return agent("x", { label: "x" }); }`;
  expect(await check({ [ENTRY]: standard('import type { Dsl } from "x";') }, "orchestration-only")).toEqual([]);
  expect(await check({ [ENTRY]: standard('import "./lib.ts";'), "lib.ts": "" })).toEqual([
    `${ENTRY}:1:1 WF_IMPORT error`,
  ]);
  expect(rows(await checkSource(using("./lib.ts"), ENTRY))).toEqual([`${ENTRY}:1:1 WF_IMPORT error`]);
});

const BESIDE = {
  "m.js": "export const meta = { inputSchema: {} }, plain = { tool: { inputSchema: {} } };",
  "all.js": 'export * from "./m.js"; export * from "./all.js";',
  "m.json": '{ "inputSchema": {} }',
};

test.each([
  ["const base = { inputSchema: {} }; export const meta = { ...base };", /Spell it out/],
  ["export const meta = { ...(Date && { inputSchema: {} }) };", /Spell it out/],
  ["export const meta = Object.freeze({ inputSchema: {} });", /Spell it out/],
  ["const meta = { inputSchema: {} }; export { meta };", /Spell it out/],
  ['export { meta } from "./all.js";', /Spell it out/],
  ['import * as m from "./m.js"; export const meta = { ...m.meta };', /Spell it out/],
  ['import base from "./m.json"; export const meta = { ...base };', /Spell it out/],
  ['export const meta = { tools: ["read"] };', /meta.tools would restrict no child/],
  ["export const meta = { defaults: { readOnly: true } };", /meta.defaults.readOnly would/],
  ['export const meta = { profile: "standard", outputDir: "a" };', /"outputDir" was removed from meta/],
  ['import { plain } from "./all.js"; export const meta = { ...plain };', undefined],
])("the checker and a run agree on `%s`", async (head, refusal) => {
  const cwd = project({ ...BESIDE, [ENTRY]: `${head}\nexport default () => 1;` });
  const { diagnostics } = await checkFile(cwd, ENTRY);
  const { error } = await runWorkflow({ cwd, target: ENTRY, rehearse: true });
  if (!refusal) return expect([diagnostics, error]).toEqual([[], undefined]);
  expect([diagnostics.map(({ message }) => message).join(), error]).toEqual(
    Array(2).fill(expect.stringMatching(refusal)),
  );
});

test("a key of meta counts in brackets too", async () => {
  const cwd = project({ [ENTRY]: 'export const meta = { ["inputSchema"]: {} };\nexport default (_, input) => input;' });
  expect((await runWorkflow({ cwd, target: ENTRY, rehearse: true, inputValue: 7 })).result).toBe(7);
});

test("Claude Code's dialect is told that it has no full access", async () => {
  const report = await checkSource('export const meta = { identityCoverage: "entry-only" };\nreturn 1;', "a.js");
  expect(rows(report)).toEqual(["a.js:1:23 WF_POLICY error"]);
});
