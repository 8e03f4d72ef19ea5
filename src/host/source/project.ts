// Which project a working directory belongs to.
import { existsSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { ancestors } from "../../common/files.js";

export interface Project {
  root: string;
  cwd: string;
}

/** The nearest folder that holds `.git`, else the working directory. */
export function findProject(workingDirectory: string): Project {
  const cwd = realpathSync.native(workingDirectory);
  return { cwd, root: ancestors(cwd).find((dir) => existsSync(join(dir, ".git"))) ?? cwd };
}
