// Which commands may run now. They take no child's place, but start neither in a pause nor once a budget has run out.
import { Gate, Pending } from "../../common/async.js";
import type { CallFailure } from "../../model/result.js";
import type { Applicant } from "./admission.js";

export class CommandGate {
  /** The commands that hold a place. */
  readonly running = new Pending();
  /** For this machine, and for workers. */
  private readonly gates: { here: Gate; away: Gate };
  private readonly waiting = new Set<Applicant>();
  private closedBy: CallFailure | undefined;

  constructor(
    private readonly here: number,
    private readonly away = 0,
  ) {
    this.gates = { here: new Gate(here), away: new Gate(away) };
  }

  get places(): number {
    return Math.max(this.here, this.away);
  }

  setPaused(paused: boolean): void {
    for (const where of ["here", "away"] as const) this.gates[where].limit = paused ? 0 : this[where];
  }

  /** Those that are running may finish. */
  close(failure: CallFailure): void {
    this.closedBy = failure;
    for (const applicant of this.waiting) applicant.abort(failure);
  }

  /** Gives the function that gives the place back, or nothing if the applicant was aborted first. */
  enter(applicant: Applicant, away: boolean): Promise<(() => void) | undefined> {
    const gate = this.gates[away ? "away" : "here"];
    if (this.closedBy) applicant.abort(this.closedBy);
    if (applicant.failure) return Promise.resolve(undefined);
    this.waiting.add(applicant);
    return new Promise((resolve) => {
      const callOff = gate.queue(() => {
        this.waiting.delete(applicant);
        this.running.add(new Promise<void>((leave) => resolve(leave)).then(() => gate.leave()));
      });
      applicant.onAbort(() => {
        this.waiting.delete(applicant);
        callOff();
        resolve(undefined);
      });
    });
  }
}
