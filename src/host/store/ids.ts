// The ids of a project's runs: claiming one, and finding its folder. Reading the folders takes time that grows with the
// history, so one index remembers them.
import { randomBytes } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join, sep } from "node:path";
import { appendFile, createOnce, makeFolder } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { idSchema } from "../../model/handoff.js";
import type { RunSummary } from "../../model/result.js";
import { forgetDeleted, putBack } from "./kept.js";
import { IDS, MEMBERS, type Members, makePart, pathOf, RunFolder, runsDir, stateFolder } from "./layout.js";

/** A line for each claim: its id, and the folders' stamps before and after it. Without it, readers scan again. */
const LOG = ".log";
/** A folder's time of change is coarse, so a scan made this soon after it may have missed a change at the same time. */
const SETTLED_MS = 50;
const PLACE = /^\w[\w.-]*(\/(attempts|children)\/\w[\w.-]*)?$/;

export interface Index {
  runs: string;
  stamp: string | undefined;
  logBytes: number;
  /** Newest first, and a new list whenever it changes. It may include runs that have been removed. */
  ids: readonly string[];
  /** The places of runs that another host wrote, or that were copied here. */
  unclaimed: Map<string, string>;
  /** What lists have read so far. The summary of a run that has ended never changes. */
  folders: Map<string, RunFolder>;
  ended: Map<string, RunSummary>;
}

const changedAt = (runs: string) =>
  [runs, join(runs, IDS)].map((dir) => statSync(dir, { throwIfNoEntry: false })?.ctimeMs ?? 0);

/** Adds the claims made since a scan. They explain all that has changed only if each began where the last ended. */
function catchUp(index: Index, logBytes: number): void {
  const lines = readFileSync(join(index.runs, IDS, LOG))
    .toString("utf8", index.logBytes, logBytes)
    .trim()
    .split("\n");
  const ids = [...index.ids];
  for (const [id = "", before, after] of lines.map((line) => line.split(" "))) {
    const at = ids.findIndex((other) => other <= id);
    if (ids[at] !== id) ids.splice(at < 0 ? ids.length : at, 0, id);
    index.stamp = before === index.stamp ? after : undefined;
  }
  Object.assign(index, { ids, logBytes });
}

let last: Index | undefined;

/** The same object for as long as nothing but launches has changed the folders. */
export function indexOfRuns(projectRoot: string): Index {
  const runs = runsDir(projectRoot);
  putBack(projectRoot);
  const logBytes = statSync(join(runs, IDS, LOG), { throwIfNoEntry: false })?.size ?? 0;
  const changed = changedAt(runs);
  if (last?.runs === runs && last.stamp && logBytes > last.logBytes) catchUp(last, logBytes);
  if (last?.runs === runs && last.stamp === changed.join() && logBytes === last.logBytes) return last;
  forgetDeleted(projectRoot);
  const stamp = Date.now() - Math.max(...changed) > SETTLED_MS ? changed.join() : undefined;
  const list = (dir: string) =>
    (existsSync(join(runs, dir, sep)) ? readdirSync(join(runs, dir)) : []).filter((name) => !name.startsWith("."));
  const claimed = new Set(list(IDS));
  const unclaimed = new Map<string, string>();
  for (const family of list(".").filter((id) => !claimed.has(id))) {
    unclaimed.set(family, family);
    for (const dir of Object.values(MEMBERS).map((members) => `${family}/${members}`))
      for (const id of list(dir)) if (!claimed.has(id)) unclaimed.set(id, `${dir}/${id}`);
  }
  const ids = [...claimed, ...unclaimed.keys()].sort().reverse();
  const ended = last?.runs === runs ? last.ended : new Map();
  last = { runs, stamp, logBytes, ids, unclaimed, folders: new Map(), ended };
  return last;
}

export function findFolder(projectRoot: string, runId: string): RunFolder | undefined {
  if (!idSchema.safeParse(runId).success) return undefined;
  const runs = runsDir(projectRoot);
  putBack(projectRoot);
  const claimed = ifPresent(() => readFileSync(join(runs, IDS, runId), "utf8"));
  const place =
    claimed ?? (existsSync(join(runs, runId)) ? runId : (indexOfRuns(projectRoot).unclaimed.get(runId) ?? runId));
  const folder = new RunFolder(projectRoot, place);
  return PLACE.test(place) && folder.runId === runId && existsSync(pathOf(folder, "runtime")) ? folder : undefined;
}

function mintId(): string {
  const stamp = new Date().toISOString().replace(/[-:]/g, "").slice(0, 15).replace("T", "-");
  return `${stamp}-${randomBytes(2).toString("hex")}`;
}

/** Makes the folder of a new run: a first launch, or one more member of a family. */
export function claimFolder(projectRoot: string, base: string, within?: [familyId: string, as: Members]): RunFolder {
  // First, so that a run that git has removed still holds its lease.
  putBack(base, true);
  if (within?.[1] !== "subworkflows") forgetDeleted(base);
  const runs = stateFolder(base, "runs");
  const ids = makeFolder(runs, IDS);
  for (;;) {
    const id = mintId();
    const before = changedAt(runs).join();
    const place = within ? `${within[0]}/${MEMBERS[within[1]]}/${id}` : id;
    if (existsSync(join(runs, place)) || !createOnce(join(ids, id), place)) continue;
    place.split("/").reduce((parent, name) => makeFolder(parent, name), runs);
    const folder = new RunFolder(projectRoot, place, base);
    makePart(folder, "runtime");
    makePart(folder, "outputs");
    // The log only saves time.
    attempted(() => appendFile(join(ids, LOG), `${id} ${before} ${changedAt(runs).join()}\n`));
    return folder;
  }
}
