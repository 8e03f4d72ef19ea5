// A workspace's list of the runs that used it.
import { lstatSync, readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { Refusal } from "../../common/errors.js";
import { ifPresent, readText } from "../../common/files.js";
import { replaceFile } from "./disk/disk.js";
import type { RunFolder } from "./layout.js";
import { link } from "./outputs.js";

export const BACKLINKS = ".workflow-runs.md";
const WORKSPACE_MARKER = "<!-- locus-pi:workflow-workspace-runs:v1 -->";

/** A backlink file without our marker is the user's own. Its start, torn by a crash, is ours. */
export function assertListable(workspaceDir: string): void {
  const path = join(workspaceDir, BACKLINKS);
  const stats = lstatSync(path, { throwIfNoEntry: false });
  const text = stats?.isFile() ? readFileSync(path, "utf8").trim() : undefined;
  if (!stats || (text !== undefined && WORKSPACE_MARKER.startsWith(text.slice(0, WORKSPACE_MARKER.length)))) return;
  throw new Refusal(
    "launch_policy_refused",
    `${path} is yours, but runs keep a list under that name. Rename it, or use another workspace.`,
  );
}

/** Adds the run's group to its workspace's list. The lease keeps other runs from doing so meanwhile. */
export async function listInWorkspace(folder: RunFolder, workspaceDir: string): Promise<void> {
  const path = join(workspaceDir, BACKLINKS);
  const line = `- ${link(`Group ${folder.groupId}`, relative(workspaceDir, join(folder.groupDir, "README.md")))}.\n`;
  const stored = ifPresent(() => readText(path));
  const listed = stored?.includes(WORKSPACE_MARKER)
    ? stored.replace(/\n?$/, "\n")
    : `${WORKSPACE_MARKER}\n# Runs that used this workspace\n\n`;
  if (!listed.includes(line)) await replaceFile(path, listed + line);
}
