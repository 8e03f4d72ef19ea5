// Git, in processes of its own, so that Pi's thread never waits for it.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { Gate } from "./async.js";
import { codeOf, messageOf } from "./errors.js";
import { REMOTE_VARIABLE } from "./processes.js";

const run = promisify(execFile);
const processes = new Gate(8);

/** Inside a git hook the first three name the user's own tree and index. And git runs hooks that a child can have written. */
export const UNSET = {
  GIT_DIR: undefined,
  GIT_WORK_TREE: undefined,
  GIT_INDEX_FILE: undefined,
  [REMOTE_VARIABLE]: undefined,
};

export interface GitOptions {
  env?: NodeJS.ProcessEnv;
  input?: string | Buffer;
  /** Exit code 1 is an answer, unless git also complains. */
  mayDiffer?: boolean;
  maxBytes?: number;
}

export async function gitBytes(cwd: string, args: string[], options: GitOptions = {}): Promise<Buffer> {
  const { input, mayDiffer, maxBytes: maxBuffer = 2 ** 30 } = options;
  // Without optional locks, looking at a tree never gets in the way of a child that is committing there.
  const env = { ...process.env, ...UNSET, GIT_OPTIONAL_LOCKS: "0", LC_ALL: "C", ...options.env };
  const start = () => {
    const running = run("git", args, { cwd, env, encoding: "buffer", maxBuffer });
    // A git that ends before it has read its input says why by itself.
    running.child.stdin?.on("error", () => {}).end(input);
    return running;
  };
  try {
    return (await processes.within(start)).stdout;
  } catch (error) {
    const { code, stdout, stderr } = error as { code?: unknown; stdout: Buffer; stderr?: Buffer };
    const said = String(stderr ?? "").trim();
    if (mayDiffer && code === 1 && (stdout.length > 0 || !said)) return stdout;
    if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") throw new Error(`it is larger than ${maxBuffer / 2 ** 20} MiB`);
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

export async function resolveCommit(root: string, ref: string): Promise<string> {
  try {
    return await git(root, "rev-parse", "--verify", "--end-of-options", `${ref}^{commit}`);
  } catch (error) {
    const said = messageOf(error);
    if (/not a git repository/i.test(said))
      throw new Error(`${root} is not a git repository. Run git init and commit first`);
    if (!/single revision/.test(said)) throw error;
    throw new Error(ref === "HEAD" ? "the repository has no commit yet. Commit first" : `"${ref}" names no commit`);
  }
}
