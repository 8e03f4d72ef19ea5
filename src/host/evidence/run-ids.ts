// The ids of a project's runs. Reading its folders takes time that grows with the history, so a scan is remembered.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { STATE_DIR } from "../../common/files.js";
import { appendFile } from "./disk/disk.js";

/** One file per run id, holding the run's folder. Creating it claims the id, with no lock to go stale. */
export const IDS = ".ids";
/** A line for each claim: its id, and the folders' stamps before and after it. Without it, readers scan again. */
const LOG = ".log";
/** A folder's time of change is coarse, so a scan made this soon after it may have missed a change at the same time. */
const SETTLED_MS = 50;

export interface Scan {
  runs: string;
  stamp: string | undefined;
  logBytes: number;
  /** Newest first, and a new list whenever it changes. */
  ids: readonly string[];
  /** The places of runs that another host wrote, or that were copied here. */
  unclaimed: Map<string, string>;
}

const changedAt = (runs: string) =>
  [runs, join(runs, IDS)].map((dir) => statSync(dir, { throwIfNoEntry: false })?.ctimeMs ?? 0);

/** Returns the function to call once the run's folder exists. */
export function beginClaim(runs: string, id: string): () => void {
  const before = changedAt(runs).join();
  return () => {
    try {
      appendFile(join(runs, IDS, LOG), `${id} ${before} ${changedAt(runs).join()}\n`);
    } catch {
      // It only saves time.
    }
  };
}

/** Adds the claims made since a scan. They explain all that has changed only if each began where the last ended. */
function catchUp(scan: Scan, logBytes: number): void {
  const lines = readFileSync(join(scan.runs, IDS, LOG))
    .toString("utf8", scan.logBytes, logBytes)
    .trim()
    .split("\n");
  const ids = [...scan.ids];
  for (const [id = "", before, after] of lines.map((line) => line.split(" "))) {
    const at = ids.findIndex((other) => other <= id);
    if (ids[at] !== id) ids.splice(at < 0 ? ids.length : at, 0, id);
    scan.stamp = before === scan.stamp ? after : undefined;
  }
  Object.assign(scan, { ids, logBytes });
}

let last: Scan | undefined;

/** The same object for as long as nothing but launches has changed the folders. */
export function scanRuns(projectRoot: string): Scan {
  const runs = join(projectRoot, STATE_DIR, "runs");
  const log = join(runs, IDS, LOG);
  const logBytes = existsSync(log) ? statSync(log).size : 0;
  const changed = changedAt(runs);
  if (last?.runs === runs && last.stamp && logBytes > last.logBytes) catchUp(last, logBytes);
  if (last?.runs === runs && last.stamp === changed.join() && logBytes === last.logBytes) return last;
  const stamp = Date.now() - Math.max(...changed) > SETTLED_MS ? changed.join() : undefined;
  const list = (dir: string) =>
    (existsSync(join(runs, dir, sep)) ? readdirSync(join(runs, dir)) : []).filter((name) => !name.startsWith("."));
  const claimed = new Set(list(IDS));
  const unclaimed = new Map<string, string>();
  for (const group of list(".").filter((id) => !claimed.has(id))) {
    unclaimed.set(group, group);
    for (const kind of ["attempts", "children"])
      for (const id of list(`${group}/${kind}`)) if (!claimed.has(id)) unclaimed.set(id, `${group}/${kind}/${id}`);
  }
  last = { runs, stamp, logBytes, ids: [...claimed, ...unclaimed.keys()].sort().reverse(), unclaimed };
  return last;
}
