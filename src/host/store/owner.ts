// Whether a stored run has ended, is running or has crashed. `owner.json` exists while a process is working on it.
import { statSync, utimes } from "node:fs";
import { hostname } from "node:os";
import * as z from "zod";
import { createFile, readJson, removeFile } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { allProcesses, idSpaceOf, idsAreOwn, processOf } from "../../common/processes.js";
import { fieldsOf } from "../../common/text.js";
import { statusOf } from "../../model/outcome.js";
import type { RunResult, StoredStatus } from "../../model/result.js";
import { pathOf, type RunFolder } from "./layout.js";

const HEARTBEAT_MS = 5000;
/** Another machine's processes cannot be seen from here, so their silence decides. */
const SILENCE_MS = 60_000;

const ownerSchema = z.object({
  v: z.literal(1),
  pid: z.int().positive(),
  host: z.string(),
  started: z.string().optional(),
  /** Among which processes `pid` means something. Containers can share a host name, and have ids of their own. */
  space: z.string().optional(),
});
type Owner = z.infer<typeof ownerSchema>;

let self: Owner | undefined;

/** Returns the function that gives the run up. */
export function own(folder: RunFolder): () => void {
  const path = pathOf(folder, "owner");
  self ??= {
    v: 1,
    pid: process.pid,
    host: hostname(),
    started: processOf("self")?.started,
    space: idSpaceOf("self"),
  };
  // Made here, so that it is the run's own whoever posts to it first.
  const inbox = folder.isSubworkflow ? [] : [pathOf(folder, "inbox")];
  for (const each of inbox) createFile(each, "");
  createFile(path, JSON.stringify(self));
  const timer = setInterval(() => utimes(path, new Date(), new Date(), () => {}), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(timer);
    // Left behind, they name a process that will end.
    for (const each of [path, ...inbox]) attempted(() => removeFile(each));
  };
}

function isLocal({ host, space }: Owner): boolean {
  return host === hostname() && (space === undefined || space === idSpaceOf("self"));
}

/** The process that is working on a run now, if any is. */
export function liveOwner(folder: RunFolder): Owner | undefined {
  const path = pathOf(folder, "owner");
  try {
    const owner = ownerSchema.parse(readJson(path));
    const { pid, started, space } = owner;
    if (started !== undefined && processOf(pid)?.started === started) return owner;
    if (isLocal(owner) && started !== undefined && idsAreOwn()) return undefined;
    if (Date.now() - statSync(path).mtimeMs < SILENCE_MS) return owner;
    // A container's processes show on its host under other ids, also while they are suspended.
    return space && allProcesses().some((each) => each.started === started && idSpaceOf(each.pid) === space)
      ? owner
      : undefined;
  } catch {
    return undefined;
  }
}

export function whereIs(owner: Owner): string {
  const { pid, host } = owner;
  if (!isLocal(owner)) return `process ${pid} on ${host}${host === hostname() ? ", in another container" : ""}`;
  return pid === process.pid ? "in this process" : `process ${pid}`;
}

export function howToStop(runId: string, owner: Owner): string {
  // To kill this process would end the very session that is asking.
  const killable = isLocal(owner) && owner.pid !== process.pid;
  const kill = killable ? `, or kill ${owner.pid} (after fg, if it is suspended)` : "";
  return `Wait for it, or stop it: pi-workflows stop ${runId}${kill}`;
}

/** Another version or host may have written it, so any field may be missing. A damaged one reads as empty. */
export function readResult(folder: RunFolder): Partial<RunResult> | undefined {
  try {
    const result = ifPresent(() => fieldsOf(readJson(pathOf(folder, "result"))));
    return result && (result.runId === folder.runId ? result : {});
  } catch {
    return {};
  }
}

export function readRun(folder: RunFolder): { status: StoredStatus; result?: Partial<RunResult> } {
  // The owner first: it leaves only after it has written the result.
  const owner = liveOwner(folder);
  const result = readResult(folder);
  if (result) return { status: statusOf(result), result };
  return { status: owner ? "running" : "interrupted" };
}
