// Who may talk to a model now: each provider's gate, the run's, and the pause over all of them.
import { Gate, yieldIfDue } from "../../common/async.js";
import type { Clock } from "../../common/clock.js";
import type { Entry } from "../../model/journal.js";
import type { CallFailure } from "../../model/result.js";
import type { BudgetStop, Budgets } from "./budgets.js";
import type { FaultKind } from "./faults.js";

/** An attempt that has ended on its model's error, or is about to. */
export interface Failed {
  callId: string;
  kind: FaultKind;
  wording: string;
  /** Puts in the evidence that it was not its own fault. Unset once it has. */
  excuse?(): void;
}

class ModelHealth {
  /** Its children that hold a place at both gates. */
  active = 0;
  /** When it was found to have given out, by the run's clock. */
  exhaustedAtMs: number | undefined;
  /** How often it has answered again after that. */
  comebacks = 0;
  /** The run has stopped on its account, so it gets no further request. */
  givenUp = false;
  /** By call id. */
  readonly failed = new Map<string, Failed>();
  /** In the whole run. */
  failures = 0;
  /** Failures by their number, until a request that was sent after them is answered. */
  private readonly recent = new Map<number, Failed>();
  /** The digests of the prompts that met each wording of an error. */
  readonly prompts = new Map<string, Set<string>>();
  /** For a wording that proved to be about its requests: how many failures in a row it takes to ask again. */
  readonly patience = new Map<string, number>();
  /** Children that wait to see how the others fare. */
  readonly waiting = new Set<() => void>();

  constructor(readonly name: string) {}

  fail(failed: Failed): void {
    this.failed.set(failed.callId, failed);
    this.recent.set(++this.failures, failed);
  }

  /** The failures that led up to a conclusion. An answer that was already on its way does not clear one in the same words. */
  onTheWayTo(wording: string): Failed[] {
    const alike = [...this.recent.values()].filter((failed) => failed.wording === wording);
    return [...new Map([...alike, ...this.failed.values()].map((failed) => [failed.callId, failed])).values()];
  }

  /** `failuresBefore` is what `failures` was when the request was sent. */
  answered(failuresBefore = this.failures): void {
    for (const number of this.recent.keys()) if (number <= failuresBefore) this.recent.delete(number);
    if (this.exhaustedAtMs !== undefined) this.comebacks++;
    this.exhaustedAtMs = undefined;
    if (this.failed.size === 0) return;
    this.failed.clear();
    this.prompts.clear();
    this.wake();
  }

  left(): void {
    this.active--;
    this.wake();
  }

  private wake(): void {
    for (const wake of this.waiting) wake();
  }
}

const FIRST_PATIENCE = 2;
const MAX_PATIENCE = 64;

/** How hard one provider may be pressed. Its gate narrows to what the provider was seen to take, and widens as it answers. */
class Provider {
  readonly gate: Gate;
  /** Children that hold a place at both gates. */
  active = 0;
  /** A person is being asked what to do about it. */
  asking = false;
  /** How often a person has said to go on with it. */
  goAheads = 0;
  /** The run has stopped on its account, so it gets no further request. */
  givenUp = false;
  private width = Number.POSITIVE_INFINITY;
  private closures = 0;
  private answersNeeded = 0;
  private widenings = 0;
  /** Rounds of answers before it is tried with one more child. Each try that fails doubles it. */
  private patience = FIRST_PATIENCE;

  constructor(
    readonly name: string,
    private ceiling: number,
    private readonly clock: Clock,
  ) {
    this.gate = new Gate(ceiling);
  }

  get closed(): boolean {
    return this.closures > 0;
  }

  get limit(): number {
    return Math.min(this.width, this.ceiling);
  }

  /** The run's concurrency. Without it, a whole queue would pass this gate before it had a reason to narrow. */
  resize(ceiling: number): void {
    this.ceiling = ceiling;
    this.apply();
  }

  answered(): void {
    if (this.width >= this.ceiling || --this.answersNeeded > 0) return;
    this.width++;
    // The first widening must hold for a round. After that the old limit is gone, and each answer adds a place.
    this.answersNeeded = ++this.widenings === 1 ? this.width : 1;
    if (this.widenings > 1) this.patience = FIRST_PATIENCE;
    if (this.width >= this.ceiling) this.width = Number.POSITIVE_INFINITY;
    this.apply();
  }

  /** Call it once the refused child has left: those still in are what the provider takes. */
  narrow(rateLimited: boolean): void {
    if (rateLimited && this.widenings === 1) this.patience = Math.min(this.patience * 2, MAX_PATIENCE);
    this.width = Math.max(1, Math.min(this.active, this.limit));
    this.widenings = rateLimited ? 0 : 1;
    this.answersNeeded = rateLimited ? this.width * this.patience : 1;
    this.apply();
  }

  /** No request starts for this long. */
  closeFor(delayMs: number): void {
    this.closures++;
    this.apply();
    this.clock.after(delayMs, () => {
      this.closures--;
      this.apply();
    });
  }

  private apply(): void {
    this.gate.limit = this.closed ? 0 : this.limit;
  }
}

/** An attempt that wants to talk to a model. */
export interface Applicant {
  /** Set once it has been aborted. */
  readonly failure: CallFailure | undefined;
  abort(failure: CallFailure): void;
  onAbort(listener: () => void): void;
}

export class Admission {
  /** Children that wait for the pause to end. */
  readonly waiting = new Set<() => void>();
  readonly permits = new Set<Permit>();
  /** Only children hold a place, so nesting cannot deadlock. */
  readonly gate: Gate;
  /** A stop ends a whole queue at once; they pass through here, so that Pi's thread gets its turns. */
  readonly exit = new Gate(1);
  private readonly providers = new Map<string, Provider>();
  private readonly models = new Map<string, ModelHealth>();
  private readonly reasons = new Set<string>();
  concurrency: number;

  constructor(
    readonly budgets: Budgets,
    readonly clock: Clock,
    /** Hears of each change, as its journal entry. */
    private readonly onChange: (entry: Entry<"control">) => void,
  ) {
    this.concurrency = budgets.budget.concurrency;
    this.gate = new Gate(this.concurrency);
  }

  isPausedBesides(reason: string): boolean {
    return [...this.reasons].some((each) => each !== reason);
  }

  get paused(): boolean {
    return this.reasons.size > 0;
  }

  /** `model` is `provider/id`. Close the permit when its attempt has ended. */
  permitFor(applicant: Applicant, model = "default", reservation?: string): Permit {
    const [name = model] = model.split("/");
    const provider = this.providers.get(name) ?? new Provider(name, this.concurrency, this.clock);
    this.providers.set(name, provider);
    const health = this.models.get(model) ?? new ModelHealth(model);
    this.models.set(model, health);
    const permit = new Permit(this, applicant, provider, health, reservation);
    this.permits.add(permit);
    return permit;
  }

  setConcurrency(concurrency: number): void {
    this.concurrency = concurrency;
    for (const provider of this.providers.values()) provider.resize(concurrency);
    this.apply();
  }

  /** The run goes on once every reason to pause is gone. */
  setPaused(reason: string, paused: boolean): void {
    if (this.reasons.has(reason) === paused) return;
    if (paused) this.reasons.add(reason);
    else this.reasons.delete(reason);
    this.apply();
  }

  private apply(): void {
    const { paused, concurrency } = this;
    this.clock.freeze(paused);
    this.gate.limit = paused ? 0 : concurrency;
    if (!paused) for (const wake of this.waiting) wake();
    // Last, since a listener may answer with a change of its own.
    this.onChange({ kind: "control", concurrency, paused: paused ? [...this.reasons].join("; ") : undefined });
  }
}

/** An attempt's claim to a place at its provider's gate and then at the run's, and all its waiting, which an abort cuts short. */
export class Permit {
  /** Its model's and its provider's counts when its latest request was sent. */
  before = { failures: 0, comebacks: 0, goAheads: 0 };
  private readonly held: Gate[] = [];
  private paid = false;
  private interrupt: (() => void) | undefined;

  constructor(
    readonly admission: Admission,
    private readonly applicant: Applicant,
    readonly provider: Provider,
    readonly model: ModelHealth,
    private readonly reservation: string | undefined,
  ) {
    applicant.onAbort(() => this.interrupt?.());
  }

  get cancelled(): boolean {
    return this.applicant.failure !== undefined;
  }

  /** The run has stopped on account of its provider or its model. */
  get givenUp(): boolean {
    return this.provider.givenUp || this.model.givenUp;
  }

  /** Waits for its places, and pays for the attempt. False if it was aborted meanwhile, or a budget has run out. */
  async admit(): Promise<boolean> {
    const { budgets, exit } = this.admission;
    if (budgets.stop && !this.reservation) this.applicant.abort(budgets.stop.failure);
    await this.enter(false);
    await (this.cancelled ? exit.within(yieldIfDue) : yieldIfDue());
    while (!this.cancelled) {
      this.paid = budgets.charge(this.reservation);
      if (this.paid || !budgets.asking) break;
      await this.waitIn(this.admission.waiting);
    }
    if (!this.paid && budgets.stop) this.applicant.abort(budgets.stop.failure);
    return this.paid;
  }

  /** Ends a wait after which a budget stop would not let it go on. A child in mid-turn finds out at its next. */
  cutShort({ by, stopsTurns, failure }: BudgetStop): void {
    const reserved = by === "totalAgents" && this.reservation !== undefined;
    if (this.paid ? this.interrupt && (stopsTurns || this.givenUp) : !reserved) this.applicant.abort(failure);
  }

  /** `begin` gets the function that ends the wait, and returns the one that calls it off. */
  async wait(begin: (done: () => void) => () => void): Promise<void> {
    if (this.cancelled) return;
    await new Promise<void>((resolve) => {
      const callOff = begin(resolve);
      this.interrupt = () => {
        callOff();
        resolve();
      };
    });
    this.interrupt = undefined;
  }

  /** Waits until whoever owns `waiting` calls what is in it. */
  async waitIn(waiting: Set<() => void>): Promise<void> {
    let wake = () => {};
    await this.wait((done) => {
      wake = done;
      waiting.add(done);
      return () => {};
    });
    waiting.delete(wake);
  }

  sending(): void {
    const { failures, comebacks } = this.model;
    this.before = { failures, comebacks, goAheads: this.provider.goAheads };
  }

  answered(): void {
    this.model.answered(this.before.failures);
  }

  /** A child that has begun its work goes before those that have not. */
  async enter(returning: boolean): Promise<void> {
    for (const gate of [this.provider.gate, this.admission.gate]) {
      await this.wait((done) =>
        gate.queue(() => {
          if (this.held.push(gate) === 2) {
            this.provider.active++;
            this.model.active++;
          }
          done();
        }, returning),
      );
    }
  }

  /** `meanwhile` runs once it no longer counts as active, but before anyone can take its place. */
  leave(meanwhile?: () => void): void {
    if (this.held.length === 2) {
      this.provider.active--;
      this.model.left();
    }
    meanwhile?.();
    for (const gate of this.held.splice(0)) gate.leave();
  }

  close(): void {
    this.admission.permits.delete(this);
    this.leave();
  }
}
