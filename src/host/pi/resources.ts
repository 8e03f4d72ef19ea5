// What a child's system prompt is made from. It is loaded once a run; each child gets a view of it.
import { join, relative } from "node:path";
import type { Extension, ResourceLoader } from "@mariozechner/pi-coding-agent";
import { isInside } from "../../common/files.js";
import type { ChildRequest } from "../agents/runner.js";
import { type Pi, rebindCodemode } from "./adapter.js";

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
  const lent = { extensions: extensions.map((each) => rebindCodemode(pi, each, runtime)), errors: [], runtime };
  const view: ResourceLoader = Object.create(shared);
  view.getExtensions = () => lent;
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
