// What a script asked for in one agent(), checked, and who its child will be: its persona, model, tools and limits. All
// that is decided before it queues, so a mistake costs nothing.
import type * as z from "zod";
import { DslError, messageOf } from "../../../common/errors.js";
import { suggest } from "../../../common/suggest.js";
import { fieldsOf, oneLine, slug } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import type { AttemptFields } from "../../../model/journal.js";
import type { Budget } from "../../../model/launch.js";
import {
  AGENT_OPTION_NAMES,
  type AgentOptions,
  agentOptionsSchema,
  type legSchema,
  splitOptions,
  THINKING_LEVELS,
  type WorkspaceMode,
  workspaceModeOf,
} from "../../../model/options.js";
import { BadRestriction, type Restrictions } from "../../../model/restrictions.js";
import { type CallFailure, failedWith } from "../../../model/result.js";
import type { ChildRunner, ToolPolicy } from "../../../protocol/runner.js";
import type { Launch } from "../../context/launch.js";
import type { ScriptContext } from "../../context/script.js";
import { unpricedProblem } from "../../limits/budgets.js";
import { FILE_TOOLS, toolPolicy } from "../../runners/tools.js";
import type { Step } from "../kind.js";
import { type Routing, route } from "./models.js";
import type { Persona } from "./persona-file.js";
import type { Personas } from "./personas.js";

/** The Fusion panel that a call is on. Its attempts are reserved under the panel's `id`. */
export type PanelOfLeg = z.infer<typeof legSchema>["panel"];

export interface Call {
  script: ScriptContext;
  options: AgentOptions;
  restrictions: Restrictions;
  leg: PanelOfLeg | undefined;
  /** The name of its artifacts. */
  name: string;
  /** Its phase and label in its branch, if it has a label. One call at a time runs there. */
  slot: string | undefined;
  /** How often its slot has been used, this time included. */
  round?: number;
  fields: AttemptFields;
}

/** Each limit of a call, and the axis of the budget that is its default. */
const LIMIT_AXES = { timeoutMs: "timeoutMs", maxTurns: "turns", maxToolCalls: "toolCalls" } as const;
const LIMITS = ["timeoutMs", "maxTurns", "maxToolCalls"] as const;

export interface ChildSetup extends Routing {
  runner: ChildRunner;
  persona?: Persona;
  tools: ToolPolicy;
  workspaceMode: WorkspaceMode;
  limits: Pick<Restrictions, (typeof LIMITS)[number]>;
}

/** Claude Code's options, in our names. Other keys pass through, so ours work too, and the rest get the usual warning. */
function translateOptions(script: ScriptContext, given: Record<string, unknown>): Record<string, unknown> {
  // `false` is what `condition && value` leaves.
  const present = Object.entries(given).filter(([, value]) => value !== null && value !== "" && value !== false);
  const { label, phase, model, effort, stallMs: _, ...rest } = Object.fromEntries(present);
  const words = (value: unknown) => (value === undefined ? undefined : oneLine(String(value), 200) || undefined);
  const level = words(effort)?.toLowerCase();
  const thinking = level === "max" ? "xhigh" : THINKING_LEVELS.find((each) => each === level);
  if (level && !thinking)
    script.warn(`agent() has no effort "${level}", so it is ignored.${suggest(level, THINKING_LEVELS)}`);
  return {
    label: words(label),
    phase: words(phase),
    model: model === "inherit" ? undefined : model,
    thinking,
    ...rest,
  };
}

const refuse = DslError.of("agent");

/** Throws a `DslError` for options that are refused, and warns of those that are ignored. */
function readOptions(script: ScriptContext, given: unknown): [AgentOptions, Restrictions] {
  const claude = script.dialect === "claude";
  const isObject = typeof given === "object" && !Array.isArray(given);
  if (given !== undefined && !isObject && !claude) throw refuse("options must be an object");
  // Claude Code ignores anything else, such as the index that `list.map(agent)` passes.
  const fields = isObject || typeof given === "number" ? fieldsOf(given) : { "second argument": given };
  try {
    const [restrictions, rest] = splitOptions(fields);
    const ours = claude ? translateOptions(script, rest) : rest;
    const options = check(agentOptionsSchema, ours, refuse);
    for (const name of Object.keys(ours).filter((each) => !AGENT_OPTION_NAMES.includes(each)))
      script.warn(
        `agent() has no option "${oneLine(name, 80)}", so it is ignored.${suggest(name, AGENT_OPTION_NAMES)}`,
      );
    return [options, restrictions];
  } catch (error) {
    throw error instanceof BadRestriction ? refuse(error.message) : error;
  }
}

export function readCall({ script, args, at }: Pick<Step, "script" | "args" | "at">, leg?: PanelOfLeg): Call {
  const [options, restrictions] = readOptions(script, args);
  const { label, title, phase = at.phase, agent } = options;
  return {
    script,
    options,
    restrictions,
    leg,
    name: options.artifact ?? (slug(label ?? "", 96) || slug(agent ?? "", 96) || "sub-agent"),
    slot: label === undefined ? undefined : JSON.stringify([at.script, at.group, at.index, phase ?? "", label]),
    fields: { agent, label, title, phase, capabilityMode: leg?.mode },
  };
}

/** A call may exceed the run's defaults, but not unseen. */
export function raisedLimits({ restrictions }: Call, budget: Budget): string[] {
  return LIMITS.flatMap((name) => {
    const [axis, asked = 0] = [LIMIT_AXES[name], restrictions[name]];
    return asked > (budget[axis] ?? asked) ? `call raised ${axis} from ${budget[axis]} to ${asked}` : [];
  });
}

/** A persona can only lower a call's limits. */
function limitsOf({ restrictions }: Call, budget: Budget, persona: Persona | undefined): ChildSetup["limits"] {
  const limits: ChildSetup["limits"] = {};
  for (const name of LIMITS) {
    const [asked, own] = [restrictions[name] ?? budget[LIMIT_AXES[name]], persona?.[name]];
    limits[name] = own === undefined ? asked : Math.min(own, asked ?? own);
  }
  return limits;
}

export function setUpChild(
  call: Call,
  { runner: local, remote, noOperator, budget }: Launch,
  personas: Personas,
): ChildSetup | CallFailure {
  const { options, restrictions, script } = call;
  const persona = options.agent === undefined ? undefined : personas.find(options.agent, script.dialect);
  if (options.agent !== undefined && !persona) {
    const { message, harmless } = personas.explainMissing(options.agent, script.dialect);
    // Scripts in that dialect are passed around without their agent types.
    if (script.dialect !== "claude" || !harmless) return failedWith("unknown-agent", message);
    script.warn(`${message} A plain child stands in.`);
  }
  if (options.ask && noOperator && !local.rehearsal) {
    const message =
      "The call has ask: true, but nobody can answer in this run. Run it in Pi's TUI or over RPC, or remove ask.";
    return failedWith("ask-unavailable", message);
  }
  const sources: Restrictions[] = [restrictions];
  if (persona)
    sources.push({ ...persona, only: persona.tools ? [persona.tools] : [], without: persona.disallowedTools });
  const isolated = sources.some((each) => each.isolated);
  const workspaceMode = workspaceModeOf(options) ?? (isolated ? "temporary-worktree" : "project");
  if (isolated && workspaceMode === "project")
    return allocationFailure('it is to be isolated, but has workspaceMode: "project". Remove one of the two');
  const runner = (workspaceMode !== "project" && remote) || local;
  try {
    const tools = toolPolicy(
      sources,
      runner.tools ?? FILE_TOOLS,
      call.leg?.mode === "tool-free",
      workspaceMode !== "project",
    );
    const routing = route(options, persona, runner);
    const unpriced = unpricedProblem(runner, budget, routing.model);
    if (unpriced) throw new Error(unpriced);
    return { ...routing, runner, persona, tools, workspaceMode, limits: limitsOf(call, budget, persona) };
  } catch (error) {
    return failedWith("unclassified", messageOf(error));
  }
}

export function allocationFailure(problem: string): CallFailure {
  return failedWith("workspace-allocation", `The call cannot have its worktree: ${problem}.`);
}
