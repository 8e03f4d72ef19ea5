// `git clean -ffdx` removes all of `.locus-pi`. So a family with work left has hard links to its files in git's own folder,
// laid out as they are in `.locus-pi`, and whoever next looks for a run puts them back.
import { randomUUID } from "node:crypto";
import fs, { existsSync, mkdirSync, readdirSync, renameSync, rmdirSync, rmSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { createOnce, makeFolder } from "../../common/disk.js";
import { attempted, codeOf } from "../../common/errors.js";
import { namesInFolder, STATE_DIR, statOf } from "../../common/files.js";
import { gitDirOf } from "../../common/git-status.js";
import { isRunningIn } from "../../common/processes.js";
import { EVIDENCE_FOLDERS, IDS, MEMBERS, RunFolder, runsDir, stateFolder } from "./layout.js";
import { shield, unshield } from "./shield.js";

const KEPT = "pi-workflow-host";
/** In `runs/`. While it is there, nothing has to be put back. */
const INTACT = ".kept";
/** Among a family's links: it has been put back, and its calls' files are yet to be made again. */
const UNMADE = "unmade";

const CLEAN_WAIT = { pollMs: 5, mostMs: 300, everyMs: 10_000 };

const intactPath = (projectRoot: string) => join(runsDir(projectRoot), INTACT);
/** Git moves to the top of the checkout, wherever it was started. */
const isCleaning = (projectRoot: string) => isRunningIn(projectRoot, /^(\S*\/)?git( -[cC] \S+| --\S+)* clean\b/);

function keptDir(projectRoot: string): string | undefined {
  const gitDir = gitDirOf(projectRoot);
  return gitDir && join(gitDir, KEPT);
}

/** Gives `to` the file of `from` in one step. Where the two are on different disks, it throws or makes a copy. */
function link(from: string, to: string, orCopy: boolean): void {
  const draft = existsSync(to) ? `${to}.${randomUUID()}.tmp` : to;
  try {
    fs.linkSync(from, draft);
    if (draft === to) return;
    renameSync(draft, to);
    // A rename does nothing where both names are of one file.
    rmSync(draft, { force: true });
  } catch (error) {
    if (codeOf(error) === "EEXIST") return;
    if (!orCopy || codeOf(error) === "ENOENT") throw error;
    const copy = `${to}.${randomUUID()}.tmp`;
    fs.copyFileSync(from, copy);
    const { atime, mtime } = fs.statSync(from);
    fs.utimesSync(copy, atime, mtime);
    renameSync(copy, to);
  }
}

/** False if nothing was missing. */
function putBackTree(from: string, to: string): boolean {
  let missing = false;
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [kept, path] = [join(from, entry.name), join(to, entry.name)];
    if (entry.name === UNMADE || entry.name.endsWith(".tmp")) continue;
    if (entry.isDirectory()) {
      missing = putBackTree(kept, makeFolder(to, entry.name)) || missing;
      continue;
    }
    const there = statOf(path);
    // A log only grows, so a shorter one is an older copy.
    const isOlder = there?.isFile() && entry.name.endsWith(".ndjson") && there.size < (statOf(kept)?.size ?? 0);
    if (there && !isOlder) continue;
    attempted(() => link(kept, path, true));
    missing = true;
  }
  return missing;
}

/** The links of one family. */
export class Kept {
  private readonly state: string;

  private constructor(
    private readonly projectRoot: string,
    readonly familyId: string,
    private readonly dir: string,
  ) {
    this.state = join(projectRoot, STATE_DIR);
  }

  /** Absent in a project without git. */
  static of({ projectRoot, familyId }: RunFolder): Kept | undefined {
    const dir = keptDir(projectRoot);
    return dir === undefined ? undefined : new Kept(projectRoot, familyId, join(dir, familyId));
  }

  static all(projectRoot: string): Kept[] {
    const dir = keptDir(projectRoot);
    const ids = dir === undefined ? [] : namesInFolder(dir).filter((name) => !name.startsWith("."));
    return ids.map((id) => new Kept(projectRoot, id, join(dir ?? "", id)));
  }

  /** `path` is in `.locus-pi`, as it is for the methods below. */
  has(path: string): boolean {
    return existsSync(this.placeOf(path));
  }

  addFolder(path: string): void {
    mkdirSync(this.placeOf(path), { recursive: true, mode: 0o700 });
  }

  /** A copy stands in for a link only where the file will not grow. */
  add(path: string, orCopy: boolean, from = path): void {
    const [file, kept] = [statOf(from), statOf(this.placeOf(path))];
    if (!file?.isFile() || (kept?.ino === file.ino && kept.dev === file.dev)) return;
    if (!kept) this.addFolder(dirname(path));
    link(from, this.placeOf(path), orCopy);
  }

  remove(path: string): void {
    rmSync(this.placeOf(path), { recursive: true, force: true });
  }

  putBack(): void {
    for (const name of EVIDENCE_FOLDERS) stateFolder(this.projectRoot, name);
    if (putBackTree(this.dir, this.state)) fs.writeFileSync(join(this.dir, UNMADE), "");
  }

  get lacksCallFiles(): boolean {
    return existsSync(join(this.dir, UNMADE));
  }

  madeCallFiles(): void {
    rmSync(join(this.dir, UNMADE), { force: true });
  }

  /** The folders of the runs that have links, whether or not they are in their place. */
  runs(): RunFolder[] {
    const { projectRoot, familyId } = this;
    const first = new RunFolder(projectRoot, familyId);
    const places = Object.values(MEMBERS).flatMap((members) =>
      namesInFolder(this.placeOf(join(first.dir, members))).map((id) => `${familyId}/${members}/${id}`),
    );
    return [first, ...places.map((place) => new RunFolder(projectRoot, place))];
  }

  /** The family's evidence is left to its fate. With the last one, git may do as it likes with `.locus-pi`. */
  release(): void {
    const all = dirname(this.dir);
    // In one step, so that half a family is never put back.
    if (existsSync(this.dir)) renameSync(this.dir, join(all, `.${basename(this.dir)}-${randomUUID()}`));
    for (const name of namesInFolder(all).filter((each) => each.startsWith(".")))
      attempted(() => rmSync(join(all, name), { recursive: true, force: true }));
    if (!attempted(() => rmdirSync(all) ?? true)) return;
    rmSync(intactPath(this.projectRoot), { force: true });
    unshield(this.projectRoot);
  }

  private placeOf(path: string): string {
    return join(this.dir, relative(this.state, path));
  }
}

let waitedAt = Number.NEGATIVE_INFINITY;

/** For a write that cannot be put off. It holds up the thread, so a long `git clean` is waited for only once. */
export function letCleanFinish(projectRoot: string): void {
  if (performance.now() - waitedAt < CLEAN_WAIT.everyMs) return;
  const deadline = performance.now() + CLEAN_WAIT.mostMs;
  while (isCleaning(projectRoot)) {
    if (performance.now() > deadline) {
      waitedAt = deadline;
      return;
    }
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, CLEAN_WAIT.pollMs);
  }
}

export const isIntact = (projectRoot: string) => existsSync(intactPath(projectRoot));

/** Says that every kept family is in its place. */
export function markIntact(projectRoot: string): void {
  attempted(() => shield(projectRoot, gitDirOf(projectRoot) ?? ""));
  createOnce(intactPath(projectRoot), "");
}

/**
 * Puts back what git has removed. Reading must work on a disk that cannot be written, so it never throws. A `git clean`
 * that is at work fails on what appears behind it, so that is left to finish unless the need is `urgent`.
 */
export function putBack(projectRoot: string, urgent = false): void {
  if (isIntact(projectRoot)) return;
  const families = Kept.all(projectRoot);
  if (families.length === 0) return;
  const cleaning = existsSync(join(projectRoot, STATE_DIR)) && isCleaning(projectRoot);
  if (cleaning && !urgent) return;
  const whole = families.filter((kept) => attempted(() => kept.putBack() ?? true)).length === families.length;
  if (whole && !cleaning) attempted(() => markIntact(projectRoot));
}

/** Git removes all runs. So a run's folder that is gone while the rest is there was deleted by a person, and stays gone. */
export function forgetDeleted(projectRoot: string): void {
  if (!isIntact(projectRoot)) return;
  const idOf = ({ runId }: RunFolder) => join(runsDir(projectRoot), IDS, runId);
  for (const kept of Kept.all(projectRoot)) {
    const gone = kept.runs().filter(({ dir }) => !existsSync(dir));
    // The mark is looked for again, as a `git clean` may have ended just now.
    if (gone.length === 0 || isCleaning(projectRoot) || !isIntact(projectRoot)) continue;
    attempted(() => {
      if (gone[0]?.runId === kept.familyId) return kept.release();
      for (const path of gone.flatMap((run) => [run.dir, idOf(run)])) kept.remove(path);
    });
  }
}
