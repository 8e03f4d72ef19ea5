import type { Clock } from "../../protocol/clock.js";
import type { Ledger } from "./ledger.js";
import type { Personas } from "./personas.js";
import type { ChildRunner } from "./runner.js";

/** What all the calls of a root run have in common. */
export interface Shared {
  runner: ChildRunner;
  clock: Clock;
  ledger: Ledger;
  personas: Personas;
  project: { root: string; cwd: string };
  noOperator: boolean;
  htmlTranscripts: boolean;
  /** Evidence could not be written. */
  onFault(error: unknown): void;
}
