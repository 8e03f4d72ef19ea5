// Children borrow the parent's loaded extensions: their tools, and their say over every tool call.
// Nothing is loaded again, so a child has exactly what the parent trusted.
import type { AgentSession, Extension } from "@mariozechner/pi-coding-agent";
import type { ToolPolicy } from "../agents/runner.js";
import { callableTools, declaredReadOnly } from "./adapter.js";

/** Ours start agents; `tool_search` would switch tools on in the parent. */
const NEVER_LENT = ["workflow", "fusion", "tool_search"];
const GATES = ["tool_call", "tool_result"];
const SEARCH_TOOLS = ["grep", "find", "ls"];
export const FILE_TOOLS = ["read", "bash", "edit", "write", ...SEARCH_TOOLS];
export const REPOSITORY_CHECK = "repository_check";

function pick<T>(map: Map<string, T>, names: string[]): Map<string, T> {
  return new Map([...map].filter(([name]) => names.includes(name)));
}

/** `mcp__notes` and `mcp__notes__*` stand for every tool of that server. */
function covers(name: string, tool: string): boolean {
  const [wanted, own] = [name.toLowerCase(), tool.toLowerCase()];
  return wanted === own || (wanted.startsWith("mcp__") && own.startsWith(`${wanted.replace(/__\*$/, "")}__`));
}

/** The extension with only its gates and these tools. */
export function lent(extension: Extension, tools: string[]): Extension {
  return {
    ...extension,
    commands: new Map(),
    tools: pick(extension.tools, tools),
    handlers: pick(extension.handlers, GATES),
  };
}

export interface Loan {
  tools: string[];
  extensions: Extension[];
  warnings: string[];
}

export class Lender {
  private readonly usual: string[];
  /** Pi leaves these off beside `bash`. They show nothing that `read` could not, so a child may ask for them. */
  private readonly search: string[];
  private readonly readOnly: string[];
  /** The parent can call these, but its model is not shown them. */
  private readonly undeclared: Set<string>;
  private readonly extensions: Extension[];
  private readonly loans = new Map<string, Loan>();

  /** `own` are tools of ours that only read. */
  constructor(parent: AgentSession, agentTools: string[], own: string[]) {
    const withheld = [...NEVER_LENT, ...agentTools];
    const registered = parent.getAllTools();
    const declared = parent.getActiveToolNames();
    this.undeclared = new Set(callableTools(parent).filter((name) => !declared.includes(name)));
    const active = [...declared, ...this.undeclared];
    this.usual = [...active, ...own, REPOSITORY_CHECK].filter((name) => !withheld.includes(name));
    this.search = SEARCH_TOOLS.filter(
      (name) => active.includes("read") && registered.some((tool) => tool.name === name),
    );
    // `codemode` can only call the other tools that its session has.
    this.readOnly = [
      "read",
      "codemode",
      ...SEARCH_TOOLS,
      ...own,
      ...registered.filter(declaredReadOnly).map(({ name }) => name),
    ];
    this.extensions = parent.resourceLoader.getExtensions().extensions;
  }

  lend(policy: ToolPolicy): Loan {
    const key = JSON.stringify(policy);
    const loan = this.loans.get(key) ?? this.makeLoan(policy);
    this.loans.set(key, loan);
    return loan;
  }

  /** Pi declares every tool that a session is given. A child with `codemode` is spared a large server's tokens. */
  keepUndeclared(child: AgentSession): void {
    const active = child.getActiveToolNames();
    if (active.includes("codemode")) child.setActiveToolsByName(active.filter((name) => !this.undeclared.has(name)));
  }

  private makeLoan({ only, without = [], readOnly, bare }: ToolPolicy): Loan {
    if (bare) return { tools: [], extensions: [], warnings: [] };
    const among = (names: string[], tool: string) => names.some((name) => covers(name, tool));
    const offered = [...new Set([...this.usual, ...(only || readOnly ? this.search : [])])];
    const allowed = offered
      .filter((name) => (!only || among(only, name)) && !among(without, name))
      .filter((name) => !readOnly || (this.readOnly.includes(name) && !["bash", "edit", "write"].includes(name)));
    const tools = allowed.filter((name) => name !== REPOSITORY_CHECK || allowed.includes("bash"));
    const extensions = this.extensions
      .map((extension) => lent(extension, tools))
      .filter((extension) => extension.tools.size + extension.handlers.size > 0);
    const missing = (only ?? []).filter((name) => !offered.some((tool) => covers(name, tool)));
    const warnings = missing.map(
      (name) => `The tool "${name}" was asked for, but this Pi session has no such tool to lend.`,
    );
    if (only && allowed.length > tools.length)
      warnings.push(`The tool "${REPOSITORY_CHECK}" was left out, as it needs bash. Add "bash" to tools.`);
    return { tools, extensions, warnings };
  }
}
