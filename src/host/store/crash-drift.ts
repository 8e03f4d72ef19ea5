// After a crash the manifest is behind. File times tell the run's own last work from what was done since.
import { dirname, join, resolve } from "node:path";
import { yieldIfDue } from "../../common/async.js";
import { ancestors, namesInFolder, STATE_DIR, statOf } from "../../common/files.js";
import { gitDirOf } from "../../common/git-status.js";
import type { Checkout, Look } from "./checkout.js";
import type { Difference } from "./differences.js";
import { pathOf, type RunFolder } from "./layout.js";
import { type PastStep, Reach } from "./reach.js";

const FILES_PER_TURN = 256;

interface StepsAtCrash {
  ended: PastStep[];
  /** Those that ended after the manifest's last look. */
  late: PastStep[];
  inFlight: PastStep[];
  /** Those in flight that the resume goes on in. */
  goingOn: PastStep[];
}

export class Crash {
  /** The run's last sign of life, by the file system's clock. */
  private readonly diedAt: number;
  private readonly writes: Record<keyof StepsAtCrash, Reach>;

  constructor(
    folder: RunFolder,
    private readonly checkout: Checkout,
    private readonly steps: StepsAtCrash,
  ) {
    const signs = (["record", "journal", "sessions", "owner"] as const).map((part) => statOf(pathOf(folder, part)));
    this.diedAt = Math.max(...signs.map((stats) => stats?.mtimeMs ?? 0));
    const of = (which: keyof StepsAtCrash) => new Reach(checkout, steps[which], "writes");
    this.writes = { ended: of("ended"), late: of("late"), inFlight: of("inFlight"), goingOn: of("goingOn") };
  }

  /** One of the last steps to end did it, so it is how the run left things. */
  isOwnWork(difference: Difference): boolean {
    return this.writes.late.has(difference) && this.cameBefore(difference);
  }

  /** A step in flight may have done it, and no finished work is lost by it. */
  isUnfinishedWork(difference: Difference): boolean {
    const { inFlight, ended } = this.writes;
    return inFlight.has(difference) && (!difference.undoes || (!ended.has(difference) && this.cameBefore(difference)));
  }

  /** What was touched after the crash where work may have been that the manifest lacks, although it now looks as it did. */
  async hidden({ snapshot, statuses }: Look, found: Difference[]): Promise<Difference[]> {
    const { checkout, writes, steps } = this;
    const { root } = checkout;
    const everywhere = writes.late.isAll || writes.goingOn.isAll;
    const tracked = everywhere ? [...statuses].flatMap(([dir, each]) => each.tracked().map((f) => dir + f)) : [];
    const seen = new Set([...tracked, ...[...snapshot.files, ...snapshot.named].map(([name]) => name)]);
    const named = new Reach(checkout, [...steps.late, ...steps.goingOn], "reads").names;
    const told = new Set(found.map(({ name }) => name));
    const hidden: Difference[] = [];
    for (const [n, name] of [...new Set([...(everywhere ? seen : []), ...named])].entries()) {
      if (n % FILES_PER_TURN === 0) await yieldIfDue();
      const stats = statOf(resolve(root, name));
      if (told.has(name) || stats?.isDirectory() || checkout.isExempt(name, stats, named.has(name))) continue;
      const how = stats ? "changed" : "deleted";
      const wasWritten = [writes.late, writes.goingOn].some((reach) => reach.names.has(name) || (stats && reach.isAll));
      if (!wasWritten && (!stats || seen.has(name))) continue;
      if (this.touchedAt(name, "mtimeMs") > this.diedAt) hidden.push({ name, how, undoes: !stats || seen.has(name) });
    }
    if (!writes.late.isAll) return hidden;
    const files = [...seen].flatMap((name) => (name.startsWith("/") ? [] : dirname(name)));
    const folders = new Set([checkout.workspace, ...new Set(files)].flatMap(ancestors));
    const isOurs = (name: string) => [name, dirname(name)].includes(STATE_DIR);
    const emptied = [...folders].filter((name) => !isOurs(name) && this.lostFiles(join(root, name)));
    if (!statOf(join(root, checkout.workspace))) emptied.push(checkout.workspace);
    const toldOf = new Set(found.flatMap(({ name, how }) => (how === "deleted" ? ancestors(name) : [])));
    for (const name of emptied)
      if (!toldOf.has(name)) hidden.push({ name: `${name}/`, how: "lost files", undoes: true });
    return hidden;
  }

  /** The folder has changed since the crash, and nothing in it is new enough to say why. */
  private lostFiles(dir: string): boolean {
    const isLater = (path: string) => (statOf(path)?.mtimeMs ?? 0) > this.diedAt;
    if (!isLater(dir)) return false;
    const names = namesInFolder(dir).filter((name) => ![".git", STATE_DIR].includes(name));
    return !names.some((name) => isLater(join(dir, name)));
  }

  private cameBefore({ name, how }: Difference): boolean {
    if (how !== "moved") return this.touchedAt(name, "ctimeMs") <= this.diedAt;
    const moves = statOf(join(gitDirOf(join(this.checkout.root, name)) ?? "", "logs", "HEAD"));
    return moves !== undefined && moves.ctimeMs <= this.diedAt;
  }

  /** A deletion has only the time of the folder that is left. */
  private touchedAt(name: string, time: "mtimeMs" | "ctimeMs"): number {
    for (const path of ancestors(resolve(this.checkout.root, name))) {
      const stats = statOf(path);
      if (stats) return stats[time];
    }
    return 0;
  }
}
