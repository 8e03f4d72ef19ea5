// One tree of a run at work: its folder, which may come and go, and the snapshot that it is at.
import { join } from "node:path";
import { Gate } from "../../common/async.js";
import { messageOf } from "../../common/errors.js";
import { listed } from "../../common/text.js";
import type { Worktree } from "../../model/worktree.js";
import { erase } from "./erase.js";
import { type Folders, removeFolder } from "./folders.js";
import { IgnoredFiles, madeBeside } from "./ignored.js";
import { addToNote, copiesDir, folderOf, gitDirIn, isOnDisk, REFS, readNote, refNameOf } from "./place.js";
import { setRef } from "./plumbing.js";
import { restore } from "./restore.js";
import { keep, keepStrays, straysOf } from "./strays.js";
import { type Taken, take } from "./take.js";

const MAX_IGNORED = 20;

interface Settling {
  /** Its folder goes, unless it holds work that is not merged. */
  temporary: boolean;
  /** Files that git ignores count as work. */
  countsIgnored: boolean;
  /** Called just before its folder goes. */
  onRemove?(): void;
}

export class Tree {
  readonly dir: string;
  readonly refName: string;
  /** Set while its folder is not as the steps so far left it, as the rest of a sentence. */
  lacks: string | undefined;
  readonly ignoredFiles: IgnoredFiles;
  /** Whoever reads or changes the folder from the host holds this. */
  protected readonly lock = new Gate(1);
  protected readonly root: string;
  private saved: Taken | undefined;
  private toppedUp = false;
  /** A call's own tree has no step to go back to, and stays if it has ignored files. */
  protected readonly copiesIgnored: boolean = false;

  constructor(
    protected readonly folders: Folders,
    readonly facts: Worktree,
    protected readonly warn: (message: string) => void,
  ) {
    this.root = folders.root;
    this.dir = folderOf(this.root, facts);
    this.refName = refNameOf(facts);
    this.ignoredFiles = new IgnoredFiles(this.dir, copiesDir(this.root, this.refName));
  }

  get isOnDisk(): boolean {
    return isOnDisk(this.root, this.facts);
  }

  /** A new folder, at its base. */
  async make(): Promise<void> {
    await this.makeFolder();
    this.toppedUp = true;
  }

  protected async makeFolder(): Promise<void> {
    await this.folders.make(this.dir, this.facts.baseCommit, this.refName);
    this.facts.removed = undefined;
  }

  /** Call it before a step works in a folder that an earlier run may have made. */
  async complete(): Promise<void> {
    if (!this.toppedUp && this.facts.snapshot) await this.topUp();
    await this.folders.complete(this.dir, this.refName);
  }

  private async topUp(): Promise<void> {
    const left = await this.folders.topUp(this.dir, () => this.look(), this.ignoredFiles.savedAt(this.facts.copy));
    this.toppedUp = true;
    if (left.length === 0) return;
    const fix = this.copiesIgnored
      ? "To give it that, run pi-workflows clean and resume, with --redo for any step that changed what the tree was given."
      : "To give it that, --redo its call, which then starts afresh.";
    this.warn(`The worktree ${this.facts.id} lacks your newer ${listed(left)}. ${fix}`);
  }

  protected look(): Promise<Taken> {
    return take(this.dir, this.root, readNote(this.dir), this.saved);
  }

  /** Notes a snapshot as the one that it is at. */
  protected async hold(snapshot: string): Promise<void> {
    const { facts } = this;
    const ref = snapshot === facts.baseCommit ? undefined : `${REFS.steps}/${this.refName}/${snapshot}`;
    if (ref && ref !== facts.ref) await setRef(this.root, ref, snapshot);
    Object.assign(facts, { snapshot, ref, problem: undefined });
  }

  /** Takes a snapshot. Where that fails, the folder alone has the work, and is from then on neither put back nor removed. */
  protected async save(): Promise<Taken | undefined> {
    const { facts } = this;
    try {
      const taken = await this.look();
      await this.hold(taken.id);
      this.saved = taken;
      if (this.copiesIgnored) await this.saveIgnored(taken);
      facts.head = taken.head ?? facts.head;
      facts.unignored = taken.unignored;
      facts.changed = taken.id !== facts.baseCommit && taken.id !== facts.merged;
      const ignored = [...taken.ignored, ...(await madeBeside(this.dir, taken))];
      facts.ignored = ignored.length > 0 ? ignored.slice(0, MAX_IGNORED) : undefined;
      return taken;
    } catch (error) {
      return this.failed(error);
    }
  }

  private async saveIgnored(taken: Taken): Promise<void> {
    const { facts, ignoredFiles } = this;
    const old = facts.copy;
    facts.copy = await ignoredFiles.save(taken);
    if (!old || old === facts.copy) return;
    const bytes = await ignoredFiles.bytesOnlyIn(old, facts.copy);
    await this.folders.copyHistory.add(ignoredFiles.folderOf(old), bytes, () => ignoredFiles.drop(old));
  }

  private failed(error: unknown): undefined {
    const problem = messageOf(error);
    Object.assign(this.facts, { snapshot: undefined, ref: undefined, changed: true, problem });
    this.warn(`The worktree ${this.facts.id} has no snapshot, so its folder is kept as it is: ${problem}`);
  }

  /** Makes its folder hold `snapshot`. What that undoes stays under a ref, unless it is the snapshot `superseded`. */
  protected async moveTo(snapshot: string, now: Taken, superseded?: string): Promise<void> {
    const { root, dir, refName, facts } = this;
    if (now.id !== snapshot) {
      const refs = await this.keepStrays(now);
      if (now.id !== facts.baseCommit && now.id !== superseded) refs.unshift(await keep(root, refName, now.id));
      if (refs[0] && !superseded) this.warn(`The worktree ${facts.id} was put back. What it held is at ${refs[0]}`);
    }
    addToNote(dir, { stint: undefined });
    await restore(dir, root, snapshot, now, readNote(dir), async (from, commit) => {
      const inner = from === dir ? undefined : { gitDir: gitDirIn(from), home: root };
      const [ref] = await keepStrays(root, refName, [{ commit, inner }]);
      this.warn(`The worktree ${facts.id} has lost files that git no longer ignores there. They are at ${ref}`);
    });
  }

  private async keepStrays(now: Taken): Promise<string[]> {
    return keepStrays(this.root, this.refName, await straysOf(this.dir, this.root, now, this.facts.baseCommit));
  }

  /** Makes its folder as a step left it, ignored files included. */
  protected async goBack(snapshot: string, { copy, ignored = [] }: Pick<Worktree, "copy" | "ignored">): Promise<void> {
    const { dir, ignoredFiles } = this;
    const say = (text: string) => this.warn(`The worktree ${this.facts.id} ${text}`);
    this.lacks = undefined;
    const now = await this.look();
    let had = await ignoredFiles.save(now);
    const undone = ignoredFiles.unlike(had, copy);
    for (const { path, provided } of undone) if (!provided) await erase(join(dir, path));
    await this.moveTo(snapshot, now);
    if (had && undone.length > 0) {
      const names = listed(undone.map(({ path, held }) => (held ? path : `${path} (not copied)`)));
      say(`had ignored files put back: ${names}. What it held is in ${ignoredFiles.folderOf(had)}`);
    }
    // Only a new folder has packages and the hook's work as they were at first.
    if (undone.some(({ provided }) => provided)) {
      if (now.id === snapshot) await this.keepStrays(now);
      await removeFolder(this.root, dir);
      await this.folders.make(dir, this.facts.baseCommit, this.refName);
      await this.moveTo(snapshot, await this.look());
      had = undefined;
    }
    if (!copy || copy === had) return;
    const missing = await ignoredFiles.bringBack(copy, had, () => this.look());
    if (missing?.length === 0) return;
    const names = listed(missing ?? ignored) || "changes to its packages";
    this.lacks = `lacks ignored files that reused steps made, and no copy has: ${names}. To make them again, --redo those steps`;
    say(this.lacks);
  }

  /** For a child that starts afresh after all. */
  putBack(): Promise<void> {
    return this.lock.within(() => this.goBack(this.facts.baseCommit, {}));
  }

  /** Notes what became of it, and gives up its folder if that holds nothing that would be missed. */
  protected async conclude({ temporary, countsIgnored, onRemove }: Settling): Promise<void> {
    const { root, dir, facts } = this;
    const taken = await this.save();
    if (!taken) return;
    try {
      const strays = await straysOf(dir, root, taken, facts.baseCommit);
      if (taken.id !== facts.merged) facts.changed ||= strays.length > 0 || (countsIgnored && !!facts.ignored);
      if (countsIgnored && this.ignoredFiles.uncopied(facts.copy).length > 0) {
        facts.changed = true;
        // `prune` goes by the note.
        addToNote(dir, { merged: undefined });
      }
      if (facts.changed || !temporary) return;
      await keepStrays(root, this.refName, strays);
      onRemove?.();
      await this.folders.release(dir, taken);
      facts.removed = true;
      this.saved = undefined;
    } catch (error) {
      this.failed(error);
    }
  }

  settle(settling: Settling): Promise<void> {
    return this.lock.within(() => this.conclude(settling));
  }
}
