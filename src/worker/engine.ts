import type { Ending } from "../protocol/messages.js";

/** One script, loaded. Both methods run it until it is idle, and throw `Halt` if it cannot go on. */
export interface Engine {
  start(): void;
  deliver(event: string): void;
  dispose(): void;
}

/** Ends the whole run from anywhere in the thread. */
export class Halt extends Error {
  constructor(readonly ending: Ending) {
    super(ending.kind);
  }
}
