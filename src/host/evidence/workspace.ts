// The folder where a run's agents keep their working files.
import { existsSync, mkdirSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Refusal } from "../../protocol/errors.js";
import { displayPath, isInside, STATE_DIR } from "../../protocol/files.js";
import { slug } from "../../protocol/text.js";
import { stateFolder } from "./disk.js";

const WORKSPACES = `${STATE_DIR}/workspaces`;
const RESERVED = ["runs", "logs", "workflow-state"].map((name) => join(STATE_DIR, name)).concat(".git");

function realFuturePath(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : join(realFuturePath(dirname(path)), basename(path));
}

/** The real path, relative to the project, of a workspace that the caller chose. */
export function chooseWorkspace(
  project: { root: string; cwd: string },
  { runName, workspaceDir }: { runName?: string; workspaceDir?: string },
): string | undefined {
  const typed = runName === undefined ? workspaceDir : `${WORKSPACES}/${runName}`;
  if (typed === undefined) return undefined;
  const path = realFuturePath(resolve(/^\.\.?(\/|$)/.test(typed) ? project.cwd : project.root, typed));
  const refuse = (problem: string) => new Refusal("launch_policy_refused", `The workspace ${typed} ${problem}.`);
  if (!isInside(project.root, path)) throw refuse("is outside the project. Choose a folder inside it");
  if (RESERVED.some((name) => isInside(join(project.root, name), path))) {
    throw refuse("is inside a folder that holds evidence or git's own files. Choose another");
  }
  return displayPath(project.root, path);
}

export function defaultWorkspace(runId: string, workflow: string): string {
  return `${WORKSPACES}/${runId}-${slug(workflow, 100)}`;
}

export function createWorkspace(projectRoot: string, path: string): string {
  const own = path.startsWith(`${WORKSPACES}/`);
  if (own) stateFolder(projectRoot, "workspaces");
  const dir = join(projectRoot, path);
  mkdirSync(dir, { recursive: true, mode: own ? 0o700 : 0o777 });
  return dir;
}
