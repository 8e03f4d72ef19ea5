// A throwaway copy of a working tree, to run a check in.
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { cp } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../../common/errors.js";
import { resolveCommit } from "../../../common/git.js";
import { readIndex, readStatus } from "../../../common/git-status.js";
import { erase } from "../../trees/erase.js";
import { Folders, removeFolder } from "../../trees/folders.js";
import { foldersOfRun, treesDir } from "../../trees/place.js";
import { restoreInner } from "../../trees/restore.js";
import { copyVenv } from "../../trees/venv.js";

const CHECKS = "checks";
/** No check takes this long, so a kill has left its folder. */
const ABANDONED_MS = 3_600_000;

/** Puts the uncommitted work of the checkout `from`, and of the repositories in it, on a copy of its last commit. */
async function overlay(from: string, to: string): Promise<void> {
  const { dirty, nested } = await readStatus(from, readIndex(from));
  const paths = [...dirty.keys()].filter((path) => !nested.includes(path));
  const unlessGone = (error: unknown) => {
    if (codeOf(error) !== "ENOENT" && codeOf(error) !== "ENOTDIR") throw error;
  };
  for (const path of paths) await erase(join(to, path)).catch(unlessGone);
  for (const path of paths)
    await cp(join(from, path), join(to, path), { recursive: true, verbatimSymlinks: true }).catch(unlessGone);
  for (const path of nested) {
    const [inner, copy] = [join(from, path), join(to, path)];
    const head = await resolveCommit(inner, "HEAD").catch(() => undefined);
    if (head) await restoreInner(copy, inner, head, undefined);
    await overlay(inner, copy);
  }
}

/** `root`'s last commit with its uncommitted work on top, as ready to test as a worktree is. */
export async function withScratchTree<T>(
  root: string,
  projectRoot: string,
  body: (dir: string) => Promise<T>,
): Promise<T> {
  for (const left of foldersOfRun(projectRoot, CHECKS))
    if ((statSync(left, { throwIfNoEntry: false })?.ctimeMs ?? Number.NaN) < Date.now() - ABANDONED_MS)
      await removeFolder(projectRoot, left).catch(() => "another check is removing it");
  const dir = join(treesDir(projectRoot), CHECKS, randomUUID());
  await new Folders(projectRoot, { source: root }).make(dir, await resolveCommit(root, "HEAD"));
  try {
    await overlay(root, dir);
    await copyVenv([root, projectRoot], dir);
    return await body(dir);
  } finally {
    await removeFolder(projectRoot, dir);
  }
}
