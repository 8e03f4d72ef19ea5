// What git says of a checkout, and how to tell that a later look would give the same snapshot.
import { readFile, readlink } from "node:fs/promises";
import { join } from "node:path";
import { sha256, statOf } from "../../common/files.js";
import { gitDirIn } from "./place.js";
import { type Entry, fields, LINK, plumb, WHOLE } from "./plumbing.js";
import type { Snapshot } from "./snapshot.js";

/** Git is quicker than Pi's thread at reading more edits than these. */
const MOST_EDITS = { files: 100, bytes: 4 * 2 ** 20 };

/** What an index holds. */
export interface Listing {
  /** Of the index file. Absent where that is missing, or changed while it was listed. */
  digest: string | undefined;
  links: Map<string, string>;
  unmerged: Entry[];
  flagged: string[];
  /** The folders of its tracked files. */
  folders: Set<string>;
}

export interface Look extends Pick<Snapshot, "head" | "branch"> {
  listing: Listing;
  dirty: boolean;
  staged: boolean;
  /** The tracked files that differ from HEAD or the index, less the unmerged. */
  edited: string[];
  untracked: string[];
  ignored: string[];
}

const digestOfIndex = (dir: string) => readFile(join(gitDirIn(dir), "index")).then(sha256, () => undefined);

async function list(dir: string, earlier: Listing | undefined): Promise<Listing> {
  const digest = await digestOfIndex(dir);
  if (digest && digest === earlier?.digest) return earlier;
  // In a sparse checkout git would not show the mark on a file that is there all the same.
  const lines = fields(await plumb(dir, [...WHOLE, "ls-files", "-z", "-v", "--stage"]));
  const found: Listing = { digest, links: new Map(), unmerged: [], flagged: [], folders: new Set() };
  if (digest !== (await digestOfIndex(dir))) found.digest = undefined;
  for (const line of lines) {
    const tab = line.indexOf("\t");
    const path = line.slice(tab + 1);
    if (line[tab - 1] !== "0") found.unmerged.push([path, line.slice(2, tab)]);
    else if (line[0] !== "H") found.flagged.push(path);
    if (line.startsWith(LINK, 2)) found.links.set(path, line.slice(9, tab - 2));
    for (let folder = path; folder.includes("/"); found.folders.add(folder)) {
      folder = folder.slice(0, folder.lastIndexOf("/"));
      if (found.folders.has(folder)) break;
    }
  }
  // A slice of git's output would keep all of that in memory.
  return structuredClone(found);
}

export async function look(dir: string, earlier: Listing | undefined): Promise<Look> {
  const flags = ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=dirty"];
  const [status, listing] = await Promise.all([
    plumb(dir, ["status", ...flags, "--untracked-files=all", "--ignored=matching"]).then(fields),
    list(dir, earlier),
  ]);
  const after = (start: string) => status.flatMap((line) => (line.startsWith(start) ? line.slice(start.length) : []));
  return {
    listing,
    head: after("# branch.oid ").find((oid) => oid !== "(initial)"),
    branch: after("# branch.head ").find((name) => name !== "(detached)"),
    dirty: status.some((line) => /^[1u?]/.test(line)),
    staged: status.some((line) => /^(u|1 [^.])/.test(line)),
    edited: after("1 ").map((line) => line.split(" ").slice(7).join(" ")),
    untracked: after("? "),
    ignored: after("! "),
  };
}

/**
 * A digest of the index and of each file that differs from it, by content, since a file's times can hide a quick edit.
 * Absent where those are many, or do not tell all that a snapshot would hold.
 */
export async function digestOfEdits(dir: string, { listing, edited, untracked }: Look): Promise<string | undefined> {
  const { digest, links, unmerged, flagged } = listing;
  const paths = [...edited, ...untracked];
  if (!digest || links.size + unmerged.length + flagged.length > 0 || paths.length > MOST_EDITS.files) return undefined;
  const found: unknown[] = [await digestOfIndex(dir)];
  let bytes = 0;
  for (const path of paths) {
    const file = join(dir, path);
    const stat = statOf(file);
    bytes += stat?.size ?? 0;
    // A name that is not UTF-8 cannot be looked up, and would pass for a deleted file's.
    if (bytes > MOST_EDITS.bytes || path.includes("\uFFFD")) return undefined;
    if (stat && !stat.isFile() && !stat.isSymbolicLink()) return undefined;
    const content = stat && (await (stat.isFile() ? readFile(file) : readlink(file, "buffer")).catch(() => null));
    if (content === null) return undefined;
    found.push([path, stat?.mode, content && sha256(content)]);
  }
  return found[0] === digest ? sha256(JSON.stringify(found)) : undefined;
}
