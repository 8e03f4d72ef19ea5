// Who a call's child will be: its persona, model and tools. Decided before it queues, so a mistake costs nothing.
import { messageOf } from "../../../common/errors.js";
import type { Budget } from "../../../protocol/launch.js";
import { type AgentOptions, workspaceModeOf } from "../../../protocol/options.js";
import type { CallFailure } from "../../../protocol/result.js";
import type { Caller } from "../call.js";
import type { ChildRunner, ToolPolicy } from "../runner.js";
import type { Shared } from "../shared.js";
import { type Routing, route } from "./models.js";
import type { Persona } from "./personas.js";

export interface Cast extends Routing {
  persona?: Persona;
  tools: ToolPolicy;
}

/** A call and its persona can each only narrow the tools. */
function toolPolicy(options: AgentOptions, persona: Persona | undefined): ToolPolicy {
  const [first, second] = [options.tools, persona?.tools]
    .filter((names) => names !== undefined && !names.includes("*"))
    .map((names) => names?.map((name) => name.toLowerCase()));
  return {
    only: first?.filter((name) => !second || second.includes(name)),
    without: [...(options.disallowedTools ?? []), ...(persona?.disallowedTools ?? [])],
    readOnly: options.readOnly || persona?.readOnly,
    bare: options.panel?.mode === "tool-free" || undefined,
  };
}

export function cast(
  options: AgentOptions,
  caller: Pick<Caller, "dialect" | "warn">,
  { personas, runner, noOperator, ledger }: Shared,
): Cast | CallFailure {
  const persona = options.agent === undefined ? undefined : personas.find(options.agent, caller.dialect);
  if (options.agent !== undefined && !persona) {
    const message = personas.explainMissing(options.agent, caller.dialect);
    // Scripts in that dialect are passed around without their agent types. One that is there but broken is another matter.
    const absent = caller.dialect === "claude" && !personas.isBroken(options.agent, caller.dialect);
    if (!absent) return { status: "failed", cause: "unknown-agent", message };
    caller.warn(`${message} A plain child stands in.`);
  }
  if (options.ask && noOperator && !runner.rehearsal) {
    const message =
      "The call has ask: true, but nobody can answer in this run. Run it in Pi's TUI or over RPC, or remove ask.";
    return { status: "failed", cause: "ask-unavailable", message };
  }
  const tools = toolPolicy(options, persona);
  const problem = workspaceModeOf(options) !== "project" && runner.worktreeProblem?.(tools);
  if (problem) return allocationFailure(problem);
  try {
    const routing = route(options, persona, runner);
    const unpriced = unpricedProblem(runner, ledger.budget, routing.model);
    if (unpriced) throw new Error(unpriced);
    return { ...routing, persona, tools };
  } catch (error) {
    return { status: "failed", cause: "unclassified", message: messageOf(error) };
  }
}

export function allocationFailure(problem: string): CallFailure {
  return { status: "failed", cause: "workspace-allocation", message: `The call cannot have its worktree: ${problem}.` };
}

/** A limit on cost means nothing for a model whose turns all read as free. */
export function unpricedProblem(runner: ChildRunner, budget: Budget, model = runner.model): string | undefined {
  if (budget.costUsd === undefined || runner.isPriced?.(model) !== false) return undefined;
  return `Pi knows no price for ${model}, so --max-cost cannot be kept. Use --max-tokens, or give the model a cost in models.json.`;
}
