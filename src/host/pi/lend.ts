// Children borrow the parent's loaded extensions: their tools, and their say over every tool call.
// Nothing is loaded again, so a child has exactly what the parent trusted.
import type { AgentSession, Extension } from "@mariozechner/pi-coding-agent";

/** Ours start agents; `tool_search` would switch tools on in the parent. */
const NEVER_LENT = ["workflow", "fusion", "tool_search"];
const GATES = ["tool_call", "tool_result"];

function pick<T>(map: Map<string, T>, names: string[]): Map<string, T> {
  return new Map([...map].filter(([name]) => names.includes(name)));
}

export function lend(parent: AgentSession, agentTools: string[]): { tools: string[]; extensions: Extension[] } {
  const withheld = [...NEVER_LENT, ...agentTools];
  const tools = parent.getActiveToolNames().filter((name) => !withheld.includes(name));
  const extensions = parent.resourceLoader.getExtensions().extensions.map((extension) => ({
    ...extension,
    commands: new Map(),
    tools: pick(extension.tools, tools),
    handlers: pick(extension.handlers, GATES),
  }));
  return { tools, extensions: extensions.filter((extension) => extension.tools.size + extension.handlers.size > 0) };
}
