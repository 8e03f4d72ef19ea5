// What an attempt at a call starts from: an earlier run's unfinished attempt, the call before it in its session, or
// nothing. And whether a later run may take up what it leaves.
import { existsSync } from "node:fs";
import { messageOf } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import type { CallFailure } from "../../../model/result.js";
import type { Worktree } from "../../../model/worktree.js";
import type { ChildRequest, ChildRunner, Verdict } from "../../../protocol/runner.js";
import type { Launch } from "../../context/launch.js";
import { blamesRequest, type FaultKind } from "../../limits/faults.js";
import type { StoredSession } from "../../store/writer.js";
import { isOnDisk, treesDir } from "../../trees/place.js";
import { INTERVENTIONS, type Step } from "../kind.js";

export interface Start {
  /** At most one of these two is set: an unfinished attempt has the calls before it too. */
  unfinished?: StoredSession;
  followed?: StoredSession;
  /** The earlier attempt's own tree. One that had finished no turn leaves only this. */
  worktree?: Worktree;
  /** What workers know the child as, where its work is as it left it. One of them may have got further with that. */
  adopt?: string;
}

/** A child goes on with the paths that it has used, so in a copy of the project it would change the original. */
function originalNamedBy({ entries, inherited }: StoredSession, { project, source }: Launch): string | undefined {
  const originals = source?.binding.aliases.roots.filter((root) => root !== project.root && existsSync(root)) ?? [];
  if (originals.length === 0) return undefined;
  const messages = entries.slice(inherited).map((json) => fieldsOf(JSON.parse(json)).message);
  // The system prompt is made anew.
  const said = JSON.stringify(messages.filter((message) => fieldsOf(message).role !== "system"));
  const quoted = (root: string) => JSON.stringify(root).slice(1, -1);
  const names = (text: string, root: string) => text.includes(quoted(root));
  // The copy's path may begin as the original's does.
  return originals.find(
    (root) =>
      names(said, treesDir(root)) ||
      names(project.root.startsWith(root) ? said.replaceAll(quoted(project.root), "") : said, root),
  );
}

/** The work that a step can take up. Where there was some and it is lost, `problem` says why. */
export async function unfinishedOf(step: Step): Promise<Start & { problem?: string }> {
  const { script, goesOnFrom, follows } = step;
  if (goesOnFrom === undefined) return {};
  try {
    const stored = await script.evidence.sessions.stored.load(goesOnFrom);
    const { worktree, resumable, turns, knownAs: adopt = goesOnFrom } = stored;
    if (!resumable || stored.follows !== follows) return {};
    const gone = worktree && !worktree.removed && !isOnDisk(script.launch.project.root, worktree);
    if (turns === 0) return gone ? {} : { worktree, adopt };
    if (script.worktrees.of(step)?.holdsWorkOf(step) === false) return { problem: "its worktree was put back" };
    if (gone) return { problem: "its worktree is gone" };
    const original = originalNamedBy(stored, script.launch);
    if (original) return { problem: `its conversation names ${original}, of which this project is a copy` };
    return { unfinished: stored, worktree, adopt };
  } catch (error) {
    return { problem: messageOf(error) };
  }
}

/** Throws where the conversation before it cannot be read: the call must not run on any other. */
export async function freshStart({ script, follows }: Step): Promise<Start> {
  if (follows === undefined) return {};
  try {
    return { followed: await script.evidence.sessions.stored.loadAnswered(follows) };
  } catch (error) {
    const fix = "Resume with --redo and the label of the session's first call.";
    throw new Error(`The conversation that this call adds to cannot be read: ${messageOf(error)}. ${fix}`);
  }
}

/** `name` is the call's, for a warning. */
export async function startOf(step: Step, name: string, runner: ChildRunner): Promise<Start> {
  const { problem, ...start }: Start & { problem?: string } = runner.continues ? await unfinishedOf(step) : {};
  if (problem) warnAfresh(step, name, problem);
  return start.unfinished ? start : { ...start, ...(await freshStart(step)) };
}

export function warnAfresh({ script }: Step, name: string, problem: string): void {
  script.warn(`${name} cannot go on where it was, so it starts afresh: ${problem}`);
}

/** What a runner is told of a start. `verdict` is that of the unfinished attempt's last submission. */
export function earlierFields(
  { unfinished, followed = unfinished }: Start,
  continues: boolean,
  verdict: Verdict | undefined,
): Pick<ChildRequest, "history" | "entries" | "goOn"> {
  return {
    history: followed?.history.length ? followed.history.map((said) => ({ ...said })) : undefined,
    entries: continues ? followed?.entries.map((json) => JSON.parse(json)) : undefined,
    goOn: unfinished && { from: unfinished.inherited, verdict },
  };
}

export const byOperator = (failure: CallFailure | undefined) =>
  failure === INTERVENTIONS.skip || failure === INTERVENTIONS.retry;

/** Whether a child was cut short by something other than its own doing. `fault` is what its last request met. */
export function wasCutShort(failure: CallFailure, fault: FaultKind | undefined): boolean {
  if (failure.status === "cancelled") return !byOperator(failure);
  if (failure.cause === "worker-lost") return true;
  const ofProvider = failure.cause === "provider-error" || failure.cause === "host-turn-timeout";
  return ofProvider && fault !== undefined && !blamesRequest(fault);
}

/** Whether a fault may be about the conversation that was sent, as when a provider no longer takes its signatures. */
export const mayRefuseSession = (fault: FaultKind | undefined) =>
  fault !== undefined && (blamesRequest(fault) || fault === "unknown" || fault === "denied");
