// How the CLI talks to the Pi that it starts: through two files in a private folder, which the command names.
// Pi's own output is no use here, because it stops when Pi is told to terminate.
import type { RefusalCode } from "./errors.js";
import type { LaunchRequest } from "./launch.js";
import type { FinishedRun, Start } from "./result.js";

export const BRIDGE = { command: "pi-workflows-launch", request: "request.json", events: "events.ndjson" } as const;

export interface BridgeRequest {
  request: LaunchRequest;
  outputInodes: number[];
}

export type BridgeEvent =
  | { started: Start; journalPath: string }
  | { finished: FinishedRun }
  | { refused: { code: RefusalCode; message: string } };
