// What git knows of one repository's checkout. Nothing here writes to the repository, as `git diff` would to its index.
import { existsSync, readFileSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import { attempted } from "./errors.js";
import { git, gitPaths } from "./git.js";

export const SUBMODULE_MODE = "160000";
/** Git's names for a tree with nothing in it, by their length. One stands in for a first commit. */
const EMPTY_TREES: Record<number, string> = {
  40: "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
  64: "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
};

/** A file in a commit, as `<mode> <id>`, or `null` where the commit lacks it. */
export type Blob = string | null;

export interface Status {
  /** Absent before the first commit. */
  head: string | undefined;
  branch: string;
  /** Each file that may differ from `HEAD`, with what `HEAD` has for it. */
  dirty: Map<string, Blob>;
  /** A folder ends in a slash, and stands for all that is in it. */
  ignored: string[];
  /** The submodules that are checked out, and the repositories that lie untracked in this one. */
  nested: string[];
  tracked(): string[];
}

const blobOf = (mode = "", id = ""): Blob => (/^0+$/.test(mode) ? null : `${mode} ${id}`);

/** The folder that a checkout's `.git` is or names. */
export function gitDirOf(dir: string): string | undefined {
  const path = join(dir, ".git");
  return attempted(() => {
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false) return path;
    const named = readFileSync(path, "utf8").match(/^gitdir: (.+)/)?.[1];
    return named && existsSync(resolve(dir, named)) ? resolve(dir, named) : undefined;
  });
}

/** The folder that a repository's worktrees share. */
export function commonDirOf(gitDir: string): string {
  return resolve(gitDir, attempted(() => readFileSync(join(gitDir, "commondir"), "utf8").trim()) ?? ".");
}

/** The entries of a repository's index, as `readStatus` takes them. */
export const readIndex = (dir: string) => git(dir, "ls-files", "-z", "-v", "--stage");

export async function readStatus(dir: string, entries: Promise<string>): Promise<Status> {
  const flags = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all"];
  const [lines, index] = await Promise.all([
    gitPaths(dir, "status", ...flags, "--untracked-files=all", "--ignored=matching"),
    entries,
  ]);
  const tracked = () => [...index.matchAll(/\t([^\0]*)\0/g)].map(([, path = ""]) => path);
  const status: Status = { head: undefined, branch: "", dirty: new Map(), ignored: [], nested: [], tracked };
  const { dirty, nested } = status;
  for (const line of lines) {
    const words = line.split(" ");
    const [kind, first, second = ""] = words;
    const from = (word: number) => words.slice(word).join(" ");
    if (kind === "#" && first === "branch.oid" && second !== "(initial)") status.head = second;
    else if (kind === "#" && first === "branch.head") status.branch = second;
    else if (kind === "1") dirty.set(from(8), blobOf(words[3], words[6]));
    else if (kind === "u") dirty.set(from(10), blobOf(words[4], words[8]));
    else if (kind === "!") status.ignored.push(from(1));
    else if (kind === "?" && line.endsWith("/")) nested.push(from(1).slice(0, -1));
    else if (kind === "?" && !dirty.has(from(1))) dirty.set(from(1), null);
  }
  // `git status` passes over a file that is marked assume-unchanged or skip-worktree.
  const unusual = new RegExp(`\0(?:[a-zS]|. (?=${SUBMODULE_MODE})) ?(\\d+) (\\w+) \\d\t([^\0]*)`, "g");
  for (const [entry, mode, id, path = ""] of `\0${index}`.matchAll(unusual)) {
    if (mode === SUBMODULE_MODE) nested.push(path);
    // A sparse checkout marks every file that it leaves out.
    else if (!dirty.has(path) && (entry[1] !== "S" || existsSync(join(dir, path)))) dirty.set(path, blobOf(mode, id));
  }
  // Git passes over a damaged `.git` and answers for the repository around it, so the submodule would hold itself without end.
  if (nested.includes("./")) throw new Error(`${join(dir, ".git")} is not a git repository`);
  status.nested = [...new Set(nested)].filter((path) => existsSync(join(dir, path, ".git")));
  return status;
}

/** The files that differ between two commits, with what each commit has for them. A submodule has no blob in either. */
export async function filesBetween(
  dir: string,
  from: string | undefined,
  to: string | undefined,
): Promise<Map<string, [Blob, Blob]>> {
  const files = new Map<string, [Blob, Blob]>();
  if (from === to) return files;
  const empty = EMPTY_TREES[(from ?? to ?? "").length] ?? "";
  const fields = await gitPaths(dir, "diff-tree", "-r", "-z", "--no-renames", from ?? empty, to ?? empty, "--");
  const file = (mode?: string, id?: string) => (mode === SUBMODULE_MODE ? null : blobOf(mode, id));
  for (let at = 0; at < fields.length; at += 2) {
    const [oldMode, newMode, oldId, newId] = (fields[at] ?? "").slice(1).split(" ");
    files.set(fields[at + 1] ?? "", [file(oldMode, oldId), file(newMode, newId)]);
  }
  return files;
}

/** Whether `to` holds all the commits of `from`. */
export async function descendsFrom(dir: string, from: string | undefined, to: string | undefined): Promise<boolean> {
  if (from === undefined || to === undefined) return from === undefined;
  return (await git(dir, "rev-list", "--max-count=1", from, `^${to}`, "--")) === "";
}
