import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { checkFile, runWorkflow } from "pi-workflow-host";
import ts from "typescript";
import { expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { git, repository } from "../support/git.js";
import { scratch, writeFiles } from "../support/scratch.js";

const TYPED = `/** @type {import("../dsl.js").Workflow} */
export default async function run({ agent, parallel, pipeline }) {
  const pick = await agent("?", { choice: ["a", "b"] });
  if (pick === "c") return 1;
  await agent("?", { lable: "x" });
  await agent("?", { choice: ["a", "b"], choiceFallback: "z" });
  const schema = /** @type {const} */ ({ type: "object", properties: { n: { type: "integer" } }, required: ["n"] });
  const [text, facts] = await parallel([() => agent("?"), () => agent("?", { schema })]);
  facts.n.toFixed(text.length);
  facts.m;
  return (await pipeline([1], (n) => agent(n.toFixed()), (said) => said.length))[0].trim();
}

/** @param {import("../dsl.js").Dsl} dsl @param {import("../dsl.js").GroupFailure} error */
export async function correct({ agent, pipeline }, error) {
  (await agent("?", { schema: { type: ["string", "null"] } }))?.trim();
  (await agent("?", { schema: { const: 1 } })).toFixed();
  await pipeline([1], (n) => agent(n.toFixed()), (a) => agent(a), (b) => b.trim(), (c) => c.trim(), (d) => d.trim());
  return [error.slots.filter((slot) => slot.status === "completed"), error.toEnvelope().ok];
}`;

async function starter() {
  const cwd = scratch();
  return { cwd, path: (await cli(cwd, "new", "triage")).stdout.trim() };
}

test("a starter checks and rehearses", async () => {
  const { cwd, path } = await starter();
  expect(await checkFile(cwd, path)).toMatchObject({ diagnostics: [] });
  expect(await runWorkflow({ cwd, target: "triage", rehearse: true })).toMatchObject({ ok: true, summary: "ready" });
});

test("a starter type-checks, and the types catch real mistakes", async () => {
  const { path } = await starter();
  const typed = join(path, "../typed.mjs");
  writeFiles("/", { [typed]: TYPED });
  const options = {
    checkJs: true,
    strict: true,
    noEmit: true,
    module: ts.ModuleKind.NodeNext,
    lib: ["lib.es2023.d.ts"],
    types: [],
  };
  const problems = ts.getPreEmitDiagnostics(ts.createProgram([path, typed], options));
  const places = problems.map(({ file, start }) => [file.fileName, file.getLineAndCharacterOfPosition(start).line + 1]);
  expect(places).toEqual([4, 5, 6, 10, 11].map((line) => [typed, line]));
});

/** A line that ends in `// wrong` must have an error, and no other may. */
const PROGRAM = `import type { Dsl, Input, Meta, Workflow } from "pi-workflow-host/dsl";
import { z } from "zod";
import { Bug } from "./bug.ts";

const INPUT = {
  type: "object",
  required: ["files", "mode"],
  properties: {
    files: { type: "array", items: { type: "string" } },
    mode: { enum: ["fast", "slow"] },
    depth: { type: "integer" },
    owner: { type: ["object", "null"], required: ["id"], properties: { id: { anyOf: [{ type: "string" }, { const: 0 }] } } },
    env: { type: "object", additionalProperties: { type: "string" } },
  },
} as const;
export const meta = { inputSchema: INPUT, info: [{ title: "a", detail: "b" }], profile: "dataflow-v1" } as const satisfies Meta;
export const zodInput = { inputSchema: z.string() } satisfies Meta; // wrong

export const typed: Workflow<typeof meta> = async (_dsl, input, continuation) => {
  const id: string | 0 | undefined = input.owner?.id;
  const all: (string | undefined)[] = [input.files[0], input.mode, input.env?.HOME, continuation?.operatorAnswer];
  input.files.push("x"); // wrong
  input.depth.toFixed(); // wrong
  input.mode === "medium"; // wrong
  input.owner !== undefined && input.owner.id; // wrong
  continuation.operatorAnswer; // wrong
  return [id, all];
};
export const plain: Workflow = (_dsl, input) => input?.trim();
export const untyped: Input<{ name: "x" }> = 1; // wrong

export async function calls({ agent, invokeWorkflow, workflow }: Dsl, loose: Record<string, unknown>) {
  const bug = await agent("?", { schema: Bug, label: "bug" });
  const sure: [number, Date, "low" | "high"] = [bug.line, bug.at, bug.severity];
  bug.file; // wrong
  bug.at.trim(); // wrong
  (await agent("?", { schema: z.array(Bug) })).sort().map(({ line }) => line.toFixed());
  await agent("?", { schema: { bug: Bug } }); // wrong
  await agent("?", { schema: { name: "string" } }); // wrong
  await agent("?", { schema: loose });
  await agent("?", { schema: {} });
  await agent("?", { schema: z.toJSONSchema(Bug) });
  await agent("?", { schema: { type: "string", minLength: 1 } });
  const n: number = await workflow((_, { files }) => files.length, { inputSchema: INPUT, inputValue: { files: [], mode: "fast" } });
  await workflow(() => 1, { inputSchema: INPUT, inputValue: { files: [1], mode: "fast" } }); // wrong
  await workflow(() => 1, { inputValue: 1 }); // wrong
  await workflow((_, text) => text?.trim(), "text");
  await invokeWorkflow({ child: "a", key: "a", keys: ["a"], inputValue: null });
  await invokeWorkflow({ child: "a", key: "a", keys: ["a"], inputValue: 1, input: "x" }); // wrong
  return [sure, n];
}`;
const BUG = `import * as z from "zod";
export const Bug = z.object({
  line: z.int().default(1),
  at: z.string().transform((text) => new Date(text)),
  severity: z.enum(["low", "high"]),
});`;

test("with --ts, a project that has installed nothing type-checks, and types flow from both kinds of schema", async () => {
  const cwd = repository({ "README.md": "x" });
  const home = join(cwd, ".locus-pi/workflows");
  const path = (await cli(cwd, "new", "triage", "--ts")).stdout.trim();
  expect(git(cwd, "status", "--porcelain", "-uall").match(/\S+$/gm)).toEqual([
    ".locus-pi/workflows/triage/triage.workflow.ts",
    ".locus-pi/workflows/tsconfig.json",
  ]);
  // As in a colleague's clone.
  rmSync(join(home, "node_modules"), { recursive: true });
  expect(await cli(cwd, "types")).toMatchObject({ code: 0 });
  writeFiles(home, { "program.ts": PROGRAM, "bug.ts": BUG });
  const { config } = ts.readConfigFile(join(home, "tsconfig.json"), ts.sys.readFile);
  const { fileNames, options, errors } = ts.parseJsonConfigFileContent(config, ts.sys, home);
  expect([errors, fileNames]).toEqual([[], expect.arrayContaining([path])]);
  const places = ts
    .getPreEmitDiagnostics(ts.createProgram(fileNames, options))
    .map(({ file, start }) => file.text.split("\n")[file.getLineAndCharacterOfPosition(start).line]);
  expect([...new Set(places)]).toEqual(PROGRAM.split("\n").filter((line) => line.endsWith("// wrong")));
  expect(await cli(cwd, "new", "triage")).toMatchObject({ code: 2, stderr: expect.stringMatching(/already exists/) });

  expect((await cli(cwd, "list")).stdout).not.toContain("broken");
  expect(await checkFile(cwd, path)).toMatchObject({ diagnostics: [] });
  const run = await runWorkflow({ cwd, target: "triage", rehearse: true, inputValue: { topic: "README.md" } });
  expect(run).toMatchObject({ ok: true, result: { verdict: "ready", risks: [{ severity: "low" }] } });
});

test("new refuses a name that is taken or leads elsewhere, and leaves an edited starter alone", async () => {
  const { cwd, path } = await starter();
  const edited = `${readFileSync(path, "utf8")}// mine\n`;
  writeFiles("/", { [path]: edited });
  expect(await cli(cwd, "new", "triage")).toMatchObject({ code: 2, stderr: expect.stringMatching(/already exists/) });
  expect(await cli(cwd, "new", "../up")).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/cannot name a workflow/),
  });
  expect(readFileSync(path, "utf8")).toBe(edited);
});
