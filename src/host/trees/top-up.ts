// Gives a folder of an earlier run the packages and included files that the user has added or changed since.
import { join } from "node:path";
import { statOf } from "../../common/files.js";
import { erase } from "./erase.js";
import { CACHE, changedIn, markReady, packagesIn, readyAt } from "./ignored.js";
import { addToNote, readNote } from "./place.js";
import { plumb } from "./plumbing.js";
import { copyProvision, hookOf, isFree, PACKAGES, provisions } from "./provide.js";
import { type Taken, within } from "./take.js";

/** Whether steps have done no more to the `provided` paths than to leave caches. */
async function isAsProvided(dir: string, provided: string[]): Promise<boolean> {
  const changes = (await changedIn(dir, provided)) ?? [];
  return changes.every((path) => CACHE.test(path)) && provided.every((path) => statOf(join(dir, path)));
}

/** Asks git about a path, in the submodule that it lies in if there is one. */
function askOf(dir: string, { submodules }: Taken, command: string[], path: string): Promise<string> {
  const owner = submodules.find((each) => within(path, each)) ?? "";
  const asked = `./${path.slice(owner ? owner.length + 1 : 0)}${PACKAGES.test(path) ? "/" : ""}`;
  return plumb(join(dir, owner), [...command, "--", asked], { mayDiffer: true }).catch(() => "");
}

/** Removes the included files that are no longer `offered`, or they could still go to workers. */
async function withdraw(dir: string, taken: Taken, offered: string[]): Promise<boolean> {
  const { provided, included = [], outdated = [] } = readNote(dir);
  const still = new Set(offered);
  const gone = new Set<string>();
  // One that a step has edited or added is its work.
  for (const path of included.filter((each) => !still.has(each)))
    if ((await isAsProvided(dir, [path])) && !(await askOf(dir, taken, ["--literal-pathspecs", "ls-files"], path)))
      gone.add(path);
  if (gone.size === 0) return false;
  for (const path of gone) await erase(join(dir, path));
  addToNote(dir, {
    // One that lay in an ignored folder stays listed, or that folder would pass for a step's.
    provided: provided.filter((path) => !(gone.has(path) && taken.provided?.includes(path))),
    included: included.filter((path) => !gone.has(path)),
    outdated: [...outdated, ...gone],
  });
  return true;
}

/** The `offered` paths that the tree lacks as the project has them. `copiedAt` is when its ignored files were last saved. */
function outdated(root: string, dir: string, offered: string[], { ignored }: Taken, copiedAt: number): string[] {
  const note = readNote(dir);
  const [provided, known] = [new Set(note.provided), new Set(note.outdated)];
  const ready = readyAt(dir);
  // A folder that is made anew has the project's packages, less those that the copy did not have.
  const since = (path: string) => (statOf(join(dir, path)) ? ready : Math.min(ready, copiedAt));
  // Every package manager rewrites something at the top of its folder.
  const isNewer = (path: string) =>
    (PACKAGES.test(path) ? packagesIn(root, path) : [path]).some(
      (each) => (statOf(join(root, each))?.ctimeMs ?? 0) > since(each),
    );
  return offered.filter((path) =>
    provided.has(path) ? known.has(path) || isNewer(path) : isFree(join(dir, path)) || ignored.includes(`${path}/`),
  );
}

/** Gives the paths that it has left alone, although the project's are newer. */
export async function topUp(root: string, dir: string, taken: Taken, copiedAt: number, lean: boolean) {
  const offered = await provisions(root, root, taken.submodules, !lean);
  const wanted = outdated(root, dir, offered, taken, copiedAt);
  // One mark in time tells provisions from work, so it cannot move past a step's changes.
  const mayMark = await isAsProvided(dir, taken.provided ?? []);
  const hasWithdrawn = await withdraw(dir, taken, offered);
  const { provided, included = [], outdated: known = [], lean: hadNoHook } = readNote(dir);
  const hooked = !hadNoHook && wanted.length > 0 && (await hookOf(root)) ? provided : [];
  // What the hook did to a file would be lost with it, and so would a step's folder that came to hold a provision.
  const isTaken = (path: string) =>
    hooked.includes(path) || taken.ignored.some((each) => within(path, each.replace(/\/$/, "")));
  const copied: string[] = [];
  // A file that the tree tracks, or would add, could reach a patch or a branch.
  for (const path of mayMark ? wanted : [])
    if (!isTaken(path) && (await askOf(dir, taken, ["check-ignore"], path))) copied.push(path);
  const left = wanted.filter((path) => !copied.includes(path));
  if (!mayMark || (copied.length === 0 && !hasWithdrawn)) return left;
  const withCopied = (paths: string[]) => [...new Set([...paths, ...copied])];
  // Beforehand, so that half a copy does not pass for work.
  addToNote(dir, {
    provided: withCopied(provided),
    included: withCopied(included).filter((path) => !PACKAGES.test(path)),
    outdated: [...new Set([...known, ...left])].filter((path) => !copied.includes(path)),
  });
  for (const path of copied) await erase(join(dir, path)).then(() => copyProvision(root, dir, path));
  await markReady(dir);
  return left;
}
