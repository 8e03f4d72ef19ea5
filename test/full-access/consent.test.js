import { readdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { person } from "../commands/support.js";
import { git, repository } from "../support/git.js";
import { fakeRunner, runBody, runSource, SCRIPT, workflow } from "../support/library.js";
import { refusalOf, resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";

const ENTRY_ONLY = 'export const meta = { identityCoverage: "entry-only" };';
const NODE = `import "node:os"; export { sep } from "node:path";\n${workflow("return 1;")}`;
const REFUSED = /^consent_required: /;

/** A runner with a person behind it, who picks the option at `choice`. */
function withPerson(choice) {
  const { asked, operator } = person(choice);
  return { asked, runner: { ...fakeRunner(), operator } };
}

const unattended = (cwd, target = SCRIPT) => refusalOf(runWorkflow({ cwd, target, runner: fakeRunner() }));

test("without consent nothing runs or is written, and the refusal lists the imports and how to allow them", async () => {
  const source = `import { writeFileSync } from "node:fs"; import "node:os"; writeFileSync("ran", "");\n${workflow("")}`;
  const cwd = scratch();
  const no = withPerson(0);
  const yes = withPerson(1);
  for (const options of [{}, { rehearse: true }, { runner: no.runner }, { runner: yes.runner, noOperator: true }]) {
    expect(await refusalOf(runSource(source, { cwd, ...options }))).toMatch(
      /^consent_required: test.workflow.mjs uses node:fs, node:os, .*--trust/,
    );
  }
  expect([no.asked.length, yes.asked.length]).toEqual([1, 0]);
  expect([readdirSync(cwd), readdirSync(process.env.HOME)]).toEqual([[SCRIPT], []]);
});

test("trust covers one launch: not the next, nor a resume", async () => {
  const run = await runSource(`import "node:os";\n${workflow('throw new Error("ran");')}`, { trust: true });
  expect(run.error).toBe("ran");
  expect(await unattended(run.cwd)).toMatch(REFUSED);
  expect(await refusalOf(resume(run))).toMatch(REFUSED);
  expect(readdirSync(process.env.HOME)).toEqual([]);
});

test("a yes is remembered for that user, real path and hash", async () => {
  const { asked, runner } = withPerson(1);
  const { cwd, ok } = await runSource(NODE, { runner });
  expect([ok, asked]).toEqual([true, [expect.stringMatching(/uses node:os, node:path.*until the file changes/)]]);

  writeFiles(cwd, { "copy.workflow.mjs": NODE });
  symlinkSync(SCRIPT, join(cwd, "link.workflow.mjs"));
  expect(await unattended(cwd, "link.workflow.mjs")).toBe("not refused: completed");
  expect(await unattended(cwd, "copy.workflow.mjs")).toMatch(REFUSED);
  expect(await refusalOf(runSource(`${NODE} `, { cwd }))).toMatch(REFUSED);
  process.env.HOME = scratch();
  expect(await refusalOf(runSource(NODE, { cwd }))).toMatch(REFUSED);
});

test("a yes to a script whose hash does not cover its code holds for one launch", async () => {
  const { asked, runner } = withPerson(1);
  const { cwd, ok } = await runSource(`${ENTRY_ONLY}\n${workflow("return 1;")}`, { runner });
  expect([ok, asked]).toEqual([true, [expect.stringMatching(/entry-only.*this launch only/)]]);
  expect(await unattended(cwd)).toMatch(REFUSED);
});

test("a yes that cannot be remembered still runs the script", async () => {
  writeFiles(process.env.HOME, { ".locus-pi/trusted": "" });
  expect(await runSource(NODE, { runner: withPerson(1).runner })).toMatchObject({ ok: true });
});

test("no file of the project grants it, even where the project is the home folder", async () => {
  const cwd = repository({ ".gitignore": "" });
  await runSource(NODE, { cwd, runner: withPerson(1).runner });
  renameSync(join(process.env.HOME, ".locus-pi/trusted"), join(cwd, ".locus-pi/trusted"));
  expect(await unattended(cwd)).toMatch(REFUSED);

  git(cwd, "add", ".locus-pi/trusted");
  process.env.HOME = cwd;
  expect(await unattended(cwd)).toMatch(REFUSED);

  writeFileSync(join(cwd, ".locus-pi/settings.json"), '{ "trust": true }');
  expect(await unattended(cwd)).toMatch(/^invalid_settings: .*trust/);
});

test("inline source never has it, nor does its saved copy once edited", async () => {
  const { asked, runner } = withPerson(1);
  const cwd = scratch();
  const inline = (source) => runWorkflow({ cwd, source, runner, trust: true });
  const never = /^consent_required: Inline source never has full access.*node:os/;
  expect(await refusalOf(inline(NODE))).toMatch(never);
  const run = await inline(workflow("throw 1;"));
  writeFileSync(run.target.path, NODE);
  expect(await refusalOf(resume({ ...run, cwd }, { runner, trust: true }))).toMatch(never);
  expect(asked).toEqual([]);
});

const invoke = 'dsl.invokeWorkflow({ scriptPath: "child.workflow.mjs", key: "k", keys: ["k"] })';

test("a sandboxed root cannot invoke a full-access child, even with trust", async () => {
  const run = await runBody(`return ${invoke};`, { cwd: scratch({ "child.workflow.mjs": NODE }), trust: true });
  expect(run.error).toMatch(/needs full access, so a sandboxed script cannot invoke it/);
});

test("a yes to a root is not a yes to its child", async () => {
  const { asked, runner } = withPerson(1);
  const cwd = scratch({ "child.workflow.mjs": NODE });
  const root = `import "node:os";\n${workflow(`return ${invoke};`)}`;
  expect(await runSource(root, { cwd, runner })).toMatchObject({ ok: true });
  expect(asked.map((question) => question.split(" ")[0])).toEqual([SCRIPT, "child.workflow.mjs"]);
  writeFiles(cwd, { "child.workflow.mjs": `${NODE} ` });
  expect((await runSource(root, { cwd })).error).toMatch(/child.workflow.mjs uses node:os.*--trust/);
});

test.each([
  ["process", "process.env"],
  ["Buffer", "Buffer.from('a')"],
  ["process", "await parallel([() => 1, () => process.cwd()])"],
])("a sandboxed script that reaches for %s is told of full access: %s", async (name, code) => {
  expect(await runBody(code, { trust: true })).toMatchObject({
    error: expect.stringMatching(new RegExp(`${name} is not defined.*full access.*--trust`)),
    failureDiagnostic: { line: 2 },
  });
});
