// A tree that steps share. Their snapshots form a chain, which a resume follows for as long as it reuses them; the folder
// catches up only when a fresh step needs it.
import { attempted, messageOf } from "../../common/errors.js";
import { hasProcessIn } from "../../common/processes.js";
import { pick } from "../../common/text.js";
import type { Effects } from "../../model/effects.js";
import { leftAlone, type Worktree } from "../../model/worktree.js";
import type { Branches, Holding, Landed, Landing } from "./land.js";
import { hasOnlyStaged, unresolved } from "./merge.js";
import { patchOf } from "./patch.js";
import { addToNote, readNote } from "./place.js";
import { assertNoneSweptIn } from "./provide.js";
import { keep } from "./strays.js";
import type { Taken } from "./take.js";
import { Tree } from "./tree.js";

/** What a tree needs to know of a step. */
interface Visitor {
  request: string;
  effects?: Effects;
}

const wrote = ({ effects }: Visitor) => effects?.writes !== undefined;

/** Two states of a tree are the same if these are. */
const stateOf = (snapshot: string | undefined, copy: string | undefined) => [snapshot, copy].filter(Boolean).join("+");

export class SharedTree extends Tree {
  protected override readonly copiesIgnored = true;
  /** The folder holds its snapshot, and whatever steps have done there since. */
  private current = false;
  /** The snapshot in the last answer. */
  private recorded = this.facts.snapshot;
  /** The ignored files that go with it. */
  private recordedIgnored = pick(this.facts, "copy", "ignored");
  /** The steps that have an attempt open. */
  private readonly visitors = new Set<Visitor>();
  /** Those that have started, each with whether it tells its effects as it goes. */
  private readonly atWork = new Map<Visitor, boolean>();
  /** The requests of the steps that have written during the present stint: since it was last left alone. */
  private writers = new Set<string>();
  private readonly reused = new Set<string>();
  /** The children that are to go on in it, each with the tree as it left it, if that was recorded. */
  private readonly returning = new Map<Visitor, Worktree | undefined>();
  /** Those for which the folder was kept. */
  private awaited = new Set<Visitor>();
  private childWrote = false;
  private readonly standing = new Set([this.facts.merged]);

  override async make(): Promise<void> {
    await super.make();
    this.current = this.facts.snapshot === this.facts.baseCommit;
  }

  private record(): void {
    this.recorded = this.facts.snapshot;
    this.recordedIgnored = pick(this.facts, "copy", "ignored");
  }

  private get state(): string {
    return stateOf(this.recorded, this.recordedIgnored.copy);
  }

  private isAsFoundBy({ before, copyBefore }: Worktree): boolean {
    return stateOf(before, copyBefore) === this.state;
  }

  /** Takes the folder as it is, with whatever a person has done there. */
  async adopt(): Promise<void> {
    this.current = this.isOnDisk;
    this.childWrote = true;
    if (this.current) await this.save();
    this.record();
  }

  /**
   * Whether a recorded step found the tree as it now is. `isBack` tells of a step that overlapped with it whether that is
   * about to be reused or to go on.
   */
  admits(left: Worktree, isBack: (request: string) => boolean): boolean {
    const { before, beside = [] } = left;
    if (before === undefined || this.recorded === undefined) return true;
    if (!this.isAsFoundBy(left) || (!leftAlone(left) && this.visitors.size > 0)) return false;
    return beside.every((each) => this.accountsFor(each) || isBack(each));
  }

  private accountsFor(request: string): boolean {
    return this.reused.has(request) || [...this.returning.keys()].some((step) => step.request === request);
  }

  /** A step is answered from the record. */
  replay(request: string, left: Worktree, byChild: boolean): void {
    this.reused.add(request);
    this.childWrote ||= byChild;
    // `--keep-answers` reuses a step that changed nothing, whatever it found.
    if (left.before !== undefined && leftAlone(left) && !this.isAsFoundBy(left)) return;
    if (stateOf(left.snapshot, left.copy) !== this.state) this.current = false;
    this.standing.add(left.merged);
    Object.assign(this.facts, pick(left, "head", "changed"));
    for (const field of ["snapshot", "ref", "merged", "conflicted", "copy"] as const) this.facts[field] = left[field];
    for (const field of ["ignored", "unignored"] as const) this.facts[field] = left[field];
    this.record();
  }

  expect(child: Visitor, left: Worktree | undefined): void {
    this.returning.set(child, left);
  }

  /** How the returning children get their work back: by the folder as it is, by a snapshot, or not at all. */
  private wayOn(): Partial<Worktree> | undefined {
    const writers = [...this.returning].filter(([child]) => wrote(child));
    if (writers.length === 0) return undefined;
    if (this.recorded === undefined) return this.isOnDisk ? {} : undefined;
    const { requests = [], snapshots = [] } = (this.isOnDisk && readNote(this.dir).stint) || {};
    const allThere = writers.every(([{ request }]) => requests.includes(request));
    if (allThere && snapshots.includes(this.state) && requests.every((each) => this.accountsFor(each))) return {};
    const left = writers.length === 1 ? writers[0]?.[1] : undefined;
    return left?.snapshot && this.isAsFoundBy(left) && !left.beside ? left : undefined;
  }

  /** Whether a child that was cut short will find its edits. */
  holdsWorkOf(child: Visitor): boolean {
    return !wrote(child) || (this.current ? this.awaited.has(child) : this.wayOn() !== undefined);
  }

  private async catchUp(): Promise<void> {
    if (this.current && this.isOnDisk) return;
    const way = this.wayOn();
    const snapshot = way ? way.snapshot : this.facts.snapshot;
    if (!this.isOnDisk) {
      if (!snapshot) throw new Error(`its folder ${this.dir} is gone, and no snapshot has its work`);
      await this.makeFolder();
    }
    if (snapshot) await this.goBack(snapshot, way ?? this.facts);
    // A tree from before there were snapshots gets its first.
    else if (!way && (await this.save())) this.record();
    this.awaited = new Set(way && this.returning.keys());
    this.current = true;
  }

  /** Resolves once its folder is ready for a fresh step. */
  use(): Promise<void> {
    return this.lock.within(async () => {
      const { recorded, facts } = this;
      await this.catchUp();
      if (!recorded && this.recorded)
        this.warn(
          `The worktree ${facts.id} has no snapshot to go back to, so a step that runs again finds its old edits.`,
        );
      await this.complete();
    });
  }

  /** For a child that was to go on. While others work there, or are to, it has to start on what it left. */
  startAfresh(child: Visitor): Promise<void> {
    return this.lock.within(async () => {
      const alone = [...this.awaited, ...this.atWork.keys()].every((each) => each === child);
      if (!this.awaited.delete(child) || !alone || !this.recorded) return;
      await this.goBack(this.recorded, this.recordedIgnored);
      if (this.atWork.has(child)) this.noteStint(child, false);
    });
  }

  enter(step: Visitor): void {
    this.folders.offers.delete(this.giveUp);
    this.visitors.add(step);
  }

  start(step: Visitor, watched: boolean): void {
    const joins = this.atWork.size > 0 || this.awaited.size > 0;
    if (!joins) this.writers = new Set();
    this.returning.delete(step);
    this.atWork.set(step, watched);
    this.noteStint(step, joins);
  }

  /** After a crash only this tells whose unfinished work the folder holds. */
  private noteStint({ request }: Visitor, joins: boolean): void {
    if (!this.current || !this.recorded) return;
    const { requests = [], snapshots = [] } = (joins && readNote(this.dir).stint) || {};
    const stint = {
      requests: [...new Set([...requests, request])],
      snapshots: [...new Set([...snapshots, this.state])],
    };
    attempted(() => addToNote(this.dir, { stint }));
  }

  /** Ends an attempt, and gives the tree as its answer is to have it. The work of one that is `undone` is put back. */
  leave(step: Visitor, { byChild, undone }: { byChild: boolean; undone: boolean }): Promise<Worktree> {
    return this.lock.within(async () => {
      const { facts, state } = this;
      const found = { before: this.recorded, copyBefore: this.recordedIgnored.copy };
      const started = this.atWork.delete(step);
      this.visitors.delete(step);
      if (!started) return this.returning.has(step) ? this.leftBy(step) : { ...facts, ...found };
      this.awaited.delete(step);
      const others = [...this.atWork].flatMap(([each, watched]) => (wrote(each) || !watched ? each.request : []));
      const beside = [...new Set([...this.writers, ...others, ...[...this.awaited].map(({ request }) => request)])];
      // The folder is put back only when the next attempt starts, and any other open step may have written by then.
      if (undone && beside.length === 0 && this.visitors.size === 0) this.current = false;
      else if (wrote(step)) {
        if (undone)
          this.warn(`A retried step starts on its old edits, since other steps are using the worktree ${facts.id}.`);
        if (this.current) await this.save();
        this.writers.add(step.request);
        this.childWrote ||= byChild;
      }
      this.record();
      if (this.atWork.size > 0) this.noteStint(step, true);
      if (facts.merged && facts.snapshot === facts.merged && this.visitors.size === 0)
        this.folders.offers.add(this.giveUp);
      // Its edits may all be in the snapshot of a step that ended before it.
      const isMixed = beside.length > 0 && (state !== this.state || wrote(step));
      return { ...facts, ...found, beside: isMixed ? beside : undefined };
    });
  }

  /** A child that never got to go on leaves the tree as it had left it before. */
  private leftBy(child: Visitor): Worktree {
    return this.returning.get(child) ?? { ...this.facts, snapshot: undefined };
  }

  private readonly giveUp = () =>
    this.lock.within(async () => {
      if (this.visitors.size > 0 || !this.current || !this.facts.name || (await hasProcessIn(this.dir))) return;
      await this.conclude({ temporary: true, countsIgnored: true });
      this.current = this.isOnDisk;
    });

  private async latest(): Promise<Pick<Taken, "id" | "unignored">> {
    const { snapshot, unignored } = this.facts;
    if (snapshot && !this.isOnDisk) return { id: snapshot, unignored };
    await this.catchUp();
    return this.look();
  }

  /** The patch of what it holds now. It makes no folder for that. */
  async patch(maxBytes: number): Promise<Buffer> {
    const { id, unignored } = await this.lock.within(() => this.latest());
    return patchOf(this.root, this.facts.baseCommit, id, { maxBytes, without: unignored });
  }

  merge(step: Visitor, branches: Branches, asked: Pick<Landing, "into" | "message">): Promise<Landed> {
    return this.lock.within(async () => {
      const { root, facts, refName, standing } = this;
      if ([...this.visitors].some((each) => each !== step))
        throw new Error("another step is at work in this worktree. Await it first");
      // Only a folder's note says what the tree was provided with.
      if (![facts.baseCommit, facts.merged].includes(facts.snapshot)) await this.catchUp();
      const { id: snapshot } = await this.latest();
      await this.hold(snapshot);
      const conflicts = facts.conflicted ? await unresolved(root, facts.conflicted, snapshot) : [];
      if (conflicts.length > 0) return { snapshot, conflicts };
      if (this.isOnDisk) await assertNoneSweptIn(this.dir, facts.baseCommit, snapshot, asked.into);
      const landed = await branches.land({ ...asked, refName, snapshot, base: facts.baseCommit, standing });
      if (await hasOnlyStaged(root, snapshot)) await keep(root, refName, snapshot);
      await this.hold(landed.snapshot);
      const merged = landed.commit && landed.snapshot;
      standing.add(merged);
      Object.assign(facts, { merged, changed: !merged, conflicted: merged ? undefined : landed.snapshot });
      this.current = false;
      if (!this.isOnDisk) return landed;
      await this.moveTo(landed.snapshot, await this.look(), snapshot);
      addToNote(this.dir, { merged });
      this.current = true;
      return landed;
    });
  }

  /** The tree as its last merge that stands left it. */
  private get lastMerged(): Holding {
    const { refName, standing } = this;
    const base = this.facts.baseCommit;
    return { refName, base, standing, snapshot: [...standing].findLast(Boolean) ?? base };
  }

  /** Takes off a branch what the merges that a resume has undone put there. Gives the paths where that conflicts. */
  withdraw(branches: Branches, asked: Pick<Landing, "into" | "message">): Promise<string[]> {
    return branches.withdraw({ ...asked, ...this.lastMerged });
  }

  async warnOfUndone(branches: Branches): Promise<void> {
    const fix = "Revert it there, or have the script call merge() with withdraw: true.";
    for (const into of await branches.withUndone(this.lastMerged))
      this.warn(`The branch ${into} still has a merge of ${this.facts.id} that this resume has undone. ${fix}`);
  }

  /** At its script's end. Unless that has finished or is `asking`, a resume may still want the folder as it is. */
  close(finished: boolean, asking: boolean): Promise<void> {
    this.folders.offers.delete(this.giveUp);
    return this.lock.within(async () => {
      const { facts } = this;
      if (!this.isOnDisk && facts.snapshot) return void Object.assign(facts, { removed: true });
      if (finished || asking)
        await this.catchUp().catch((error) => this.warn(`${facts.id} was not put back: ${messageOf(error)}`));
      // What commands alone have left there is caches and builds. An older tree's steps have only its folder to show.
      await this.conclude({ temporary: facts.name !== undefined, countsIgnored: this.childWrote || !finished });
    });
  }
}
