// How the CLI, or a Pi that detaches a run, talks to the Pi that it starts: through two files in a private folder, which
// the command names. Pi's own output is no use here, because it stops when Pi is told to terminate.
import type { RefusalCode } from "../common/errors.js";
import type { LaunchRequest } from "../model/launch.js";
import type { FinishedRun, Start, Used } from "../model/result.js";
import type { WorkerOptions } from "../model/worker.js";

export const BRIDGE = {
  command: "pi-workflows-launch",
  workerCommand: "pi-workflows-worker",
  request: "request.json",
  events: "events.ndjson",
} as const;

/** What a run that carries on keeps of the one that was stopped for it, beside what any resume does. */
export interface Carried {
  used: Used;
  paused: boolean;
  /** A person has let it go on past its hold for cost. */
  mayCostMore: boolean;
}

/** What children have from their Pi. */
export interface Inherited {
  model?: string;
  thinking: string;
  extensions: string[];
  tools: string[];
}

export interface BridgeRequest {
  request: LaunchRequest;
  outputInodes: number[];
  /** Once its script has started, the run outlives the CLI. */
  detach?: boolean;
  /** The launch is refused unless this Pi can give children the same. */
  inherited?: Inherited;
  carried?: Carried;
  /** The `provider/id` that was asked for, which this Pi does not know and workers may. */
  workersModel?: string;
}

export interface WorkerRequest {
  worker: WorkerOptions;
  address: string | undefined;
}

export type BridgeEvent =
  /** A line of a worker's log; and that the worker has stopped as it should. */
  | { said: string }
  | { stopped: true }
  /** `detached` makes it the last event. */
  | { started: Start; journalPath: string; detached?: boolean }
  | { finished: FinishedRun }
  | { refused: { code: RefusalCode; message: string } };
