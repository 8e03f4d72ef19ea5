// Changes the budgets of a run at work. Its command's line in the journal is what later resumes read.
import { invalidRequest } from "../../common/errors.js";
import { type GivenBudget, givenAxes } from "../../model/launch.js";
import type { RunContext } from "../context/run.js";
import { unpricedProblem } from "../limits/budgets.js";

/** Gives words for what it did. */
export function setBudget({ launch, root, budgets, holds, admission }: RunContext, given: GivenBudget): string {
  const budget = givenAxes(given);
  const changes = Object.entries(budget).map((pair) => pair.join("="));
  if (changes.length === 0) throw invalidRequest("Give a budget to change, such as --max-cost 20.");
  const unpriced = unpricedProblem(launch.runner, budget) ?? (launch.remote && unpricedProblem(launch.remote, budget));
  if (unpriced) throw invalidRequest(unpriced);
  budgets.set(budget);
  holds.lift(budget);
  if (budget.concurrency) admission.setConcurrency(budget.concurrency);
  return `Run ${root.runId} now has ${changes.join(" ")}.`;
}
