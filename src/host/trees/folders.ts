// Makes and removes the folders of trees. One that is given up is used again, as that is far quicker than a checkout.
import { randomUUID } from "node:crypto";
import { existsSync, readdirSync } from "node:fs";
import { mkdir, rename, rm, rmdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Gate } from "../../common/async.js";
import { messageOf } from "../../common/errors.js";
import { git } from "../../common/git.js";
import { hasProcessIn } from "../../common/processes.js";
import { erase, forcibly } from "./erase.js";
import { CopyHistory } from "./history.js";
import { markReady } from "./ignored.js";
import {
  addToNote,
  entriesOf,
  entryOf,
  gitDirIn,
  isWhole,
  makeTreesDir,
  NO_NOTE,
  type Note,
  REFS,
  readNote,
  UNFINISHED,
} from "./place.js";
import { changesBetween, linkIn, plumb, setRef } from "./plumbing.js";
import { hookOf, PACKAGES, provide, runHook } from "./provide.js";
import { fillSubmodules } from "./restore.js";
import { type Taken, take } from "./take.js";
import { topUp } from "./top-up.js";

/** `merge-tree --write-tree` came with it. */
const LEAST_GIT = [2, 38] as const;
const REGISTER_TRIES = 4;
const SPARE = ".spare-";

/** Git's list of worktrees is not safe against concurrent changes. The slow part, the checkout, runs outside this. */
const register = new Gate(1);

export function onRegister(root: string, ...args: string[]): Promise<string> {
  return register.within(async () => {
    for (let tries = 1; ; tries++) {
      try {
        return await plumb(root, ["worktree", ...args]);
      } catch (error) {
        // Another process may be in the middle of its own change.
        if (tries === REGISTER_TRIES || !/\.lock|commondir|worktrees\//.test(messageOf(error))) throw error;
        await setTimeout(50 * tries);
      }
    }
  });
}

async function assertGitVersion(root: string): Promise<void> {
  const [found, major = 0, minor = 0] = (await git(root, "version")).match(/(\d+)\.(\d+)\S*/) ?? [];
  if ((Number(major) - LEAST_GIT[0] || Number(minor) - LEAST_GIT[1]) < 0)
    throw new Error(`worktrees need git ${LEAST_GIT.join(".")} or later, and this is git ${found}. Upgrade it`);
}

export const isSpare = (dir: string) => basename(dir).startsWith(SPARE);

/** Takes a folder from git and from its place in one step, so that no crash leaves half a tree. Gives where it is now. */
async function setAside(root: string, dir: string): Promise<string> {
  const entry = entryOf(root, dir) ?? (existsSync(dir) ? undefined : entriesOf(root).get(dir));
  const spare = join(dirname(dir), SPARE + randomUUID());
  if (existsSync(dir)) await mkdir(spare).then(() => rename(dir, join(spare, "files")));
  if (entry) {
    await rename(join(entry, "index"), join(spare, "index")).catch(() => "it has had no checkout");
    await register.within(() => erase(entry));
  }
  await rm(dir + UNFINISHED, { force: true });
  return spare;
}

/** Whatever is in it. */
export async function removeFolder(root: string, dir: string): Promise<void> {
  await erase(await setAside(root, dir));
}

interface Making {
  /** In a rehearsal no hook runs. */
  rehearsal?: boolean;
  /** Steps run on workers, so a folder here needs neither packages nor the hook. */
  lean?: boolean;
  /** The checkout that its submodules and ignored files come from, if not the project's. */
  source?: string;
}

/** What a folder holds before it is provided. */
type Held = Pick<Taken, "id" | "ignored"> & Partial<Pick<Taken, "head">>;

/** The folders of one run. */
export class Folders {
  /** Each gives up a folder whose tree is not likely to need it again. */
  readonly offers = new Set<() => Promise<void>>();
  readonly copyHistory = new CopyHistory();
  private readonly spares: string[] = [];
  private readonly occupied: string[] = [];
  private readonly parents = new Set<string>();
  private readonly stopper = new AbortController();
  private checked: Promise<string | undefined> | undefined;

  constructor(
    readonly root: string,
    private readonly making: Making = {},
  ) {}

  /** Makes `dir` a checkout of `commit` that is ready to test. If that fails, it leaves nothing. */
  async make(dir: string, commit: string, refName?: string): Promise<void> {
    const { root } = this;
    const { source = root } = this.making;
    await this.hook();
    makeTreesDir(root);
    await mkdir(dirname(dir), { recursive: true, mode: 0o700 });
    this.parents.add(dirname(dir));
    if (isWhole(dir)) throw new Error(`${dir} is in the way, and may hold work. Move it elsewhere`);
    if (existsSync(dir)) await removeFolder(root, dir);
    try {
      await writeFile(dir + UNFINISHED, "");
      await this.checkOut(dir, commit);
      const submodules = existsSync(join(dir, ".gitmodules")) ? await fillSubmodules(dir, source) : [];
      await this.furnish(dir, { ...NO_NOTE, base: commit }, submodules, { id: commit, ignored: [] }, refName);
      await rm(dir + UNFINISHED);
    } catch (error) {
      await removeFolder(root, dir).catch(() => "the first error says more");
      throw error;
    }
  }

  /** Gives a folder that was made for steps on workers what steps here need. */
  async complete(dir: string, refName: string): Promise<void> {
    const note = readNote(dir);
    if (!note.lean || this.making.lean) return;
    const taken = await take(dir, this.root, note);
    await this.furnish(dir, note, taken.submodules, taken, refName);
  }

  /** For a folder that an earlier run made. Gives what `topUp` has left alone. */
  async topUp(dir: string, look: () => Promise<Taken>, copiedAt: number): Promise<string[]> {
    const { base, lean = this.making.lean ?? false } = readNote(dir);
    return base === undefined ? [] : topUp(this.root, dir, await look(), copiedAt, lean);
  }

  private hook(): Promise<string | undefined> {
    const { rehearsal, lean } = this.making;
    this.checked ??= assertGitVersion(this.root).then(() => (rehearsal || lean ? undefined : hookOf(this.root)));
    return this.checked;
  }

  private async furnish(dir: string, earlier: Note, submodules: string[], held: Held, refName?: string) {
    const { lean, source = this.root } = this.making;
    const copied = await provide(this.root, source, dir, submodules, !lean);
    const included = [...(earlier.included ?? []), ...copied.filter((path) => !PACKAGES.test(path))];
    const note = { ...earlier, provided: [...earlier.provided, ...copied], included };
    const hook = await this.hook();
    // If the hook fails, what was copied must not pass for work.
    if (earlier.lean) addToNote(dir, note);
    if (hook) await runHook(hook, dir, held.head ?? held.id, this.stopper.signal);
    if (hook && refName) await this.discountHook(dir, held, note, refName);
    addToNote(dir, { ...note, lean });
    if (note.provided.length > 0) await markReady(dir);
  }

  /** At once, or two trees that are made together would count on the same one. */
  private async claimSpare(): Promise<string | undefined> {
    for (const offer of this.offers) if (this.spares.length === 0 && this.offers.delete(offer)) await offer();
    return this.spares.pop();
  }

  private async checkOut(dir: string, commit: string): Promise<void> {
    const spare = await this.claimSpare();
    // Twice forced, it replaces the entry of a folder that is gone.
    await onRegister(this.root, "add", "--force", "--force", "--detach", "--no-checkout", dir, commit).catch(
      (error) => {
        if (spare) this.spares.push(spare);
        throw error;
      },
    );
    // A process that an earlier step left running there would write into the new tree.
    if (spare && (await hasProcessIn(spare))) this.occupied.push(spare);
    else if (spare) {
      await rename(join(spare, "index"), join(gitDirIn(dir), "index"));
      await rename(join(dir, ".git"), join(spare, "files/.git"));
      await rename(join(spare, "files"), dir);
      await rmdir(spare);
      await forcibly(dir, () => plumb(dir, ["clean", "-ffdxq"]));
    }
    await plumb(dir, ["-c", "checkout.workers=0", "reset", "--hard", "--quiet"]);
  }

  /** Notes what the hook made, so that it does not count as work. */
  private async discountHook(dir: string, held: Held, note: Note, refName: string): Promise<void> {
    const { id, ignored } = await take(dir, this.root, note);
    const made = ignored.filter((path) => !held.ignored.includes(path));
    note.provided = [...note.provided, ...made.map((path) => path.replace(/\/$/, ""))];
    if (id === held.id) return;
    await setRef(this.root, `${REFS.steps}/${refName}/${id}`, id);
    note.hooked = (await changesBetween(dir, held.id, id)).filter(([, , after]) => !linkIn(after));
  }

  /** Gives up a folder whose work is safe. `taken` is what it holds. */
  async release(dir: string, { flagged, inner, submodules }: Taken): Promise<void> {
    // Git's own cleaning would miss what such an index hides, and cannot read one that is split.
    const usable = !flagged && !readdirSync(gitDirIn(dir)).some((name) => name.startsWith("sharedindex."));
    const spare = await setAside(this.root, dir);
    this.parents.add(dirname(dir));
    if (!usable || !existsSync(join(spare, "index"))) return erase(spare);
    for (const path of [...inner.keys(), ...submodules]) await erase(join(spare, "files", path));
    this.spares.push(spare);
  }

  /** Ends the hooks that are running. */
  stop(): void {
    this.stopper.abort();
  }

  async close(): Promise<void> {
    await Promise.all([...this.spares.splice(0), ...this.occupied.splice(0)].map(erase));
    for (const parent of this.parents) await rmdir(parent).catch(() => "trees are kept there");
  }
}
