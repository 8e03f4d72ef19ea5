// A worker's folders. Each is a repository of its own that borrows objects from one cache for each project, and starts
// every step with just the step's snapshot and what the set-up made.
import { existsSync } from "node:fs";
import { mkdir, realpath, rename, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { Gate } from "../../../common/async.js";
import { isInside } from "../../../common/files.js";
import { check } from "../../../common/validate.js";
import { type Order, type Parcel, parcelSchema } from "../../../protocol/remote.js";
import type { ChildRunner } from "../../../protocol/runner.js";
import { erase, forcibly } from "../../trees/erase.js";
import { NO_NOTE, type Note } from "../../trees/place.js";
import { plumb } from "../../trees/plumbing.js";
import { initInner, restore } from "../../trees/restore.js";
import { type Taken, take } from "../../trees/take.js";
import { idsIn, unpack } from "../../trees/transfer.js";
import type { Line } from "../line.js";
import { Setup } from "./setup.js";

/** How many of the commits that it was last sent a cache names to a host. */
const KNOWN_COMMITS = 32;

class Cache {
  /** The newest last. */
  known: string[] = [];
  settings: Omit<Parcel, "packs"> = { config: [], exclude: "" };
  private readonly oneAtATime = new Gate(1);

  constructor(readonly dir: string) {}

  /** A host that dies or stops meanwhile must not keep others waiting, so `ask` rejects then. */
  fetch(snapshot: string, ask: Line["call"]): Promise<void> {
    return this.oneAtATime.within(async () => {
      if (!existsSync(this.dir)) {
        await mkdir(this.dir, { recursive: true });
        const format = `--object-format=${snapshot.length === 40 ? "sha1" : "sha256"}`;
        await plumb(this.dir, ["init", "--quiet", "--template=", format]);
      }
      const { packs, ...settings } = check(parcelSchema, await ask("parcel", this.known));
      await unpack(this.dir, packs, (...which) => ask("part", ...which), true);
      this.settings = settings;
      this.learn([snapshot]);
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
  /** It has read this checkout's context files and settings. */
  runner: ChildRunner | undefined;
  /** What the set-up made, and for which key. */
  products: string[] = [];
  key: string | undefined;
  sent: string[] = [];

  constructor(
    readonly dir: string,
    readonly cache: Cache,
  ) {}

  get note(): Note {
    return { ...NO_NOTE, provided: [...this.products, ...this.sent] };
  }

  async look(): Promise<Taken> {
    this.taken = undefined;
    this.taken = await take(this.dir, this.cache.dir, this.note);
    return this.taken;
  }

  /** Its branches, stashes and settings go with its `.git`. The index stays, so that only files that differ are written. */
  async fill(snapshot: string): Promise<void> {
    const { dir, cache, taken, products } = this;
    const [index, aside] = [join(dir, ".git/index"), `${dir}.index`];
    const isUsable = taken && !taken.flagged && taken.inner.size === 0 && existsSync(index);
    Object.assign(this, { taken: undefined, runner: undefined }, !isUsable && { products: [], key: undefined });
    if (isUsable) await rename(index, aside);
    await erase(isUsable ? join(dir, ".git") : dir);
    await initInner(dir, cache.dir, snapshot);
    await mkdir(join(dir, ".git/info"));
    await writeFile(join(dir, ".git/info/exclude"), cache.settings.exclude);
    for (const [key, value] of cache.settings.config) await plumb(dir, ["config", "--", key, value]);
    if (isUsable) {
      await rename(aside, index);
      await forcibly(dir, () => plumb(dir, ["clean", "-ffdxq", ...products.map((path) => `--exclude=/${path}`)]));
    }
    await restore(dir, cache.dir, snapshot, undefined, this.note);
  }

  async addFiles(files: Order["files"]): Promise<void> {
    this.sent = files.map(({ path }) => path);
    for (const { path, mode, content } of files) {
      const file = join(this.dir, path);
      await mkdir(dirname(file), { recursive: true });
      if (!isInside(this.dir, await realpath(dirname(file)))) throw new Error(`${path} leads outside its worktree`);
      await erase(file);
      await writeFile(file, content, { encoding: "base64", mode });
    }
  }

  async dropProducts(): Promise<void> {
    for (const path of this.products.splice(0)) await erase(join(this.dir, path));
    this.key = undefined;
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
    const cache = this.caches.get(project) ?? new Cache(join(this.dir, "caches", project));
    this.caches.set(project, cache);
    // Another tree's step may have changed what git does not see.
    const isOwn = ({ writtenFor = tree }: Checkout) => writtenFor === tree;
    const isReady = (each: Checkout) => each.taken?.id === snapshot && each.taken.ignored.length === 0 && isOwn(each);
    const own = this.idle.filter((each) => each.cache === cache);
    const found = own.findLast(isReady) ?? own.findLast(({ writtenFor }) => writtenFor === tree) ?? own[0];
    if (found) this.idle.splice(this.idle.indexOf(found), 1);
    const checkout = found ?? new Checkout(join(this.dir, `tree-${++this.made}`), cache);
    try {
      const ready = isReady(checkout);
      if (!ready) {
        await cache.fetch(snapshot, ask);
        if (!isOwn(checkout)) await checkout.dropProducts();
        checkout.writtenFor = checkout.products.length > 0 ? checkout.writtenFor : undefined;
        // What a step left may be in the way, and a second try starts from nothing.
        await checkout.fill(snapshot).catch(() => checkout.fill(snapshot));
      }
      await checkout.addFiles(files);
      if (!ready || checkout.writtenFor) await this.setUp(checkout, wanting);
      if (!checkout.taken) {
        const taken = await checkout.look();
        cache.learn([...idsIn(taken).slice(1), ...(taken.head ? [taken.head] : []), snapshot]);
      }
      return checkout;
    } catch (error) {
      await erase(checkout.dir);
      throw error;
    }
  }

  /** Files that were sent beside the snapshot are secrets, and do not wait for the next step. */
  async release(checkout: Checkout): Promise<void> {
    for (const path of checkout.sent.splice(0)) await erase(join(checkout.dir, path));
    this.idle.push(checkout);
    for (const { dir } of this.idle.splice(0, this.idle.length - this.slots)) await erase(dir);
  }

  private async setUp(checkout: Checkout, { order: { project, snapshot }, mark, signal }: Wanting): Promise<void> {
    const { dir, cache } = checkout;
    const key = await this.setup?.keyOf(dir, project, snapshot);
    if (!this.setup || !key || key === checkout.key) return;
    await checkout.dropProducts();
    checkout.products = await this.setup.provide(dir, key, mark, signal, async () => {
      const after = await checkout.look();
      // What it did to files that git does not ignore would pass for the step's work.
      await restore(dir, cache.dir, snapshot, after, checkout.note);
      return after.ignored.map((path) => path.replace(/\/$/, ""));
    });
    Object.assign(checkout, { key, taken: undefined });
  }
}
