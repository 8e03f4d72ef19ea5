// Git, in processes of its own, so that Pi's thread never waits for it.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { codeOf, messageOf } from "./errors.js";
import { Gate } from "./gate.js";

const run = promisify(execFile);
const processes = new Gate(8);

// Inside a git hook these name the user's own tree and index.
const UNSET = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };

export async function gitBytes(cwd: string, args: string[], extra?: NodeJS.ProcessEnv): Promise<Buffer> {
  // Without optional locks, looking at a tree never gets in the way of a child that is committing there.
  const env = { ...process.env, ...UNSET, GIT_OPTIONAL_LOCKS: "0", LC_ALL: "C", ...extra };
  try {
    return (await processes.within(() => run("git", args, { cwd, env, encoding: "buffer", maxBuffer: 2 ** 30 })))
      .stdout;
  } catch (error) {
    const said = String((error as { stderr?: Buffer }).stderr ?? "").trim();
    throw new Error(
      said || (codeOf(error) === "ENOENT" ? `git is not installed, or ${cwd} is gone` : messageOf(error)),
    );
  }
}

export async function git(cwd: string, ...args: string[]): Promise<string> {
  return (await gitBytes(cwd, args)).toString().trimEnd();
}

/** For commands that were given `-z`. */
export async function gitPaths(cwd: string, ...args: string[]): Promise<string[]> {
  return (await gitBytes(cwd, args)).toString().split("\0").filter(Boolean);
}

/** What git tracks may have come with a clone, and so is not the user's own word. */
export async function isTracked(cwd: string, ...paths: string[]): Promise<boolean> {
  return (await git(cwd, "ls-files", "--", ...paths).catch(() => "")) !== "";
}
