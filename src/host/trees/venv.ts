// Python's `.venv` for a copy of a checkout. It holds absolute paths, by which a plain copy would act on the original.
import { existsSync, lstatSync, realpathSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { namesInFolder } from "../../common/files.js";
import { erase } from "./erase.js";
import { copyPackages } from "./provide.js";

const VENV = ".venv";
/** How packages that are installed as editable name their source. */
const EDITABLE = /\.(pth|egg-link)$|^_.*editable.*\.py$/;
const MAX_SCRIPT_BYTES = 2 ** 20;

const entriesIn = (dir: string, pattern = /./) =>
  namesInFolder(dir)
    .filter((name) => pattern.test(name))
    .map((name) => join(dir, name));

/** Gives `dir` the environment of the first of `checkouts` that has one, unless its hook has made it its own. */
export async function copyVenv(checkouts: string[], dir: string): Promise<void> {
  const source = checkouts.find((each) => existsSync(join(each, VENV)));
  if (!source) return;
  const venv = join(dir, VENV);
  if (lstatSync(venv, { throwIfNoEntry: false })?.isSymbolicLink()) await erase(venv);
  if (!existsSync(venv)) await copyPackages(source, dir, VENV);
  // Latin-1 keeps every byte of a file, whatever its encoding.
  const bytes = (text: string) => Buffer.from(text).toString("latin1");
  const moves = new Map([
    [bytes(realpathSync.native(join(source, VENV))), bytes(venv)],
    ...checkouts.map((each) => [bytes(each), bytes(dir)] as const),
  ]);
  const literals = [...moves.keys()].map((path) => path.replace(/[^\w/]/g, "\\$&"));
  const named = new RegExp(`(?<![\\w./-])(?:${literals.join("|")})(?![\\w.-])`, "g");
  const editables = entriesIn(join(venv, "lib")).flatMap((lib) => entriesIn(join(lib, "site-packages"), EDITABLE));
  for (const file of [...entriesIn(join(venv, "bin")), ...editables]) {
    const stat = lstatSync(file);
    // A link on the way may lead to a file that is not the copy's.
    if (!stat.isFile() || stat.size > MAX_SCRIPT_BYTES || !realpathSync.native(file).startsWith(`${dir}/`)) continue;
    const text = await readFile(file, "latin1");
    const moved = text.replace(named, (path) => moves.get(path) ?? path);
    if (moved === text || text.includes("\0")) continue;
    // The file may be read-only.
    await erase(file);
    await writeFile(file, moved, { encoding: "latin1", mode: stat.mode });
  }
}
