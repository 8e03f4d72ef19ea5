// Jobs that lean on one feature each. A feature takes a size and gives the job; `interfaces.mjs` runs it.
import assert from "node:assert/strict";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { repository } from "../test/support/git.js";
import { scratch } from "../test/support/scratch.js";
import { reader } from "./real-pi.mjs";
import { ANSWER, fanOut, runInstant, SCRIPT, sized } from "./support.mjs";

const CHILDREN = 4;

const script = (body) => `export default async (dsl, input) => {
  const { agent, parallel } = dsl;
  const range = (length) => Array.from({ length }, (_, n) => n);
  ${body}
};`;

/** Every script gets `calls` as its input, and returns it if all went well. */
const job = (source, calls, more) => ({ project: () => scratch({ [SCRIPT]: source, ...more?.files }), calls, ...more });

function largeAnswers(kb) {
  const text = ANSWER.repeat((kb * 1000) / ANSWER.length);
  const source = script(`const whole = (n) => async () => (await agent("CHILD " + n)).length === ${text.length};
    return (await parallel(range(${CHILDREN}).map(whole))).filter(Boolean).length;`);
  return job(source, CHILDREN, { text, model: () => text });
}

const longChildren = (turns) => job(fanOut(), CHILDREN, { model: reader(turns), requests: CHILDREN * turns });

const publishing = (count) =>
  job(
    script(`const refs = range(${count}).map((n) => dsl.publishArtifact("a" + n + ".md", "${ANSWER}" + n));
      await agent("CHILD");
      return new Set(refs.map((ref) => ref.sha256)).size / ${count};`),
    1,
  );

const savedChildren = (count) =>
  job(
    script(`const keys = range(${count}).map(String);
      const invoke = (key) => () => dsl.invokeWorkflow({ scriptPath: "child.mjs", input: key, key, keys });
      return (await parallel(keys.map(invoke))).filter(({ result }) => result).length;`),
    count,
    { files: { "child.mjs": script(`return agent("CHILD " + input);`) } },
  );

const NESTED = script(`const level = async (left) => {
    if (left === 0) return 0;
    const [, below] = await parallel([() => agent("CHILD " + left), () => level(left - 1)]);
    return below + 1;
  };
  return level(Number(input));`);

const CLAUDE = `export const meta = { name: "bench", description: "Fans out" };
const calls = Array.from({ length: Number(args) }, (_, n) => () => agent("CHILD " + n + ": say ok"));
return (await parallel(calls)).filter(Boolean).length;`;

const resumeOf = ({ cwd, runId, result }) => ({ project: () => cwd, calls: result, requests: 0, resume: runId });

/** The resume of a run whose child changed one file in a hundred. */
async function drift(count) {
  const names = Array.from({ length: count }, (_, n) => `src/${Math.floor(n / 100)}/${n}.txt`);
  const cwd = repository({ [SCRIPT]: fanOut(), ...Object.fromEntries(names.map((name) => [name, name])) });
  async function edit() {
    for (let n = 0; n < count; n += 100) await writeFile(join(cwd, names[n]), crypto.randomUUID());
    return { text: ANSWER };
  }
  const start = () => runInstant(undefined, 1, { cwd, runner: { run: edit } });
  const [overtaken, run] = [await start(), await start()];
  await assert.rejects(runInstant(undefined, 1, { cwd, resumeFromRunId: overtaken.runId }), /src\/0\/0\.txt/);
  return resumeOf(run);
}

const CALLS = sized(2000, 40);

/** What, in which unit, at what size, and the interface that cannot run it, if there is one. */
export const FEATURES = [
  ["Large answers", "KB", sized(10_000, 1000), largeAnswers],
  ["Long children", "turns", sized(200, 20), longChildren, "library"],
  ["Publishing", "artifacts", sized(10_000, 500), publishing],
  ["Saved children", "children", sized(500, 20), savedChildren],
  ["Nested groups", "levels", sized(1000, 40), (depth) => job(NESTED, depth)],
  ["A module in the sandbox", "calls", CALLS, (calls) => job(fanOut(), calls)],
  ["Claude Code's dialect", "calls", CALLS, (calls) => job(CLAUDE, calls)],
  ["Full access", "calls", CALLS, (calls) => job(`import "node:os";${fanOut()}`, calls, { trust: true }), "tool"],
  ["Resume", "calls", sized(10_000, 200), async (calls) => resumeOf(await runInstant(fanOut(), calls))],
  ["Drift checks", "files", sized(50_000, 1000), drift],
];
