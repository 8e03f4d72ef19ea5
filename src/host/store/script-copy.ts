// A run's read-only copy of its script. One file is kept under its own hash. Several are kept in a folder, beside a list of
// their hashes, and the hash of that list is the script's.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { assertReal, createFile, makeFolder } from "../../common/disk.js";
import { ifPresent, isInside, sha256 } from "../../common/files.js";
import { moduleFile } from "../../protocol/worker.js";
import { makePart, type RunFolder } from "./layout.js";

const READ_ONLY = 0o444;

export interface ScriptToCopy {
  sha256: string;
  /** What `sha256` is the hash of, if there are several files. */
  list?: string;
  files: { name: string; bytes: Uint8Array }[];
}

interface ScriptCopy {
  /** The one file, or the folder of several. */
  path: string;
  /** The entry is first. Absent if any of them has changed. */
  files?: { path: string; bytes: Buffer }[];
}

export function saveCopy(folder: RunFolder, { sha256: digest, list, files }: ScriptToCopy): void {
  if (list) createFile(folder.snapshotPath(digest, ".json"), list, READ_ONLY);
  for (const { name, bytes } of files) {
    const parts = [`script-${digest}`, ...name.split("/")];
    const file = parts.pop() ?? "";
    const path = list
      ? join(
          parts.reduce((dir, part) => makeFolder(dir, part), makePart(folder, "runtime")),
          file,
        )
      : folder.snapshotPath(digest, name.endsWith(".ts") ? ".workflow.ts" : undefined);
    createFile(path, bytes, READ_ONLY);
  }
}

/** Node can import a script's modules only from files. Gives the entry's address. */
export function saveRunnable(folder: RunFolder, files: { code: string }[]): string {
  const dir = makePart(folder, "runnable");
  for (const [n, { code }] of files.entries()) createFile(join(dir, moduleFile(n)), code, READ_ONLY);
  return pathToFileURL(join(dir, moduleFile(0))).href;
}

/** The one file, or the folder of several. */
export function copyPath(folder: RunFolder, digest: string): string {
  const others = (["", ".workflow.ts"] as const).map((ending) => folder.snapshotPath(digest, ending));
  return others.find((path) => existsSync(path)) ?? folder.snapshotPath(digest);
}

/** `undefined` if the run has no copy. */
export function readCopy(folder: RunFolder, digest: string): ScriptCopy | undefined {
  const read = (path: string) => ifPresent(() => readFileSync(assertReal(path)));
  const path = copyPath(folder, digest);
  const isSet = path === folder.snapshotPath(digest, "");
  const hashed = read(isSet ? folder.snapshotPath(digest, ".json") : path);
  if (!hashed) return undefined;
  if (sha256(hashed) !== digest) return { path };
  if (!isSet) return { path, files: [{ path, bytes: hashed }] };
  const listed: { name: string; sha256: string }[] = JSON.parse(hashed.toString());
  const files = listed.flatMap((each) => {
    const file = join(path, each.name);
    const bytes = isInside(path, file) ? read(file) : undefined;
    return bytes && sha256(bytes) === each.sha256 ? [{ path: file, bytes }] : [];
  });
  return files.length === listed.length ? { path, files } : { path };
}
