// What the soak does: its seeded runs, the model that answers them, and the check of what each leaves on disk.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { runStatus } from "pi-workflow-host";
import { RUNAWAYS } from "../test/sandbox/runaways.js";

const KINDS = ["plain", "stopped", "resumed", "runaway", "full access", "shaped", "steps", "remote", "plain", "plain"];
const LARGE = "large ".repeat(170_000);
/** Calls that a stopped run has beyond the one at which it is stopped. */
const UNREACHED = 40;

const sha256 = (data) => createHash("sha256").update(data).digest("hex");
/** In [0, 1). It depends on its arguments alone, so the order of events changes no draw. */
const chance = (...facts) => Number.parseInt(sha256(facts.join()).slice(0, 8), 16) / 2 ** 32;

/** Every other kind of step, in a tree that is merged. With `--remote`, its command and its calls go to a worker. */
const stepsOf = (id) => `
  const workspaceHandle = await dsl.workspace("tree");
  await dsl.sh({ workspaceHandle })\`echo ${id} > made.txt\`;
  await agent("study", { workspaceHandle, session: "study" });
  await agent("go on", { workspaceHandle, fork: "study" });
  const read = [await dsl.glob("*.txt", { workspaceHandle }), await dsl.readFile("made.txt", { workspaceHandle })];
  z.tuple([z.tuple([z.literal("made.txt")]), z.literal("${id}\\n")]).parse(read);
  if (!(await dsl.merge(workspaceHandle, { into: "soak-${id}" })).commit) throw new Error("Nothing was merged.");`;

export const FLAGS = { "full access": "--trust", steps: "--trust", remote: "--trust --remote soak" };

function source({ id, kind, calls, runaway }) {
  const hasSteps = kind === "steps" || kind === "remote";
  const options = kind === "shaped" ? `{ choice: ["run ${id} call " + n, "other"] }` : "{}";
  return `${kind === "full access" ? 'import "node:os";' : hasSteps ? 'import { z } from "zod";' : ""}
export default async function (dsl) {
  const { agent, parallel, phase, log } = dsl;
  const ask = (n) => agent("run ${id} call " + n + ".", ${options})
    .then((answer) => (answer.endsWith("run ${id} call " + n) ? "right" : "wrong"), () => "lost");
  const marks = await parallel(Array.from({ length: ${calls} }, (_, n) => () => ask(n)));
  ${hasSteps ? stepsOf(id) : ""}
  ${runaway ? `{ ${runaway[1]} }` : ""}
  return { right: marks.filter((mark) => mark === "right").length, wrong: marks.includes("wrong") };
}`;
}

/** Run `id`, which starts at least `children` children. The first few runs are one of each kind. */
export function planRun(seed, id, children) {
  const pick = (list, what) => list[Math.floor(chance(seed, id, what) * list.length)];
  const kind = KINDS[id] ?? pick(KINDS, "kind");
  const run = { id, kind, calls: children, seen: new Map() };
  if (kind === "stopped") Object.assign(run, { calls: children + UNREACHED, stopAt: children });
  if (kind === "resumed") Object.assign(run, { calls: children + 1, stopAt: Math.ceil(chance(seed, id) * children) });
  if (kind === "runaway") run.runaway = pick(RUNAWAYS, "runaway");
  return { ...run, source: source(run) };
}

export const WARM_UP_RUNS = KINDS.length;

/** The share of calls that meet each event. */
const EVENTS = { 429: 0.01, 500: 0.01, dropped: 0.01, invalid: 0.005, large: 0.005, tool: 0.01 };

function eventOf(seed, id, n) {
  let left = chance(seed, id, n);
  return Object.keys(EVENTS).find((event) => {
    left -= EVENTS[event];
    return left < 0;
  });
}

export function modelFor(seed, runs, count) {
  return ({ prompt, turn, tools }, response) => {
    const [name, id, n] = prompt.match(/run (\d+) call (\d+)/) ?? [prompt];
    const run = runs.get(Number(id));
    // A call of a runaway or of the steps, or one that was on its way when its run was stopped.
    if (!run) return name;
    const first = !run.seen.has(n);
    const event = eventOf(seed, id, n);
    run.seen.set(n, event);
    if (first && event) count(event);
    if (first && run.seen.size === run.stopAt) {
      run.stop();
      return { calls: [["bash", { command: "sleep 600" }]] };
    }
    if (event === "invalid") return { status: 400 };
    if (first && event === "dropped") return void response.destroy();
    if (first && Number(event)) return { status: Number(event) };
    if (turn === 0 && event === "tool") return { calls: [["bash", { command: "echo ok" }]] };
    if (run.kind === "shaped") return { calls: [[tools.find((tool) => /return/.test(tool)), { value: name }]] };
    return event === "large" ? LARGE + name : name;
  };
}

/** Throws unless the run ended as it should and its evidence is whole. Returns its counts. */
export function verify(run, { runId, runDir, workflowStatus }, cwd, stopped) {
  const read = (...path) => readFileSync(join(runDir, "runtime", ...path));
  const lines = (name) => read(name).toString().trimEnd().split("\n").map(JSON.parse);
  const { result, error, totals, finalizationErrors } = JSON.parse(read("result.json"));
  const status = stopped ? "cancelled" : run.runaway ? "failed" : "completed";
  assert.deepEqual([workflowStatus, runStatus(runId, cwd), finalizationErrors], [status, status, undefined], error);
  // On a busy machine a runaway can use up its time before it reaches its own limit.
  if (run.runaway) assert.match(error, new RegExp(`${run.runaway[2].source}|limits\\.computeMs`, "i"));
  const invalid = [...run.seen.values()].filter((event) => event === "invalid").length;
  if (status === "completed") assert.deepEqual(result, { right: run.calls - invalid, wrong: false });

  const { artifacts } = JSON.parse(read("artifacts/index.json"));
  for (const artifact of artifacts) {
    const bytes = read("artifacts", artifact.relativePath);
    assert.deepEqual([bytes.length, sha256(bytes)], [artifact.size, artifact.sha256], artifact.relativePath);
  }
  const indexed = new Set(artifacts.map((artifact) => artifact.sha256));
  const journal = lines("journal.ndjson");
  const ends = journal.filter(({ kind }) => kind === "agent_end");
  const answered = ends.filter((end) => end.status === "completed");
  for (const { answerArtifact, transcriptArtifact, replayed } of answered)
    assert.ok(indexed.has(answerArtifact.sha256) && (replayed || indexed.has(transcriptArtifact.sha256)));
  assert.deepEqual(
    [journal.at(-1).kind, totals.completed, totals.running + totals.queued + totals.waiting],
    ["run_end", answered.length, 0],
  );
  assert.ok(
    lines("replay.ndjson").filter((line) => line.answer).length >= answered.length,
    "an answer is not recorded",
  );
  return {
    children: ends.filter((end) => end.childSessionId).length,
    "replayed calls": totals.replayed,
    retries: totals.retries,
    "verified files": artifacts.length,
  };
}
