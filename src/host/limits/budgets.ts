// The run-wide budgets. One that runs out, unless a person raises it, ends the run whatever the script catches; so does a
// provider that gives out.
import type { Clock } from "../../common/clock.js";
import { BUDGET_ERRORS, DslError, invalidRequest } from "../../common/errors.js";
import { type Budget, type GivenBudget, withGiven } from "../../model/launch.js";
import { dollars } from "../../model/outcome.js";
import type { CallFailure, StoppedBy, Usage, Used } from "../../model/result.js";
import type { ChildRunner } from "../../protocol/runner.js";
import { RUN_AXES, type RunAxis, type Shortage } from "./shortage.js";

export interface BudgetStop {
  by: StoppedBy;
  error: DslError;
  /** What becomes of the calls that it cuts short. */
  failure: CallFailure;
  /** Running children take no further turn. Otherwise they may finish: they are paid for. */
  stopsTurns: boolean;
}

interface Rules {
  /** What the run that this one carries on had used. */
  used?: Used;
  ceilingUsd?: number;
  onStop(stop: BudgetStop): void;
  /** Pauses the run and asks. `then` runs before anything moves again. Absent where nobody can be asked. */
  askForMore?(shortage: Shortage, withdrawn: AbortSignal, then: (declined: boolean) => void): Promise<void>;
}

const noPrice = (model: string) =>
  `Pi knows no price for ${model}, so --max-cost cannot be kept. Use --max-tokens, or give the model a cost in models.json.`;

export class Budgets {
  stop: BudgetStop | undefined;
  /** Settles when the question that is open has had its answer. */
  asking: Promise<void> | undefined;
  private question: { shortage: Shortage; withdraw: AbortController } | undefined;
  private readonly counted: Used;
  private ceilingUsd: number | undefined;
  /** The first model that was paid an unknown price. */
  private unpriced: string | undefined;
  private cancelAlarm = () => {};
  private readonly reserved = new Map<string, number>();

  constructor(
    readonly budget: Budget,
    private readonly clock: Clock,
    private readonly rules: Rules,
  ) {
    this.counted = { totalAgents: 0, runtimeMs: 0, totalTokens: 0, costUsd: 0, billedUsd: 0, ...rules.used };
    this.ceilingUsd = rules.ceilingUsd;
    this.setAlarm();
  }

  get used(): Used {
    return { ...this.counted, runtimeMs: this.counted.runtimeMs + Math.round(this.clock.elapsedMs) };
  }

  /** Where a person can be asked, they may raise the limit. */
  get mayStartOneMore(): boolean {
    return !this.shortage("totalAgents", 1) || (!this.stop && this.rules.askForMore !== undefined);
  }

  spend({ totalTokens, costTotal }: Usage, billed: boolean, model = "a model that the run has used"): void {
    this.counted.totalTokens += totalTokens;
    this.counted.costUsd += costTotal ?? 0;
    if (billed) this.counted.billedUsd += costTotal ?? 0;
    if (costTotal === undefined) this.unpriced ??= model;
  }

  /** A person's change. Throws a `Refusal` if it cannot be kept. */
  set(given: GivenBudget): void {
    if (this.stop) throw invalidRequest(`The run is already stopping. ${this.stop.error.message}`);
    if (typeof given.costUsd === "number" && this.unpriced) throw invalidRequest(noPrice(this.unpriced));
    Object.assign(this.budget, withGiven(this.budget, given));
    if (given.costUsd) this.ceilingUsd = undefined;
    if (given.runtimeMs) this.setAlarm();
    const { shortage, withdraw } = this.question ?? {};
    if (shortage && shortage.axis in given && !this.shortage(shortage.axis, shortage.needed)) withdraw?.abort();
  }

  /** Call it before anything is spent. A run that ends just past a limit has nothing left to stop. */
  check(): void {
    const { ceilingUsd = Number.POSITIVE_INFINITY } = this;
    const shortage = this.shortage("totalTokens") ?? this.shortage("costUsd");
    if (shortage) this.reach(shortage);
    else if (this.budget.costUsd !== undefined && this.unpriced) this.halt("costUsd", noPrice(this.unpriced));
    else if (this.counted.billedUsd > ceilingUsd) {
      const fix = "Every answer is kept: resume it with a --max-cost of your own, or with --max-cost none.";
      const message = `The run passed ${dollars(ceilingUsd)}, the ceiling of a run that nobody attends. ${fix}`;
      this.halt("costUsd", message, { cap: ceilingUsd });
    }
  }

  /** Pays for one fresh attempt, out of its reservation if it has one. False as for `reserve()`. */
  charge(reservation = ""): boolean {
    this.check();
    const left = this.reserved.get(reservation) ?? 0;
    if (left === 0 || this.asking || (this.stop && this.stop.by !== "totalAgents")) return this.take(1);
    this.reserved.set(reservation, left - 1);
    return true;
  }

  /** Sets attempts aside for work that must not be left halfway. False once a budget has run out, or while `asking`. */
  reserve(reservation: string, attempts: number): boolean {
    if (!this.take(attempts)) return false;
    this.reserved.set(reservation, attempts);
    return true;
  }

  release(reservation: string): void {
    this.counted.totalAgents -= this.reserved.get(reservation) ?? 0;
    this.reserved.delete(reservation);
  }

  halt(by: StoppedBy, message: string, fields?: object): void {
    const stopsTurns = by !== "totalAgents" && by !== "providerLimit" && by !== "providerAccess";
    if (this.stop?.stopsTurns || (this.stop && !stopsTurns)) return;
    const error = new DslError(message, { name: BUDGET_ERRORS[by], ...fields });
    this.stop = { by, error, stopsTurns, failure: { status: "cancelled", cause: "run-budget", message } };
    this.rules.onStop(this.stop);
  }

  private take(attempts: number): boolean {
    const shortage = !this.stop && this.shortage("totalAgents", attempts);
    if (shortage) this.reach(shortage);
    if (shortage || this.stop || this.asking) return false;
    this.counted.totalAgents += attempts;
    return true;
  }

  private shortage(axis: RunAxis, needed = 0): Shortage | undefined {
    const cap = this.budget[axis];
    if (cap === undefined) return undefined;
    const used = this.used[axis];
    return used >= cap || used + needed > cap ? { axis, cap, used, needed } : undefined;
  }

  private setAlarm(): void {
    const { runtimeMs: cap } = this.budget;
    this.cancelAlarm();
    if (cap === undefined) return;
    this.cancelAlarm = this.clock.after(cap - this.used.runtimeMs, () =>
      this.reach({ axis: "runtimeMs", cap, used: Math.max(cap, this.used.runtimeMs), needed: 0 }),
    );
  }

  private reach(shortage: Shortage): void {
    const { askForMore } = this.rules;
    const { axis, used } = shortage;
    const { flag, limit, show } = RUN_AXES[axis];
    const halt = () => {
      const { [axis]: cap = shortage.cap } = this.budget;
      const message = `The run reached its ${limit} of ${show(cap)}. Every answer is kept: resume it with a higher ${flag}.`;
      this.halt(axis, message, axis === "runtimeMs" ? { runtimeMs: cap, elapsedMs: used } : { cap });
    };
    if (this.stop || !askForMore) return halt();
    if (this.question) return;
    this.question = { shortage, withdraw: new AbortController() };
    this.asking = askForMore(shortage, this.question.withdraw.signal, (declined) => {
      this.asking = undefined;
      this.question = undefined;
      if (declined) halt();
    });
  }
}

/** A limit on cost means nothing for a model whose turns all read as free. */
export function unpricedProblem(runner: ChildRunner, budget: GivenBudget, model = runner.model): string | undefined {
  if (typeof budget.costUsd !== "number" || runner.isPriced?.(model) !== false) return undefined;
  return noPrice(String(model));
}
