// What imports cost a run that makes no call: in a process that has run one already, and in a new one.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { runWorkflow } from "pi-workflow-host";
import { scratch } from "../test/support/scratch.js";
import { compare, figure, instantRunner, race, row } from "./support.mjs";

const GOAL_MS = 150;
const HELPERS = Array.from({ length: 10 }, (_, n) => `h${n}`);

const helper = (name) => `import { z } from "zod";
export interface Finding { file: string; line: number }
const schema = z.object({ file: z.string(), line: z.number() });
export async function ${name}(line: number): Promise<number> {
  const finding: Finding = await schema.parse({ file: "a", line });
  return finding.line;
}`;

const FILES = {
  "plain.workflow.mjs": "export default async () => 10;",
  "typed.workflow.ts": `${HELPERS.map((name) => `import { ${name} } from "./${name}.js";`).join("\n")}
export default async (): Promise<number> => ${HELPERS.map((name) => `await ${name}(1)`).join(" + ")};`,
  ...Object.fromEntries(HELPERS.map((name) => [`${name}.ts`, helper(name)])),
};

const FIRST_RUN = `const [library, target, cwd] = process.argv.slice(1);
const { runWorkflow } = await import(library);
const started = performance.now();
const { result } = await runWorkflow({ target, cwd, runner: { run() {} } });
console.log(JSON.stringify([result, performance.now() - started]));`;

export default async function modules() {
  const cwd = scratch(FILES);
  const warm = (target) => async () =>
    assert.equal((await runWorkflow({ target, cwd, runner: instantRunner })).result, 10);
  const cold = (target) => () => {
    const args = ["--input-type=module", "-e", FIRST_RUN, import.meta.resolve("pi-workflow-host"), target, cwd];
    const [result, ms] = JSON.parse(execFileSync(process.execPath, args));
    assert.equal(result, 10);
    return ms;
  };
  const both = (way) => ({ plain: way("plain.workflow.mjs"), typed: way("typed.workflow.ts") });
  await race(both(warm), 2);
  const [later, first] = [await race(both(warm), 21), await race(both(cold), 9)];
  const work = "zod and ten TypeScript files";
  const added = first.typed - first.plain;
  return [
    compare(`A run with no imports`, " ms", later.plain, ["a process's first", first.plain]),
    compare(`A run with ${work}`, " ms", later.typed, ["the goal", GOAL_MS], ["<=", 1]),
    row(
      `What ${work} add to a process's first run`,
      `${figure(added)} ms`,
      `the goal: ${GOAL_MS} ms`,
      added / GOAL_MS,
      ["<=", 1],
    ),
  ];
}
