// The verbs that steer a run of any process and look into its calls, as the CLI and the slash command both do them.
import { setTimeout as sleep } from "node:timers/promises";
import { invalidRequest } from "../../common/errors.js";
import { shortId } from "../../common/text.js";
import { findCall } from "../../model/call-names.js";
import type { Costs, Grouping } from "../../model/cost.js";
import { BUDGET_FLAGS, buildRequest, type Flag, milliseconds, numberIn } from "../../model/flags.js";
import type { CallNews } from "../../model/state.js";
import type { RunCommand } from "../../protocol/control.js";
import { CallReader, costsOf, FOLLOW_POLL_MS, type StoredRun, sendCommand } from "../store/reader.js";
import { liveRootOf, type RunFolder } from "../store/runs.js";

/** Gives words for what the run did. The run has its own for every command but a plain pause or unpause. */
export async function command(folder: RunFolder, sent: RunCommand): Promise<string> {
  const done = sent.name === "pause" ? "is paused: each child stops before its next turn" : "goes on";
  return (await sendCommand(folder, sent)) ?? `Run ${shortId((liveRootOf(folder) ?? folder).runId)} ${done}.`;
}

export function setCommand(given: [Flag, string][], cwd: string): RunCommand {
  const { budget } = buildRequest(undefined, given, undefined, cwd);
  if (budget) return { name: "set", budget };
  throw invalidRequest(`Give a limit to set: ${BUDGET_FLAGS.map(({ name }) => name).join(", ")}.`);
}

export function costs(
  projectRoot: string,
  { by = "workflow", since }: { by?: Grouping; since?: string },
): Promise<Costs> {
  return costsOf(projectRoot, by, since === undefined ? undefined : numberIn("--since", since, milliseconds));
}

/** Gives what a call has done so far. While `follows` holds, it then gives what is new, until the call has ended. */
export async function* watchCall(run: StoredRun, typed: string, follows: () => boolean): AsyncGenerator<CallNews> {
  const call = findCall(run.state, typed);
  const reader = new CallReader(run, call);
  for (let before: string[] = []; ; await run.refresh()) {
    const { atWork } = reader;
    const all = await reader.entries();
    // A child that was started again has a new session.
    const entries = all[0] === before[0] ? all.slice(before.length) : all;
    before = all;
    yield { call, entries, atWork, output: atWork || all.length > 0 ? undefined : await reader.file("answer") };
    if (!atWork || !follows()) return;
    await sleep(FOLLOW_POLL_MS);
  }
}
