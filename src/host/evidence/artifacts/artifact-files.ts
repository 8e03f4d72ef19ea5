// Puts artifacts' bytes on disk. It runs on Pi's thread, or as the entry of the writer's.
import { mkdirSync, rmdirSync, rmSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, messageOf } from "../../../common/errors.js";
import { ifPresent } from "../../../common/files.js";
import { assertReal, createFile, createInCheckedFolder, makeInCheckedFolder } from "../disk/disk.js";

export interface NewFile {
  /** The run's `artifacts/`. */
  dir: string;
  relativePath: string;
  content: string | Uint8Array;
  sequence?: number;
}

/** Folders are checked once per turn of the event loop: looking for links costs as much as writing a file. */
const checked = new Set<string>();

export function writeArtifact({ dir, relativePath, content, sequence }: NewFile): void {
  const [kindFolder = "", callFolder, inner] = relativePath.split("/");
  const parent = `${dir}/${kindFolder}`;
  if (!checked.has(parent)) {
    if (checked.size === 0) process.nextTick(() => checked.clear());
    if (!checked.has(dir)) checked.add(assertReal(dir));
    checked.add(makeInCheckedFolder(dir, kindFolder));
  }
  // A plain `mkdir` fails on anything that is already there, a link included, so it needs no check of its own.
  if (inner && (sequence ?? 1) === 1) mkdirSync(`${parent}/${callFolder}`, 0o700);
  (sequence ? createFile : createInCheckedFolder)(`${dir}/${relativePath}`, content);
}

export type Problem = { message: string; code: string | undefined } | undefined;

/** Gives each set's problem as plain fields: an error loses its code on the way between threads. */
export default function writeSets(sets: NewFile[][], write = writeArtifact): Problem[] {
  return sets.map((files) => {
    try {
      for (const file of files) write(file);
      return undefined;
    } catch (error) {
      return { message: messageOf(error), code: codeOf(error) };
    }
  });
}

/** For sets of which a thread that died may have written any part. */
export function writeAgain(sets: NewFile[][]): Problem[] {
  return writeSets(sets, (file) => {
    const path = `${file.dir}/${file.relativePath}`;
    ifPresent(() => rmSync(assertReal(path)));
    const madeItsFolder = file.relativePath.split("/").length > 2 && (file.sequence ?? 1) === 1;
    if (madeItsFolder) ifPresent(() => rmdirSync(assertReal(dirname(path))));
    writeArtifact(file);
  });
}
