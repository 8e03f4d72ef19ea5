// The one walk over a tree's ignored files, for their copies here and for their way to another machine.
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { yieldIfDue } from "../../common/async.js";
import { attempted } from "../../common/errors.js";
import { statOf } from "../../common/files.js";

/**
 * Gives the files, links and folders among `tops`, and if `deep`, all that is in them, a folder before what it holds. A
 * folder comes with its `names`, unless it cannot be read.
 */
export async function* walk(dir: string, tops: string[], deep = true) {
  const paths = [...tops];
  for (const path of paths) {
    await yieldIfDue();
    const stat = statOf(join(dir, path));
    if (!stat || !(stat.isDirectory() || stat.isFile() || stat.isSymbolicLink())) continue;
    const names = stat.isDirectory() ? attempted(() => readdirSync(join(dir, path)).sort()) : undefined;
    if (deep) for (const name of names ?? []) paths.push(`${path}/${name}`);
    yield { path, stat, names };
  }
}
