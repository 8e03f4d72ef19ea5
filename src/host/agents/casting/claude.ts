// Claude Code's names for options, tools and agent types, in ours.

import { oneLine } from "../../../common/text.js";
import { THINKING_LEVELS } from "../../../protocol/options.js";
import { fieldsOf } from "../../../protocol/outcome.js";
import type { Persona } from "./personas.js";

const TOOLS: Record<string, string> = { glob: "find", multiedit: "edit", notebookedit: "edit", notebookread: "read" };

export const BUILT_IN_TYPES: Persona[] = [
  { name: "general-purpose", prompt: "" },
  {
    name: "Explore",
    readOnly: true,
    prompt: "You search and read. You change nothing, and you report what you found and where.",
  },
  {
    name: "Plan",
    readOnly: true,
    prompt: "You study the code and plan the work in concrete steps. You change nothing.",
  },
];

function toolName(name: string): string {
  return TOOLS[name.toLowerCase()] ?? name.toLowerCase();
}

/** Forbidding part of a tool forbids all of it. The names may be one text, with commas or spaces between them. */
function forbiddenTools(names: unknown): string[] {
  return (
    String(names)
      .replace(/\([^)]*\)?/g, " ")
      .match(/[^\s,]+/g) ?? []
  ).map(toolName);
}

/** Keys that are not Claude Code's pass through, so ours work too, and others draw the usual warning. */
export function translateOptions(given: unknown): Record<string, unknown> {
  // `false` is what `condition && value` leaves.
  const present = Object.entries(fieldsOf(given)).filter(
    ([, value]) => value !== null && value !== "" && value !== false,
  );
  const {
    label,
    phase,
    model,
    effort,
    isolation,
    agentType,
    disallowedTools,
    stallMs: _,
    ...rest
  } = Object.fromEntries(present);
  const words = (value: unknown) => (value === undefined ? undefined : oneLine(String(value), 200) || undefined);
  return {
    label: words(label),
    phase: words(phase),
    model: model === "inherit" ? undefined : model,
    thinking: effort === "max" ? "xhigh" : THINKING_LEVELS.find((level) => level === effort),
    workspaceMode: isolation === "worktree" ? "temporary-worktree" : undefined,
    // A child that was meant to be kept apart must not work in the project unremarked.
    ...(isolation !== undefined && isolation !== "worktree" && { [`isolation: ${isolation}`]: true }),
    agent: agentType,
    disallowedTools: disallowedTools === undefined ? undefined : forbiddenTools(disallowedTools),
    ...rest,
  };
}

export function translatePersona({ model, tools, disallowedTools, ...rest }: Persona): Persona {
  return {
    ...rest,
    model: model === "inherit" ? undefined : model,
    // `Bash(git:*)` allows only part of a tool, which Pi cannot express: it stays unknown, and so is not lent.
    tools: tools?.map(toolName),
    disallowedTools: disallowedTools && forbiddenTools(disallowedTools),
  };
}
