// What a checkout needs before its tests can run, and git does not give it: packages, ignored files and the hook's work.
import { execFile } from "node:child_process";
import { accessSync, constants, existsSync, lstatSync, realpathSync } from "node:fs";
import { cp, mkdir, readlink, rm, symlink } from "node:fs/promises";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { promisify } from "node:util";
import { attempted, messageOf } from "../../common/errors.js";
import { ancestors, isInside, STATE_DIR, statOf } from "../../common/files.js";
import { git, UNSET } from "../../common/git.js";
import { listed, oneLine } from "../../common/text.js";
import { readNote } from "./place.js";
import { fields, lookUp, plumb } from "./plumbing.js";

const run = promisify(execFile);
const INCLUDE = ".worktreeinclude";
export const PACKAGES = /(^|\/)node_modules$/;
const PATHS_PER_COMMAND = 500;
const HOOK_MS = 600_000;
const ROOMY = { maxBuffer: 2 ** 28 };

const saidBy = (error: unknown) => oneLine((error as { stderr?: string }).stderr || messageOf(error), 600);

/** Hard links would be faster, but one child's edit would then reach every tree. */
export async function copyFolder(from: string, to: string): Promise<void> {
  const cloning = process.platform === "darwin" ? "-c" : "--reflink=auto";
  try {
    await run("cp", ["-a", cloning, from, to]);
  } catch {
    // Not every `cp` can clone. Any other fault comes again here, with its code.
    await rm(to, { recursive: true, force: true });
    await cp(from, to, { recursive: true, verbatimSymlinks: true, preserveTimestamps: true });
  }
}

/** Makes a copied link lead into the tree if the original leads into `source`, and otherwise to the same place. */
async function redirect(original: string, copy: string, source: string, dir: string): Promise<void> {
  const written = await readlink(original);
  const target = resolve(dirname(original), written);
  const wanted = isInside(source, target) ? join(dir, relative(source, target)) : target;
  if (resolve(dirname(copy), written) === wanted) return;
  await rm(copy);
  await symlink(isAbsolute(written) && wanted === target ? target : relative(dirname(copy), wanted), copy);
}

export async function copyPackages(source: string, dir: string, path: string): Promise<void> {
  const [from, to] = [realpathSync.native(join(source, path)), join(dir, path)];
  await copyFolder(from, to);
  for (const link of fields((await run("find", [to, "-type", "l", "-print0"], ROOMY)).stdout)) {
    const original = join(from, relative(to, link));
    // Packages that are themselves linked in from elsewhere still link to each other.
    const amongThem = isInside(from, resolve(dirname(original), await readlink(original)));
    await (amongThem ? redirect(original, link, from, to) : redirect(original, link, source, dir));
  }
}

async function copyIncluded(source: string, dir: string, path: string): Promise<void> {
  const [from, to] = [join(source, path), join(dir, path)];
  const isLink = lstatSync(from).isSymbolicLink();
  if (isLink && !isInside(source, attempted(() => realpathSync.native(from)) ?? source))
    throw new Error(`${INCLUDE} names ${path}, a link that leads outside the project. Put the file itself there`);
  await cp(from, to, { recursive: true, verbatimSymlinks: true, mode: constants.COPYFILE_FICLONE });
  if (isLink) await redirect(from, to, source, dir);
}

const ignoredIn = async (dir: string, ...how: string[]) =>
  fields(await plumb(dir, ["--literal-pathspecs", "ls-files", "-z", "--others", "--ignored", ...how])).map((path) =>
    path.replace(/\/$/, ""),
  );

/** The paths that a tree is to get from `source`, which is the project `root` or a tree of it, and from its `submodules`. */
export async function provisions(
  root: string,
  source: string,
  submodules: string[],
  packages: boolean,
): Promise<string[]> {
  const all: string[] = [];
  for (const prefix of ["", ...submodules].filter((each) => existsSync(join(source, each, ".git")))) {
    const from = join(source, prefix);
    const ignored = (await ignoredIn(from, "--exclude-standard", "--directory")).filter(
      (path) => path.split("/")[0] !== STATE_DIR,
    );
    const list = [from, join(root, prefix)].map((each) => join(each, INCLUDE)).find(existsSync);
    const others = list ? ignored.filter((path) => !PACKAGES.test(path)) : [];
    const paths = new Set(ignored.filter((path) => packages && PACKAGES.test(path) && existsSync(join(from, path))));
    for (let at = 0; at < others.length; at += PATHS_PER_COMMAND) {
      const among = others.slice(at, at + PATHS_PER_COMMAND);
      for (const path of await ignoredIn(from, `--exclude-from=${list}`, "--", ...among)) paths.add(path);
    }
    for (const path of paths) all.push(join(prefix, path));
  }
  return all;
}

/** The tree's own commit may have a file there, or a link on the way there. */
export function isFree(to: string): boolean {
  const nearest = ancestors(to).find((each) => statOf(each)) ?? to;
  return nearest !== to && lstatSync(nearest).isDirectory() && realpathSync.native(nearest) === nearest;
}

export async function copyProvision(source: string, dir: string, path: string): Promise<void> {
  await mkdir(dirname(join(dir, path)), { recursive: true });
  await (PACKAGES.test(path) ? copyPackages : copyIncluded)(source, dir, path);
}

/** Copies the `provisions` into `dir`, and gives the paths. */
export async function provide(root: string, source: string, dir: string, submodules: string[], packages: boolean) {
  const provided: string[] = [];
  for (const path of await provisions(root, source, submodules, packages)) {
    if (!isFree(join(dir, path))) continue;
    await copyProvision(source, dir, path);
    provided.push(path);
  }
  return provided;
}

/** The `paths` that no rule ignores, tracked or not. To add any other takes --force, and so is meant. */
export async function unignoredOf(dir: string, paths: string[]): Promise<string[] | undefined> {
  // Git adds nothing from behind a link, and refuses to be asked of it.
  const isBehindLink = (path: string) =>
    selfAndFolders(dirname(path)).some((each) => statOf(join(dir, each))?.isSymbolicLink());
  const asked = paths.filter((path) => !path.includes("/") || !isBehindLink(path));
  if (asked.length === 0) return undefined;
  const input = asked.map((path) => `./${path}\0`).join("");
  const ruled = new Set(
    fields(await plumb(dir, ["check-ignore", "--no-index", "-z", "--stdin"], { input, mayDiffer: true })),
  );
  const found = asked.filter((path) => !ruled.has(`./${path}`));
  return found.length > 0 ? found : undefined;
}

/** Where a tree does not ignore what it was provided with, `git add -A` would bring a secret onto the branch. */
export async function assertNoneSweptIn(dir: string, base: string, snapshot: string, into: string): Promise<void> {
  const { provided } = readNote(dir);
  if (provided.length === 0) return;
  const log = ["log", "--format=", "--name-only", "--no-renames", "-z", "--diff-merges=first-parent"];
  const touched = new Set(fields(await plumb(dir, [...log, `${base}..${snapshot}`, "--"])).flatMap(selfAndFolders));
  const swept: string[] = [];
  const committed = provided.filter((each) => touched.has(each));
  for (const path of (await unignoredOf(dir, committed)) ?? [])
    if (!(await lookUp(dir, `refs/heads/${into}:${path}`))) swept.push(path);
  if (swept.length === 0) return;
  const fix = "Take that out of its index and commits, or commit a .gitignore that names it and start anew";
  throw new Error(`the worktree has staged or committed ${listed(swept)}, which your checkout ignores. ${fix}`);
}

export const selfAndFolders = (path: string) => path.split("/").map((_, n, parts) => parts.slice(0, n + 1).join("/"));

/** The project's `post-checkout` hook, if it has one that git would run. */
export async function hookOf(root: string): Promise<string | undefined> {
  const hook = resolve(root, await git(root, "rev-parse", "--git-path", "hooks/post-checkout"));
  return attempted(() => {
    accessSync(hook, constants.X_OK);
    return hook;
  });
}

/** With the arguments that `git worktree add` gives it. */
export async function runHook(hook: string, dir: string, commit: string, signal: AbortSignal | undefined) {
  const options = { ...ROOMY, cwd: dir, env: { ...process.env, ...UNSET }, timeout: HOOK_MS, signal };
  const running = run(hook, ["0".repeat(commit.length), commit, "1"], options);
  running.child.stdin?.end();
  await running.catch((error) => {
    throw new Error(`the post-checkout hook failed: ${saidBy(error)}`);
  });
}
