// The host's folders of trees that are at work elsewhere. Each follows its worker's after every tool that writes, so that a
// gate, a resume and a person all find there what they would after a local step.
import { appendFileSync, mkdirSync, readFileSync, statSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { Gate } from "../../../common/async.js";
import { attempted } from "../../../common/errors.js";
import { ifPresent, sha256 } from "../../../common/files.js";
import { git } from "../../../common/git.js";
import { listed } from "../../../common/text.js";
import {
  type Arrival,
  type MadeFile,
  type Order,
  type Parcel,
  type Piece,
  parcelSchema,
  type Ref,
} from "../../../protocol/remote.js";
import { IgnoredFiles } from "../../trees/ignored.js";
import { type Contents, fetchMade, MadeFiles, tooLarge, unlike } from "../../trees/made.js";
import { addToNote, copiesDir, gitDirIn, readNote, refNameOf } from "../../trees/place.js";
import { fields, plumb } from "../../trees/plumbing.js";
import { hookOf } from "../../trees/provide.js";
import { advance, chiefRefs, refsFor } from "../../trees/refs.js";
import { restore, swapFiles } from "../../trees/restore.js";
import { needSnapshot, readSnapshot, type Snapshot } from "../../trees/snapshot.js";
import { keep, keepStrays } from "../../trees/strays.js";
import { isPlain, type Taken, take, within } from "../../trees/take.js";
import { Packs, shallowIn } from "../../trees/transfer.js";

/** Steps that follow each other this closely share one look at their folder, unless work on the host came between. */
const FRESH_MS = 1000;

type Settings = Pick<Parcel, "config" | "exclude">;

/** What a folder holds. */
export type Holding = Pick<Order, "snapshot" | "made">;

const nameOf = (dir: string) => refNameOf({ name: join(basename(dirname(dir)), basename(dir)), path: "" });

function topsOf(files: MadeFile[]): string[] {
  const paths = new Set(files.map(({ path }) => path));
  return [...paths].filter((path) => !paths.has(dirname(path)));
}

/** Git has a filtered file only as a pointer or in cipher, and a worker has neither the store nor the key. */
async function assertUnfiltered(dir: string, { inner }: Taken, filtersOf: (dir: string) => Promise<string[]>) {
  for (const name of await filtersOf(dir)) {
    const paths = fields(await plumb(dir, ["ls-files", "-z", "-co", "--exclude-standard", `:(attr:filter=${name})`]));
    if (paths.length === 0) continue;
    const filter = name === "lfs" ? "Git LFS" : `git's filter "${name}"`;
    throw new Error(`Workers cannot be sent files that go through ${filter}: ${listed(paths)}. Use --remote off.`);
  }
  for (const [path, each] of inner) await assertUnfiltered(join(dir, path), each, filtersIn);
}

async function filtersIn(dir: string): Promise<string[]> {
  const keys = await plumb(dir, ["config", "--name-only", "--get-regexp", "^filter\\."], { mayDiffer: true });
  return [...new Set(keys.match(/(?<=^filter\.).+(?=\.(clean|smudge|process)$)/gm))];
}

export class TreesAway {
  readonly project: string;
  /** By folder. */
  private readonly locks = new Map<string, Gate>();
  private readonly looks = new Map<string, { taken: Taken; atMs: number }>();
  /** Each only spares the reading of files, and may have thousands of digests. */
  private readonly made = new Map<string, WeakRef<MadeFiles>>();
  /** By what is in them. The workers that start a run all want the same whole history. */
  private readonly packing = new Map<string, Promise<Packs>>();
  /** By the names that were asked for. */
  private refs = { atMs: 0, lists: new Map<string, Promise<Ref[]>>() };
  private settings: Promise<Settings> | undefined;
  private filters: Promise<string[]> | undefined;

  constructor(
    readonly root: string,
    private readonly sendIgnored: boolean,
    private readonly warn: (message: string) => void,
  ) {
    this.project = sha256(JSON.stringify([hostname(), root, attempted(() => shallowIn(root))])).slice(0, 16);
  }

  forgetLooks(): void {
    this.looks.clear();
    this.refs.lists.clear();
  }

  /** A worker's folder that is at the right snapshot may still have a branch where it was. */
  async refsAt(dir: string, { branch }: Taken): Promise<string> {
    if (performance.now() - this.refs.atMs > FRESH_MS) this.refs = { atMs: performance.now(), lists: new Map() };
    const own = `refs/heads/${branch}`;
    const named = (readNote(dir).refs ?? []).filter((name) => name !== own);
    const list = this.refs.lists.get(String(named)) ?? chiefRefs(this.root, named);
    this.refs.lists.set(String(named), list);
    return sha256(String((await list).filter(([name]) => name !== own)));
  }

  /** `expected` is the snapshot that the run knows it to be at. */
  look(dir: string, expected: string | undefined): Promise<Taken> {
    return this.locked(dir, async () => {
      for (const [each, { atMs }] of this.looks) if (performance.now() - atMs >= FRESH_MS) this.looks.delete(each);
      const last = this.looks.get(dir);
      if (last && last.taken.id === expected) return last.taken;
      const taken = await take(dir, this.root, readNote(dir));
      await assertUnfiltered(dir, taken, () => (this.filters ??= filtersIn(this.root)));
      this.looks.set(dir, { taken, atMs: performance.now() });
      return taken;
    });
  }

  /** The ignored files that its steps have made on workers. Any other may be the user's secret, and stays unless they ask. */
  async madeIn(dir: string, { ignored }: Taken): Promise<MadeFile[]> {
    if (ignored.length === 0) return [];
    const { files, left } = await this.locked(dir, () => this.madeFilesOf(dir).list(ignored));
    if (left.length > 0) this.warn(tooLarge(left));
    if (this.sendIgnored) return files;
    const arrived = this.arrivedIn(dir);
    const own = files.filter(({ path }) => !arrived.has(path));
    this.withhold(topsOf(own));
    return files.filter(({ path }) => arrived.has(path));
  }

  readMade(dir: string, offered: MadeFile[], pieces: Piece[]): Promise<string[]> {
    return this.madeFilesOf(dir).read(offered, pieces);
  }

  /** What a worker that has the `known` commits needs for a checkout. */
  async parcelOf(dir: string, taken: Taken, known: string[]): Promise<[Packs, Parcel]> {
    this.settings ??= this.readSettings();
    const all = await refsFor(this.root, taken.head, readNote(dir).refs ?? []);
    // The snapshot says where its own branch is.
    const refs = all.filter(([name]) => name !== `refs/heads/${taken.branch}`);
    const key = JSON.stringify([taken.id, known, refs]);
    const packing =
      this.packing.get(key) ?? new Packs().add(dir, taken, known, refs).finally(() => this.packing.delete(key));
    this.packing.set(key, packing);
    const packs = await packing;
    return [packs, { packs: packs.list, refs, ...(await this.settings) }];
  }

  /** Gets the made files that differ. What the user's checkout provided is never replaced, or it could travel next. */
  async fetch(dir: string, from: Holding, { made }: Arrival, ask: (pieces: Piece[]) => Promise<unknown>) {
    const { provided } = readNote(dir);
    const news = unlike(made, from.made);
    const taken = made.filter(({ path }) => provided.some((each) => within(path, each) || within(each, path)));
    const tops = topsOf(taken);
    if (tops.length > 0)
      this.warn(`Later steps will not find what one made of ${listed(tops)}, as your checkout provides that here.`);
    return fetchMade(
      made,
      news.filter(({ path }) => !tops.some((top) => within(path, top))),
      ask,
    );
  }

  /** Moves a folder from where it was left to what has arrived. Its step began at `start`. */
  follow(dir: string, start: Taken, from: Holding, to: Arrival, contents: Contents): Promise<void> {
    return this.locked(dir, async () => {
      const { root } = this;
      const [note, made] = [readNote(dir), this.madeFilesOf(dir)];
      this.looks.delete(dir);
      const mark = (torn?: true) => addToNote(dir, { followed: { snapshot: to.snapshot, torn } });
      const others = to.refs.length + contents.size + unlike(from.made, to.made).length;
      const files = isPlain(start, note) && others === 0 && (await this.treesBetween(from, to));
      if (files && (await swapFiles(dir, ...files, () => mark(true)))) return mark();
      const now = await take(dir, root, note);
      const changed = (where: string) =>
        this.warn(`${dir} was changed here while a worker had it. What it held is ${where}`);
      if (now.id !== to.snapshot && !(await this.isAt(now.id, from.snapshot)))
        changed(`at ${await keep(root, nameOf(dir), now.id)}`);
      const here = await made.list(now.ignored);
      const stale = new Set([...unlike(from.made, to.made), ...contents.keys()].map(({ path }) => path));
      const going = here.files.filter(({ path }) => stale.has(path));
      if (unlike(going, [...from.made, ...to.made]).some(({ file }) => file)) {
        const copies = new IgnoredFiles(dir, copiesDir(root, nameOf(dir)));
        changed(`in ${copies.folderOf((await copies.save(now)) ?? "")}`);
      }
      mark(true);
      await made.remove(going);
      // A branch is checked out only if it is in its place, and moves only if it is not checked out.
      for (const ref of to.refs) await advance(root, ref);
      await restore(dir, root, to.snapshot, now, note, async (at, commit) => {
        const inner = at === dir ? undefined : { gitDir: gitDirIn(at), home: root };
        changed(`at ${await keepStrays(root, nameOf(dir), [{ commit, inner }])}`);
      });
      this.noteArrived(dir, [...contents.keys()]);
      await made.write(contents);
      for (const ref of to.refs) await this.setRef(dir, ref);
      if (to.refs.length > 0) this.refs.lists.clear();
      mark();
    });
  }

  /** The trees of two snapshots, if they differ in nothing else, as after most tools. */
  private async treesBetween(from: Holding, to: Arrival): Promise<[string, string] | undefined> {
    if (to.packs.some(({ inner }) => inner)) return undefined;
    const old = await needSnapshot(this.root, from.snapshot);
    const next = await needSnapshot(this.root, to.snapshot);
    const restOf = ({ head, branch, index, unmerged, merging }: Snapshot) =>
      JSON.stringify([head, branch, index, unmerged, merging]);
    return restOf(old) === restOf(next) && !old.nested && !next.nested ? [old.tree, next.tree] : undefined;
  }

  /** The last snapshot to arrive, if the folder is at that, or was on its way there when its host died. */
  async leftAt(dir: string, { id }: Taken): Promise<string | undefined> {
    const { snapshot, torn } = readNote(dir).followed ?? {};
    return snapshot && (torn || (await this.isAt(id, snapshot))) ? snapshot : undefined;
  }

  /** A folder is left off a snapshot's branch where the project has that branch elsewhere. */
  private async isAt(id: string, snapshot: string): Promise<boolean> {
    const stateOf = async (each: string) => {
      const { tree, head, index, unmerged, merging, nested } = (await readSnapshot(this.root, each)) ?? {};
      return JSON.stringify([tree, head, index, unmerged, merging, nested]);
    };
    return id === snapshot || (await stateOf(id)) === (await stateOf(snapshot));
  }

  private async setRef(dir: string, [name, id]: Ref): Promise<void> {
    if (await advance(this.root, [name, id]))
      return addToNote(dir, { refs: [...new Set(readNote(dir).refs).add(name)] });
    const ref = await keep(this.root, nameOf(dir), id);
    this.warn(`A step on a worker set ${name}, which is left as it was here. Its commit is at ${ref}`);
  }

  private madeFilesOf(dir: string): MadeFiles {
    const made = this.made.get(dir)?.deref() ?? new MadeFiles(dir);
    this.made.set(dir, new WeakRef(made));
    return made;
  }

  /** The ignored files that a tree was provided with, if they may travel. */
  filesOf(dir: string): Order["files"] {
    const paths = readNote(dir).provided.filter((path) => attempted(() => statSync(join(dir, path)).isFile()));
    if (this.sendIgnored)
      return paths.map((path) => {
        const file = join(dir, path);
        return { path, mode: statSync(file).mode & 0o777, content: readFileSync(file, "base64") };
      });
    this.withhold(paths);
    return [];
  }

  private withhold(paths: string[]): void {
    if (paths.length > 0) this.warn(`Workers are not sent ${listed(paths)}, which git ignores. Add --send-ignored.`);
  }

  /** It lies with the copies of the tree's ignored files, since a resume may make the folder anew from those. */
  private arrivedPath(dir: string): string {
    return join(copiesDir(this.root, nameOf(dir)), "from-workers");
  }

  private arrivedIn(dir: string): Set<string> {
    return new Set(fields(ifPresent(() => readFileSync(this.arrivedPath(dir), "utf8")) ?? ""));
  }

  private noteArrived(dir: string, files: MadeFile[]): void {
    if (files.length === 0) return;
    const known = this.arrivedIn(dir);
    mkdirSync(dirname(this.arrivedPath(dir)), { recursive: true, mode: 0o700 });
    appendFileSync(this.arrivedPath(dir), files.map(({ path }) => (known.has(path) ? "" : `${path}\0`)).join(""));
  }

  /** Who commits, and what git ignores by rules that no commit has. */
  private async readSettings(): Promise<Settings> {
    const { root } = this;
    if (await hookOf(root)) this.warn("Workers do not run your post-checkout hook. Have their --setup do its work.");
    const get = (...args: string[]) => plumb(root, ["config", ...args], { mayDiffer: true });
    const usual = join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "git/ignore");
    const files = [
      (await get("--type=path", "core.excludesFile")) || usual,
      await git(root, "rev-parse", "--git-path", "info/exclude"),
    ];
    const config = await Promise.all(["user.name", "user.email"].map(async (key) => [key, await get(key)]));
    return {
      config: parcelSchema.shape.config.parse(config.filter(([, value]) => value)),
      exclude: files.map((file) => attempted(() => readFileSync(resolve(root, file), "utf8")) ?? "").join("\n"),
    };
  }

  private locked<T>(dir: string, work: () => Promise<T>): Promise<T> {
    const lock = this.locks.get(dir) ?? new Gate(1);
    this.locks.set(dir, lock);
    return lock.within(work);
  }
}
