// The files that git ignores in a tree, which no snapshot has. Each state of them is copied to a plain folder, outside the
// repository since they may be secrets. Of what the tree was provided with, a copy has only what has changed since.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { constants, existsSync, readdirSync } from "node:fs";
import { cp, link, mkdir, writeFile } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { isDeepStrictEqual, promisify } from "node:util";
import { jsonInFile, namesInFolder, sha256, statOf } from "../../common/files.js";
import { erase } from "./erase.js";
import { gitDirIn, readNote, writeWhole } from "./place.js";
import { fields } from "./plumbing.js";
import { selfAndFolders } from "./provide.js";
import { type Taken, within } from "./take.js";
import { walk } from "./walk.js";

/** What one copy may hold. The smallest paths go in first. */
const MOST = { bytes: 100 * 2 ** 20, files: 20_000 };
/** In a tree's git folder: a file as old as its provisions, which lists their packages, and its last `Seen`. */
const [READY, SEEN] = ["pi-workflows-ready", "pi-workflows-ignored.json"];
/** The least that a file or folder takes on a disk. */
const BLOCK_BYTES = 4096;
/** Files' times move in steps of up to this. */
const TICK_MS = 10;
const EXACT = { verbatimSymlinks: true, preserveTimestamps: true, mode: constants.COPYFILE_FICLONE };

/** One ignored path with all that is in it, as a copy has it. */
interface Part {
  path: string;
  /** The digest of the scan in which it was first found as it is. */
  version: string;
  provided: boolean;
  /** The files in it that the user's checkout gave, and may no longer give to a new folder. */
  included?: string[];
  /** Absent where it was too large to copy, or could not be read. A folder comes with the names in it. */
  held?: { files: string[]; folders: [path: string, names: string[]][] };
}

interface Scan extends Required<Omit<Part, "version" | "included">> {
  digest: string;
  bytes: number;
  /** Each file's size and times. */
  stamps: [path: string, stamp: string][];
}

/** The copy that a folder last equalled, and how its files looked then. A file that is put back has new times. */
interface Seen {
  id?: string;
  digests: [path: string, digest: string][];
  stamps: Scan["stamps"];
}

const isPackages = (path: string) => basename(path) === "node_modules";

/** What a run of tests leaves among the packages. */
export const CACHE = /(^|\/)node_modules\/\.(cache|tmp|vite|vite-temp|vitest)(\/|$)/;

/** The paths at the top of a folder of packages, but for caches. */
export const packagesIn = (dir: string, path: string) =>
  namesInFolder(join(dir, path))
    .map((name) => `${path}/${name}`)
    .filter((each) => !CACHE.test(each))
    .sort();

/** Call it once a folder has all that it is provided with. */
export async function markReady(dir: string): Promise<void> {
  const packages = readNote(dir)
    .provided.filter(isPackages)
    .map((path) => [path, packagesIn(dir, path)]);
  await writeFile(join(gitDirIn(dir), READY), JSON.stringify(Object.fromEntries(packages)));
  await setTimeout(TICK_MS);
}

export const readyAt = (dir: string) => statOf(join(gitDirIn(dir), READY))?.mtimeMs ?? 0;

/** `paths` are all that have changed in a provided part, or else the top of a part. */
async function scan(dir: string, path: string, provided: boolean, paths: string[]): Promise<Scan> {
  const found: Scan = { path, provided, digest: "", bytes: 0, stamps: [], held: { files: [], folders: [] } };
  for await (const { path: each, stat, names } of walk(dir, paths, !provided)) {
    if (stat.isDirectory()) {
      if (!names) found.bytes = Number.POSITIVE_INFINITY;
      found.held.folders.push([each, names ?? []]);
    } else {
      found.bytes += stat.size;
      found.held.files.push(each);
      found.stamps.push([each, `${stat.ino} ${stat.size} ${stat.mtimeMs} ${stat.ctimeMs}`]);
    }
  }
  return { ...found, digest: sha256(JSON.stringify([found.stamps, found.held.folders])) };
}

/** What is newer than `markReady` in the `provided` paths. */
export async function changedIn(dir: string, provided: string[]): Promise<string[] | undefined> {
  const ready = join(gitDirIn(dir), READY);
  if (provided.length === 0 || !existsSync(ready)) return undefined;
  // Packages are too many to look at from Pi's thread. Whatever `find` cannot read, it still lists the rest.
  const args = [...provided.map((path) => `./${path}`), "-cnewer", ready, "-print0"];
  const { stdout } = await promisify(execFile)("find", args, { cwd: dir, maxBuffer: 2 ** 28 }).catch((error) => error);
  // A new cache changes the time of the folder that it is in, though not the packages there.
  const hasSamePackages = (path: string) =>
    isPackages(path) && isDeepStrictEqual(jsonInFile<Record<string, string[]>>(ready)?.[path], packagesIn(dir, path));
  return fields(stdout ?? "")
    .map((path) => path.slice(2))
    .filter((path) => !hasSamePackages(path));
}

/** The files that steps made in an ignored folder of which the tree was provided with a part. Git lists only the folder. */
export async function madeBeside(dir: string, { provided: wholes = [] }: Taken): Promise<string[]> {
  if (wholes.length === 0) return [];
  const provided = new Set(readNote(dir).provided);
  const changed = await changedIn(
    dir,
    wholes.filter((path) => !provided.has(path)),
  );
  const isOwn = (path: string) => !selfAndFolders(path).some((each) => provided.has(each));
  return (changed ?? []).filter((path) => isOwn(path) && !statOf(join(dir, path))?.isDirectory());
}

async function scanAll(dir: string, { ignored, provided = [] }: Taken): Promise<Scan[]> {
  const scans: Scan[] = [];
  for (const path of ignored.map((each) => each.replace(/\/$/, ""))) scans.push(await scan(dir, path, false, [path]));
  const changed = await changedIn(dir, provided);
  if (!changed) return scans;
  for (const path of provided) {
    const own = changed.filter((each) => within(each, path));
    if (own.length > 0 || !statOf(join(dir, path))) scans.push(await scan(dir, path, true, own.sort()));
  }
  return scans;
}

const fitsAlone = ({ bytes, stamps }: Scan) => bytes <= MOST.bytes && stamps.length <= MOST.files;

/** A copy is known by its id. `undefined` stands for no files. */
export class IgnoredFiles {
  constructor(
    private readonly dir: string,
    private readonly copies: string,
  ) {}

  folderOf(id: string): string {
    return join(this.copies, id);
  }

  savedAt(id: string | undefined): number {
    return (id && statOf(`${this.folderOf(id)}.json`)?.mtimeMs) || Number.POSITIVE_INFINITY;
  }

  /** `undefined` where the copy is gone. */
  private partsOf(id: string | undefined): Map<string, Part> | undefined {
    const parts = id ? jsonInFile<Part[]>(`${this.folderOf(id)}.json`) : [];
    return parts && new Map(parts.map((part) => [part.path, part]));
  }

  private note(id: string | undefined, scans: Scan[]): Promise<void> {
    const stamps = scans.filter(fitsAlone).flatMap((each) => each.stamps);
    const seen: Seen = { id, digests: scans.map(({ path, digest }) => [path, digest]), stamps };
    return writeFile(join(gitDirIn(this.dir), SEEN), JSON.stringify(seen));
  }

  /** Gives the copy of them as they are now. Files that the last copy has too are links to those. */
  async save(taken: Taken): Promise<string | undefined> {
    const scans = await scanAll(this.dir, taken);
    if (scans.length === 0) return undefined;
    const seen = jsonInFile<Seen>(join(gitDirIn(this.dir), SEEN));
    const [digests, stamps, last] = [new Map(seen?.digests), new Map(seen?.stamps), this.partsOf(seen?.id)];
    const versionOf = ({ path, digest }: Scan) => (digests.get(path) === digest ? last?.get(path)?.version : undefined);
    if (scans.length === digests.size && scans.every(versionOf)) return seen?.id;
    const id = randomUUID().slice(0, 13);
    const copy = async ([path, stamp]: [string, string]) => {
      const to = join(this.folderOf(id), path);
      const afresh = () => cp(join(this.dir, path), to, EXACT);
      await (seen?.id && stamps.get(path) === stamp
        ? link(join(this.folderOf(seen.id), path), to).catch(afresh)
        : afresh());
    };
    const fill = async ({ path, held, stamps: files }: Scan) => {
      for (const folder of [dirname(path), ...held.folders.map(([each]) => each)])
        await mkdir(join(this.folderOf(id), folder), { recursive: true });
      for (const file of files) await copy(file);
      return held;
    };
    await mkdir(this.folderOf(id), { recursive: true, mode: 0o700 });
    const room = { ...MOST };
    const parts: Part[] = [];
    const given = readNote(this.dir).included ?? [];
    for (const each of scans.sort((a, b) => a.bytes - b.bytes)) {
      const fits = each.bytes <= room.bytes && each.stamps.length <= room.files;
      const held = fits ? await fill(each).catch(() => undefined) : undefined;
      if (held) Object.assign(room, { bytes: room.bytes - each.bytes, files: room.files - each.stamps.length });
      const { path, provided } = each;
      const included = given.filter((file) => provided && within(file, path));
      parts.push({ path, provided, included, version: versionOf(each) ?? each.digest, held });
    }
    await writeFile(`${this.folderOf(id)}.json`, JSON.stringify(parts));
    await this.note(id, scans);
    return id;
  }

  /** The disk that the copy `id` takes beside the copy `next`, with which it shares the files that did not change. */
  async bytesOnlyIn(id: string, next: string | undefined): Promise<number> {
    let bytes = statOf(`${this.folderOf(id)}.json`)?.size ?? 0;
    for await (const { path, stat } of walk(this.folderOf(id), ["."]))
      if (!next || statOf(join(this.folderOf(next), path))?.ino !== stat.ino) bytes += Math.max(stat.size, BLOCK_BYTES);
    return bytes;
  }

  /** Deletes a copy's files. Its versions stay, so that a resume keeps the parts that the tree still has alike. */
  async drop(id: string): Promise<void> {
    const parts = [...(this.partsOf(id)?.values() ?? [])].map((part) => ({ ...part, held: undefined }));
    if (parts.length > 0) writeWhole(`${this.folderOf(id)}.json`, JSON.stringify(parts));
    await erase(this.folderOf(id));
  }

  /** What a person may want of the copy `id`: all that it holds but packages. */
  copied(id: string): string[] {
    return [...(this.partsOf(id)?.values() ?? [])].flatMap((part) =>
      part.held && !isPackages(part.path) ? part.path : [],
    );
  }

  /** What only the folder has of the copy `id`, less packages and folders that are tagged as caches. */
  uncopied(id: string | undefined): string[] {
    const canBeRemade = (path: string) => isPackages(path) || existsSync(join(this.dir, path, "CACHEDIR.TAG"));
    return [...(this.partsOf(id)?.values() ?? [])].flatMap(({ path, held }) => (held || canBeRemade(path) ? [] : path));
  }

  /** The parts of the copy `from` that the copy `to` does not have alike. */
  unlike(from: string | undefined, to: string | undefined): Part[] {
    const others = this.partsOf(to);
    return [...(this.partsOf(from)?.values() ?? [])].filter((part) => others?.get(part.path)?.version !== part.version);
  }

  /**
   * Brings back the parts of the copy `id` that the folder lacks. It has those that the copy `kept` has alike. Gives the
   * paths that cannot be brought back, or `undefined` where the whole copy is gone.
   */
  async bringBack(id: string, kept: string | undefined, look: () => Promise<Taken>): Promise<string[] | undefined> {
    if (!this.partsOf(id)) return undefined;
    const missing: string[] = [];
    for (const part of this.unlike(id, kept)) {
      if (await this.bringPart(this.folderOf(id), part).catch(() => false)) continue;
      // Half a build could pass for a whole one.
      if (!part.provided) await erase(join(this.dir, part.path));
      missing.push(part.path);
    }
    await this.note(id, await scanAll(this.dir, await look()));
    return missing;
  }

  private async bringPart(from: string, { path, provided, included = [], held }: Part): Promise<boolean> {
    if (!held) return false;
    const { files, folders } = held;
    const at = (...each: string[]) => join(this.dir, ...each);
    if (!provided || files.length + folders.length === 0) await erase(at(path));
    for (const [folder, names] of folders) {
      if (!statOf(at(folder))?.isDirectory()) await erase(at(folder));
      await mkdir(at(folder), { recursive: true });
      for (const name of readdirSync(at(folder))) if (!names.includes(name)) await erase(at(folder, name));
    }
    for (const file of files) await erase(at(file)).then(() => cp(join(from, file), at(file), EXACT));
    // A provided folder that was only renamed has no new times in it, and so was not copied.
    const mayLack = new Set(included.flatMap(selfAndFolders));
    const isAccountedFor = (each: string) => mayLack.has(each) || statOf(at(each));
    return !provided || folders.every(([folder, names]) => names.every((name) => isAccountedFor(join(folder, name))));
  }
}
