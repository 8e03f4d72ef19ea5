import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { messageOf } from "../../common/errors.js";
import { displayPath, isInside, type Project } from "../../common/files.js";
import { folded } from "../../common/text.js";
import type { Listed } from "../../model/workflow.js";
import { peekMeta } from "../script/meta.js";
import {
  claudeScripts,
  entries,
  holdsOnlyModules,
  isClaudeFolder,
  isSavedName,
  namespace,
  resolveTarget,
  rootName,
  scriptFile,
  type WorkflowFolder,
  workflowFolders,
} from "./resolve.js";

function locatorOf(project: Project, { source, root }: WorkflowFolder, path: string): string {
  if (source === "package") return `examples/workflows/${relative(root, path)}`;
  return source === "personal" && isInside(homedir(), path)
    ? `~/${relative(homedir(), path)}`
    : displayPath(project.root, path);
}

function rowsIn(project: Project, saved: WorkflowFolder): Listed[] {
  const row = (name: string, at: string) => ({ name, source: saved.source, locator: locatorOf(project, saved, at) });
  const orProblem = (name: string, at: string, read: () => Listed[]): Listed[] => {
    try {
      return read();
    } catch (error) {
      // A row has little room, and the cause comes after the path.
      const problem = messageOf(error).replaceAll(`${saved.dir}/`, "");
      return [{ ...row(name, at), problem: problem.replaceAll(saved.dir, () => locatorOf(project, saved, saved.dir)) }];
    }
  };
  const script = (name: string, path: string, facts?: Partial<Listed>) =>
    orProblem(name, path, () => [{ ...row(name, path), ...facts, path, meta: peekMeta(scriptFile(saved.root, path)) }]);

  function withChildren(root: string, listed: Set<string>): Listed[] {
    const scripts = namespace(saved, root, listed);
    if (!scripts) return [];
    const folder = dirname(scripts.get(root) ?? "") === saved.dir ? undefined : join(saved.dir, root);
    const own = scripts.get(root);
    scripts.delete(root);
    return [
      ...(own ? script(root, own, { folder }) : [{ ...row(root, join(saved.dir, root)), folder }]),
      ...[...scripts].flatMap(([name, path]) => script(name, path, { folder, parent: root })),
    ];
  }

  const claude = isClaudeFolder(saved.dir);
  return orProblem(claude ? ".claude/workflows" : basename(saved.dir), saved.dir, () => {
    if (claude) return claudeScripts(saved).flatMap(({ name, path }) => script(name, path));
    const listed = new Set(entries(saved));
    const own = [...listed].filter((entry) => !holdsOnlyModules(join(saved.dir, entry)));
    return [...new Set(own.map(rootName))]
      .sort()
      .filter((root) => !root.startsWith(".") && isSavedName(root))
      .flatMap((root) => orProblem(root, join(saved.dir, root), () => withChildren(root, listed)));
  });
}

export function listWorkflows(project: Project, query = ""): Listed[] {
  const owners = new Map<string, WorkflowFolder>();
  const rows = workflowFolders(project).flatMap((saved) =>
    rowsIn(project, saved).map((row) => {
      const owner = owners.get(row.parent ?? row.name) ?? saved;
      owners.set(row.parent ?? row.name, owner);
      return { ...row, shadowedBy: owner === saved ? undefined : owner.source };
    }),
  );
  const wanted = folded(query);
  return rows.filter(({ name, meta }) => folded(`${name} ${meta?.description ?? ""}`).includes(wanted));
}

/** The workflow that a name or a path stands for, with its children. */
export function findWorkflow(project: Project, ref: string): { workflow: Listed; children: Listed[] } {
  const all = listWorkflows(project).filter(({ shadowedBy }) => !shadowedBy);
  const named = all.find(({ name }) => name === ref);
  if (named) return { workflow: named, children: all.filter(({ parent }) => parent === ref) };
  const { path, source } = resolveTarget(project, ref).target;
  return {
    workflow: { name: ref, source, path, locator: displayPath(project.root, path), meta: peekMeta(path) },
    children: [],
  };
}
