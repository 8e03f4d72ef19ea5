// The second runner of a launch with `remote`, as its run sees it.
import type { ChildRunner, Exec } from "./runner.js";

export interface RunListener {
  /** The first launch in the run's chain of resumes. */
  family: string;
  warn(message: string): void;
  /** Ends the run, which can then be resumed. */
  fail(message: string): void;
}

/** Runs the steps in worktrees on a queue's workers. `run` and `exec` reject with `WorkerLost` if theirs is lost. */
export interface RemoteRunner extends ChildRunner {
  /** Of all the workers at the launch. */
  readonly slots: number;
  readonly notices: string[];
  exec: Exec;
  begin(listener: RunListener): void;
  /** A step on this machine has ended, and may have written into any tree or moved a branch. */
  workedHere(): void;
  /** Once a run has `finished`, no resume needs the children that an earlier one left. */
  close(finished: boolean): Promise<void>;
}
