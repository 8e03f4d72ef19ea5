// A mark for each run at work, so that Pi can tell at its start whether there is any without loading the store.
import { join } from "node:path";
import { createOnce, removeFile } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { namesInFolder, STATE_DIR } from "../../common/files.js";
import type { RunFolder } from "./layout.js";

const PREFIX = "live-";
const marksDir = (projectRoot: string) => join(projectRoot, STATE_DIR, "workflow-state");

/** Call it once the run has its lease, which makes the folder. Returns the function that takes the mark away. */
export function markLive({ base, runId }: RunFolder): () => void {
  attempted(() => createOnce(join(marksDir(base), PREFIX + runId), ""));
  return () => unmarkLive(base, runId);
}

export function unmarkLive(projectRoot: string, runId: string): void {
  attempted(() => removeFile(join(marksDir(projectRoot), PREFIX + runId)));
}

export function markedLive(projectRoot: string): string[] {
  const names = namesInFolder(marksDir(projectRoot));
  return names.filter((name) => name.startsWith(PREFIX)).map((name) => name.slice(PREFIX.length));
}
