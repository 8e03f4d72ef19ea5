// The worktrees of stored runs, and `clean`, which removes their folders and keeps their work under refs.
import { existsSync, readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { assertReal } from "../../common/disk.js";
import { attempted, invalidRequest, messageOf } from "../../common/errors.js";
import { ifPresent, isInside } from "../../common/files.js";
import { readableResult } from "../../model/result.js";
import type { Cleaned, Worktree } from "../../model/worktree.js";
import { isSpare } from "../trees/folders.js";
import { treesDir } from "../trees/place.js";
import { removeTree, type StoredTree, storedTree, storedTreesOf } from "../trees/stored.js";
import { everyRunOf, launchesOf, newestFirst, pathOf, type RunFolder } from "./layout.js";
import { liveOwner, readResult } from "./owner.js";
import { readBinding } from "./record.js";
import { recentRuns } from "./runs.js";

/** For a tree that an older version kept in its run's folder. */
const HAS_NO_SNAPSHOTS =
  "it has no snapshots, so a resume would pay for its steps again. Finish the run, or use git worktree remove --force";

export const listedBy = (members: RunFolder[]): Worktree[] =>
  members.flatMap((member) => readableResult(readResult(member)).worktrees ?? []);

/** The trees that a family's runs made, on disk or still known to git. Older versions kept them in the run's folder. */
export function treesOf(members: RunFolder[]): StoredTree[] {
  const trees = members.flatMap((member) => {
    const { projectRoot: root, runId } = member;
    const dir = pathOf(member, "worktrees");
    const older = (ifPresent(() => readdirSync(assertReal(dir))) ?? []).map((id) => relative(root, join(dir, id)));
    return [...older.map((path) => storedTree(root, { path })), ...storedTreesOf(root, [runId])];
  });
  for (const member of members) {
    const { projectRoot: root, familyDir } = member;
    const listed = listedBy([member]).map((tree) => storedTree(root, tree, tree.baseCommit));
    // A result that was tampered with could name any folder.
    trees.push(...listed.filter(({ dir }) => isInside(familyDir, dir) || isInside(treesDir(root), dir)));
  }
  return [...new Map(trees.map((tree) => [tree.dir, tree])).values()];
}

/** A run shares its trees with its resumes, its saved children and the runs that continue it or that it continues. */
export async function cleanRun(run: RunFolder): Promise<Cleaned> {
  const { projectRoot: root, familyId } = run;
  const lineageOf = (first: RunFolder) => attempted(() => readBinding(first).lineageId) ?? first.familyId;
  const families = [...recentRuns(root)].filter((each) => each.runId === each.familyId);
  const lineage = lineageOf(families.find((each) => each.familyId === familyId) ?? run);
  const related = families.filter((each) => lineageOf(each) === lineage);
  const members = related.flatMap(everyRunOf);
  const live = members.find(liveOwner);
  if (live)
    throw invalidRequest(`Run ${live.runId} is still running, and may be using these worktrees. Stop it first.`);
  const withWorkLeft = related.filter((first) => {
    const [newest = first] = newestFirst(launchesOf(first));
    return readResult(newest)?.disposition?.status !== "completed";
  });
  const cleaned: Cleaned = { runId: run.runId, removed: [], failed: [] };
  for (const tree of treesOf(members)) {
    const { dir: path } = tree;
    const isTold = existsSync(path) && !isSpare(path);
    try {
      if (isTold && withWorkLeft.some(({ familyDir }) => isInside(familyDir, path))) throw new Error(HAS_NO_SNAPSHOTS);
      const left = await removeTree(root, tree, true);
      if (isTold) cleaned.removed.push({ path, ...left });
    } catch (error) {
      cleaned.failed.push({ path, reason: messageOf(error) });
    }
  }
  return cleaned;
}
