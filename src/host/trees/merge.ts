// Commits a snapshot and merges commits, submodules included, without any checkout.
import { git, gitBytes } from "../../common/git.js";
import { descendsFrom } from "../../common/git-status.js";
import { REFS } from "./place.js";
import {
  changesBetween,
  type Entry,
  fields,
  homeOf,
  LINK,
  linkIn,
  noEntry,
  OUR_IDENTITY,
  parentArgs,
  plumb,
  setRef,
  withEntries,
} from "./plumbing.js";
import { needSnapshot, readSnapshot, remember, treeOf, writeSnapshot } from "./snapshot.js";

/** With the labels that git gives them here, so that a page about conflicts is none. */
const MARKER = "^(<{7,}|>{7,}) ([0-9a-f]{7,}|ours|theirs|HEAD)";

/** Without conflicts `id` is a commit. With them it is the snapshot of a half-done merge. */
interface Joined {
  id: string;
  conflicts: string[];
  /** The last commit that both sides have. */
  common: string;
}

export const isSet = async (home: string, key: string) =>
  (await git(home, "config", "--type=bool", "--default=false", key)) === "true";

/** Makes the commits of one merge: as the user, and signed if theirs are. Without an identity the work must still land. */
export class Committer {
  /** By home. */
  private readonly signs = new Map<string, boolean>();

  constructor(private readonly message: string) {}

  async commit(home: string, tree: string, parents: (string | undefined)[]): Promise<string> {
    const signs = this.signs.get(home) ?? (await isSet(home, "commit.gpgSign"));
    this.signs.set(home, signs);
    const args = ["commit-tree", ...(signs ? ["-S"] : []), tree, ...parentArgs(parents)];
    const input = `${this.message.trim()}\n`;
    const made = await gitBytes(home, args, { input }).catch(async (error) => {
      const asked = ["AUTHOR", "COMMITTER"].map((role) => git(home, "var", `GIT_${role}_IDENT`));
      if (await Promise.all(asked).catch(() => undefined)) throw error;
      return gitBytes(home, args, { input, env: OUR_IDENTITY });
    });
    const head = made.toString().trim();
    remember(home, head, { head, tree });
    return head;
  }
}

/** A submodule's commit has no branch to hold it. */
async function linkTo(home: string, path: string, id: string): Promise<Entry> {
  // Another merge may be writing the same ref, and then one is enough.
  const write = () => setRef(homeOf(home, path), `${REFS.nested}/${id}`, id);
  await write().catch(write);
  return [path, `${LINK} ${id}`];
}

async function linksChanged(home: string, from: string, to: string): Promise<Entry[]> {
  return (await changesBetween(home, from, to)).flatMap(([path, , after]): Entry[] => {
    const link = linkIn(after);
    return link ? [[path, link]] : [];
  });
}

/** The commit that has all of a snapshot's work: its HEAD, if nothing is uncommitted. The branch stays the first parent. */
export async function commitWork(home: string, id: string, by: Committer): Promise<string> {
  const snapshot = await readSnapshot(home, id);
  if (!snapshot || snapshot.head === id) return id;
  const { head, merging } = snapshot;
  const committed = await treeOf(home, head);
  const links: Entry[] = [];
  for (const [path, link] of await linksChanged(home, committed, snapshot.tree)) {
    const made = await commitWork(homeOf(home, path), link, by);
    if (made !== link) links.push(await linkTo(home, path, made));
  }
  const tree = await withEntries(home, snapshot.tree, links);
  return head && tree === committed && !merging ? head : by.commit(home, tree, [merging, head]);
}

/** Whether a snapshot has content that is only staged, and so in no commit of its files. */
export async function hasOnlyStaged(home: string, id: string): Promise<boolean> {
  const { head, index, tree } = await needSnapshot(home, id);
  if (!head || !index) return false;
  const staged = (await changesBetween(home, head, index)).filter(([, , entry]) => /^1[02]/.test(entry));
  const edited = new Set((await changesBetween(home, index, tree)).map(([path]) => path));
  return staged.some(([path]) => edited.has(path));
}

/** Has `work` descend from `earlier`, so that a merge replaces what that brought. */
export async function supersede(home: string, work: string, earlier: string, by: Committer): Promise<string> {
  if (await descendsFrom(home, earlier, work)) return work;
  return by.commit(home, await treeOf(home, work), [earlier, work]);
}

export async function join(home: string, work: string, other: string, by: Committer): Promise<Joined> {
  const common = await plumb(home, ["merge-base", work, other], { mayDiffer: true });
  if (common === work || common === other) return { id: common === work ? other : work, conflicts: [], common };
  const args = ["merge-tree", "--write-tree", "-z", "--no-messages", work, other];
  const [merged = "", ...rows] = fields(await plumb(home, args, { mayDiffer: true }));
  const stages = rows.map((row): Entry => [row.slice(row.indexOf("\t") + 1), row.slice(0, row.indexOf("\t"))]);
  const [conflicts, inFiles, inIndex, unmerged]: [string[], Entry[], Entry[], Entry[]] = [[], [], [], []];
  for (const path of new Set(stages.map(([each]) => each))) {
    const own = stages.filter(([each]) => each === path);
    const [base, ours, theirs] = ["1", "2", "3"].map((n) => linkIn(own.find(([, entry]) => entry.endsWith(n))?.[1]));
    const itsHome = homeOf(home, path);
    if (base && ours && theirs && itsHome !== home) {
      const inner = await join(itsHome, await supersede(itsHome, ours, base, by), theirs, by);
      const link = await linkTo(home, path, inner.id);
      inFiles.push(link);
      inIndex.push(inner.conflicts.length > 0 ? [path, `${LINK} ${ours}`] : link);
      conflicts.push(...inner.conflicts.map((each) => `${path}/${each}`));
    } else {
      conflicts.push(path);
      unmerged.push(...own);
      inIndex.push([path, noEntry(merged)]);
    }
  }
  const tree = await withEntries(home, merged, inFiles);
  if (conflicts.length === 0) return { id: await by.commit(home, tree, [other, work]), conflicts, common };
  const staged = await withEntries(home, merged, inIndex);
  const index = staged === (await treeOf(home, work)) ? undefined : staged;
  return { id: await writeSnapshot(home, { tree, head: work, index, unmerged, merging: other }), conflicts, common };
}

/** The conflicts of the half-done merge `then` that the snapshot `now` still has: by markers, or by being untouched. */
export async function unresolved(home: string, then: string, now: string): Promise<string[]> {
  const [was, is] = await Promise.all([readSnapshot(home, then), readSnapshot(home, now)]);
  if (!was?.merging || !is) return [];
  const paths = [...new Set(was.unmerged?.map(([path]) => path))];
  const changes = new Map((await changesBetween(home, then, now)).map(([path, , after]) => [path, after]));
  const having = async (pattern: string, among: string[]) => {
    const search = ["--literal-pathspecs", "grep", "--no-color", "-lzE", pattern, now, "--", ...among];
    const found = paths.length > 0 ? fields(await plumb(home, search, { mayDiffer: true })) : [];
    return found.map((each) => each.slice(now.length + 1));
  };
  const marked = await having(MARKER, paths);
  // This merge's own markers may have been moved or copied to any file.
  const elsewhere = await having(`^(<{7,} ${was.head}|>{7,} ${was.merging})`, []);
  const isUntouched = (path: string) => !changes.has(path) && is.unmerged?.some(([each]) => each === path);
  const left = [...new Set([...paths.filter((path) => marked.includes(path) || isUntouched(path)), ...elsewhere])];
  for (const [path, link] of await linksChanged(home, was.head ?? then, then)) {
    const inner = await unresolved(homeOf(home, path), link, linkIn(changes.get(path)) ?? link);
    left.push(...inner.map((each) => `${path}/${each}`));
  }
  return left;
}
