// Takes a snapshot of a checkout and of every repository in it, and leaves them as they are.
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ifPresent, sha256, statOf } from "../../common/files.js";
import { digestOfEdits, type Listing, type Look, look } from "./look.js";
import { gitDirIn, NO_NOTE, type Note, REFS } from "./place.js";
import {
  type Entry,
  excluding,
  homeOf,
  LINK,
  lookUp,
  noEntry,
  type OnIndex,
  plumb,
  setEntries,
  writeTree,
} from "./plumbing.js";
import { unignoredOf } from "./provide.js";
import { treeOf, writeSnapshot } from "./snapshot.js";

export interface Taken {
  id: string;
  head: string | undefined;
  branch: string | undefined;
  /** The tree or commit that has its files. */
  files: string;
  /** All that its commit was made from, where it needed one. */
  state?: string;
  /** A later look with the same digest has the same snapshot. */
  digest?: string;
  listing: Listing;
  /** The paths that git ignores, less those that it was provided with. No snapshot has them. */
  ignored: string[];
  /** What it was provided with, each as the whole ignored folder that it lies in. */
  provided?: string[];
  /** Those of the provided paths that it does not ignore, and that `git add -A` would take. */
  unignored?: string[];
  /** Its index tells git to pass over some files. */
  flagged: boolean;
  /** The repositories in it, by path. */
  inner: Map<string, Taken & { home: string; isSubmodule: boolean }>;
  /** The folders of all its submodules, checked out or not. */
  submodules: string[];
}

/** In the git folder of an inner repository: a commit that its home is known to have. */
export const SAVED = "pi-workflows-saved";

/** Copies a commit of an inner repository to its home, where it outlives the tree. */
export async function sendHome(gitDir: string, home: string, commit: string): Promise<string> {
  const ref = `${REFS.nested}/${commit}`;
  const allow = ["-c", "protocol.version=2", "-c", "protocol.file.allow=always"];
  const flags = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"];
  let problem: unknown;
  // Another tree may be sending the same commit, so only the ref tells whether it has arrived.
  await plumb(home, [...allow, "fetch", ...flags, gitDir, `+${commit}:${ref}`]).catch((error) => {
    problem = error;
  });
  if (await lookUp(home, ref)) return ref;
  throw problem ?? new Error(`${gitDir} is a shallow clone, whose commits cannot be copied. Run git fetch --unshallow`);
}

export const within = (path: string, folder: string) => `${path}/`.startsWith(`${folder}/`);

/** Its files are just those of its snapshot's tree. */
export const isPlain = ({ flagged, submodules, inner }: Taken, { hooked }: Note) =>
  !flagged && submodules.length + inner.size + hooked.length === 0;

/** Sets the entries that the hook changed: back, if they are as it left them, or forth, if they are as it found them. */
export async function swapHooked(onIndex: OnIndex, { hooked }: Note, way: "back" | "forth"): Promise<void> {
  if (hooked.length === 0) return;
  const listed = (await onIndex(["ls-files", "-z", "--stage"])).matchAll(/(\d+ \w+) \d\t([^\0]*)/g);
  const entries = new Map([...listed].map(([, entry, path]) => [path, entry]));
  const swaps = hooked.flatMap(([path, before, after]): Entry[] => {
    const [from, to] = way === "back" ? [after, before] : [before, after];
    return (entries.get(path) ?? noEntry(from.slice(7))) === from ? [[path, to]] : [];
  });
  await setEntries(onIndex, swaps);
}

async function takeInner(dir: string, home: string, seen: Look, provided: string[]): Promise<Taken["inner"]> {
  const { untracked } = seen;
  const { links, folders } = seen.listing;
  const inner: Taken["inner"] = new Map();
  const others = untracked.filter((path) => path.endsWith("/")).map((path) => path.slice(0, -1));
  for (const path of [...links.keys(), ...others, ...folders].sort()) {
    const at = join(dir, path);
    const isSubmodule = links.has(path);
    if (!existsSync(join(at, ".git"))) {
      if (isSubmodule && statOf(at)?.isDirectory() && readdirSync(at).length > 0)
        throw new Error(`git cannot see the files in ${path}, a submodule that is not checked out`);
      continue;
    }
    if (!statOf(at)?.isDirectory() || provided.some((each) => within(path, each))) continue;
    const itsHome = isSubmodule ? homeOf(home, path) : home;
    const itsOwn = provided.flatMap((each) => (within(each, path) ? each.slice(path.length + 1) : []));
    const taken = await take(at, itsHome, { ...NO_NOTE, provided: itsOwn });
    const saved = join(gitDirIn(at), SAVED);
    if (ifPresent(() => readFileSync(saved, "utf8")) !== taken.id) {
      await sendHome(gitDirIn(at), itsHome, taken.id);
      writeFileSync(saved, taken.id);
    }
    inner.set(path, { ...taken, home: itsHome, isSubmodule });
  }
  return inner;
}

/**
 * The snapshots of inner repositories are sent home. Its own has no ref yet, unless it is `held`, an earlier one that has.
 * An `earlier` listing serves while the index is the same.
 */
export async function take(
  dir: string,
  home: string,
  note: Note,
  held?: Taken,
  earlier = held?.listing,
): Promise<Taken> {
  const gitDir = gitDirIn(dir);
  const seen = await look(dir, earlier);
  const { head, branch, listing, untracked } = seen;
  const { links, unmerged, flagged } = listing;
  const { provided } = note;
  const inner = await takeInner(dir, home, seen, provided);
  const isNew = (path: string) => !provided.some((each) => within(path, each) || within(each, path));
  const ignored = [
    ...seen.ignored.filter((path) => isNew(path.replace(/\/$/, ""))),
    ...[...inner].flatMap(([path, each]) => each.ignored.map((name) => `${path}/${name}`)),
  ];
  const around = [
    ...seen.ignored.map((path) => path.replace(/\/$/, "")),
    ...[...inner].flatMap(([path, each]) => (each.provided ?? []).map((name) => `${path}/${name}`)),
  ];
  const whole = [...new Set(provided.map((path) => around.find((each) => within(path, each)) ?? path))];
  const inSight = whole.filter((path) => !around.includes(path) && statOf(join(dir, path)));
  const given = { provided: whole, unignored: await unignoredOf(dir, inSight) };
  const submodules = [...links.keys()];
  const facts = { head, branch, ignored, ...given, inner, flagged: flagged.length > 0, submodules, listing };
  // A kill, of this process or of a step's git, can leave the file empty.
  const merging = ifPresent(() => readFileSync(join(gitDir, "MERGE_HEAD"), "utf8"))?.split("\n")[0] || undefined;
  const differs = seen.dirty || facts.flagged || [...inner].some(([path, { id }]) => links.get(path) !== id);
  if (head && !differs && !branch && !merging) return { ...facts, id: head, files: head };
  const digestNow = async () => {
    const edits = inner.size === 0 ? await digestOfEdits(dir, seen) : undefined;
    return edits && sha256(JSON.stringify([edits, head, branch, merging, provided, note.hooked]));
  };
  const before = await digestNow();
  if (before && before === held?.digest) return { ...held, ...facts };

  const tree = await writeTree(dir, true, async (onIndex) => {
    // What a sparse checkout leaves out has not been deleted.
    const present = flagged.filter((path) => statOf(join(dir, path)));
    const unflag = (flag: string, paths: string[]) =>
      paths.length > 0 && onIndex(["update-index", flag, "-z", "--stdin"], `${paths.join("\0")}\0`);
    await unflag("--no-assume-unchanged", flagged);
    await unflag("--no-skip-worktree", present);
    const apart = [...inner].filter(([path]) => !listing.folders.has(path));
    // The tree's commit may not ignore a secret that the main checkout does.
    const secrets = provided.filter((each) => untracked.some((path) => within(path, each)));
    await onIndex(["add", "--all", "--", ...excluding([...apart.map(([path]) => path), ...secrets])]);
    for (const [path, { id, isSubmodule }] of apart) {
      if (isSubmodule) await setEntries(onIndex, [[path, `${LINK} ${id}`]]);
      else await onIndex(["read-tree", `--prefix=${path}/`, id]);
    }
    await swapHooked(onIndex, note, "back");
  });
  const committed = await treeOf(dir, head);
  const gone = unmerged.map(([path]): Entry => [path, noEntry(tree)]);
  const staged = seen.staged ? await writeTree(dir, true, (onIndex) => setEntries(onIndex, gone)) : committed;
  const index = staged === committed ? undefined : staged;
  const nested = [...inner].flatMap(([path, each]): Entry[] => (each.isSubmodule ? [] : [[path, each.id]]));
  const plain = tree === committed && !index && !branch && !merging && nested.length + unmerged.length === 0;
  // What was edited while git read it may be in the snapshot either way.
  const made = { ...facts, files: tree, digest: before && before === (await digestNow()) ? before : undefined };
  if (head && plain) return { ...made, id: head };
  const snapshot = { tree, head, branch, index, unmerged, merging, nested };
  const state = JSON.stringify(snapshot);
  return { ...made, id: state === held?.state ? held.id : await writeSnapshot(dir, snapshot), state };
}
