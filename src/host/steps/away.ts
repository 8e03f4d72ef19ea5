// What a step needs before it goes to a worker.
import { Gate } from "../../common/async.js";
import type { Worktree } from "../../model/worktree.js";
import type { SharedTree } from "../trees/shared.js";
import type { Attempt, Step } from "./kind.js";

/** A step that loses this many workers with nothing gained may be what kills them. */
export const MAX_LOSSES = 3;
export const lostTooMany = ({ message }: Error) =>
  `${message} This step has now lost ${MAX_LOSSES} workers, and may be what kills them. Resume the run to try it again.`;

const turns = new WeakMap<SharedTree, Gate>();

/**
 * Two workers cannot write to one tree, so steps that share one take turns. Await it before any other place: a step that
 * held one while it waited here could keep out the step that it waits for.
 */
export function awaitTurn(attempt: Attempt): Promise<void> | undefined {
  const tree = attempt.step.script.worktrees.of(attempt.step);
  if (!tree || attempt.failure) return undefined;
  const gate = turns.get(tree) ?? new Gate(1);
  turns.set(tree, gate);
  return new Promise((resolve) => {
    const callOff = gate.queue(() => {
      attempt.defer(() => gate.leave());
      resolve();
    });
    attempt.onAbort(() => resolve(callOff()));
  });
}

/** A script with full access can write into a tree with no step. */
export const snapshotFor = ({ script }: Step, tree: Worktree | undefined) =>
  script.launch.remote && !script.code?.fullAccess ? tree?.snapshot : undefined;
