// Git's low-level commands, free of the settings that would hide work or start other programs.
// A `home` is the user's repository that keeps a checkout's commits: the project's own, or that of one of its submodules.
import { randomUUID } from "node:crypto";
import { existsSync } from "node:fs";
import { cp, rm } from "node:fs/promises";
import { join } from "node:path";
import { codeOf } from "../../common/errors.js";
import { type GitOptions, gitBytes } from "../../common/git.js";
import { commonDirOf } from "../../common/git-status.js";
import { gitDirIn } from "./place.js";

const SETTINGS = [
  "core.ignoreStat=false",
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "core.untrackedCache=false",
  "core.safecrlf=false",
  "core.hooksPath=/dev/null",
  "core.logAllRefUpdates=true",
  "index.sparse=false",
  "submodule.recurse=false",
  "log.showSignature=false",
  "maintenance.auto=false",
].flatMap((setting) => ["-c", setting]);

/** Goes before a command that must also see the files outside a sparse checkout. */
export const WHOLE = ["-c", "core.sparseCheckout=false"];
export const LINK = "160000";
export const OUR_EMAIL = "pi-workflows@localhost";

export const OUR_IDENTITY = {
  GIT_AUTHOR_NAME: "pi-workflows",
  GIT_AUTHOR_EMAIL: OUR_EMAIL,
  GIT_COMMITTER_NAME: "pi-workflows",
  GIT_COMMITTER_EMAIL: OUR_EMAIL,
};

export const plumbBytes = (dir: string, args: string[], options?: GitOptions) =>
  gitBytes(dir, [...SETTINGS, ...args], { ...options, env: { ...OUR_IDENTITY, ...options?.env } });

export async function plumb(dir: string, args: string[], options?: GitOptions): Promise<string> {
  return (await plumbBytes(dir, args, options)).toString().trimEnd();
}

export const fields = (output: string) => output.split("\0").filter(Boolean);
export const linesOf = (output: string) => output.split("\n").filter(Boolean);

/** `undefined` where `name` names nothing. */
export async function lookUp(dir: string, name: string): Promise<string | undefined> {
  return (await plumb(dir, ["rev-parse", "--verify", "--quiet", name], { mayDiffer: true })) || undefined;
}

/** `undefined` for each name that names nothing. */
export async function lookUpAll(dir: string, names: string[]): Promise<(string | undefined)[]> {
  const found = await plumb(dir, ["cat-file", "--batch-check=%(objectname)"], { input: `${names.join("\n")}\n` });
  return linesOf(found).map((line) => (line.includes(" ") ? undefined : line));
}

/** The home of the submodule at `path`. The commits of one that the user has not checked out stay with its parent's. */
export const homeOf = (home: string, path: string) => (existsSync(join(home, path, ".git")) ? join(home, path) : home);

/** For a ref of our own, which has one writer: a lock on it was left by a kill. */
export async function setRef(home: string, ref: string, commit: string): Promise<string> {
  await rm(join(commonDirOf(gitDirIn(home)), `${ref}.lock`), { force: true });
  await plumb(home, ["update-ref", ref, commit]);
  return ref;
}

/** With a fixed author and date, the same content always gives the same commit. */
export function commitAlike(dir: string, tree: string, parents: (string | undefined)[], message: string) {
  const date = "946684800 +0000";
  const args = ["-c", "i18n.commitEncoding=UTF-8", "commit-tree", "--no-gpg-sign", tree, ...parentArgs(parents)];
  return plumb(dir, args, { input: message, env: { GIT_AUTHOR_DATE: date, GIT_COMMITTER_DATE: date } });
}

export const parentArgs = (parents: (string | undefined)[]) =>
  [...new Set(parents)].flatMap((parent) => (parent ? ["-p", parent] : []));

/** A path and `<mode> <id>`, as in a tree. A mode of zeros stands for no entry. */
export type Entry = [path: string, entry: string];

export const noEntry = (anyId: string) => `000000 ${"0".repeat(anyId.length)}`;

/** Runs git on one index. */
export type OnIndex = (args: string[], input?: string) => Promise<string>;

export async function setEntries(onIndex: OnIndex, entries: Entry[]): Promise<void> {
  const input = entries.map(([path, entry]) => `${entry}\t${path}\0`).join("");
  if (input) await onIndex(["update-index", "-z", "--index-info"], input);
}

/** Gives `work` a throwaway index. It starts empty, or with `copy`, as the checkout's own. */
export async function withIndex<T>(dir: string, copy: boolean, work: (onIndex: OnIndex) => Promise<T>): Promise<T> {
  const own = join(gitDirIn(dir), "index");
  const env = { GIT_INDEX_FILE: `${own}.${randomUUID()}` };
  const onIndex: OnIndex = (args, input) => plumb(dir, [...WHOLE, ...args], { env, input });
  try {
    // Git rereads files that are as new as the index. A newer copy would hide an edit made just after the checkout.
    if (copy)
      await cp(own, env.GIT_INDEX_FILE, { preserveTimestamps: true }).catch((error) => {
        if (codeOf(error) !== "ENOENT") throw error;
      });
    return await work(onIndex);
  } finally {
    await rm(env.GIT_INDEX_FILE, { force: true });
  }
}

/** Gives the tree of such an index, after `fill`. */
export const writeTree = (dir: string, copy: boolean, fill: (onIndex: OnIndex) => Promise<unknown>) =>
  withIndex(dir, copy, (onIndex) => fill(onIndex).then(() => onIndex(["write-tree"])));

export async function withEntries(dir: string, tree: string, entries: Entry[]): Promise<string> {
  if (entries.length === 0) return tree;
  return writeTree(dir, false, (onIndex) => onIndex(["read-tree", tree]).then(() => setEntries(onIndex, entries)));
}

/** The paths that differ between two trees, each with its entry in both. */
export async function changesBetween(dir: string, from: string, to: string): Promise<[string, string, string][]> {
  const args = ["diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to, "--"];
  const changes = (await plumb(dir, args)).matchAll(/:(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]*)\0/g);
  return [...changes].map(([, oldMode, newMode, oldId, newId, path = ""]) => [
    path,
    `${oldMode} ${oldId}`,
    `${newMode} ${newId}`,
  ]);
}

/** The commit in an entry that is a submodule's. */
export const linkIn = (entry: string | undefined) => (entry?.startsWith(LINK) ? entry.split(" ")[1] : undefined);

export const excluding = (paths: string[]) => [".", ...paths.map((path) => `:(exclude,literal)${path}`)];
