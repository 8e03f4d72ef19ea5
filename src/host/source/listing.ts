// The whole catalog, for people to look through. Nothing is run, and what is broken is listed with its problem.
import { constants, copyFileSync, cpSync, existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { messageOf, Refusal } from "../../common/errors.js";
import { displayPath, isInside, STATE_DIR } from "../../common/files.js";
import type { Listed } from "../../protocol/catalog.js";
import { resolveTarget } from "./catalog.js";
import { peekMeta } from "./meta.js";
import type { Project } from "./project.js";
import {
  claudeScripts,
  claudeShelves,
  entries,
  isSavedName,
  namespace,
  placesOf,
  rootName,
  type Shelf,
  SUFFIX,
  scriptFile,
  shelves,
} from "./shelves.js";

const isClaudeShelf = (dir: string) => basename(dirname(dir)) === ".claude";

function locatorOf(project: Project, { source, root }: Shelf, path: string): string {
  if (source === "package") return `examples/workflows/${relative(root, path)}`;
  return source === "personal" && isInside(homedir(), path)
    ? `~/${relative(homedir(), path)}`
    : displayPath(project.root, path);
}

function rowsOn(project: Project, shelf: Shelf): Listed[] {
  const row = (name: string, at: string) => ({ name, source: shelf.source, locator: locatorOf(project, shelf, at) });
  const orProblem = (name: string, at: string, read: () => Listed[]): Listed[] => {
    try {
      return read();
    } catch (error) {
      // A row has little room, and the cause comes after the path.
      const problem = messageOf(error).replaceAll(`${shelf.dir}/`, "");
      return [{ ...row(name, at), problem: problem.replaceAll(shelf.dir, () => locatorOf(project, shelf, shelf.dir)) }];
    }
  };
  const script = (name: string, path: string, facts?: Partial<Listed>) =>
    orProblem(name, path, () => [{ ...row(name, path), ...facts, path, meta: peekMeta(scriptFile(shelf.root, path)) }]);

  function family(root: string, listed: Set<string>): Listed[] {
    const scripts = namespace(shelf, root, listed);
    if (!scripts) return [];
    const folder = listed.has(root + SUFFIX) ? undefined : join(shelf.dir, root);
    const own = scripts.get(root);
    scripts.delete(root);
    return [
      ...(own ? script(root, own, { folder }) : [{ ...row(root, join(shelf.dir, root)), folder }]),
      ...[...scripts].flatMap(([name, path]) => script(name, path, { folder, parent: root })),
    ];
  }

  const claude = isClaudeShelf(shelf.dir);
  return orProblem(claude ? ".claude/workflows" : basename(shelf.dir), shelf.dir, () => {
    if (claude) return claudeScripts(shelf).flatMap(({ name, path }) => script(name, path));
    const listed = new Set(entries(shelf));
    return [...new Set([...listed].map(rootName))]
      .sort()
      .filter((root) => !root.startsWith(".") && isSavedName(root))
      .flatMap((root) => orProblem(root, join(shelf.dir, root), () => family(root, listed)));
  });
}

export function listWorkflows(project: Project, query = ""): Listed[] {
  const owners = new Map<string, Shelf>();
  const rows = [...shelves(project), ...claudeShelves(project)].flatMap((shelf) =>
    rowsOn(project, shelf).map((row) => {
      const owner = owners.get(row.parent ?? row.name) ?? shelf;
      owners.set(row.parent ?? row.name, owner);
      return { ...row, shadowedBy: owner === shelf ? undefined : owner.source };
    }),
  );
  const wanted = query.normalize().toLowerCase();
  return rows.filter(({ name, meta }) =>
    `${name} ${meta?.description ?? ""}`.normalize().toLowerCase().includes(wanted),
  );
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

/** Copies a workflow with its whole folder, and never overwrites. Returns where it went. */
export function copyWorkflow(project: Project, { folder, path = "" }: Listed, to: "project" | "personal"): string {
  const from = folder ?? path;
  const home = to === "project" ? project.root : homedir();
  const shelf = join(home, isClaudeShelf(dirname(from)) ? ".claude" : STATE_DIR, "workflows");
  const target = join(shelf, basename(from));
  const taken = [target, ...placesOf(shelf, rootName(basename(from)))].find(existsSync);
  if (taken) throw new Refusal("invalid_request", `${taken} already exists. Rename or remove it first.`);
  mkdirSync(shelf, { recursive: true });
  if (folder) cpSync(from, target, { recursive: true, force: false, errorOnExist: true, verbatimSymlinks: true });
  else copyFileSync(from, target, constants.COPYFILE_EXCL);
  return target;
}
