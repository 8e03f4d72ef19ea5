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

  /** Pays for one fresh attempt, unless a budget has run out. */
  charge(): boolean {
    const cap = this.budget.totalAgents;
    if (!this.stop && this.agents === cap) {
      this.halt("totalAgents", `The run reached its limit of ${count(cap, "agent")}`, "--max-agents", { cap });
    }
    if (!this.stop) this.agents++;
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
