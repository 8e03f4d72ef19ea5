// A worker's folders. Each is a repository of its own that borrows objects from one cache for each project, and starts
// every step with just the step's snapshot, the ignored files that its tree's steps made, and what the set-up made.
import { existsSync } from "node:fs";
import { mkdir, rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { Gate } from "../../../common/async.js";
import { listed } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import { type MadeFile, type Order, type Parcel, parcelSchema, type Ref } from "../../../protocol/remote.js";
import type { ChildRunner } from "../../../protocol/runner.js";
import { erase, forcibly } from "../../trees/erase.js";
import { changedIn, markReady } from "../../trees/ignored.js";
import { fetchMade, MadeFiles, makeWayFor, tooLarge, unlike } from "../../trees/made.js";
import { NO_NOTE, type Note } from "../../trees/place.js";
import { plumb } from "../../trees/plumbing.js";
import { PACKAGES } from "../../trees/provide.js";
import { refsIn } from "../../trees/refs.js";
import { initInner, restore } from "../../trees/restore.js";
import { type Taken, take, within } from "../../trees/take.js";
import { idsIn, unpack } from "../../trees/transfer.js";
import type { Line } from "../line.js";
import { Setup } from "./setup.js";

/** How many of the commits that it was last sent a cache names to a host. */
const KNOWN_COMMITS = 32;
const SPARE_CACHES = 3;

class Cache {
  /** The newest last. */
  known: string[] = [];
  /** Those of the refs that it was last sent. */
  tips: string[] = [];
  /** How many borrow its objects. */
  checkouts = 0;
  private config = "[]";
  private readonly oneAtATime = new Gate(1);

  constructor(readonly dir: string) {}

  /** A host that dies or stops meanwhile must not keep others waiting, so `ask` rejects then. */
  fetch(snapshot: string, ask: Line["call"]): Promise<Parcel> {
    return this.oneAtATime.within(async () => {
      if (!existsSync(this.dir)) {
        await mkdir(this.dir, { recursive: true });
        const format = `--object-format=${snapshot.length === 40 ? "sha1" : "sha256"}`;
        await plumb(this.dir, ["init", "--quiet", "--template=", format]);
      }
      const parcel = check(parcelSchema, await ask("parcel", [...this.known, ...this.tips]));
      await unpack(this.dir, parcel.packs, (...which) => ask("part", ...which), true);
      // Each checkout, and each repository in one, takes its settings from here.
      if (this.config !== JSON.stringify(parcel.config))
        for (const [key, value] of parcel.config) await plumb(this.dir, ["config", "--", key, value]);
      this.config = JSON.stringify(parcel.config);
      this.tips = parcel.refs.map(([, id]) => id);
      this.learn([snapshot]);
      return parcel;
    });
  }

  learn(commits: string[]): void {
    this.known = [...this.known.filter((each) => !commits.includes(each)), ...commits].slice(-KNOWN_COMMITS);
  }
}

export class Checkout {
  /** What it holds. Absent while that is not known. */
  taken: Taken | undefined;
  /** The host's tree whose steps have written here, if any have. */
  writtenFor: string | undefined;
  /** The run that it was filled for, and where the project's branches were then. */
  filledFor: string | undefined;
  /** It has read this checkout's context files and settings. */
  runner: ChildRunner | undefined;
  /** What the set-up made, and for which key. */
  products: readonly string[] = [];
  key: string | undefined;
  sent: string[] = [];
  /** The ignored files that steps have made: those that travel, and the paths that are too large to. */
  made: MadeFile[] = [];
  left: string[] = [];
  readonly madeFiles: MadeFiles;
  /** As the host has them. */
  private refs = new Map<string, string>();
  private listing: Taken["listing"] | undefined;

  constructor(
    readonly dir: string,
    readonly cache: Cache,
  ) {
    this.madeFiles = new MadeFiles(dir);
  }

  get note(): Note {
    return { ...NO_NOTE, provided: [...this.products, ...this.sent] };
  }

  async look(): Promise<Taken> {
    this.taken = undefined;
    const taken = await take(this.dir, this.cache.dir, this.note, undefined, this.listing);
    this.listing = taken.listing;
    const { files, left } = await this.madeFiles.list(taken.ignored);
    Object.assign(this, { taken, made: files, left });
    return taken;
  }

  /** The branches, tags and stash that have been set since this was last asked. */
  async refsSet(): Promise<Ref[]> {
    const refs = await refsIn(this.dir, "refs/heads", "refs/tags", "refs/stash");
    const set = refs.filter(([name, id]) => this.refs.get(name) !== id);
    this.refs = new Map(refs);
    return set;
  }

  /** What the set-up made or the user sent, less packages, in which every test runner keeps a cache. */
  get watched(): string[] {
    return (this.taken?.provided ?? []).filter((path) => !PACKAGES.test(path));
  }

  /** Warns of what a step has written that does not go back with its tree. */
  async whatStays(): Promise<string[]> {
    const changed = (await changedIn(this.dir, this.watched)) ?? [];
    const paths = this.watched.filter((path) => changed.some((each) => within(each, path)));
    const warning = `Later steps may not find what one changed in ${listed(paths)}: that came from --setup or --send-ignored, and does not go back with a tree.`;
    return [...(this.left.length > 0 ? [tooLarge(this.left)] : []), ...(paths.length > 0 ? [warning] : [])];
  }

  /** Makes it have just those made files that its tree has. */
  async bringMade(wanted: MadeFile[], ask: Line["call"]): Promise<void> {
    const contents = await fetchMade(wanted, unlike(wanted, this.made), (pieces) => ask("made", pieces));
    await this.madeFiles.remove(unlike(this.made, wanted));
    await this.madeFiles.write(contents);
    this.made = wanted;
  }

  /** Its branches, stashes and settings go with its `.git`. The index stays, so that only files that differ are written. */
  async fill(snapshot: string, { exclude, refs }: Parcel): Promise<void> {
    const { dir, cache, taken, products } = this;
    const [index, aside] = [join(dir, ".git/index"), `${dir}.index`];
    const isUsable = taken && !taken.flagged && taken.inner.size === 0 && existsSync(index);
    Object.assign(this, { taken: undefined, runner: undefined, made: [], left: [], refs: new Map(refs) });
    if (!isUsable) Object.assign(this, { products: [], key: undefined });
    if (isUsable) await rename(index, aside);
    await erase(isUsable ? join(dir, ".git") : dir);
    await initInner(dir, cache.dir, snapshot);
    await mkdir(join(dir, ".git/info"));
    await writeFile(join(dir, ".git/info/exclude"), exclude);
    // A filter of this machine's would send the host a pointer, and keep the file.
    await writeFile(join(dir, ".git/info/attributes"), "* -filter\n");
    const input = refs.map(([name, id]) => `create ${name} ${id}\n`).join("");
    if (input) await plumb(dir, ["update-ref", "--stdin"], { input });
    if (isUsable) {
      await rename(aside, index);
      await forcibly(dir, () => plumb(dir, ["clean", "-ffdxq", ...products.map((path) => `--exclude=/${path}`)]));
    }
    await restore(dir, cache.dir, snapshot, undefined, this.note);
  }

  async addFiles(files: Order["files"]): Promise<void> {
    this.sent = files.map(({ path }) => path);
    for (const { path, mode, content } of files) {
      const file = await makeWayFor(this.dir, path);
      await erase(file);
      await writeFile(file, content, { encoding: "base64", mode });
    }
  }

  async dropProducts(): Promise<void> {
    for (const path of this.products) await erase(join(this.dir, path));
    Object.assign(this, { products: [], key: undefined });
  }
}

/** What a step brings to the making of its checkout. */
interface Wanting {
  order: Order;
  /** The host's folder. */
  tree: string;
  ask: Line["call"];
  mark: string;
  signal: AbortSignal;
}

export class Checkouts {
  /** By project, the least recently used first. */
  private readonly caches = new Map<string, Cache>();
  /** The least recently used first. */
  private readonly idle: Checkout[] = [];
  private readonly setup: Setup | undefined;
  private made = 0;

  constructor(
    private readonly dir: string,
    private readonly slots: number,
    setup: string | undefined,
  ) {
    this.setup = setup === undefined ? undefined : new Setup(setup, join(dir, "setups"), slots + 3);
  }

  async prepare(wanting: Wanting): Promise<Checkout> {
    const { order, tree, ask } = wanting;
    const { project, snapshot, files } = order;
    const filledFor = order.family + order.refsAt;
    const cache = this.caches.get(project) ?? new Cache(join(this.dir, "caches", `${++this.made}`));
    this.caches.delete(project);
    this.caches.set(project, cache);
    // Another tree's step may have changed what git does not see.
    const isOwn = ({ writtenFor = tree }: Checkout) => writtenFor === tree;
    const isReady = (each: Checkout) =>
      each.taken?.id === snapshot && each.filledFor === filledFor && each.left.length === 0 && isOwn(each);
    const own = this.idle.filter((each) => each.cache === cache);
    const found = own.findLast(isReady) ?? own.findLast(({ writtenFor }) => writtenFor === tree) ?? own[0];
    if (found) this.idle.splice(this.idle.indexOf(found), 1);
    const checkout = found ?? new Checkout(join(this.dir, `tree-${++this.made}`), cache);
    if (!found) cache.checkouts++;
    try {
      const keyOf = async () => this.setup?.keyOf(checkout.dir, project, snapshot);
      // Its last step may have changed a lock file, and a set-up must find nothing that steps have made.
      const ready = isReady(checkout) && (!checkout.writtenFor || checkout.key === (await keyOf()));
      if (!ready) {
        const parcel = await cache.fetch(snapshot, ask);
        if (!isOwn(checkout)) await checkout.dropProducts();
        checkout.writtenFor = checkout.products.length > 0 ? checkout.writtenFor : undefined;
        checkout.filledFor = filledFor;
        // What a step left may be in the way, and a second try starts from nothing.
        await checkout.fill(snapshot, parcel).catch(() => checkout.fill(snapshot, parcel));
      }
      await checkout.addFiles(files);
      if (!ready) await this.setUp(checkout, await keyOf(), wanting);
      if (!checkout.taken) {
        const taken = await checkout.look();
        cache.learn([...idsIn(taken).slice(1), ...(taken.head ? [taken.head] : []), snapshot]);
      }
      if (order.made.length > 0) checkout.writtenFor = tree;
      await checkout.bringMade(order.made, ask);
      if (checkout.watched.length > 0) await markReady(checkout.dir);
      return checkout;
    } catch (error) {
      await this.remove(checkout);
      throw error;
    }
  }

  /** Files that were sent beside the snapshot are secrets, and do not wait for the next step. */
  async release(checkout: Checkout): Promise<void> {
    for (const path of checkout.sent.splice(0)) await erase(join(checkout.dir, path));
    this.idle.push(checkout);
    for (const each of this.idle.splice(0, this.idle.length - this.slots)) await this.remove(each);
  }

  /** Each job of a CI is a new host with a cache of its own, so only a few outlive their checkouts. */
  private async remove({ dir, cache }: Checkout): Promise<void> {
    cache.checkouts--;
    const unused = [...this.caches].filter(([, { checkouts }]) => checkouts === 0).slice(0, -SPARE_CACHES);
    for (const [project] of unused) this.caches.delete(project);
    for (const each of [dir, ...unused.map(([, old]) => old.dir)]) await erase(each);
  }

  private async setUp(checkout: Checkout, key: string | undefined, { order, mark, signal }: Wanting): Promise<void> {
    const { dir, cache } = checkout;
    if (!this.setup || !key || key === checkout.key) return;
    await checkout.dropProducts();
    checkout.products = await this.setup.provide(dir, key, mark, signal, async () => {
      const after = await checkout.look();
      // What it did to files that git does not ignore would pass for the step's work.
      await restore(dir, cache.dir, order.snapshot, after, checkout.note);
      return after.ignored.map((path) => path.replace(/\/$/, ""));
    });
    Object.assign(checkout, { key, taken: undefined });
  }
}
