// The folder where a run's agents keep their working files.
import { existsSync, lstatSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Refusal } from "../../common/errors.js";
import { displayPath, isInside, STATE_DIR } from "../../common/files.js";
import { slug } from "../../common/text.js";
import { stateFolder } from "./disk/disk.js";

const WORKSPACES = `${STATE_DIR}/workspaces`;
const RESERVED = ["runs", "logs", "workflow-state"].map((name) => join(STATE_DIR, name)).concat(".git");

/** The real path that a workspace has or will have, relative to the project. Refuses any place that cannot hold one. */
export function confineWorkspace(projectRoot: string, path: string, typed = path): string {
  const refuse = (problem: string) => new Refusal("launch_policy_refused", `The workspace ${typed} ${problem}.`);
  const realFuturePath = (at: string): string => {
    if (existsSync(at)) {
      if (!statSync(at).isDirectory()) throw refuse(`cannot be a folder, as ${at} is a file. Choose another`);
      return realpathSync.native(at);
    }
    const real = join(realFuturePath(dirname(at)), basename(at));
    if (lstatSync(real, { throwIfNoEntry: false })) throw refuse(`is behind the broken link ${at}. Choose another`);
    return real;
  };
  const real = realFuturePath(resolve(projectRoot, path));
  if (!isInside(projectRoot, real)) throw refuse("is outside the project. Choose a folder inside it");
  if (RESERVED.some((name) => isInside(join(projectRoot, name), real))) {
    throw refuse("is inside a folder that holds evidence or git's own files. Choose another");
  }
  return displayPath(projectRoot, real);
}

/** The real path, relative to the project, of a workspace that the caller chose. */
export function chooseWorkspace(
  project: { root: string; cwd: string },
  { runName, workspaceDir }: { runName?: string; workspaceDir?: string },
): string | undefined {
  const typed = runName === undefined ? workspaceDir : `${WORKSPACES}/${runName}`;
  if (typed === undefined) return undefined;
  const from = /^\.\.?(\/|$)/.test(typed) ? project.cwd : project.root;
  return confineWorkspace(project.root, resolve(from, typed), typed);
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
