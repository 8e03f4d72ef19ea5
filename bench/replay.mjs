// A resume that reuses every answer, beside the same run with children that answer at once.
import assert from "node:assert/strict";
import { fanOut, perSecond, race, row, runInstant, sized } from "./support.mjs";

const CALLS = sized(10_000, 100);

async function freshThenReplayed(calls) {
  const fresh = await runInstant(fanOut(), calls);
  const replayed = await runInstant(fanOut(), calls, { cwd: fresh.cwd, resumeFromRunId: fresh.runId });
  assert.equal(replayed.replay.replayedCalls, calls);
  return { fresh: fresh.ms, replayed: replayed.ms };
}

export default async function replay() {
  await freshThenReplayed(CALLS / 5);
  const { fresh, replayed } = (await race({ both: () => freshThenReplayed(CALLS) }, 3)).both;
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
