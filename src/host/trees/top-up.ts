// Gives a folder of an earlier run the packages and included files that the user has added or changed since.
import { join } from "node:path";
import { statOf } from "../../common/files.js";
import { erase } from "./erase.js";
import { CACHE, changedIn, markReady, packagesIn, readyAt } from "./ignored.js";
import { addToNote, readNote } from "./place.js";
import { plumb } from "./plumbing.js";
import { copyProvision, isFree, PACKAGES, provisions } from "./provide.js";

/** Whether steps have done no more to the `provided` paths than to leave caches. */
async function isAsProvided(dir: string, provided: string[]): Promise<boolean> {
  const changes = (await changedIn(dir, provided)) ?? [];
  return changes.every((path) => CACHE.test(path)) && provided.every((path) => statOf(join(dir, path)));
}

/** A file that the tree tracks, or would add, could reach a patch or a branch. */
async function isIgnored(dir: string, path: string): Promise<boolean> {
  const asked = `./${path}${PACKAGES.test(path) ? "/" : ""}`;
  return (await plumb(dir, ["check-ignore", "--", asked], { mayDiffer: true }).catch(() => "")) !== "";
}

/** Gives the paths that it has left alone, although the project's are newer. */
export async function topUp(root: string, dir: string, submodules: string[], hasHook: boolean): Promise<string[]> {
  const { provided } = readNote(dir);
  const since = readyAt(dir);
  // Every package manager rewrites something at the top of its folder.
  const isNewer = (path: string) =>
    (PACKAGES.test(path) ? packagesIn(root, path) : [path]).some(
      (each) => (statOf(join(root, each))?.ctimeMs ?? 0) > since,
    );
  const wanted = (await provisions(root, root, submodules, true)).filter((path) =>
    provided.includes(path) ? isNewer(path) : isFree(join(dir, path)),
  );
  // One mark in time tells provisions from work, so it cannot move past a step's changes.
  if (wanted.length === 0 || !(await isAsProvided(dir, provided))) return wanted;
  const copied: string[] = [];
  // What the hook did to a file would be lost with it.
  for (const path of wanted)
    if (!(hasHook && provided.includes(path)) && (await isIgnored(dir, path))) copied.push(path);
  if (copied.length === 0) return wanted;
  // Beforehand, so that half a copy does not pass for work.
  addToNote(dir, { provided: [...new Set([...provided, ...copied])] });
  for (const path of copied) await erase(join(dir, path)).then(() => copyProvision(root, dir, path));
  await markReady(dir);
  return wanted.filter((path) => !copied.includes(path));
}
