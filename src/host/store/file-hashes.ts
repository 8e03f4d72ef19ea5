// What a file holds, as a short text that can be stored and compared.
import { createHash, type Hash } from "node:crypto";
import { createReadStream, readFileSync, readlinkSync, type Stats } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { attempted } from "../../common/errors.js";
import { namesInFolder, sha256, statOf } from "../../common/files.js";
import type { Blob } from "../../common/git-status.js";

/** A larger file is read a piece at a time, so that Pi's thread does not stand still. */
const SMALL_BYTES = 2 ** 18;
const MAX_LISTED = 1000;
/** A file written twice within one tick of the clock can keep its times. */
const TICK_MS = 50;
const EXECUTABLE = " x";

const isExecutable = ({ mode }: Stats) => (mode & 0o100) !== 0;

async function digestOf(path: string, { size }: Stats, hash: Hash): Promise<string> {
  try {
    if (size > SMALL_BYTES) await pipeline(createReadStream(path), hash);
    // Some of the system's files have no size, and never end.
    else if (size > 0) hash.update(readFileSync(path));
    return hash.digest("hex");
  } catch {
    return "unreadable";
  }
}

/** `null` where there is no file. */
export async function hashOf(path: string, stats: Stats | undefined): Promise<string | null> {
  if (!stats?.isFile())
    return stats?.isSymbolicLink() ? `link:${attempted(() => readlinkSync(path))}` : stats ? "other" : null;
  return (await digestOf(path, stats, createHash("sha256"))) + (isExecutable(stats) ? EXECUTABLE : "");
}

/** As manifests of version 1 have it. */
export const withoutMode = (hash: string | null) => hash?.replace(/(?<=^\w{64}) x$/, "") ?? null;

/** Stands in for the hash of a file that is too dear to read. */
export const outlineOf = ({ size, mtimeMs }: Stats) => `size:${size} at:${Math.floor(mtimeMs)}`;

/** While this stays the same, so does the file. One that has only just changed has none. */
export function stampOf(stats: Stats | undefined): string | undefined {
  return stats && Date.now() - stats.ctimeMs > TICK_MS ? `${stats.ino} ${stats.size} ${stats.ctimeMs}` : undefined;
}

/** Whether a file is the one that a commit has. */
export async function matchesBlob(path: string, blob: Blob): Promise<boolean> {
  const stats = statOf(path);
  if (!stats || stats.isDirectory() || !blob) return !blob && (!stats || stats.isDirectory());
  const hash = createHash(blob.length > 64 ? "sha256" : "sha1").update(`blob ${stats.size}\0`);
  if (stats.isSymbolicLink()) return blob === `120000 ${hash.update(readlinkSync(path)).digest("hex")}`;
  return stats.isFile() && blob === `100${isExecutable(stats) ? 755 : 644} ${await digestOf(path, stats, hash)}`;
}

/** For a folder that git does not see into: the names, sizes and times of its first files, nearest first. */
export function listingOf(dir: string, leaveOut: (path: string, stats?: Stats) => boolean): string {
  const [folders, lines] = [[dir], [] as string[]];
  for (const folder of folders) {
    const names = namesInFolder(folder).sort();
    for (const path of names.slice(0, MAX_LISTED - lines.length).map((name) => join(folder, name))) {
      const stats = statOf(path);
      if (!stats || leaveOut(path, stats)) continue;
      if (stats.isDirectory()) folders.push(path);
      lines.push(`${path.slice(dir.length)} ${stats.isDirectory() ? "" : outlineOf(stats)}`);
    }
    if (lines.length >= MAX_LISTED) break;
  }
  return `folder:${sha256(lines.join("\n"))}`;
}
