// The files of a checkout that git tracks or would add, with those of its submodules.
import { existsSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../common/errors.js";
import { gitPaths } from "../../../common/git.js";
import { SUBMODULE_MODE } from "../../../common/git-status.js";
import { BACKLINKS, WORKSPACES } from "../../store/reader.js";

async function filesIn(root: string): Promise<string[]> {
  // An entry is a tag and a space; then, unless the tag is "?", the file's mode and more up to a tab; then the path.
  const entries = await gitPaths(root, "ls-files", "-z", "-t", "--stage", "--others", "--exclude-standard");
  const pathOf = (entry: string) => entry.slice(entry.startsWith("?") ? 2 : entry.indexOf("\t") + 1);
  const inner = entries
    .filter((entry) => !entry.startsWith("?") && entry.startsWith(SUBMODULE_MODE, 2))
    .map(pathOf)
    .filter((dir) => existsSync(join(root, dir, ".git")))
    .map(async (dir) => (await filesIn(join(root, dir))).map((path) => `${dir}/${path}`));
  return [entries.map(pathOf), ...(await Promise.all(inner))].flat();
}

/** Git ignores the workspaces that are made for runs, but children leave their reports there. Absent for any other `path`. */
export function listWorkspace(root: string, path: string): Promise<string[]> | undefined {
  const [name] = path.startsWith(`${WORKSPACES}/`) ? path.slice(WORKSPACES.length + 1).split("/") : [];
  if (!name) return undefined;
  const dir = `${WORKSPACES}/${name}`;
  return readdir(join(root, dir), { recursive: true }).then(
    (paths) => paths.flatMap((each) => (each === BACKLINKS ? [] : `${dir}/${each}`)),
    () => [],
  );
}

interface Listing {
  begun: boolean;
  paths: Promise<string[]>;
}

/** By root, until it is over. */
const latest = new Map<string, Listing>();

/** Those who ask together share one listing, but never one that has begun: it may have missed a file that they made. */
export function listFiles(root: string): Promise<string[]> {
  const before = latest.get(root);
  if (before && !before.begun) return before.paths;
  const list = async () => {
    await before?.paths.catch(() => {});
    listing.begun = true;
    try {
      return await filesIn(root);
    } catch (error) {
      if (!/not a git repository/i.test(messageOf(error))) throw error;
      throw new Error(`${root} is not a git repository, so nothing says which files to leave out. Run git init.`);
    } finally {
      if (latest.get(root) === listing) latest.delete(root);
    }
  };
  const listing: Listing = { begun: false, paths: list() };
  latest.set(root, listing);
  return listing.paths;
}
