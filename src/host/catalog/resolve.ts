// The folders in which workflows are saved, and the way from what a user typed to a script in them.
import { existsSync, lstatSync, readdirSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { attempted, messageOf, Refusal } from "../../common/errors.js";
import {
  ancestors,
  displayPath,
  ifPresent,
  isInside,
  namesInFolder,
  type Project,
  STATE_DIR,
} from "../../common/files.js";
import { suggest } from "../../common/suggest.js";
import type { Target } from "../../model/workflow.js";
import { peekMeta } from "../script/meta.js";
import type { Location } from "../script/modules.js";
import { loadScript } from "../script/script.js";

const SUFFIX = ".workflow.mjs";
const SUFFIXES = [SUFFIX, ".workflow.ts"];
const PACKAGED = fileURLToPath(new URL("../examples/workflows", import.meta.url));

export interface WorkflowFolder {
  source: Target["source"];
  dir: string;
  /** Nothing in it may link outside this. */
  root: string;
}

export function isSavedName(ref: string): boolean {
  const segments = ref.split("/");
  const plain = (part: string) => !/^\.{0,2}$|^\s|\s$|\.(m?js|ts)$/.test(part);
  return ref.length <= 200 && segments.length <= 2 && !/[\\\p{Cc}]/u.test(ref) && segments.every(plain);
}

/** The project's folders of that name, nearest first, and then the user's. */
function foldersNamed(project: Project, folder: string): WorkflowFolder[] {
  const personal = join(homedir(), folder, "workflows");
  const inProject = ancestors(project.cwd)
    .filter((dir) => isInside(project.root, dir))
    .map((dir): WorkflowFolder => ({ source: "project", dir: join(dir, folder, "workflows"), root: project.root }));
  return [
    ...inProject.filter((saved) => saved.dir !== personal),
    { source: "personal", dir: personal, root: homedir() },
  ];
}

const claudeFolders = (project: Project) => foldersNamed(project, ".claude");

export const isClaudeFolder = (dir: string) => basename(dirname(dir)) === ".claude";

/** In the order searched. The package is last, so that one more workflow in it never hides a user's own. */
export function workflowFolders(project: Project): WorkflowFolder[] {
  const packaged: WorkflowFolder = { source: "package", dir: PACKAGED, root: PACKAGED };
  return [...foldersNamed(project, STATE_DIR), ...claudeFolders(project), packaged];
}

/** Claude Code's saved scripts. Each goes by its `meta.name` and by its file's stem. */
export function claudeScripts(saved: WorkflowFolder): { name: string; stem: string; path: string }[] {
  const files = entries(saved).filter((entry) => /\.m?js$/.test(entry));
  const scripts = files.map((file) => {
    const path = join(saved.dir, file);
    const stem = file.replace(/(\.workflow)?\.m?js$/, "");
    // A problem is told to whoever lists or runs the script, and must not hide those beside it.
    return { name: attempted(() => statSync(path).isFile() && peekMeta(path).name) || stem, stem, path };
  });
  // A copy of a script still has its `meta.name`.
  const owned = new Set(scripts.flatMap(({ name, stem }) => (name === stem ? name : [])));
  return scripts.map((script) => (owned.has(script.name) ? { ...script, name: script.stem } : script));
}

/** The real path of an entry that is known to be there. */
function followed(path: string): string {
  const real = ifPresent(() => realpathSync.native(path));
  if (real === undefined) throw new Error(`${path} is a link to nothing. Repair or remove it.`);
  return real;
}

function confined(root: string, path: string, what = root): string {
  if (!isInside(realpathSync.native(root), followed(path))) {
    throw new Error(`${path} links outside ${what}. Copy it in instead.`);
  }
  return path;
}

export function entries(saved: WorkflowFolder, dir = saved.dir): string[] {
  if (!ifPresent(() => lstatSync(dir))) return [];
  if (!statSync(confined(saved.root, dir)).isDirectory()) {
    throw new Error(`${dir} is not a directory. Move it aside, and save workflows in a folder of that name.`);
  }
  return readdirSync(dir).sort();
}

/** A folder of files for workflows to import. One with a file named like an entry is a workflow that was misnamed. */
export function holdsOnlyModules(dir: string): boolean {
  const files = namesInFolder(dir);
  const isEntry = (file: string) => /workflow\./i.test(file) || file.startsWith(`${basename(dir)}.`);
  const hasModules = basename(dir) === "node_modules" || files.some((file) => /\.(m?js|ts|json)$/.test(file));
  return hasModules && !files.some(isEntry);
}

const clash = (one: string, other: string) =>
  new Error(`${one} and ${other} have the same name. Remove or rename one.`);

/** The scripts of one root name in one folder, by saved name; `undefined` if that folder does not own that name. */
export function namespace(saved: WorkflowFolder, root: string, listed: Set<string>): Map<string, string> | undefined {
  const dir = join(saved.dir, root);
  const flat =
    saved.source === "package" ? [] : SUFFIXES.filter((end) => listed.has(root + end)).map((end) => dir + end);
  const folder =
    listed.has(root) && statSync(followed(dir)).isDirectory() && !(flat.length > 0 && holdsOnlyModules(dir));
  const [first, second] = folder ? [dir, ...flat] : flat;
  if (first && second) throw clash(first, second);
  if (!folder) return first ? new Map([[root, first]]) : undefined;
  const files = entries(saved, dir).filter((file) => rootName(file) !== file);
  if (files.length === 0) throw new Error(`${dir} holds no workflow. Add ${root}${SUFFIX} or remove the folder.`);
  const scripts = new Map<string, string>();
  for (const stem of files.map(rootName).sort()) {
    const [path = "", twin] = SUFFIXES.filter((end) => files.includes(stem + end)).map((end) => join(dir, stem + end));
    if (twin) throw clash(path, twin);
    scripts.set(stem === root ? root : `${root}/${stem}`, path);
  }
  return scripts;
}

export const rootName = (entry: string) => entry.replace(/\.workflow\.(mjs|ts)$/, "");

/** The folder and the files, any of which takes a root name in a folder of workflows. */
export const placesOf = (dir: string, root: string) => ["", ...SUFFIXES].map((end) => join(dir, root + end));

export function scriptFile(root: string, path: string, what = root): string {
  if (!statSync(confined(root, path, what)).isFile()) throw new Error(`${path} is not a file.`);
  return path;
}

/** A project's script may import from all of the project, and any other from the folder of workflows that it is in. */
export function locationOf(project: Project, { source, path }: Pick<Target, "source" | "path">): Location {
  const saved =
    source === "project"
      ? undefined
      : workflowFolders(project).find((each) => each.source === source && isInside(each.dir, path));
  return { path, root: saved?.dir ?? project.root, projectRoot: project.root };
}

export const loadTarget = (project: Project, target: Target, maxBytes: number) =>
  loadScript(locationOf(project, target), displayPath(project.root, target.path), maxBytes);

interface Resolved {
  target: Target;
  /** A later source that has the same root name. */
  shadows?: Target["source"];
}

/** Says so if the user has saved a Claude Code script of this name. */
function claudeShadow(project: Project, ref: string): "personal" | undefined {
  // A folder that cannot be read hides nothing, and must not stop the project's own script.
  const scripts = attempted(() => claudeFolders(project).slice(-1).flatMap(claudeScripts));
  return scripts?.some(({ name, stem }) => name === ref || stem === ref) ? "personal" : undefined;
}

function resolveName(project: Project, ref: string, only: Target["source"] | undefined): Resolved {
  const [root = ref] = ref.split("/");
  const all = workflowFolders(project).filter(({ source }) => source === (only ?? source));
  const known: string[] = [];
  let misnamed: string | undefined;
  const found = (saved: WorkflowFolder, path: string): Resolved => {
    const owns = ({ dir, source }: WorkflowFolder) =>
      source !== "project" && !isClaudeFolder(dir) && placesOf(dir, root).some(existsSync);
    const hidden = () => all.slice(all.indexOf(saved) + 1).find(owns)?.source ?? claudeShadow(project, ref);
    return {
      target: { kind: "name", ref, source: saved.source, path: scriptFile(saved.root, path) },
      shadows: saved.source === "project" ? hidden() : undefined,
    };
  };
  for (const saved of all) {
    if (isClaudeFolder(saved.dir)) {
      // A folder that cannot be read must not stop a packaged workflow.
      const read = () => claudeScripts(saved);
      const scripts = existsSync(join(PACKAGED, root)) ? (attempted(read) ?? []) : read();
      known.push(...scripts.flatMap(({ name, stem }) => [name, stem]));
      const [script = scripts.find(({ stem }) => stem === ref), twin] = scripts.filter(({ name }) => name === ref);
      if (script && twin) throw clash(script.path, twin.path);
      if (script) return found(saved, script.path);
      continue;
    }
    const listed = entries(saved);
    const scripts = namespace(saved, root, new Set(listed));
    known.push(...listed.map(rootName).filter(isSavedName));
    misnamed ??= [".js", ".mjs", ".ts"].flatMap((end) =>
      listed.includes(root + end) ? join(saved.dir, root + end) : [],
    )[0];
    if (!scripts) continue;
    const path = scripts.get(ref);
    const choices = `It has: ${[...scripts.keys()].join(", ")}.`;
    if (!path && ref === root)
      throw new Refusal("workflow_group_only", `"${root}" is a group of workflows. ${choices}`);
    if (!path) throw new Error(`"${root}" has no workflow "${ref}". ${choices}`);
    return found(saved, path);
  }
  const where = `Save it as ${STATE_DIR}/workflows/${root}${SUFFIX}, or give a script's path.`;
  const rename =
    misnamed && ` Rename ${misnamed} to ${root}${SUFFIX} or, in Claude Code's dialect, move it to .claude/workflows/.`;
  throw new Refusal(
    "workflow_not_found",
    `No workflow is named "${ref}".${rename || suggest(root, known) || ` ${where}`}`,
  );
}

/** The project's root is a real path, but a user may know it through a link, as with /tmp on macOS. */
function fromRoot(root: string, path: string): string {
  const alias = ancestors(path).findLast((dir) => existsSync(dir) && realpathSync.native(dir) === root);
  return alias === undefined ? path : join(root, relative(alias, path));
}

function resolvePath(project: Project, ref: string): Resolved {
  const path = fromRoot(project.root, resolve(project.root, ref));
  if (!isInside(project.root, path)) {
    throw new Error(
      `${ref} is outside the project (${project.root}). A path starts at the project root. Give it from there, or copy the script in.`,
    );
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
