// A resume that reuses every answer, beside the same run with children that answer at once.
import assert from "node:assert/strict";
import { fanOut, median, perSecond, row, runInstant } from "./support.mjs";

const CALLS = 10_000;
const ROUNDS = 3;

async function freshThenReplayed(calls) {
  const fresh = await runInstant(fanOut(), calls);
  const replayed = await runInstant(fanOut(), calls, { cwd: fresh.cwd, resumeFromRunId: fresh.runId });
  assert.equal(replayed.replay.replayedCalls, calls);
  return { fresh: fresh.ms, replayed: replayed.ms };
}

export default async function replay() {
  await freshThenReplayed(2000);
  const rounds = [];
  while (rounds.length < ROUNDS) rounds.push(await freshThenReplayed(CALLS));
  const [fresh, replayed] = ["fresh", "replayed"].map((name) => median(rounds.map((round) => round[name])));
  return [
    row(
      `Full replay, ${CALLS.toLocaleString("en-US")} calls`,
      perSecond(CALLS, replayed),
      `the same run, fresh: ${perSecond(CALLS, fresh)}`,
      fresh / replayed,
      [">=", 1],
    ),
  ];
}
