// Following a run, or one of its calls, into the run that carries it on in a process of its own.
import { setTimeout as sleep } from "node:timers/promises";
import { isOpen } from "../../model/call-names.js";
import { wasDetached } from "../../model/outcome.js";
import type { CallState } from "../../model/state.js";
import { eventsOf, FOLLOW_POLL_MS, StoredRun, successorOf } from "../store/reader.js";
import { type RunFolder, stopRequested } from "../store/runs.js";
import { watchCall } from "./control.js";

/** A move that fails leaves a stop in the run's inbox. Only a Pi that is killed halfway leaves no sign. */
const MOVE_MS = 120_000;

/** Whoever follows a run. */
export interface Follower {
  tell(text: string): unknown;
  /** False once they have stopped waiting. */
  waits(): boolean;
}

/** Where a run that has ended has moved to. While the move is under way, it waits. */
async function movedTo({ folder, finished, state }: StoredRun, follower: Follower): Promise<RunFolder | undefined> {
  if (!wasDetached(finished?.disposition) || folder.isSubworkflow) return undefined;
  for (; ; await sleep(FOLLOW_POLL_MS)) {
    const next = successorOf(folder);
    if (next) await follower.tell(`Run ${folder.runId} carries on as run ${next.runId}.`);
    if (next || !follower.waits() || stopRequested(folder) || Date.now() > state.lastAt + MOVE_MS) return next;
  }
}

/** The run in which `folder`'s work has ended up. `watch` sees it and each one before it. */
export async function throughMoves(
  folder: RunFolder,
  follower: Follower,
  watch?: (run: StoredRun) => Promise<void>,
): Promise<StoredRun> {
  const run = await new StoredRun(folder).refresh();
  await watch?.(run);
  const next = await movedTo(run, follower);
  return next ? throughMoves(next, follower, watch) : run;
}

/** Hands `print` the journal of a run and of each that carries it on. Gives the last of them. */
export function followEvents(
  folder: RunFolder,
  follower: Follower,
  print: (lines: object[]) => unknown,
): Promise<StoredRun> {
  return throughMoves(folder, follower, async (run) => {
    for await (const lines of eventsOf(run.folder, () => follower.waits())) await print(lines);
    await run.refresh();
  });
}

/** A run, with what its journal says of the calls that a move passes on. */
class Watched {
  readonly run: StoredRun;
  /** The calls that were open when it was told to move. */
  private open: CallState[] = [];
  /** By a call's id, the earlier run's attempt whose conversation it goes on with. */
  readonly origins = new Map<string, string>();

  constructor(
    folder: RunFolder,
    readonly follower: Follower,
  ) {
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

  /** False once the run has ended, or its follower has left. */
  async readOn(): Promise<boolean> {
    if (this.run.summary.status !== "running" || !this.follower.waits()) return false;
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
  const folder = await movedTo(from.run, from.follower);
  if (!folder) return undefined;
  const to = new Watched(folder, from.follower);
  await to.run.refresh();
  do {
    const found = counterpart(call, from, to);
    if (found) return [to, found];
  } while (await to.readOn());
  return undefined;
}

type News = ReturnType<typeof watchCall>;

/** `told` has the entries from before a move, with which the session after it begins. */
async function* newsOf(watched: Watched, typed: string, told = new Set<string>()): News {
  const all = new Set(told);
  const follows = () => watched.follower.waits();
  for await (const news of watchCall(watched.run, typed, follows)) {
    const { call, atWork } = news;
    const moves = follows() && watched.cutShort.includes(call);
    for (const entry of news.entries) all.add(entry);
    yield { ...news, entries: news.entries.filter((entry) => !told.has(entry)), atWork: atWork || moves };
    if (!moves) continue;
    const next = await takenUp(call, watched);
    if (next) yield* newsOf(next[0], next[1].callId, all);
    else yield { call, entries: [], atWork };
  }
}

/** As `watchCall`, but a call that a move cuts short is still at work. */
export async function* followCall(folder: RunFolder, typed: string, follower: Follower): News {
  const watched = new Watched(folder, follower);
  await watched.run.refresh();
  yield* newsOf(watched, typed);
}
