// Removes old runs. A family goes whole or not at all, since its resumes share answers and worktrees.
import { existsSync, readdirSync, renameSync, rmdirSync, rmSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { assertReal, readJson } from "../../common/disk.js";
import { attempted, messageOf } from "../../common/errors.js";
import { displayPath, ifPresent } from "../../common/files.js";
import { fieldsOf, nonBlank } from "../../common/text.js";
import type { RunSummary } from "../../model/result.js";
import { dropSnapshots, hasChanges, removeTree, type StoredTree } from "../trees/stored.js";
import { listedBy, treesOf } from "./clean.js";
import { handoffTaken } from "./earlier.js";
import { findFolder } from "./ids.js";
import { Kept } from "./kept.js";
import { everyRunOf, IDS, newestFirst, pathOf, type RunFolder, runsDir, workspaceState } from "./layout.js";
import { liveOwner } from "./owner.js";
import { endedAsking, successorOf } from "./replies.js";
import { recentRuns, summaryOf } from "./runs.js";
import { BACKLINKS, WORKSPACES } from "./workspace.js";

interface Family {
  folder: RunFolder;
  old: boolean;
  /** Why it stays although it is old. */
  reason?: string;
  trees: StoredTree[];
  workspace?: string;
  /** The run that it continues. */
  originRunId?: string;
}

interface KeptRun {
  runId: string;
  reason: string;
}

const RUNNING = "it is still running";

const launchesAmong = (members: RunFolder[]) => newestFirst(members.filter(({ isSubworkflow }) => !isSubworkflow));
const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Read loosely: another host's binding has the same keys in part, and a damaged one has none. */
function launchOf(folder: RunFolder): Pick<Family, "workspace" | "originRunId"> {
  const { workspace, continuation } = fieldsOf(attempted(() => readJson(pathOf(folder, "binding"))));
  const { path, relativePath } = fieldsOf(workspace);
  return { workspace: nonBlank(path ?? relativePath), originRunId: nonBlank(fieldsOf(continuation).originRunId) };
}

async function reasonToKeep({ folder, trees }: Family, members: RunFolder[]): Promise<string | undefined> {
  if (members.some(liveOwner)) return RUNNING;
  if (members.some((member) => summaryOf(member).status === "unknown")) return "how it ended is not known";
  const launches = launchesAmong(members);
  const statuses = launches.map((run) => summaryOf(run).status);
  if (statuses[0] === "interrupted") return "it was interrupted, and can be resumed";
  const hasOpenHandoff = (run: RunFolder, n: number) =>
    statuses[n] === "awaiting_operator" && !handoffTaken(run) && !successorOf(run);
  if (launches.some((run, n) => hasOpenHandoff(run, n) || endedAsking(run))) return "it waits for an answer";
  for (const tree of trees) {
    if (!(await hasChanges(folder.projectRoot, tree))) continue;
    const shown = displayPath(folder.projectRoot, tree.dir);
    return `its worktree has changes, which clean ${folder.runId} would keep under a ref: ${shown}`;
  }
  return undefined;
}

async function inspect(folder: RunFolder, before: number): Promise<Family> {
  const family: Family = { folder, old: true, trees: [], ...launchOf(folder) };
  try {
    assertReal(folder.familyDir);
    // A folder that a person made among the launches is not one of them.
    const members = everyRunOf(folder).filter((member) => existsSync(pathOf(member, "runtime")));
    family.old = members.every(
      (member) => Math.max(changedAt(member.path("journal")), changedAt(member.path("result"))) < before,
    );
    if (!family.old) return family;
    family.trees = treesOf(members);
    family.reason = await reasonToKeep(family, members);
  } catch (error) {
    family.reason = `it cannot be checked: ${messageOf(error)}`;
  }
  return family;
}

const goes = ({ old, reason }: Family) => old && reason === undefined;

async function survey(projectRoot: string, before: number): Promise<Map<string, Family>> {
  const families = new Map<string, Family>();
  for (const folder of recentRuns(projectRoot))
    if (folder.runId === folder.familyId) families.set(folder.familyId, await inspect(folder, before));
  // Without its origin a continuation cannot be resumed, and without its continuation an answered question reopens.
  const links = [...families.values()].flatMap((family): [Family, Family][] => {
    const origin = families.get(findFolder(projectRoot, family.originRunId ?? "")?.familyId ?? "");
    return origin ? [[family, origin]] : [];
  });
  for (let changed = true; changed; ) {
    changed = false;
    for (const [later, origin] of links) {
      if (goes(later) === goes(origin)) continue;
      if (goes(origin)) origin.reason = `run ${later.folder.runId}, which stays, continues it`;
      else later.reason = `it continues run ${origin.folder.runId}, which stays`;
      changed = true;
    }
  }
  return families;
}

/** The families that were last active before `before`, each under the id of its first launch. Changes nothing. */
export async function planPrune(
  projectRoot: string,
  before: number,
): Promise<{ removable: RunSummary[]; kept: KeptRun[] }> {
  const families = [...(await survey(projectRoot, before)).values()];
  return {
    removable: families.filter(goes).map(({ folder }) => summaryOf(folder)),
    kept: families.flatMap(({ folder: { runId }, reason }) => (reason ? { runId, reason } : [])),
  };
}

/** Judges the families again first, since a person may have taken a long time to agree. */
export async function removeFamilies(projectRoot: string, before: number, familyIds: string[]) {
  const removed: string[] = [];
  const failed: KeptRun[] = [];
  if (familyIds.length === 0) return { removed, failed };
  const families = await survey(projectRoot, before);
  const inUse = new Set([...families.values()].flatMap((family) => (goes(family) ? [] : family.workspace)));
  removeLeftovers(projectRoot);
  // Oldest first: if this is cut short, no answered question is left without its answer.
  for (const runId of familyIds.toReversed()) {
    const family = families.get(runId);
    if (!family) continue;
    const { folder, trees, workspace } = family;
    try {
      if (!goes(family)) throw new Error(family.reason ?? "it was used in the meantime");
      if (everyRunOf(folder).some(liveOwner)) throw new Error(RUNNING);
      for (const tree of trees) await removeTree(projectRoot, tree);
      const members = everyRunOf(folder);
      await dropSnapshots(
        projectRoot,
        members.map((member) => member.runId),
        listedBy(launchesAmong(members).slice(0, 1)),
      );
      removeFamily(folder);
      removed.push(runId);
      if (workspace && !inUse.has(workspace)) removeEmptyWorkspace(folder, workspace);
    } catch (error) {
      failed.push({ runId, reason: messageOf(error) });
    }
  }
  return { removed, failed };
}

const LEAVING = ".removing-";

/** The family vanishes in one step, so that neither a reader nor a crash meets half of it. */
function removeFamily(family: RunFolder): void {
  const runs = dirname(assertReal(family.familyDir));
  const members = everyRunOf(family);
  // First, so that it cannot come back.
  Kept.of(family)?.release();
  const leaving = join(runs, LEAVING + family.familyId);
  renameSync(family.familyDir, leaving);
  if (ifPresent(() => assertReal(join(runs, IDS))))
    for (const { runId } of members) rmSync(join(runs, IDS, runId), { force: true });
  rmSync(leaving, { recursive: true, force: true });
}

/** Finishes removals that were cut short. */
function removeLeftovers(projectRoot: string): void {
  const runs = assertReal(runsDir(projectRoot));
  for (const name of readdirSync(runs).filter((each) => each.startsWith(LEAVING)))
    rmSync(join(runs, name), { recursive: true, force: true });
}

/** Only a workspace that was made for this family, and that holds nothing but our own list of runs. */
function removeEmptyWorkspace({ projectRoot, familyId }: RunFolder, workspace: string): void {
  const dir = join(projectRoot, workspace);
  if (dirname(dir) !== join(projectRoot, WORKSPACES) || !basename(dir).startsWith(`${familyId}-`)) return;
  const state = ifPresent(() => assertReal(workspaceState(projectRoot, workspace)));
  if (state) rmSync(state, { recursive: true });
  if (!ifPresent(() => readdirSync(assertReal(dir)))?.every((name) => name === BACKLINKS)) return;
  rmSync(join(dir, BACKLINKS), { force: true });
  rmdirSync(dir);
}
