// How many children a script in Claude Code's dialect has at once.
import { homedir } from "node:os";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { fakeRunner, workflow } from "../support/library.js";
import { writeFiles } from "../support/scratch.js";
import { until } from "../support/until.js";
import { runClaude } from "./support.js";

const SETTINGS = ".locus-pi/settings.json";
const WIDE = "return parallel(Array.from({ length: 20 }, (_, n) => () => agent('task ' + n)))";
const at = (concurrency) => ({ [SETTINGS]: { budget: { concurrency } } });
const widthOf = async (options) => (await runClaude(WIDE, options)).budget.concurrency;

test("16 run at once, which is no raise, and a module keeps its 4", async () => {
  let started = 0;
  const answer = () => ++started && until(() => started >= 16 && "ok");
  const lines = [];
  const run = await runClaude(WIDE, { answer, onLine: (line) => lines.push(line.message ?? "") });
  expect([run.ok, run.totals.peakConcurrency]).toEqual([true, 16]);
  expect(lines.filter((line) => line.includes("raised"))).toEqual([]);
  const files = { "m.mjs": workflow("return 1;") };
  expect(await widthOf({ files, target: "m.mjs" })).toBe(4);
});

test("a launch, the user's setting and a project's lower setting come first", async () => {
  expect(await widthOf({ budget: { concurrency: 2 } })).toBe(2);
  expect([await widthOf({ files: at(8) }), await widthOf({ files: at(64) })]).toEqual([8, 16]);
  writeFiles(homedir(), at(4));
  expect(await widthOf()).toBe(4);
});

test.each([
  [undefined, 16],
  [3, 3],
])("a resume of a launch with the concurrency %s has %i", async (concurrency, width) => {
  const { cwd, stoppedBy } = await runClaude(WIDE, { budget: { concurrency, totalAgents: 5 } });
  const resumed = await runWorkflow({
    cwd,
    resumeFromRunId: "last",
    runner: fakeRunner(),
    budget: { totalAgents: 20 },
  });
  expect([stoppedBy, resumed.totals.replayed, resumed.budget.concurrency]).toEqual(["totalAgents", 5, width]);
});
