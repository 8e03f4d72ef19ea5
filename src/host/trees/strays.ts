// Commits that only a tree's own reflog or an inner repository knows of, and that would go with its folder.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ifPresent } from "../../common/files.js";
import { gitDirIn, REFS } from "./place.js";
import { homeOf, linesOf, plumb, setRef } from "./plumbing.js";
import { sendHome, type Taken } from "./take.js";

interface Stray {
  commit: string;
  /** Where it is, and where it belongs, if it is an inner repository's. */
  inner?: { gitDir: string; home: string };
}

/** Of a listing with parents, the commits that no other in it descends from. */
function tipsOf(listing: string): string[] {
  const rows = linesOf(listing).map((line) => line.split(" "));
  const parents = new Set(rows.flatMap((row) => row.slice(1)));
  return rows.flatMap(([commit = ""]) => (parents.has(commit) ? [] : commit));
}

async function straysIn(gitDir: string, home: string, head?: string): Promise<Stray[]> {
  const known = ["--not", "--alternate-refs", "--remotes", ...(head ? [head] : [])];
  // The files of a submodule may be gone, and git would then refuse to look at its commits.
  const env = { GIT_DIR: gitDir, GIT_WORK_TREE: gitDir };
  const listing = await plumb(gitDir, ["rev-list", "--parents", "--all", "--reflog", ...known], { env });
  return tipsOf(listing).map((commit) => ({ commit, inner: { gitDir, home } }));
}

/** Git keeps the repository of a submodule here even after its folder is removed. */
function modulesIn(dir: string, name = ""): string[] {
  if (existsSync(join(dir, name, "HEAD"))) return [name];
  const entries = ifPresent(() => readdirSync(join(dir, name), { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => (entry.isDirectory() ? modulesIn(dir, join(name, entry.name)) : []));
}

async function innerStrays(dir: string, home: string, { inner }: Taken): Promise<Stray[]> {
  const strays: Stray[] = [];
  const seen = new Set<string>();
  for (const [path, each] of inner) {
    const at = join(dir, path);
    seen.add(gitDirIn(at));
    strays.push(...(await straysIn(gitDirIn(at), each.home, each.head)), ...(await innerStrays(at, each.home, each)));
  }
  const modules = join(gitDirIn(dir), "modules");
  for (const name of modulesIn(modules))
    if (!seen.has(join(modules, name))) strays.push(...(await straysIn(join(modules, name), homeOf(home, name))));
  return strays;
}

/** The commits of HEAD's reflog and of the tree's own refs, less the `known`. */
async function visitedIn(dir: string, head: string | undefined, known: string[]): Promise<string[]> {
  const gitDir = gitDirIn(dir);
  // Where refs are plain files, those mostly show that there is nothing to ask git for.
  const log = ifPresent(() => readFileSync(join(gitDir, "logs/HEAD"), "utf8"));
  const isKnown = (line: string) => known.includes(line.split(" ")[1] ?? "");
  if (log !== undefined && linesOf(log).every(isKnown) && !existsSync(join(gitDir, "refs/worktree"))) return [];
  const [visited, refs] = await Promise.all([
    head ? plumb(dir, ["rev-list", "--walk-reflogs", "HEAD", "--"]) : "",
    plumb(dir, ["for-each-ref", "--format=%(objectname)", "refs/worktree"]),
  ]);
  return linesOf(`${visited}\n${refs}`).filter((commit) => !known.includes(commit));
}

/** The tree's branches, tags and stashes are the project's own, and need no saving. */
export async function straysOf(dir: string, root: string, taken: Taken, base: string | undefined): Promise<Stray[]> {
  const known = [taken.head, base].flatMap((commit) => commit ?? []);
  const input = await visitedIn(dir, taken.head, known);
  const args = ["rev-list", "--parents", "--stdin", "--not", "--branches", "--tags", "--remotes", ...known];
  const own = input.length > 0 ? tipsOf(await plumb(dir, args, { input: `${input.join("\n")}\n` })) : [];
  return [...own.map((commit) => ({ commit })), ...(await innerStrays(dir, root, taken))];
}

export const keep = (root: string, refName: string, commit: string) =>
  setRef(root, `${REFS.kept}/${refName}/${commit.slice(0, 12)}`, commit);

/** Gives the ref of each, with its repository if that is not the project's. */
export async function keepStrays(root: string, refName: string, strays: Stray[]): Promise<string[]> {
  const refs: string[] = [];
  for (const { commit, inner } of strays) {
    const ref = await (inner ? sendHome(inner.gitDir, inner.home, commit) : keep(root, refName, commit));
    refs.push(inner && inner.home !== root ? `${ref} in ${inner.home}` : ref);
  }
  return refs;
}
