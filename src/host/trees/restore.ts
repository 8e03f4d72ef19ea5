// Makes a checkout what a snapshot says. Files that git ignores stay as they are.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { commonDirOf } from "../../common/git-status.js";
import { erase } from "./erase.js";
import { gitDirIn, NO_NOTE, type Note, writeWhole } from "./place.js";
import {
  commitAlike,
  type Entry,
  fields,
  homeOf,
  LINK,
  lookUp,
  type OnIndex,
  plumb,
  setEntries,
  WHOLE,
  withIndex,
  writeTree,
} from "./plumbing.js";
import { needSnapshot, readSnapshot, type Snapshot, treeOf } from "./snapshot.js";
import { isPlain, SAVED, swapHooked, type Taken } from "./take.js";

/** What a command that is half done, or was killed, has in a git folder. */
const HALF_DONE = [
  ...["index.lock", "HEAD.lock", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "AUTO_MERGE"],
  ...["CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "rebase-merge", "rebase-apply", "sequencer"],
];

/** Has an inner repository read its home's objects. */
async function borrow(dir: string, home: string): Promise<void> {
  const [own, shared] = [gitDirIn(dir), commonDirOf(gitDirIn(home))];
  writeWhole(join(own, "objects/info/alternates"), `${join(shared, "objects")}\n`);
  if (existsSync(join(shared, "shallow"))) await cp(join(shared, "shallow"), join(own, "shallow"));
}

/** Not a worktree of its home: `git submodule update` in such a one redirects the user's own submodule. */
export async function initInner(dir: string, home: string, id: string): Promise<void> {
  await mkdir(dir, { recursive: true });
  await plumb(dir, ["init", "--quiet", "--template=", `--object-format=${id.length === 40 ? "sha1" : "sha256"}`]);
  await borrow(dir, home);
  await writeFile(join(dir, ".git", SAVED), id);
  const wanted = ["config", "--local", "-z", "--get-regexp", "^(user|remote|filter|lfs)\\."];
  for (const [, key = "", value = ""] of (await plumb(home, wanted, { mayDiffer: true })).matchAll(
    /(.+?)\n([^\0]*)\0/g,
  ))
    await plumb(dir, ["config", "--add", key, value]);
}

async function linksOf(dir: string): Promise<Entry[]> {
  const links = `\0${await plumb(dir, ["ls-files", "-z", "--stage"])}`.matchAll(
    new RegExp(`\0${LINK} (\\w+) 0\t([^\0]*)`, "g"),
  );
  return [...links].map(([, id = "", path = ""]) => [path, id]);
}

/** Checks out the submodules that the user has checked out, and gives their paths. */
export async function fillSubmodules(
  dir: string,
  home: string,
  links?: Entry[],
  now?: Taken,
  rescue?: Rescue,
): Promise<string[]> {
  const filled: string[] = [];
  for (const [path, id] of links ?? (await linksOf(dir))) {
    const itsHome = homeOf(home, path);
    // A sparse checkout may leave its folder out.
    if (!existsSync(join(dir, path)) || (itsHome === home && !(await readSnapshot(home, id)))) continue;
    await restoreInner(join(dir, path), itsHome, id, now?.inner.get(path), rescue);
    filled.push(path);
  }
  return filled;
}

export async function restoreInner(
  dir: string,
  home: string,
  id: string,
  now: Taken | undefined,
  rescue?: Rescue,
): Promise<void> {
  if (!existsSync(join(dir, ".git"))) await initInner(dir, home, id);
  else if (now?.id !== id && !(await lookUp(dir, `${id}^{commit}`))) await borrow(dir, home);
  await restore(dir, home, id, now, NO_NOTE, rescue);
}

async function moveHead(dir: string, { head, branch }: Snapshot, now: Taken | undefined): Promise<void> {
  if (!head) {
    // The branch may have got commits elsewhere since, which no snapshot has.
    const isTaken = now?.branch !== branch && (await lookUp(dir, `refs/heads/${branch}`));
    await plumb(dir, ["symbolic-ref", "HEAD", `refs/heads/${branch}${isTaken ? `-${randomUUID().slice(0, 8)}` : ""}`]);
    return void (await plumb(dir, ["update-ref", "-d", "HEAD"]));
  }
  await plumb(dir, ["update-ref", "--no-deref", "HEAD", head]);
  // A branch that has since moved on elsewhere, or that another checkout has, is left alone.
  if (branch && (now?.branch === branch || ((await lookUp(dir, `refs/heads/${branch}`)) ?? head) === head)) {
    const moved = await plumb(dir, ["branch", "--force", branch, head]).catch(() => undefined);
    if (moved !== undefined) await plumb(dir, ["symbolic-ref", "HEAD", `refs/heads/${branch}`]);
  }
  await forgetVisits(dir);
}

/** The caller has kept the commits that HEAD's reflog has, which would otherwise count as work again. */
const forgetVisits = (dir: string) => plumb(dir, ["reflog", "expire", "--expire=all", "HEAD"]);

/** Keeps a commit of the checkout in `dir`, whose files are about to be deleted. */
type Rescue = (dir: string, commit: string) => Promise<void>;

/** No snapshot has the files that were ignored by a rule which is now gone. */
async function rescueExposed(dir: string, onIndex: OnIndex, spared: string[], rescue: Rescue): Promise<void> {
  const others = fields(await onIndex(["ls-files", "-z", "--others", "--exclude-standard", ...spared]));
  const input = others.flatMap((path) => (path.endsWith("/") ? [] : `${path}\0`)).join("");
  if (!input) return;
  const tree = await writeTree(dir, false, (on) => on(["update-index", "--add", "-z", "--stdin"], input));
  await rescue(dir, await commitAlike(dir, tree, [], "Files that git ignored in a workflow's worktree"));
}

/** `now` is what the checkout holds, which the caller has saved with its strays. It is absent for an empty one. */
export async function restore(
  dir: string,
  home: string,
  id: string,
  now: Taken | undefined,
  note: Note,
  rescue?: Rescue,
) {
  const gitDir = gitDirIn(dir);
  await erase(join(gitDir, "index.lock"));
  if (now?.id === id) return;
  const snapshot = await needSnapshot(home, id);
  const { tree, head, index, unmerged = [], merging, nested = [] } = snapshot;
  const onIndex = (args: string[], input?: string) => plumb(dir, [...WHOLE, ...args], { input });
  await Promise.all([...HALF_DONE, ...(now?.flagged ? ["index"] : [])].map((name) => erase(join(gitDir, name))));
  // So it is after most merges: the files are right, and only have to count as committed.
  if (now?.files === tree && head === id && !now.branch && isPlain(now, note)) {
    await onIndex(["reset", "--quiet", "--refresh", id, "--"]);
    return void (await forgetVisits(dir));
  }
  const files =
    note.hooked.length === 0
      ? tree
      : await writeTree(dir, false, (on) => on(["read-tree", tree]).then(() => swapHooked(on, note, "forth")));
  if (now) await onIndex(["read-tree", "--reset", now.files]);
  await onIndex(["read-tree", "--reset", "-u", files]);
  const links = await linksOf(dir);
  for (const [path] of now?.inner ?? [])
    if (![...links, ...nested].some(([each]) => each === path))
      await erase(join(dir, path, ".git")).catch(() => "a file has taken the folder's place");
  // What is no longer ignored would otherwise pass for new work.
  const spared = note.provided.map((path) => `--exclude=/${path.replace(/[\\*?[ ]/g, "\\$&")}`);
  if (rescue && now?.ignored.length) await rescueExposed(dir, onIndex, spared, rescue);
  if (now) await onIndex(["clean", "--force", "-d", "--quiet", ...spared]);
  await fillSubmodules(dir, home, links, now, rescue);
  for (const [path, itsId] of nested) await restoreInner(join(dir, path), home, itsId, now?.inner.get(path), rescue);
  await moveHead(dir, snapshot, now);
  await onIndex(["read-tree", "--reset", index ?? (await treeOf(dir, head))]);
  await setEntries(onIndex, unmerged);
  if (merging) {
    await writeFile(join(gitDir, "MERGE_HEAD"), `${merging}\n`);
    await writeFile(join(gitDir, "MERGE_MSG"), `Merge commit '${merging}'\n`);
  }
  // Git refuses where the checkout is not sparse any more.
  if (existsSync(join(gitDir, "info/sparse-checkout")))
    await plumb(dir, ["sparse-checkout", "reapply"]).catch(() => {});
}

/** Changes a checkout's files from one tree to another, and nothing else. Gives false, and leaves it, unless it has just the first. */
export function swapFiles(dir: string, from: string, to: string, beforeWriting: () => void): Promise<boolean> {
  return withIndex(dir, true, async (onIndex) => {
    await onIndex(["read-tree", "--reset", from]);
    if (await onIndex(["ls-files", "-z", "--modified", "--others", "--exclude-standard"])) return false;
    beforeWriting();
    await onIndex(["read-tree", "--reset", "-u", to]);
    return true;
  });
}

/** After the project has moved. */
export async function borrowAgain(dir: string, home: string): Promise<void> {
  for (const [path] of await linksOf(dir)) {
    if (!existsSync(join(dir, path, ".git", SAVED))) continue;
    await borrow(join(dir, path), homeOf(home, path));
    await borrowAgain(join(dir, path), homeOf(home, path));
  }
}
