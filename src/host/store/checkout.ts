// Looks at the files that a run's steps can see. A clean file is known by its commit, so a look costs one `git status` for
// each repository, and reads only the files that git cannot vouch for.
import { existsSync, readdirSync, type Stats } from "node:fs";
import { basename, join, resolve } from "node:path";
import * as z from "zod";
import { yieldIfDue } from "../../common/async.js";
import { attempted, messageOf } from "../../common/errors.js";
import { ancestors, displayPath, isInside, STATE_DIR, statOf } from "../../common/files.js";
import { gitDirOf, readIndex, readStatus, type Status } from "../../common/git-status.js";
import { oneLine } from "../../common/text.js";
import { allTreesDir } from "../trees/place.js";
import { hashOf, listingOf, outlineOf, stampOf } from "./file-hashes.js";
import { BACKLINKS, WORKSPACES } from "./workspace.js";

/** How much of what was there before the run a look reads. A project may hold gigabytes that git does not ignore. */
const ALLOWANCE = { files: 1000, bytes: 16 * 2 ** 20 };
const FILES_PER_TURN = 64;
const OURS = /(^|\/)\.locus-pi\/((runs|logs|workflow-state|fusion)(\/|$)|settings\.json$|workspaces\/\.gitignore$)/;
/** Workflows' and personas' own files: editing those is what a resume is for. */
const SHELVED = /(^|\/)(\.locus-pi\/workflows(\/|$)|\.(agents|claude)\/(agents|workflows)(\/|$))/;
const SCRIPT = /\.workflow\.(mjs|ts)$|\.claude\/workflows\/[^/]+\.m?js$/;

/** A name, relative to the project where it lies in it; its hash, or `null` if there is no such file; and its stamp. */
const entrySchema = z.tuple([z.string(), z.string().nullable(), z.string().nullable().optional()]);
type Entry = z.infer<typeof entrySchema>;

export const snapshotSchema = z.object({
  /** The project's own and those within it. `dir` is empty, or ends in a slash. */
  repositories: z
    .array(z.object({ dir: z.string(), head: z.string().regex(/^\w+$/).optional(), branch: z.string() }))
    .default([]),
  /** Those that differ from their commit or once did, and the workspace's. */
  files: z.array(entrySchema),
  /** What each path that was given to a tool leads to. */
  named: z.array(entrySchema).default([]),
  /** Scripts, prompt files and redirected output. */
  exempt: z.array(z.string()).default([]),
  /** Why git could not answer. */
  problem: z.string().optional(),
});
export type Snapshot = z.infer<typeof snapshotSchema>;

export interface Look {
  snapshot: Snapshot;
  /** By `dir`. */
  statuses: Map<string, Status>;
}

/** The run's own files, which are never drift. */
export interface OwnFiles {
  /** Scripts and prompt files, by absolute path. A run adds to them. */
  authored: ReadonlySet<string>;
  /** Where the front end's own output goes: it grows after the run has ended. */
  outputInodes: number[];
}

async function* filesIn(dir: string): AsyncGenerator<string> {
  await yieldIfDue();
  for (const entry of attempted(() => readdirSync(dir, { withFileTypes: true })) ?? []) {
    if ([".git", STATE_DIR].includes(entry.name)) continue;
    if (entry.isDirectory()) yield* filesIn(join(dir, entry.name));
    else yield join(dir, entry.name);
  }
}

/** Tells whether git ignores a file or folder, or one above it. */
export function ignoredBy(statuses: Look["statuses"]): (name: string) => boolean {
  const all = new Set([...statuses].flatMap(([dir, { ignored }]) => ignored.map((path) => dir + path)));
  return (name) => all.has(name) || ancestors(name).some((folder) => all.has(`${folder}/`));
}

export class Checkout {
  /** The folder that holds worktrees. */
  readonly trees: string;
  private readonly files: Map<string, Entry | undefined>;
  private readonly named: Map<string, Entry | undefined>;
  private readonly exempt: Set<string>;
  /** By `dir`. An index seldom changes, and starting git is most of what a look costs. */
  private readonly indexes = new Map<string, { stamp: string | undefined; entries: Promise<string> }>();
  private readonly allowance = { ...ALLOWANCE };

  constructor(
    readonly root: string,
    /** Relative to the project. */
    readonly workspace: string,
    private readonly own: OwnFiles,
    earlier: Snapshot | undefined,
    /** When the run began, by the file system's clock. What has changed since is the run's. */
    private readonly startedAt = Number.POSITIVE_INFINITY,
  ) {
    this.files = new Map(earlier?.files.map((entry) => [entry[0], entry]));
    this.named = new Map(earlier?.named.map((entry) => [entry[0], entry]));
    this.trees = allTreesDir(root);
    this.exempt = new Set(earlier?.exempt);
  }

  /** Takes a path that was given to a tool into every later look. */
  watch(path: string): void {
    // A worktree is put back, and never drifts.
    if (this.named.has(path) || isInside(this.trees, resolve(this.root, path))) return;
    const name = displayPath(this.root, resolve(this.root, path));
    if (!this.named.has(name)) this.named.set(name, undefined);
  }

  /** A file that a step `named` is data, even beside a workflow, unless it is one. */
  isExempt(name: string, stats?: Stats, named = false): boolean {
    if (stats && this.own.outputInodes.includes(stats.ino)) this.exempt.add(name);
    return (
      this.exempt.has(name) ||
      OURS.test(name) ||
      (SHELVED.test(name) && (!named || SCRIPT.test(name))) ||
      basename(name) === BACKLINKS
    );
  }

  /** It does not reject where git fails, but says so in the snapshot. */
  async look(): Promise<Look> {
    const { root, files, workspace } = this;
    let problem: string | undefined;
    let statuses = new Map<string, Status>();
    try {
      if (existsSync(join(root, ".git"))) statuses = await this.statusesOf("", new Map());
    } catch (error) {
      this.indexes.clear();
      problem = oneLine(messageOf(error), 300);
    }
    for (const path of this.own.authored) this.exempt.add(displayPath(root, path));
    const add = (name: string) => files.has(name) || files.set(name, undefined);
    for (const [dir, { dirty }] of statuses) for (const path of dirty.keys()) add(dir + path);
    // A folder of the user's own may hold far more than the run's files, and git tells of those that matter.
    const whole = statuses.size > 0 && workspace.startsWith(`${WORKSPACES}/`);
    if (whole || Number.isFinite(this.startedAt))
      for await (const path of filesIn(join(root, workspace)))
        if (whole || (statOf(path)?.ctimeMs ?? 0) >= this.startedAt) add(displayPath(root, path));
    const isIgnored = ignoredBy(statuses);
    const snapshot = {
      repositories: [...statuses].map(([dir, { head, branch }]) => ({ dir, head, branch })),
      files: await this.read(files, false, () => false),
      named: await this.read(this.named, true, (name) => {
        const path = resolve(root, name);
        return !isInside(root, path) || (isIgnored(name) && !isInside(join(root, STATE_DIR), path));
      }),
      exempt: [...this.exempt],
      problem,
    };
    return { snapshot, statuses };
  }

  private async statusesOf(dir: string, found: Look["statuses"]): Promise<Look["statuses"]> {
    const path = join(this.root, dir);
    const stamp = stampOf(statOf(join(gitDirOf(path) ?? path, "index")));
    const known = this.indexes.get(dir);
    const entries = stamp && stamp === known?.stamp ? known.entries : readIndex(path);
    this.indexes.set(dir, { stamp, entries });
    const status = await readStatus(path, entries);
    found.set(dir, status);
    // Evidence that was copied into a new clone brings the empty repository that shields it.
    const theirs = status.nested.filter((nested) => ![OURS, SHELVED].some((kind) => kind.test(dir + nested)));
    await Promise.all(theirs.map((nested) => this.statusesOf(`${dir}${nested}/`, found)));
    return found;
  }

  /** `isUnseen` picks the folders whose files a look does not otherwise see. */
  private async read(
    entries: Map<string, Entry | undefined>,
    areNamed: boolean,
    isUnseen: (name: string) => boolean,
  ): Promise<Entry[]> {
    const { root } = this;
    const read: Entry[] = [];
    const leaveOut = (path: string, stats?: Stats) => path === root || this.isExempt(displayPath(root, path), stats);
    for (const [name, known] of entries) {
      if (read.length % FILES_PER_TURN === 0) await yieldIfDue();
      const path = resolve(root, name);
      const stats = statOf(path, areNamed);
      if (this.isExempt(name, stats, areNamed && !stats?.isDirectory())) continue;
      const stamp = stats?.isFile() ? stampOf(stats) : undefined;
      let entry: Entry;
      if (stamp && stamp === known?.[2]) entry = known;
      else if (stats?.isDirectory() && isUnseen(name)) entry = [name, listingOf(path, leaveOut), null];
      else if (stats?.isFile() && this.isTooDear(stats, known, areNamed)) entry = [name, outlineOf(stats), stamp];
      else entry = [name, await hashOf(path, stats), stamp];
      entries.set(name, entry);
      read.push(entry);
    }
    return read;
  }

  private isTooDear(stats: Stats, known: Entry | undefined, isNamed: boolean): boolean {
    const { allowance } = this;
    if (known) return known[1] === outlineOf(stats);
    if (stats.ctimeMs >= this.startedAt) return false;
    if (isNamed) return stats.size > ALLOWANCE.bytes;
    if (allowance.files === 0 || stats.size > allowance.bytes) return true;
    allowance.files--;
    allowance.bytes -= stats.size;
    return false;
  }
}
