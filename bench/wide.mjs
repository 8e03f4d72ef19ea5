// Each feature at a large size and at a tenth of it, to find what grows faster than its work. Then each way to launch.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { CLI } from "../test/support/cli.js";
import { repository } from "../test/support/git.js";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { watchThread } from "./probe.mjs";
import { probeHeadless, probeTerminal } from "./probed.mjs";
import { execute } from "./processes.mjs";
import { currentPi, marginal, reader, runCommand, WIDTH, withPi } from "./real-pi.mjs";
import { ANSWER, fanOut, figure, mapValues, race, row, runInstant, sized } from "./support.mjs";

const CHILDREN = 4;

const script = (body) => `export default async (dsl, input) => {
  const { agent, parallel } = dsl;
  const range = (length) => Array.from({ length }, (_, n) => n);
  ${body}
};`;

const CLAUDE = `export const meta = { name: "bench", description: "Fans out" };
const calls = Array.from({ length: args }, (_, n) => () => agent("CHILD " + n + ": say ok"));
return (await parallel(calls)).filter(Boolean).length;`;

const prose = (kb) => ANSWER.repeat((kb * 1000) / ANSWER.length);
/** Counts only the answers that arrive whole. */
const wholeAnswers = (kb) =>
  script(`const lengths = await parallel(range(${CHILDREN}).map((n) => async () => (await agent("CHILD " + n)).length));
    if (lengths.some((length) => length !== ${kb * 1000})) throw new Error("An answer was cut.");
    return lengths.length;`);

async function watched(work) {
  const stop = watchThread();
  await work();
  return stop();
}

// A feature takes a size, prepares for it, and gives a contender that resolves to `{ ms, pauseMs }`.
const library = (source, calls, options) => () => watched(() => runInstant(source, calls, options));

const throughPi = (source, turns, model) => () => {
  const job = { cwd: scratch({ "w.mjs": source }), command: runCommand(CHILDREN), requests: CHILDREN * turns };
  return withPi(currentPi(), (pi) => probeHeadless(pi, job), model);
};

function largeAnswers(kb) {
  const text = prose(kb);
  return library(wholeAnswers(kb), CHILDREN, { runner: { run: async () => ({ text }) } });
}

const claudeDialect = (calls) => () =>
  library(undefined, calls, {
    cwd: scratch({ "bench.js": CLAUDE }),
    target: "bench.js",
    input: undefined,
    args: calls,
  })();

function artifacts(count) {
  const source = script(`const refs = range(${count}).map((n) => dsl.publishArtifact("a" + n + ".md", "${ANSWER}" + n));
    await agent("CHILD");
    return new Set(refs.map((ref) => ref.sha256)).size / ${count};`);
  return library(source, 1);
}

function savedChildren(count) {
  const files = {
    "child.workflow.mjs": script(`return agent("CHILD " + input);`),
    "bench.workflow.mjs": script(`const keys = range(${count}).map(String);
      const invoke = (key) => () => dsl.invokeWorkflow({ scriptPath: "child.workflow.mjs", input: key, key, keys });
      return (await parallel(keys.map(invoke))).filter(({ result }) => result).length;`),
  };
  return () => library(undefined, count, { cwd: scratch(files) })();
}

const NESTED = script(`const level = async (left) => {
    if (left === 0) return 0;
    const [, below] = await parallel([() => agent("CHILD " + left), () => level(left - 1)]);
    return below + 1;
  };
  return level(Number(input));`);

const stored = new Map();
/** One finished run of each size, shared by the features that read one. */
async function storedRun(calls) {
  if (!stored.has(calls)) stored.set(calls, await runInstant(fanOut(), calls));
  return stored.get(calls);
}

async function resumeWhole({ cwd, runId, totals }) {
  const { replay } = await runInstant(undefined, totals.completed, { cwd, resumeFromRunId: runId });
  assert.equal(replay.replayedCalls, totals.completed);
}

async function resume(calls) {
  const run = await runInstant(fanOut(), calls);
  return () => watched(() => resumeWhole(run));
}

/** A run whose child changes one file in a hundred, and its resume. */
function drift(count) {
  const names = Array.from({ length: count }, (_, n) => `src/${Math.floor(n / 100)}/${n}.txt`);
  const cwd = repository({ "bench.workflow.mjs": fanOut(), ...Object.fromEntries(names.map((name) => [name, name])) });
  async function edit() {
    for (let n = 0; n < count; n += 100) await writeFile(join(cwd, names[n]), crypto.randomUUID());
    return { text: ANSWER };
  }
  return async () => {
    let run;
    const figures = await watched(async () => {
      run = await runInstant(undefined, 1, { cwd, runner: { run: edit } });
      await resumeWhole(run);
    });
    await edit();
    await assert.rejects(resumeWhole(run), /src\/0\/0\.txt/);
    return figures;
  };
}

const verb = (name, check) => async (calls) => {
  const run = await storedRun(calls);
  return async () => {
    const { ms, output } = await execute(process.execPath, [CLI, name, "last"], { cwd: run.cwd, stdout: "pipe" });
    assert.ok(check(output, run), output);
    return { ms };
  };
};

const status = verb("status", (output, { runId }) => output.includes(runId) && output.includes("completed"));
const report = verb("report", (_, { runDir, totals }) =>
  readFileSync(join(runDir, "report.html")).includes(`CHILD ${totals.completed - 1}: say ok`),
);

async function viewer(calls) {
  const { cwd } = await storedRun(calls);
  const shows = [new RegExp(`${calls}/${calls}`)];
  const job = { cwd, extension: PACKAGE_ROOT, command: "/workflows status last", requests: 0, shows, leave: "q" };
  return () => withPi(currentPi(), (pi) => probeTerminal(pi, job));
}

/** What, in which unit, at what size, and for how many rounds. */
const FEATURES = [
  ["Large answers", "KB", sized(10_000, 1000), 3, largeAnswers],
  ["Large answers in Pi", "KB", sized(10_000, 1000), 1, (kb) => throughPi(wholeAnswers(kb), 1, () => prose(kb))],
  ["Long children in Pi", "turns", sized(200, 40), 1, (turns) => throughPi(fanOut(), turns, reader(turns))],
  ["Publishing", "artifacts", sized(10_000, 500), 3, artifacts],
  ["Saved children", "children", sized(500, 50), 3, savedChildren],
  ["Nested groups", "levels", sized(1000, 100), 3, (depth) => library(NESTED, depth)],
  ["A module in the sandbox", "calls", sized(10_000, 500), 1, (calls) => library(fanOut(), calls)],
  ["Claude Code's dialect", "calls", sized(10_000, 500), 1, claudeDialect],
  ["Full access", "calls", sized(10_000, 500), 1, (n) => library(`import "node:os";${fanOut()}`, n, { trust: true })],
  ["Resume", "calls", sized(10_000, 500), 1, resume],
  ["Drift checks", "files", sized(50_000, 1000), 3, drift],
  ["`pi-workflows status`", "calls", sized(100_000, 500), 3, status],
  ["`pi-workflows report`", "calls", sized(100_000, 500), 1, report],
  ["Opening the viewer", "calls", sized(100_000, 500), 1, viewer],
];

async function growth([work, unit, size, rounds, prepare]) {
  const sizes = { one: 1, tenth: size / 10, whole: size };
  const contenders = {};
  for (const [name, count] of Object.entries(sizes)) contenders[name] = await prepare(count);
  await contenders.one();
  const at = await race(contenders, rounds);
  // The cost of starting would hide growth. Less than a tenth of it cannot be told from noise.
  const each = (name) => (Math.max(at[name].ms - at.one.ms, at.one.ms / 10) * 1000) / (sizes[name] - 1);
  const { tenth, whole } = mapValues(at, ({ ms, pauseMs }, name) => {
    return `${figure(ms)} ms, ${figure(each(name))} µs each${pauseMs ? `, longest pause ${figure(pauseMs)} ms` : ""}`;
  });
  const beside = `${figure(sizes.tenth)}: ${tenth}`;
  return row(`${work}, ${figure(size)} ${unit}`, whole, beside, each("whole") / each("tenth"), ["<=", 1.5]);
}

async function launches({ workflow, workflowTool, program }) {
  const large = sized(1000, 40);
  const cli = (calls) => {
    const args = [CLI, "run", "w.mjs", "--concurrency", WIDTH, calls];
    return program("node", args, calls, scratch({ "w.mjs": fanOut() }));
  };
  const ways = {
    "the slash command": workflow(fanOut()),
    "the tool": workflowTool(fanOut()),
    "the CLI": cli,
    "the library, with an instant runner": (calls) => library(fanOut(), calls)(),
  };
  const at = await marginal(ways, large, 3);
  const slash = at["the slash command"].ms;
  return Object.entries(at).map(([way, { oneMs, ms }]) =>
    row(
      `1 and ${figure(large)} calls through ${way}`,
      `${figure(oneMs)} and ${figure(ms)} ms`,
      `${figure(large)} through the slash command: ${figure(slash)} ms`,
      ms / slash,
    ),
  );
}

export default async function* wide() {
  for (const feature of FEATURES) yield growth(feature);
  yield* await withPi(currentPi(), launches);
}
