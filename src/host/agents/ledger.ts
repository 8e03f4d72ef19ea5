// The run-wide budgets. A budget that runs out ends the run, whatever the script catches.
import type { Clock } from "../../protocol/clock.js";
import { BUDGET_ERRORS, DslError } from "../../protocol/errors.js";
import type { Budget } from "../../protocol/launch.js";
import { count, duration } from "../../protocol/text.js";

type RunAxis = keyof typeof BUDGET_ERRORS;

export interface BudgetStop {
  axis: RunAxis;
  error: DslError;
  /** Running children take no further turn. At the agent cap they may finish: they are paid for. */
  stopsTurns: boolean;
}

export class Ledger {
  stop: BudgetStop | undefined;
  private agents = 0;
  private readonly shares = new Map<string, number>();

  constructor(
    readonly budget: Budget,
    clock: Clock,
    private readonly onStop: (stop: BudgetStop) => void,
  ) {
    const { runtimeMs } = budget;
    if (runtimeMs === undefined) return;
    clock.after(runtimeMs, () => {
      const fields = { runtimeMs, elapsedMs: Math.max(runtimeMs, Math.round(clock.elapsedMs)) };
      this.halt("runtimeMs", `The run reached its time limit of ${duration(runtimeMs)}`, "--max-time", fields);
    });
  }

  /** Pays for one fresh attempt, out of its panel's share if it has one. False once a budget has run out. */
  charge(panelId = ""): boolean {
    const share = this.shares.get(panelId) ?? 0;
    if (share === 0 || this.stop?.stopsTurns) return this.take(1);
    this.shares.set(panelId, share - 1);
    return true;
  }

  /** Sets attempts aside, so that a panel is not left without its judge. */
  reserve(panelId: string, attempts: number): void {
    if (!this.take(attempts)) throw this.stop?.error;
    this.shares.set(panelId, attempts);
  }

  release(panelId: string): void {
    this.agents -= this.shares.get(panelId) ?? 0;
    this.shares.delete(panelId);
  }

  private take(attempts: number): boolean {
    const cap = this.budget.totalAgents ?? Number.POSITIVE_INFINITY;
    if (!this.stop && this.agents + attempts > cap) {
      this.halt("totalAgents", `The run reached its limit of ${count(cap, "agent")}`, "--max-agents", { cap });
    }
    if (!this.stop) this.agents += attempts;
    return !this.stop;
  }

  private halt(axis: RunAxis, reached: string, flag: string, fields: object): void {
    if (this.stop?.stopsTurns) return;
    const message = `${reached}. Every answer is kept: resume it with a higher ${flag}.`;
    const error = new DslError(message, { name: BUDGET_ERRORS[axis], ...fields });
    this.stop = { axis, error, stopsTurns: axis !== "totalAgents" };
    this.onStop(this.stop);
  }
}
