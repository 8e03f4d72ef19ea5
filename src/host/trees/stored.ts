// The trees of runs that have ended: what a resume can still use, and the removal of their folders and refs.
import { existsSync } from "node:fs";
import { mkdir, rename, rmdir } from "node:fs/promises";
import { dirname, join, relative } from "node:path";
import { isInside } from "../../common/files.js";
import { descendsFrom, gitDirOf } from "../../common/git-status.js";
import { fieldsOf } from "../../common/text.js";
import type { RecordedAnswer } from "../../model/record.js";
import type { Cleaned, Worktree } from "../../model/worktree.js";
import { erase } from "./erase.js";
import { isSpare, removeFolder } from "./folders.js";
import { IgnoredFiles } from "./ignored.js";
import {
  copiesDir,
  entriesOf,
  entryOf,
  folderOf,
  foldersOfRun,
  isOnDisk,
  isWhole,
  makeTreesDir,
  REFS,
  readNote,
  refNameOf,
  treesDir,
  writeWhole,
} from "./place.js";
import { linesOf, plumb } from "./plumbing.js";
import { borrowAgain } from "./restore.js";
import { readSnapshot } from "./snapshot.js";
import { keep, keepStrays, straysOf } from "./strays.js";
import { take } from "./take.js";

/** A folder on disk. The `base` of one without a note is known only from its run's result. */
export interface StoredTree {
  dir: string;
  refName: string;
  base?: string;
}

/** The trees of some runs that are on disk, or that git still knows of. */
export function storedTreesOf(root: string, runIds: string[]): StoredTree[] {
  const all = treesDir(root);
  const known = [...entriesOf(root).keys()].filter((dir) => runIds.some((id) => dirname(dir) === join(all, id)));
  const dirs = new Set([...runIds.flatMap((runId) => foldersOfRun(root, runId)), ...known]);
  return [...dirs].map((dir) => storedTree(root, { name: relative(all, dir), path: "" }));
}

export function storedTree(root: string, tree: Pick<Worktree, "name" | "path">, base?: string): StoredTree {
  return { dir: folderOf(root, tree), refName: refNameOf(tree), base };
}

async function examine(root: string, { dir, base: known }: StoredTree) {
  if (isSpare(dir) || !isWhole(dir)) return undefined;
  if (!entryOf(root, dir)) throw new Error(`${dir} is not a worktree of this repository`);
  const note = readNote(dir);
  const { base = known, merged } = note;
  const taken = await take(dir, root, note);
  const strays = await straysOf(dir, root, taken, base);
  return { taken, strays, isMerged: taken.id === merged, isBase: taken.id === base };
}

/** As it is now: someone may have worked in it since its run ended. */
export async function hasChanges(root: string, tree: StoredTree): Promise<boolean> {
  const found = await examine(root, tree);
  if (!found || found.isMerged) return false;
  return !found.isBase || found.strays.length > 0 || found.taken.ignored.length > 0;
}

/** Removes a folder, and gives the refs that hold its work. With `copying`, a copy keeps what it can of its ignored files. */
export async function removeTree(
  root: string,
  tree: StoredTree,
  copying = false,
): Promise<Omit<Cleaned["removed"][number], "path">> {
  const { dir, refName } = tree;
  const found = await examine(root, tree);
  const refs = await keepStrays(root, refName, found?.strays ?? []);
  if (found && !found.isBase && !found.isMerged) refs.unshift(await keep(root, refName, found.taken.id));
  const files = new IgnoredFiles(dir, copiesDir(root, refName));
  const copy = copying && found ? await files.save(found.taken) : undefined;
  const [lost] = files.uncopied(copy);
  if (lost) throw new Error(`${lost}, which git ignores, is too large to copy. Move it away or delete it first`);
  const ignoredPath = copy && files.copied(copy).length > 0 ? files.folderOf(copy) : undefined;
  await (isSpare(dir) ? erase(dir) : removeFolder(root, dir));
  if (isInside(treesDir(root), dir)) await rmdir(dirname(dir)).catch(() => "other trees are still there");
  return { refs, ignored: found?.taken.ignored ?? [], ignoredPath };
}

/** Deletes the snapshots of runs' steps, and their ignored files. The last snapshot of each of `trees` that has changes is kept. */
export async function dropSnapshots(root: string, runIds: string[], trees: Worktree[]): Promise<void> {
  for (const runId of runIds) await erase(copiesDir(root, runId));
  if (!existsSync(join(root, ".git"))) return;
  const prefixes = runIds.map((runId) => `${REFS.steps}/${runId}`);
  const refs = linesOf(await plumb(root, ["for-each-ref", "--format=%(refname)", ...prefixes]));
  if (refs.length === 0) return;
  for (const tree of trees)
    if (tree.changed && tree.snapshot && refs.includes(tree.ref ?? ""))
      await keep(root, refNameOf(tree), tree.snapshot);
  await plumb(root, ["update-ref", "--stdin"], { input: refs.map((ref) => `delete ${ref}\n`).join("") });
}

/** What a record speaks of and the repository no longer has, as in another clone. */
export interface Missing {
  commits: Set<string>;
  /** The keys of the merges that their branches have lost. */
  merges: Set<string>;
}

export async function missingFrom(root: string, trees: Worktree[], merges: RecordedAnswer[]): Promise<Missing> {
  const ids = [...new Set(trees.flatMap(({ baseCommit, snapshot = baseCommit }) => [baseCommit, snapshot]))];
  const missing: Missing = { commits: new Set(ids), merges: new Set() };
  if (ids.length === 0) return missing;
  const found = await plumb(root, ["cat-file", "--batch-check"], { input: `${ids.join("\n")}\n` }).catch(() => "");
  for (const [, id = ""] of found.matchAll(/^(\w+) commit/gm)) missing.commits.delete(id);
  const check = async ({ answer, reply, text: into, worktree }: RecordedAnswer) => {
    // A half-done merge holds the branch as it was, and would bring back whatever has since been taken off it.
    const halfDone = reply.error ? undefined : worktree?.conflicted;
    const commit = halfDone ? (await readSnapshot(root, halfDone))?.merging : fieldsOf(fieldsOf(reply).value).commit;
    if (typeof commit === "string" && !(await descendsFrom(root, commit, `refs/heads/${into}`).catch(() => false)))
      missing.merges.add(answer);
  };
  await Promise.all(merges.map(check));
  return missing;
}

/** Neither its folder nor a snapshot has its work. */
export function isGone(root: string, tree: Worktree, { commits }: Missing): boolean {
  return tree.snapshot === undefined ? !tree.removed && !isOnDisk(root, tree) : commits.has(tree.snapshot);
}

/** Ties a folder to this repository. `git worktree repair` would follow the old link, to the original of a copy. */
export function relink(root: string, dir: string): void {
  const entry = entryOf(root, dir);
  if (!entry) return;
  // Only where it has to be: a kill could leave the draft among the tree's files.
  if (gitDirOf(dir) !== entry) writeWhole(join(dir, ".git"), `gitdir: ${entry}\n`);
  writeWhole(join(entry, "gitdir"), `${join(dir, ".git")}\n`);
}

/** Brings a run's folders along with a project that has moved. Those of a copy's original stay where they are. */
export async function bringAlong(root: string, formerRoot: string, runId: string): Promise<void> {
  const [from, to] = [join(treesDir(formerRoot), runId), join(treesDir(root), runId)];
  if (existsSync(formerRoot)) return;
  const [copies, moved] = [copiesDir(formerRoot, runId), copiesDir(root, runId)];
  if (existsSync(copies) && !existsSync(moved)) {
    await mkdir(dirname(moved), { recursive: true, mode: 0o700 });
    await rename(copies, moved);
  }
  if (!existsSync(from) || existsSync(to)) return;
  const dirs = foldersOfRun(formerRoot, runId);
  // Another clone may have been given the run, and has no entries for them.
  if (!dirs.some((dir) => entryOf(root, dir))) return;
  makeTreesDir(root);
  await rename(from, to);
  for (const dir of foldersOfRun(root, runId)) {
    relink(root, dir);
    if (entryOf(root, dir)) await borrowAgain(dir, root);
  }
}
