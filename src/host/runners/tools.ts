// The one place that decides a child's tools. A call and its persona can each only narrow what the session has.
import { displayPath } from "../../common/files.js";
import { isSlipOf, squashed } from "../../common/suggest.js";
import { matchesWildcard, oneLine } from "../../common/text.js";
import { ANY_EFFECT, type Effects } from "../../model/effects.js";
import type { Restrictions } from "../../model/restrictions.js";
import { ASK_TOOL, type ToolPolicy, type ToolUse } from "../../protocol/runner.js";

const WRITING_TOOLS = ["bash", "edit", "write"];
/** Pi leaves these off beside `bash`. They show nothing that `read` could not, so a child may ask for them. */
export const SEARCH_TOOLS = ["grep", "find", "ls"];
export const FILE_TOOLS = ["read", ...WRITING_TOOLS, ...SEARCH_TOOLS];
export const REPOSITORY_CHECK = "repository_check";

/** Claude Code's names for Pi's tools. */
const ALIASES = new Map(
  Object.entries({ glob: "find", multiedit: "edit", notebookedit: "edit", notebookread: "read" }),
);
/** What else people call a tool. These can forbid it, but are too unsure to allow it. */
const NICKNAMES = new Map(
  Object.entries({
    bash: /^(sh|shell|zsh|terminal|exec|execute|(run|execute|exec)(shell|terminal)?(command|cmd))$/,
    powershell: /^(bash|shell)$/,
    edit: /^(editfile|fileedit|(apply)?patch|strreplace\w*)$/,
    write: /^((write|create)file|filewrite)$/,
    read: /^(readfile|fileread)$/,
  }),
);

export function piName(name: string): string {
  return ALIASES.get(name.toLowerCase()) ?? name.toLowerCase();
}

/** Pi cannot forbid part of a tool, so `Bash(rm:*)` and `Bash:rm` forbid all of it. */
export function forbiddenName(name: string): string {
  return piName(name.replace(/\s*[(:].*/s, ""));
}

/** `*` is a wildcard, and `mcp__notes` stands for every tool of that server. `tool` may be a pattern too. */
function covers(name: string, tool: string): boolean {
  const own = tool.toLowerCase();
  if (!name.includes("*"))
    return (
      name === own ||
      name === piName(own) ||
      (name.startsWith("mcp__") && own.startsWith(`${name}__`)) ||
      (!/[*(]/.test(name + own) && squashed(name) === squashed(own))
    );
  return matchesWildcard(name, own);
}

export const among = (names: string[], tool: string) => names.some((name) => covers(name, tool));

function forbids(names: string[], tool: string): boolean {
  return among(names, tool) || names.some((name) => NICKNAMES.get(tool)?.test(squashed(name)));
}

/** What is in every list. Of two names that overlap, the narrower stays. */
export function commonTools(lists: string[][]): string[] | undefined {
  const [first, ...others] = lists.filter((names) => !names.includes("*")).map((names) => names.map(piName));
  const inBoth = (a: string[], b: string[]) => [
    ...a.filter((name) => among(b, name)),
    ...b.filter((name) => among(a, name)),
  ];
  return first && [...new Set(others.reduce(inBoth, first))];
}

/** Throws where a forbidden name is a slip for one of `offered`, which the child would then keep. */
export function toolPolicy(sources: Restrictions[], offered: string[], bare: boolean, isolated: boolean): ToolPolicy {
  const without = sources.flatMap(({ without = [] }) => without.map(forbiddenName));
  for (const name of without.filter((name) => !offered.some((tool) => forbids([name], tool)))) {
    const meant = offered.find(
      (tool) => !forbids(without, tool) && (isSlipOf(name, tool) || tool.endsWith(`__${name}`)),
    );
    if (meant)
      throw new Error(`No tool is named "${oneLine(name, 80)}", so it cannot be withheld. Did you mean "${meant}"?`);
  }
  return {
    only: commonTools(sources.flatMap(({ only }) => only)),
    without,
    readOnly: sources.some(({ readOnly }) => readOnly) || undefined,
    bare: bare || undefined,
    isolated: isolated || undefined,
  };
}

/** What a session could give its children. */
export interface Offer {
  usual: string[];
  /** Given only to a child that names its tools, or is read-only. */
  onRequest: string[];
  /** Switched off, until their extension switches them on. */
  dormant: string[];
  readOnly: string[];
  /** Served by a process of the session's own, which works in the main checkout wherever the child is. */
  shared: string[];
}

export function selectTools(
  { only, without = [], also = [], readOnly, bare, isolated }: ToolPolicy,
  offer: Offer,
): { tools: string[]; warnings: string[] } {
  if (bare) return { tools: [], warnings: [] };
  const requested = offer.onRequest.filter((name) => only || readOnly || also.includes(name));
  const offered = [...new Set([...offer.usual, ...offer.dormant, ...requested])];
  const allowed = offered
    .filter((name) => (!only || among(only, name)) && !forbids(without, name))
    .filter((name) => !isolated || only || !offer.shared.includes(name) || offer.readOnly.includes(name))
    .filter((name) => !readOnly || (offer.readOnly.includes(name) && !WRITING_TOOLS.includes(name)));
  const tools = allowed.filter((name) => name !== REPOSITORY_CHECK || allowed.includes("bash"));
  const warnings = (only ?? [])
    .filter((name) => !offered.some((tool) => covers(name, tool)))
    .map((name) =>
      name.includes("(")
        ? `Pi cannot allow part of a tool, so "${name}" gives the child none of it.`
        : `The tool "${name}" was asked for, but this Pi session has no such tool to lend.`,
    );
  for (const name of offer.dormant.filter((each) => only?.includes(each.toLowerCase())))
    warnings.push(
      `The tool "${name}" is switched off in this Pi session, so a child has it only once its extension switches it on.`,
    );
  if (only && allowed.length > tools.length)
    warnings.push(`The tool "${REPOSITORY_CHECK}" was left out, as it needs bash. Add "bash" to tools.`);
  return { tools, warnings };
}

const onlyReads = (name: string) => name === "read" || SEARCH_TOOLS.includes(name);

export function effectsOfTool(
  { name, writes, reads, readOnly = onlyReads(name) }: ToolUse,
  projectRoot: string,
): Effects {
  if (name === ASK_TOOL) return {};
  if (readOnly) return { reads: reads === undefined ? "any" : [displayPath(projectRoot, reads)] };
  const written = writes === undefined ? "any" : [displayPath(projectRoot, writes)];
  return { reads: written, writes: written };
}

/** For a child whose use of tools went unseen. `tools` are those that it had, if its runner says. */
export function effectsAllowedBy(tools: string[] | undefined): Effects {
  if (!tools?.every(onlyReads)) return ANY_EFFECT;
  return tools.length > 0 ? { reads: "any" } : {};
}
