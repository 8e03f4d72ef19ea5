// Where a step works, and the paths that it may name from there.
import { existsSync, realpathSync, statSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { attempted, DslError, messageOf } from "../../common/errors.js";
import { isInside, type Project } from "../../common/files.js";
import { oneLine } from "../../common/text.js";
import type { Worktree } from "../../model/worktree.js";
import type { Step } from "./kind.js";

/** A worktree stands in for the project: a step starts in its copy of the working directory, if it has one. */
export function placeIn(project: Project, tree: Worktree | undefined): Project {
  if (!tree) return project;
  const root = join(project.root, tree.path);
  const cwd = join(root, relative(project.root, project.cwd));
  return { root, cwd: existsSync(cwd) ? cwd : root };
}

/** The real path of a file or folder inside `place`. Throws a `DslError` of `method` for any other. */
export function confined(place: Project, path: string, kind: "file" | "folder", method: string): string {
  const refuse = (problem: string) => DslError.of(method)(`${oneLine(JSON.stringify(path), 200)} ${problem}`);
  const root = attempted(() => realpathSync.native(place.root)) ?? place.root;
  const named = resolve(place.cwd, path);
  const real = attempted(() => realpathSync.native(named));
  if (!(real === undefined ? isInside(place.root, named) : isInside(root, real)))
    throw refuse(`leads outside ${place.root}`);
  if (real === undefined) throw refuse(`does not exist. A path starts at ${place.cwd}`);
  const stats = statSync(real, { throwIfNoEntry: false });
  if (!(kind === "file" ? stats?.isFile() : stats?.isDirectory())) throw refuse(`is not a ${kind}`);
  return join(place.root, relative(root, real));
}

export async function treeOf(step: Step, handle: string | undefined, method: string): Promise<Worktree | undefined> {
  if (handle === undefined) return undefined;
  return step.script.worktrees.use(handle).catch((error) => {
    throw DslError.of(method)(messageOf(error));
  });
}
