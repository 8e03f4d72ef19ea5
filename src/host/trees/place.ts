// Where trees are kept: their folders, outside the project, and their refs. A tree's name is `<run id>/<id>`.
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  writeFileSync,
} from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { attempted } from "../../common/errors.js";
import { ifPresent, isInside, jsonInFile, namesInFolder, STATE_DIR, sha256 } from "../../common/files.js";
import { commonDirOf, gitDirOf } from "../../common/git-status.js";
import { slug } from "../../common/text.js";
import type { Worktree } from "../../model/worktree.js";

/** `steps` go with their run. `kept` and `nested` may be the last copy of some work, so nothing deletes them. */
export const REFS = {
  steps: "refs/pi-workflows/steps",
  kept: "refs/pi-workflows/kept",
  nested: "refs/pi-workflows/nested",
};

/** A folder beside which this lies was cut short while it was being made, and holds no work. */
export const UNFINISHED = ".unfinished";

/** Also for a path that does not exist yet. */
const real = (path: string): string =>
  attempted(() => realpathSync.native(path)) ?? join(real(dirname(path)), basename(path));

const userId = () => process.getuid?.() ?? 0;

export function allTreesDir(root: string): string {
  const usual = real(join(homedir(), STATE_DIR, "worktrees"));
  // The home folder may itself be the project.
  return isInside(root, usual) ? join(real("/var/tmp"), `pi-workflows-${userId()}`) : usual;
}

/** Each clone has its own, so that none touches another's trees. */
export const treesDir = (root: string) =>
  join(allTreesDir(root), `${slug(basename(root), 40)}-${sha256(root).slice(0, 10)}`);

/** Trees hold copies of secrets, so only their owner may enter. */
export function makeTreesDir(root: string): string {
  const all = allTreesDir(root);
  mkdirSync(all, { recursive: true, mode: 0o700 });
  if (lstatSync(all).uid !== userId()) throw new Error(`${all} belongs to another user`);
  mkdirSync(treesDir(root), { recursive: true, mode: 0o700 });
  return treesDir(root);
}

/** Where the ignored files of a run's trees, or of one tree, are copied to. They stay as long as its snapshots. */
export const copiesDir = (root: string, name: string) => join(treesDir(root), "ignored", name);

export const pathOfTree = (root: string, name: string) => relative(root, join(treesDir(root), name));

/** A tree without a name is from a version that kept it in its run's folder. */
export const folderOf = (root: string, { name, path }: Pick<Worktree, "name" | "path">) =>
  name === undefined ? join(root, path) : join(treesDir(root), name);

/** What its refs are called. Git allows fewer marks there than a folder may have. */
export const refNameOf = ({ name, path }: Pick<Worktree, "name" | "path">) =>
  (name ?? path.replace(/^.*\/([^/]+)\/runtime\/worktrees/, "$1")).replace(/[^\w/-]/g, "_");

export const isWhole = (dir: string) => existsSync(dir) && !existsSync(dir + UNFINISHED);

/** All that the trees of a run have left on disk. */
export function foldersOfRun(root: string, runId: string): string[] {
  const dir = join(treesDir(root), runId);
  const entries = ifPresent(() => readdirSync(dir, { withFileTypes: true })) ?? [];
  return entries.filter((entry) => entry.isDirectory()).map(({ name }) => join(dir, name));
}

/** The project's own entry for a tree's folder. Git links the two by absolute paths, which a move or a copy makes false. */
export function entryOf(root: string, dir: string): string | undefined {
  return attempted(() => {
    const linked = readFileSync(join(dir, ".git"), "utf8").trim();
    const entry = join(commonDirOf(gitDirOf(root) ?? ""), "worktrees", basename(linked));
    // The last parts of the path hold the run's id, wherever the project was.
    const tail = dir.split("/").slice(isInside(root, dir) ? -4 : -2);
    return readFileSync(join(entry, "gitdir"), "utf8").includes(`/${tail.join("/")}/.git`) ? entry : undefined;
  });
}

/** Git's entry for each folder that it knows of. It keeps one for a folder that was deleted. */
export function entriesOf(root: string): Map<string, string> {
  const all = join(commonDirOf(gitDirOf(root) ?? root), "worktrees");
  const folderIn = (entry: string) => dirname(attempted(() => readFileSync(join(entry, "gitdir"), "utf8")) ?? "");
  const entries = namesInFolder(all).map((name) => join(all, name));
  return new Map(entries.map((entry) => [folderIn(entry), entry]));
}

/** A folder that came with a run from another clone is still that clone's. */
export function isOnDisk(root: string, tree: Worktree): boolean {
  const dir = folderOf(root, tree);
  return tree.name === undefined ? entryOf(root, dir) !== undefined : isWhole(dir);
}

/** What is known of a tree's folder. It lies in git's entry for the folder, and goes with it. */
export interface Note {
  base?: string;
  /** What was copied in, or made by the hook, and is no part of the work. */
  provided: string[];
  /** Those of them that `.worktreeinclude` gave. */
  included?: string[];
  /** Those of which the project was found to have a newer form. */
  outdated?: string[];
  /** It was made for steps on workers, and has had neither packages nor the hook. */
  lean?: boolean;
  /** The branches and tags that its steps on workers have set. */
  refs?: string[];
  /** The snapshot from a worker that it last followed. It is `torn` until it has all of that. */
  followed?: { snapshot: string; torn?: boolean };
  /** What the hook changed that git does not ignore: each path, with its entry before and after. */
  hooked: [path: string, before: string, after: string][];
  /** The snapshot at which all its work had been merged. */
  merged?: string;
  /** The requests of the steps that last worked in it together, and the snapshots since they began. */
  stint?: { requests: string[]; snapshots: string[] };
}

export const NO_NOTE: Note = { provided: [], hooked: [] };

export function gitDirIn(dir: string): string {
  const gitDir = gitDirOf(dir);
  // Without this check git would take the folder for part of a repository above it.
  if (!gitDir) throw new Error(`${dir} is no longer a git worktree`);
  return gitDir;
}

const notePath = (dir: string) => join(gitDirIn(dir), "pi-workflows.json");

export const readNote = (dir: string): Note => jsonInFile<Note>(notePath(dir)) ?? NO_NOTE;

export function addToNote(dir: string, more: Partial<Note>): void {
  writeWhole(notePath(dir), JSON.stringify({ ...readNote(dir), ...more }));
}

/** A kill leaves the old text or the new one. */
export function writeWhole(path: string, text: string): void {
  writeFileSync(`${path}.new`, text);
  renameSync(`${path}.new`, path);
}
