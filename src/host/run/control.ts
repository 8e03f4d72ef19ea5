// The verbs that steer a run of any process and look into its calls, as the CLI and the slash command both do them.
import { setTimeout as sleep } from "node:timers/promises";
import { invalidRequest, messageOf } from "../../common/errors.js";
import { shortId } from "../../common/text.js";
import { findCall } from "../../model/call-names.js";
import type { Costs, Grouping } from "../../model/cost.js";
import { BUDGET_FLAGS, buildRequest, type Flag, milliseconds } from "../../model/flags.js";
import type { CallState } from "../../model/state.js";
import type { RunCommand } from "../../protocol/control.js";
import { CallReader, costsOf, FOLLOW_POLL_MS, type StoredRun, sendCommand } from "../store/reader.js";
import type { RunFolder } from "../store/runs.js";

const DONE: Partial<Record<RunCommand["name"], string>> = {
  pause: "is paused: each child stops before its next turn",
  unpause: "goes on",
};

/** Gives words for what the run did. */
export async function command(folder: RunFolder, sent: RunCommand): Promise<string> {
  return (
    (await sendCommand(folder, sent)) ?? `Run ${shortId(folder.runId)} ${DONE[sent.name] ?? "has the new limits"}.`
  );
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
  let withinMs: number | undefined;
  try {
    withinMs = since === undefined ? undefined : milliseconds(since);
  } catch (error) {
    throw invalidRequest(`--since ${since}: ${messageOf(error)}.`);
  }
  return costsOf(projectRoot, by, withinMs);
}

/** More of a call: entries of its Pi session, as JSON, or the `output` of a step that has no session. */
interface CallNews {
  call: CallState;
  entries: string[];
  output?: string;
  atWork: boolean;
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
