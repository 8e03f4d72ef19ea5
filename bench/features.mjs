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

/** Each of `count` units runs `body`, with its number `n`, and all of them count as one call's answer. */
function ofUnits(body, files = () => ({}), head = "") {
  return (count) => {
    const source = script(`await parallel(range(${count}).map((n) => async () => { ${body}; return n; }));
      await agent("CHILD");
      return 1;`);
    return { project: () => repository({ [SCRIPT]: head + source, ...files(count) }), calls: 1, trust: true };
  };
}

const numbered = (name, text) => (count) =>
  Object.fromEntries(Array.from({ length: count }, (_, n) => [name(n), text]));

const CONVERSATION = script(`for (const n of range(Number(input))) await agent("CHILD " + n, { session: "talk" });
  return Number(input);`);

const FORKS = script(`await agent("CHILD", { session: "study" });
  return 1 + (await parallel(range(input - 1).map((n) => () => agent("CHILD " + n, { fork: "study" })))).length;`);

const MERGE = `const workspaceHandle = await dsl.workspace("w" + n);
  await dsl.sh({ workspaceHandle })\`echo made > \${n + ".txt"}\`;
  await dsl.merge(workspaceHandle, { into: "landed" })`;

function helpers(count) {
  const helper = 'import { z } from "zod";\nexport const checked: number = z.number().parse(1);';
  const imports = Array.from({ length: count }, (_, n) => `import "./h${n}.ts";`).join("\n");
  return ofUnits(
    "",
    numbered((n) => `h${n}.ts`, helper),
    imports,
  )(count);
}

/** As `FEATURES`, each at ten times a usual size. Only a person can allow a project's commands, so the tool cannot. */
export const STEPS = [
  ["A session", "calls", sized(100, 20), (calls) => job(CONVERSATION, calls)],
  ["Forks", "calls", sized(500, 20), (calls) => job(FORKS, calls)],
  ["Commands", "commands", sized(500, 20), ofUnits(`await dsl.sh\`echo \${n}\``), "tool"],
  [
    "Reading",
    "files",
    sized(1000, 20),
    ofUnits(
      'await dsl.readFile((await dsl.glob("d" + n + "/*"))[0])',
      numbered((n) => `d${n}/a`, ANSWER),
    ),
  ],
  ["Worktrees, merged", "trees", sized(40, 20), ofUnits(MERGE), "tool"],
  ["TypeScript with zod", "files", sized(100, 20), helpers],
];
