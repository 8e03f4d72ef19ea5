// Taking a group of runs off the disk.
import { readdirSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { ifPresent, STATE_DIR } from "../../common/files.js";
import { BACKLINKS } from "./backlinks.js";
import { assertReal } from "./disk/disk.js";
import { type RunFolder, workspaceState } from "./layout.js";
import { foldersIn } from "./reading/stored.js";
import { IDS } from "./run-ids.js";

const LEAVING = ".removing-";

/** The first launch, its resumes and its saved children. */
export function membersOf(group: RunFolder): RunFolder[] {
  return [group, ...foldersIn(group, "attempts"), ...foldersIn(group, "children")];
}

/** The group vanishes in one step, so that neither a reader nor a crash meets half of it. */
export function removeGroup(group: RunFolder): void {
  const runs = dirname(assertReal(group.groupDir));
  const members = membersOf(group);
  const leaving = join(runs, LEAVING + group.groupId);
  renameSync(group.groupDir, leaving);
  if (ifPresent(() => assertReal(join(runs, IDS))))
    for (const { runId } of members) rmSync(join(runs, IDS, runId), { force: true });
  rmSync(leaving, { recursive: true, force: true });
}

/** Finishes removals that were cut short. */
export function removeLeftovers(projectRoot: string): void {
  const runs = assertReal(join(projectRoot, STATE_DIR, "runs"));
  for (const name of readdirSync(runs).filter((each) => each.startsWith(LEAVING)))
    rmSync(join(runs, name), { recursive: true, force: true });
}

/** Only a workspace that was made for this group, and that holds nothing but our own list of runs. */
export function removeEmptyWorkspace({ projectRoot, groupId }: RunFolder, workspace: string): void {
  const dir = join(projectRoot, workspace);
  if (dirname(dir) !== join(projectRoot, STATE_DIR, "workspaces") || !basename(dir).startsWith(`${groupId}-`)) return;
  const state = ifPresent(() => assertReal(workspaceState(projectRoot, workspace)));
  if (state) rmSync(state, { recursive: true });
  if (!ifPresent(() => readdirSync(assertReal(dir)))?.every((name) => name === BACKLINKS)) return;
  rmSync(join(dir, BACKLINKS), { force: true });
  rmdirSync(dir);
}
