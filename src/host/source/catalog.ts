// From what a user typed to a script on disk.
import { existsSync, lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { ancestors, displayPath, ifPresent, isInside, STATE_DIR } from "../../protocol/files.js";
import type { Target } from "../../protocol/result.js";
import { suggest } from "../../protocol/suggest.js";
import { peekMeta } from "./meta.js";

export const SUFFIX = ".workflow.mjs";
const PACKAGED = fileURLToPath(new URL("../examples/workflows", import.meta.url));

export interface Project {
  root: string;
  cwd: string;
}

export interface Shelf {
  source: Target["source"];
  dir: string;
  /** Nothing on the shelf may link outside this. */
  root: string;
}

/** The nearest folder that holds `.git`, else the working directory. */
export function findProject(workingDirectory: string): Project {
  const cwd = realpathSync.native(workingDirectory);
  return { cwd, root: ancestors(cwd).find((dir) => existsSync(join(dir, ".git"))) ?? cwd };
}

export function isSavedName(ref: string): boolean {
  const segments = ref.split("/");
  const plain = (part: string) => !/^\.{0,2}$|^\s|\s$|\.m?js$/.test(part);
  return ref.length <= 200 && segments.length <= 2 && !/[\\\p{Cc}]/u.test(ref) && segments.every(plain);
}

/** The project's folders of that name, nearest first, and then the user's. */
export function shelvesIn(project: Project, folder: string): Shelf[] {
  const personal = join(homedir(), folder, "workflows");
  const inProject = ancestors(project.cwd)
    .filter((dir) => isInside(project.root, dir))
    .map((dir): Shelf => ({ source: "project", dir: join(dir, folder, "workflows"), root: project.root }));
  return [
    ...inProject.filter((shelf) => shelf.dir !== personal),
    { source: "personal", dir: personal, root: homedir() },
  ];
}

export function shelves(project: Project): Shelf[] {
  return [...shelvesIn(project, STATE_DIR), { source: "package", dir: PACKAGED, root: PACKAGED }];
}

/** Claude Code's saved scripts. Each goes by its `meta.name` and by its file's. */
export function* claudeScripts(shelf: Shelf): Generator<{ names: string[]; path: string }> {
  for (const file of entries(shelf).filter((entry) => /\.m?js$/.test(entry))) {
    const path = join(shelf.dir, file);
    const named = statSync(path, { throwIfNoEntry: false })?.isFile() ? peekMeta(path).name : undefined;
    yield { names: [named ?? [], file.replace(/(\.workflow)?\.m?js$/, "")].flat(), path };
  }
}

/** The real path of an entry that is known to be there. */
function followed(path: string): string {
  const real = ifPresent(() => realpathSync.native(path));
  if (real === undefined) throw new Error(`${path} is a link to nothing. Repair or remove it.`);
  return real;
}

function confined(root: string, path: string, what: string): string {
  if (!isInside(realpathSync.native(root), followed(path))) {
    throw new Error(`${path} links outside ${what}. Copy it in instead.`);
  }
  return path;
}

export function entries(shelf: Shelf, dir = shelf.dir): string[] {
  if (!ifPresent(() => lstatSync(dir))) return [];
  if (!statSync(confined(shelf.root, dir, shelf.root)).isDirectory()) {
    throw new Error(`${dir} is not a directory. Move it aside, and save workflows in a folder of that name.`);
  }
  return readdirSync(dir).sort();
}

/** The scripts of one root name on one shelf, by saved name; `undefined` if the shelf does not own that name. */
export function namespace(shelf: Shelf, root: string, listed: Set<string>): Map<string, string> | undefined {
  const dir = join(shelf.dir, root);
  const folder = listed.has(root) && statSync(followed(dir)).isDirectory();
  const flat = shelf.source !== "package" && listed.has(root + SUFFIX);
  if (folder && flat) throw new Error(`${dir} and ${dir}${SUFFIX} have the same name. Remove or rename one.`);
  if (!folder) return flat ? new Map([[root, dir + SUFFIX]]) : undefined;
  const files = entries(shelf, dir).filter((file) => file.endsWith(SUFFIX));
  if (files.length === 0) throw new Error(`${dir} holds no workflow. Add ${root}${SUFFIX} or remove the folder.`);
  const name = (file: string) => (file === root + SUFFIX ? root : `${root}/${file.slice(0, -SUFFIX.length)}`);
  return new Map(files.map((file) => [name(file), join(dir, file)]));
}

export function rootNames(listed: string[]): string[] {
  return listed.map((entry) => (entry.endsWith(SUFFIX) ? entry.slice(0, -SUFFIX.length) : entry));
}

export interface Resolved {
  target: Target;
  /** A later source that has the same root name. */
  shadows?: Target["source"];
}

/** Says so if the user has saved a Claude Code script of this name. */
function claudeShadow(project: Project, ref: string): "personal" | undefined {
  try {
    const scripts = shelvesIn(project, ".claude")
      .slice(-1)
      .flatMap((shelf) => [...claudeScripts(shelf)]);
    return scripts.some(({ names }) => names.includes(ref)) ? "personal" : undefined;
  } catch {
    // A folder that cannot be read hides nothing, and must not stop the project's own script.
    return undefined;
  }
}

function resolveName(project: Project, ref: string, only: Target["source"] | undefined): Resolved {
  const [root = ref] = ref.split("/");
  const all = shelves(project).filter(({ source }) => source === (only ?? source));
  const known: string[] = [];
  for (const [position, shelf] of all.entries()) {
    const listed = entries(shelf);
    const scripts = namespace(shelf, root, new Set(listed));
    known.push(...rootNames(listed));
    if (!scripts) continue;
    const path = scripts.get(ref);
    const choices = `It has: ${[...scripts.keys()].join(", ")}.`;
    if (!path && ref === root)
      throw new Refusal("workflow_group_only", `"${root}" is a group of workflows. ${choices}`);
    if (!path) throw new Error(`"${root}" has no workflow "${ref}". ${choices}`);
    const hidden = all
      .slice(position + 1)
      .find(
        ({ dir, source }) => source !== "project" && [root, root + SUFFIX].some((name) => existsSync(join(dir, name))),
      );
    return {
      target: { kind: "name", ref, source: shelf.source, path: scriptFile(shelf.root, path, shelf.root) },
      shadows: shelf.source === "project" ? (hidden?.source ?? claudeShadow(project, ref)) : undefined,
    };
  }
  for (const shelf of only ? [] : shelvesIn(project, ".claude")) {
    const scripts = [...claudeScripts(shelf)];
    known.push(...scripts.flatMap(({ names }) => names));
    const found = scripts.find(({ names }) => names[0] === ref) ?? scripts.find(({ names }) => names.includes(ref));
    if (!found) continue;
    return {
      target: { kind: "name", ref, source: shelf.source, path: scriptFile(shelf.root, found.path, shelf.root) },
      shadows: shelf.source === "project" ? claudeShadow(project, ref) : undefined,
    };
  }
  const where = `Save it as ${STATE_DIR}/workflows/${root}${SUFFIX}, or give a script's path.`;
  throw new Refusal("workflow_not_found", `No workflow is named "${ref}".${suggest(root, known) || ` ${where}`}`);
}

export function scriptFile(root: string, path: string, what: string): string {
  if (!statSync(confined(root, path, what)).isFile()) throw new Error(`${path} is not a file.`);
  return path;
}

/** The project's root is a real path, but a user may know it through a link, as with /tmp on macOS. */
function fromRoot(root: string, path: string): string {
  const alias = ancestors(path).findLast((dir) => existsSync(dir) && realpathSync.native(dir) === root);
  return alias === undefined ? path : join(root, relative(alias, path));
}

function resolvePath(project: Project, ref: string): Resolved {
  const path = fromRoot(project.root, resolve(project.root, ref));
  if (!isInside(project.root, path)) {
    throw new Error(`${ref} is outside the project (${project.root}). Copy the script into the project.`);
  }
  if (!existsSync(join(dirname(path), sep)) || !lstatSync(path, { throwIfNoEntry: false })) {
    throw new Error(`There is no script at ${ref}. A path starts at the project root, ${project.root}.`);
  }
  scriptFile(project.root, path, "the project");
  return { target: { kind: "scriptPath", ref: displayPath(project.root, path), source: "project", path } };
}

export function resolveTarget(project: Project, ref: string, kind?: Target["kind"], only?: Target["source"]): Resolved {
  try {
    if (kind === "name" && !isSavedName(ref)) throw new Error(`"${ref}" is not a workflow name. Give it as a path.`);
    return kind !== "scriptPath" && isSavedName(ref) ? resolveName(project, ref, only) : resolvePath(project, ref);
  } catch (error) {
    throw error instanceof Refusal ? error : new Refusal("script_refused", messageOf(error));
  }
}
