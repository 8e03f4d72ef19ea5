// What a script asked for in one agent(), checked.
import { DslError } from "../../common/errors.js";
import { suggest } from "../../common/suggest.js";
import { oneLine, slug } from "../../common/text.js";
import { check } from "../../common/validate.js";
import type { Budget } from "../../protocol/launch.js";
import { AGENT_OPTION_NAMES, type AgentOptions, agentOptionsSchema, workspaceModeOf } from "../../protocol/options.js";
import { fieldsOf } from "../../protocol/outcome.js";
import type { CallFailure, Dialect } from "../../protocol/result.js";
import type { Evidence } from "../evidence/evidence.js";
import type { CallFields, GroupFields } from "../evidence/journal.js";
import { translateOptions } from "./casting/claude.js";
import type { CallLimits } from "./child.js";
import type { Worktrees } from "./worktrees/worktrees.js";

/** The script that a call belongs to. */
export interface Caller {
  dialect: Dialect;
  evidence: Evidence;
  worktrees: Worktrees;
  /** Set once it has ended: what becomes of its calls. */
  ended?: CallFailure;
  /** Tells the user once, however often it is said. */
  warn(message: string): void;
}

/** Where in a script a call was made. */
export interface Site {
  group: GroupFields;
  index?: number;
  phase?: string;
  itemPath?: string[];
}

export interface Call {
  caller: Caller;
  options: AgentOptions;
  /** The name of its artifacts. */
  name: string;
  fields: CallFields;
  limits: CallLimits;
  /** How often its slot has been used, this time included. */
  round?: number;
}

function inOurWords({ dialect }: Caller, given: unknown): unknown {
  return dialect === "claude" ? translateOptions(given) : (given ?? {});
}

export function readCall(caller: Caller, site: Site, given: unknown, budget: Budget): Call {
  const options = check(
    agentOptionsSchema,
    inOurWords(caller, given),
    (problem) => new DslError(`agent(): ${problem}.`),
  );
  const { label, title, phase = site.phase, agent } = options;
  const branch = site.group.groupId === undefined ? "" : `\x1e${site.group.groupId}\x1f${site.index}`;
  return {
    caller,
    options,
    name: options.artifact ?? (slug(label ?? "", 96) || slug(agent ?? "", 96) || "sub-agent"),
    fields: {
      executionMode: agent === undefined ? "bare" : "named",
      agent,
      label,
      title,
      phase,
      itemPath: site.itemPath,
      slotKey: label === undefined ? undefined : `${phase ?? ""}\x1f${label}${branch}`,
      capabilityMode: options.panel?.mode,
      permissionMode: "inherit-parent",
      workspaceMode: workspaceModeOf(options),
      workspaceHandle: options.workspaceHandle,
      groupId: site.group.groupId,
      groupKind: site.group.groupKind,
      groupLabel: site.group.groupLabel,
    },
    limits: {
      timeoutMs: options.timeoutMs ?? budget.timeoutMs,
      maxTurns: options.maxTurns ?? budget.turns,
      maxToolCalls: options.maxToolCalls ?? budget.toolCalls,
    },
  };
}

export function unknownOptions(caller: Caller, given: unknown): string[] {
  return Object.keys(fieldsOf(inOurWords(caller, given)))
    .filter((name) => !AGENT_OPTION_NAMES.includes(name))
    .map(
      (name) => `agent() has no option "${oneLine(name, 80)}", so it is ignored.${suggest(name, AGENT_OPTION_NAMES)}`,
    );
}

/** A call may exceed the run's defaults, but not unseen. */
export function raisedLimits({ limits }: Call, budget: Budget): string[] {
  const asked = { timeoutMs: limits.timeoutMs, turns: limits.maxTurns, toolCalls: limits.maxToolCalls };
  return (["timeoutMs", "turns", "toolCalls"] as const)
    .filter((axis) => (asked[axis] ?? 0) > (budget[axis] ?? Number.POSITIVE_INFINITY))
    .map((axis) => `[workflow:budget] call raised ${axis} from ${budget[axis]} to ${asked[axis]}`);
}
