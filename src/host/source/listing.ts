// The whole catalog, for people to look through. Nothing is run, and what is broken is listed with its problem.
import { constants, copyFileSync, cpSync, existsSync, mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import type { Listed } from "../../protocol/catalog.js";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { displayPath, isInside, STATE_DIR } from "../../protocol/files.js";
import {
  claudeScripts,
  entries,
  isSavedName,
  namespace,
  type Project,
  resolveTarget,
  rootNames,
  type Shelf,
  SUFFIX,
  scriptFile,
  shelves,
  shelvesIn,
} from "./catalog.js";
import { peekMeta } from "./meta.js";

function locate(project: Project, { source, root }: Shelf, path: string): string {
  if (source === "package") return `examples/workflows/${relative(root, path)}`;
  return source === "personal" && isInside(homedir(), path)
    ? `~/${relative(homedir(), path)}`
    : displayPath(project.root, path);
}

export function listWorkflows(project: Project, query = ""): Listed[] {
  const rows: Listed[] = [];
  const owners = new Map<string, Shelf>();
  const add = (shelf: Shelf, name: string, at: string, read: () => Partial<Listed> | undefined) => {
    let facts: Partial<Listed> | undefined;
    try {
      facts = read();
    } catch (error) {
      // A row has little room, and the cause comes after the path.
      const problem = messageOf(error).replaceAll(`${shelf.dir}/`, "");
      facts = { problem: problem.replaceAll(shelf.dir, () => locate(project, shelf, shelf.dir)) };
    }
    if (!facts) return;
    const root = facts.parent ?? name;
    const owner = owners.get(root) ?? shelf;
    owners.set(root, owner);
    const shadowedBy = owner.dir === shelf.dir ? undefined : owner.source;
    rows.push({ name, source: shelf.source, locator: locate(project, shelf, at), shadowedBy, ...facts });
  };
  const script = (shelf: Shelf, path: string) => ({ path, meta: peekMeta(scriptFile(shelf.root, path, shelf.root)) });

  for (const shelf of shelves(project)) {
    add(shelf, basename(shelf.dir), shelf.dir, () => {
      const listed = new Set(entries(shelf));
      for (const root of new Set(rootNames([...listed]))) {
        if (root.startsWith(".") || !isSavedName(root)) continue;
        add(shelf, root, join(shelf.dir, root), () => {
          const scripts = namespace(shelf, root, listed);
          const folder = listed.has(root + SUFFIX) ? undefined : join(shelf.dir, root);
          const own = scripts?.get(root);
          if (scripts)
            add(shelf, root, own ?? join(shelf.dir, root), () => ({ folder, ...(own && script(shelf, own)) }));
          for (const [name, path] of scripts ?? [])
            if (name !== root) add(shelf, name, path, () => ({ folder, parent: root, ...script(shelf, path) }));
          return undefined;
        });
      }
      return undefined;
    });
  }
  for (const shelf of shelvesIn(project, ".claude")) {
    add(shelf, ".claude/workflows", shelf.dir, () => {
      for (const {
        names: [name = ""],
        path,
      } of claudeScripts(shelf))
        add(shelf, name, path, () => script(shelf, path));
      return undefined;
    });
  }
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
  const shelf = join(home, /\.claude$/.test(dirname(dirname(from))) ? ".claude" : STATE_DIR, "workflows");
  const target = join(shelf, basename(from));
  const [root = ""] = rootNames([basename(from)]);
  const taken = [target, join(shelf, root), join(shelf, root + SUFFIX)].find((each) => existsSync(each));
  if (taken) throw new Refusal("invalid_request", `${taken} already exists. Rename or remove it first.`);
  mkdirSync(shelf, { recursive: true });
  if (folder) cpSync(from, target, { recursive: true, force: false, errorOnExist: true, verbatimSymlinks: true });
  else copyFileSync(from, target, constants.COPYFILE_EXCL);
  return target;
}
