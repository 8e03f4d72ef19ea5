// Reads an artifact's file against its entry in the index. Threads load this, so it imports little.
import { lstatSync, readFileSync, type Stats } from "node:fs";
import { readFile } from "node:fs/promises";
import { dirname, join, sep } from "node:path";
import { sha256 } from "../../../common/files.js";
import { assertReal } from "../disk/disk.js";
import type { Artifact } from "./artifacts.js";

const SMALL_BYTES = 65_536;

/** Throws if any part of the path is a link. `checked` holds the folders that are known to be real. */
function realStats(path: string, checked: Set<string>): Stats {
  const parent = dirname(path);
  if (parent !== path && !checked.has(parent)) realStats(parent, checked);
  checked.add(parent);
  const stats = lstatSync(path);
  if (stats.isSymbolicLink()) assertReal(path);
  return stats;
}

export type Indexed = Pick<Artifact, "name" | "relativePath" | "size" | "sha256">;

/** Throws unless the bytes are the ones that were indexed. Reads that share `checked` look at each folder once. */
export async function readIndexed(dir: string, artifact: Indexed, checked = new Set<string>()): Promise<Buffer> {
  const path = join(dir, artifact.relativePath);
  const stats = path.startsWith(dir + sep) ? realStats(path, checked) : undefined;
  // Handing a small read to another thread costs several times the read.
  const read: (path: string) => Buffer | Promise<Buffer> = artifact.size < SMALL_BYTES ? readFileSync : readFile;
  const bytes = stats?.isFile() && stats.size === artifact.size ? await read(path) : undefined;
  if (bytes && sha256(bytes) === artifact.sha256) return bytes;
  throw new Error(`the artifact "${artifact.name}" was changed after it was written`);
}
