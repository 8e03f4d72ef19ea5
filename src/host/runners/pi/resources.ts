// What a child has of its parent: extensions with their tools and hooks, and what the system prompt is made from.
// No extension is loaded again, so a child has exactly what the parent trusted.
import { join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import type { AgentSession, Extension, ResourceLoader, Skill } from "@mariozechner/pi-coding-agent";
import { isInside } from "../../../common/files.js";
import type { ChildRequest, ToolPolicy } from "../../../protocol/runner.js";
import { among, FILE_TOOLS, type Offer, REPOSITORY_CHECK, SEARCH_TOOLS, selectTools } from "../tools.js";
import { appTools, callableTools, declaredReadOnly, type Pi, rebindCodemode } from "./adapter.js";

/** Ours start agents; `tool_search` would switch tools on in the parent. */
const NEVER_OFFERED = ["workflow", "fusion", "tool_search"];
/** Our own handlers concern only the parent. */
const OWN_ENTRY = fileURLToPath(new URL("../index.ts", import.meta.url));
/** Our own skills are about a tool that no child has. */
const OWN_SKILLS = fileURLToPath(new URL("../skills", import.meta.url));
export const GATES = ["tool_call", "tool_result"];
/** The events whose handlers can change or stop what a provider is sent, and the two that show them its reply. */
export const REQUEST_HOOKS = [
  "input",
  "before_agent_start",
  "message_end",
  "context",
  "context_with_system",
  "before_provider_request",
  "before_provider_headers",
  "after_provider_response",
  "provider_stream_event",
  "session_before_compact",
];

function pick<T>(map: Map<string, T>, names: string[]): Map<string, T> {
  return new Map([...map].filter(([name]) => names.includes(name)));
}

/** The extension with only these tools, its gates and these other handlers. */
export function narrowed(extension: Extension, tools: string[], hooks: string[]): Extension {
  return {
    ...extension,
    commands: new Map(),
    tools: pick(extension.tools, tools),
    // The other handlers of Pi's own extensions describe the parent's tools.
    handlers: pick(extension.handlers, extension.path.startsWith("builtin:") ? GATES : [...GATES, ...hooks]),
  };
}

interface Toolset {
  tools: string[];
  extensions: Extension[];
  warnings: string[];
}

const MCP = /(?<![a-z])mcp(?![a-z])/i;

export class ParentExtensions {
  readonly offer: Offer;
  /** The parent can call these, but its model is not shown them. */
  private readonly undeclared: Set<string>;
  private readonly extensions: Extension[];
  private readonly toolsets = new Map<string, Toolset>();

  /** `own` are tools of ours that only read. */
  constructor(
    parent: AgentSession,
    agentTools: string[],
    own: string[],
    private readonly hooks: string[],
  ) {
    const withheld = [...NEVER_OFFERED, ...agentTools].map((name) => name.toLowerCase());
    const offered = (name: string) => !among(withheld, name);
    const { extensions } = parent.resourceLoader.getExtensions();
    // Of two tools with one name, the first counts.
    this.extensions = [...appTools(parent), ...extensions.filter(({ resolvedPath }) => resolvedPath !== OWN_ENTRY)];
    const registered = parent.getAllTools();
    const declared = parent.getActiveToolNames();
    this.undeclared = new Set(callableTools(parent).filter((name) => !declared.includes(name)));
    const active = [...declared, ...this.undeclared];
    this.offer = {
      usual: [...active, ...own, REPOSITORY_CHECK].filter(offered),
      // Only an extension that is in use has a way to switch its other tools on.
      dormant: this.extensions
        .filter(({ path, tools }) => !path.startsWith("builtin:") && active.some((name) => tools.has(name)))
        .flatMap(({ tools }) => [...tools.keys()])
        .filter(
          (name) =>
            offered(name) &&
            !active.includes(name) &&
            registered.some((tool) => tool.name === name) &&
            !FILE_TOOLS.includes(name),
        ),
      onRequest: SEARCH_TOOLS.filter(
        (name) => active.includes("read") && registered.some((tool) => tool.name === name),
      ),
      // `codemode` can only call the other tools that its session has.
      readOnly: [
        "read",
        "codemode",
        ...SEARCH_TOOLS,
        ...own,
        ...registered.filter(declaredReadOnly).map(({ name }) => name),
      ],
      // Pi 0.73 has MCP only through extensions, which name their tools as they like.
      shared: registered
        .filter(({ name, sourceInfo }) =>
          MCP.test(`${name} ${sourceInfo.source} ${sourceInfo.path.split("/").slice(-2)}`),
        )
        .map(({ name }) => name),
    };
  }

  toolsetFor(policy: ToolPolicy): Toolset {
    const key = JSON.stringify(policy);
    const toolset = this.toolsets.get(key) ?? this.makeToolset(policy);
    this.toolsets.set(key, toolset);
    return toolset;
  }

  /** Pi declares every tool that a session is given. A child with `codemode` is spared a large server's tokens. */
  declareTools(child: AgentSession): void {
    const active = child.getActiveToolNames();
    const spared = active.includes("codemode");
    const declared = active.filter(
      (name) => !this.offer.dormant.includes(name) && !(spared && this.undeclared.has(name)),
    );
    if (declared.length < active.length) child.setActiveToolsByName(declared);
  }

  private makeToolset(policy: ToolPolicy): Toolset {
    const { tools, warnings } = selectTools(policy, this.offer);
    const extensions = this.extensions
      .filter(({ path }) => !(policy.bare && path.startsWith("builtin:")))
      .map((extension) => narrowed(extension, tools, this.hooks))
      .filter((extension) => extension.tools.size + extension.handlers.size > 0);
    return { tools, extensions, warnings };
  }
}

/** The skills `found` on disk now, and those that the parent has from a flag or an extension. */
export function childSkills(found: Skill[], parent: AgentSession | undefined): Skill[] {
  const parents = parent?.resourceLoader.getSkills().skills ?? [];
  const added = parents.filter(({ name }) => !found.some((skill) => skill.name === name));
  return [...found, ...added].filter(({ filePath }) => !isInside(OWN_SKILLS, filePath));
}

export function viewOf(
  pi: Pi,
  shared: ResourceLoader,
  projectRoot: string,
  request: Pick<ChildRequest, "persona" | "worktree" | "tools">,
  extensions: Extension[],
): ResourceLoader {
  const { persona, worktree, tools } = request;
  // Each child needs a runtime of its own: disposing a session makes its runtime stale.
  const runtime = pi.sdk.createExtensionRuntime();
  const narrowed = { extensions: extensions.map((each) => rebindCodemode(pi, each, runtime)), errors: [], runtime };
  const view: ResourceLoader = Object.create(shared);
  view.getExtensions = () => narrowed;
  if (persona) view.getAppendSystemPrompt = () => [...shared.getAppendSystemPrompt(), persona];
  if (worktree) {
    // The parent's paths in its prompt would lead a child out of its worktree.
    const moved = (path: string) => (isInside(projectRoot, path) ? join(worktree, relative(projectRoot, path)) : path);
    view.getAgentsFiles = () => ({
      agentsFiles: shared.getAgentsFiles().agentsFiles.map((file) => ({ ...file, path: moved(file.path) })),
    });
  }
  if (tools.bare) {
    view.getAgentsFiles = () => ({ agentsFiles: [] });
    view.getSkills = () => ({ skills: [], diagnostics: [] });
  }
  return view;
}
