// Following a run, or one of its calls, into the run that carries it on in a process of its own.
import { setTimeout as sleep } from "node:timers/promises";
import { watchCall } from "../host/run/control.js";
import { FOLLOW_POLL_MS, StoredRun, successorOf } from "../host/store/reader.js";
import { type RunFolder, stopRequested } from "../host/store/runs.js";
import { isOpen } from "../model/call-names.js";
import { wasDetached } from "../model/outcome.js";
import type { CallState } from "../model/state.js";
import { tell } from "./print.js";

/** A move that fails leaves a stop in the run's inbox. Only a Pi that is killed halfway leaves no sign. */
const MOVE_MS = 120_000;

/** Where a run that has ended has moved to. While the move is under way, it waits. */
export async function movedTo({ folder, finished, state }: StoredRun): Promise<RunFolder | undefined> {
  if (!wasDetached(finished?.disposition) || folder.isSubworkflow) return undefined;
  for (; ; await sleep(FOLLOW_POLL_MS)) {
    const next = successorOf(folder);
    if (next) tell(`Run ${folder.runId} carries on as run ${next.runId}.`);
    if (next || stopRequested(folder) || Date.now() > state.lastAt + MOVE_MS) return next;
  }
}

/** A run, with what its journal says of the calls that a move passes on. */
class Watched {
  readonly run: StoredRun;
  /** The calls that were open when it was told to move. */
  private open: CallState[] = [];
  /** By a call's id, the earlier run's attempt whose conversation it goes on with. */
  readonly origins = new Map<string, string>();

  constructor(folder: RunFolder) {
    this.run = new StoredRun(folder, ({ kind, command, callId, goesOnFrom }) => {
      if (kind === "command" && wasDetached(command)) this.open = this.calls.filter(isOpen);
      if (callId && goesOnFrom) this.origins.set(callId, goesOnFrom);
    });
  }

  get calls(): CallState[] {
    return [...this.run.state.calls.values()];
  }

  get cutShort(): CallState[] {
    return this.open.filter(({ status }) => status === "cancelled");
  }

  /** False once the run has ended. */
  async readOn(): Promise<boolean> {
    if (this.run.summary.status !== "running") return false;
    await sleep(FOLLOW_POLL_MS);
    await this.run.refresh();
    return true;
  }
}

const placeOf = ({ step, label, itemPath, phase }: CallState) => JSON.stringify([step, label, itemPath, phase]);

/** Ids are given anew, so a call with no conversation to go on with is known by its turn among its namesakes. */
function counterpart(call: CallState, from: Watched, to: Watched): CallState | undefined {
  const origin = `${call.childRunId ?? from.run.folder.runId}/${call.callId}`;
  const goesOn = to.calls.find(({ callId }) => to.origins.get(callId) === origin);
  if (goesOn) return goesOn;
  const isNamesake = (each: CallState) => !each.replayed && placeOf(each) === placeOf(call);
  const found = to.calls.filter(isNamesake)[from.cutShort.filter(isNamesake).indexOf(call)];
  return found?.status !== "queued" && !to.origins.has(found?.callId ?? "") ? found : undefined;
}

async function takenUp(call: CallState, from: Watched): Promise<[Watched, CallState] | undefined> {
  while (await from.readOn());
  const folder = await movedTo(from.run);
  if (!folder) return undefined;
  const to = new Watched(folder);
  await to.run.refresh();
  do {
    const found = counterpart(call, from, to);
    if (found) return [to, found];
  } while (await to.readOn());
  return undefined;
}

type News = ReturnType<typeof watchCall>;

/** `told` has the entries from before a move, with which the session after it begins. */
async function* newsOf(watched: Watched, typed: string, follows: () => boolean, told = new Set<string>()): News {
  const all = new Set(told);
  for await (const news of watchCall(watched.run, typed, follows)) {
    const { call, atWork } = news;
    const moves = follows() && watched.cutShort.includes(call);
    for (const entry of news.entries) all.add(entry);
    yield { ...news, entries: news.entries.filter((entry) => !told.has(entry)), atWork: atWork || moves };
    if (!moves) continue;
    const next = await takenUp(call, watched);
    if (next) yield* newsOf(next[0], next[1].callId, follows, all);
    else yield { call, entries: [], atWork };
  }
}

/** As `watchCall`, but a call that a move cuts short is still at work. */
export async function* followCall(folder: RunFolder, typed: string, follows: () => boolean): News {
  const watched = new Watched(folder);
  await watched.run.refresh();
  yield* newsOf(watched, typed, follows);
}
