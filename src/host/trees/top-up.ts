// Gives a folder of an earlier run the packages and included files that the user has added or changed since.
import { join } from "node:path";
import { namesInFolder, statOf } from "../../common/files.js";
import { erase } from "./erase.js";
import { changedIn, markReady, readyAt } from "./ignored.js";
import { addToNote, readNote } from "./place.js";
import { copyProvision, isFree, PACKAGES, provisions } from "./provide.js";
import { within } from "./take.js";

/** What a run of tests leaves among the packages. */
const CACHE = /(^|\/)node_modules\/\.(cache|tmp|vite|vite-temp|vitest)(\/|$)/;

/** What shows a change to a provision. Every package manager rewrites something at the top of its folder. */
function signsOf(root: string, path: string): string[] {
  if (!PACKAGES.test(path)) return [path];
  return namesInFolder(join(root, path))
    .map((name) => join(path, name))
    .filter((each) => !CACHE.test(each));
}

/** The `provided` paths that steps have removed or changed, other than by leaving a cache. */
async function changedBySteps(dir: string, provided: string[]): Promise<string[]> {
  const changes = (await changedIn(dir, provided)) ?? [];
  return provided.filter((path) => {
    const own = changes.filter((each) => within(each, path));
    // A new cache changes the folder that it is in, too.
    const isOnlyCache = own.every((each) => each === path || CACHE.test(each)) && own.some((each) => CACHE.test(each));
    return !statOf(join(dir, path)) || (own.length > 0 && !isOnlyCache);
  });
}

/** Gives the paths that it has left alone, although the project's are newer. A folder with a hook has its own packages. */
export async function topUp(root: string, dir: string, submodules: string[], hasHook: boolean): Promise<string[]> {
  const { provided } = readNote(dir);
  const [wanted, changed] = [await provisions(root, root, submodules, true), await changedBySteps(dir, provided)];
  const since = readyAt(dir);
  const isNewer = (path: string) =>
    signsOf(root, path).some((each) => (statOf(join(root, each))?.ctimeMs ?? 0) > since);
  const isShort = (path: string) => !hasHook && signsOf(root, path).some((each) => !statOf(join(dir, each)));
  // Beside another change, new packages could not be told from work, and would go into every copy.
  const mayCopy = (path: string) => (PACKAGES.test(path) ? changed.length === 0 : !changed.includes(path));
  const missing = wanted.filter((path) => !provided.includes(path) && isFree(join(dir, path)));
  const given = wanted.filter((path) => provided.includes(path));
  const outdated = given.filter((path) => (isNewer(path) || isShort(path)) && !(hasHook && PACKAGES.test(path)));
  const copied = [...missing, ...outdated].filter(mayCopy);
  const left = [...missing, ...given.filter(isNewer)].filter((path) => !copied.includes(path));
  // Beforehand, so that half a copy does not pass for work.
  if (copied.length > 0) addToNote(dir, { provided: [...new Set([...provided, ...copied])] });
  for (const path of copied) await erase(join(dir, path)).then(() => copyProvision(root, dir, path));
  if (copied.length > 0 && changed.length === 0) await markReady(dir);
  return left;
}
