// The host's folders of trees that are at work elsewhere. Each follows its worker's after every tool that writes, so that a
// gate, a resume and a person all find there what they would after a local step.
import { lstatSync, readFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import { Gate } from "../../../common/async.js";
import { attempted } from "../../../common/errors.js";
import { sha256 } from "../../../common/files.js";
import { git } from "../../../common/git.js";
import { listed } from "../../../common/text.js";
import { type Order, type Parcel, parcelSchema } from "../../../protocol/remote.js";
import { readNote, refNameOf } from "../../trees/place.js";
import { plumb, treeOf } from "../../trees/plumbing.js";
import { restore } from "../../trees/restore.js";
import { keep } from "../../trees/strays.js";
import { type Taken, take } from "../../trees/take.js";
import { shallowIn } from "../../trees/transfer.js";

/** Steps that follow each other this closely share one look at their folder, unless work on the host came between. */
const FRESH_MS = 1000;

export class TreesAway {
  readonly project: string;
  /** By folder. */
  private readonly locks = new Map<string, Gate>();
  private readonly looks = new Map<string, { taken: Taken; atMs: number }>();
  private settings: Promise<Omit<Parcel, "packs">> | undefined;

  constructor(
    readonly root: string,
    private readonly sendIgnored: boolean,
    private readonly warn: (message: string) => void,
  ) {
    this.project = sha256(JSON.stringify([hostname(), root, attempted(() => shallowIn(root))])).slice(0, 16);
  }

  forgetLooks(): void {
    this.looks.clear();
  }

  /** `expected` is the snapshot that the run knows it to be at. */
  look(dir: string, expected: string | undefined): Promise<Taken> {
    return this.locked(dir, async () => {
      const last = this.looks.get(dir);
      if (last && last.taken.id === expected && performance.now() - last.atMs < FRESH_MS) return last.taken;
      const taken = await take(dir, this.root, readNote(dir));
      this.looks.set(dir, { taken, atMs: performance.now() });
      return taken;
    });
  }

  /** Moves a folder from the snapshot `from`, where it was left, to one whose objects have arrived. */
  follow(dir: string, from: string, to: string): Promise<void> {
    return this.locked(dir, async () => {
      const { root } = this;
      const note = readNote(dir);
      this.looks.delete(dir);
      const now = await take(dir, root, note);
      if (![from, to].includes(now.id) && (await treeOf(root, now.id)) !== (await treeOf(root, from))) {
        const ref = await keep(
          root,
          refNameOf({ name: join(basename(dirname(dir)), basename(dir)), path: "" }),
          now.id,
        );
        this.warn(`${dir} was changed here while a worker had it. What it held is at ${ref}`);
      }
      await restore(dir, root, to, now, note);
    });
  }

  /** The ignored files that a tree was provided with, if they may travel. */
  filesOf(dir: string): Order["files"] {
    const paths = readNote(dir).provided.filter((path) => attempted(() => lstatSync(join(dir, path)).isFile()));
    if (this.sendIgnored)
      return paths.map((path) => {
        const file = join(dir, path);
        return { path, mode: lstatSync(file).mode & 0o777, content: readFileSync(file, "base64") };
      });
    if (paths.length > 0) this.warn(`Workers are not sent ${listed(paths)}, which git ignores. Add --send-ignored.`);
    return [];
  }

  /** Who commits, and what git ignores by rules that no commit has. */
  gitSettings(): Promise<Omit<Parcel, "packs">> {
    this.settings ??= this.readSettings();
    return this.settings;
  }

  private async readSettings(): Promise<Omit<Parcel, "packs">> {
    const { root } = this;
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
