import type { Ending } from "../protocol/messages.js";
import type { Value } from "./guest/link.js";

/** One script, loaded. Both methods run it until it is idle, and throw `Halt` if it cannot go on. */
export interface Engine {
  start(): void;
  deliver(id: number, first?: Value, second?: Value): void;
  dispose(): void;
}

/** One execution of a script in this thread. */
export interface Script {
  id: number;
  engine?: Engine;
}

/** Ends the whole run from anywhere in the thread. */
export class Halt extends Error {
  constructor(readonly ending: Ending) {
    super(ending.kind);
  }
}
