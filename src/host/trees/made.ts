// The ignored files that a tree's steps have made, on their way between two machines. They may be secrets, so they do not
// go through git, whose objects would stay in the user's repository.
import { createReadStream, readlinkSync, realpathSync } from "node:fs";
import { chmod, mkdir, readFile, rm, rmdir, symlink, utimes, writeFile } from "node:fs/promises";
import { dirname, isAbsolute, join, relative } from "node:path";
import { buffer } from "node:stream/consumers";
import { attempted } from "../../common/errors.js";
import { ancestors, isInside, sha256, statOf } from "../../common/files.js";
import { listed, mentionsOf } from "../../common/text.js";
import type { MadeFile, Piece } from "../../protocol/remote.js";
import { erase, forcibly } from "./erase.js";
import { PART_BYTES } from "./transfer.js";
import { walk } from "./walk.js";

/** What may travel with one tree. The smallest paths go first. */
const MOST = { bytes: 32 * 2 ** 20, files: 5000 };

export const tooLarge = (paths: string[]) =>
  `Later steps will not find ${listed(paths)}: of what git ignores, ${MOST.bytes / 2 ** 20} MiB in ${MOST.files} files ` +
  "go with a tree, and no repository. Make and use it in one step, or have the workers' --setup make it.";

type Content = Omit<NonNullable<MadeFile["file"]>, "atMs">;

/** Those of `files` that `others` do not have alike. */
export function unlike(files: MadeFile[], others: MadeFile[]): MadeFile[] {
  const textOf = ({ path, mode, link, file }: MadeFile) => JSON.stringify([path, mode, link, file?.digest, file?.atMs]);
  const known = new Set(others.map(textOf));
  return files.filter((each) => !known.has(textOf(each)));
}

/** Makes the folder that `path` is to lie in. A link on the way could lead anywhere. */
export async function makeWayFor(dir: string, path: string): Promise<string> {
  const file = join(dir, path);
  const nearest = ancestors(dirname(file)).find((each) => statOf(each)) ?? dir;
  if (realpathSync.native(nearest) !== nearest) throw new Error(`${path} lies behind a link`);
  await mkdir(dirname(file), { recursive: true });
  return file;
}

/** Gets the content of the `wanted` among the `offered`. */
export async function fetchMade(offered: MadeFile[], wanted: MadeFile[], ask: (pieces: Piece[]) => Promise<unknown>) {
  const contents = new Map(wanted.map((each) => [each, [] as Buffer[]]));
  const batches: { pieces: Piece[]; bytes: number }[] = [];
  for (const [n, each] of offered.entries()) {
    const size = (contents.has(each) && each.file?.bytes) || 0;
    for (let offset = 0; offset < size; offset += PART_BYTES) {
      const last = batches.at(-1);
      const batch = last && last.bytes < PART_BYTES ? last : { pieces: [], bytes: 0 };
      if (batch !== last) batches.push(batch);
      batch.pieces.push([n, offset]);
      batch.bytes += Math.min(PART_BYTES, size - offset);
    }
  }
  for (const { pieces } of batches) {
    const texts = [await ask(pieces)].flat();
    for (const [at, [n]] of pieces.entries())
      contents.get(offered[n] as MadeFile)?.push(Buffer.from(String(texts[at]), "base64"));
  }
  return contents;
}

export type Contents = Awaited<ReturnType<typeof fetchMade>>;

/** Throws if a piece of a file must not leave. It is shown `reach` bytes more, for what begins at the piece's end. */
interface Guard {
  reach: number;
  checkFile(content: Buffer, path: string): Promise<void>;
}

export class MadeFiles {
  /** By path. A file is read again only when its size or times have changed. */
  private digests = new Map<string, { stamp: string; content: Content }>();

  constructor(private readonly dir: string) {}

  /** Lists all that is in the `ignored` paths, a folder before what is in it. Those that do not fit are `left`. */
  async list(ignored: string[]): Promise<{ files: MadeFile[]; left: string[] }> {
    const parts = [];
    for (const path of ignored) parts.push(await this.partAt(path.replace(/\/$/, "")));
    const [files, left, earlier] = [[] as MadeFile[], [] as string[], this.digests];
    this.digests = new Map();
    let total = 0;
    for (const { top, found, bytes } of parts.sort((a, b) => a.bytes - b.bytes)) {
      if (total + bytes > MOST.bytes || files.length + found.length > MOST.files) {
        left.push(top);
        continue;
      }
      total += bytes;
      for (const { stamp, ...each } of found) {
        files.push(each);
        if (!each.file) continue;
        const known = earlier.get(each.path);
        const content = known?.stamp === stamp ? known.content : await this.describe(each.path);
        Object.assign(each.file, content);
        this.digests.set(each.path, { stamp, content });
      }
    }
    return { files, left };
  }

  private async describe(path: string): Promise<Content> {
    const plain = await readFile(join(this.dir, path));
    const namesTree = plain.includes(this.dir) && !plain.includes(0);
    const bytes = namesTree ? this.unplaced(plain) : plain;
    return { bytes: bytes.length, digest: sha256(bytes), namesTree: namesTree || undefined };
  }

  /** A script of a virtual environment, say, would otherwise run whichever tree has its old folder. */
  private unplaced(text: Buffer): Buffer {
    return Buffer.from(text.toString("latin1").replace(mentionsOf(this.dirBytes), "\0"), "latin1");
  }

  private placed(parts: Buffer[]): Buffer {
    return Buffer.from(Buffer.concat(parts).toString("latin1").split("\0").join(this.dirBytes), "latin1");
  }

  /** Latin-1 keeps every byte of a file, whatever its encoding. */
  private get dirBytes(): string {
    return Buffer.from(this.dir).toString("latin1");
  }

  private async partAt(top: string) {
    const found: (MadeFile & { stamp: string })[] = [];
    let bytes = 0;
    for await (const { path, stat, names } of walk(this.dir, [top])) {
      if (bytes > MOST.bytes || found.length > MOST.files) break;
      const at = join(this.dir, path);
      const entry = { path, mode: stat.mode & 0o777, stamp: `${stat.ino} ${stat.size} ${stat.ctimeMs}` };
      if (stat.isDirectory()) {
        // A repository's settings name programs, which the host's git would run.
        if (!names || names.some((name) => name.toLowerCase() === ".git")) bytes = Number.POSITIVE_INFINITY;
        found.push({ ...entry, mode: entry.mode | 0o700 });
      } else if (stat.isSymbolicLink()) {
        const to = readlinkSync(at);
        const link = isAbsolute(to) && isInside(this.dir, to) ? relative(dirname(at), to) || "." : to;
        found.push({ ...entry, mode: 0, link });
      } else {
        bytes += stat.size;
        found.push({ ...entry, file: { bytes: stat.size, atMs: Math.round(stat.mtimeMs), digest: "" } });
      }
    }
    return { top, found, bytes };
  }

  /** Only what was `offered` can be asked for. */
  async read(offered: MadeFile[], pieces: Piece[], guard?: Guard): Promise<string[]> {
    const texts: string[] = [];
    for (const [n, start] of pieces) {
      const each = offered[n];
      if (!each?.file) throw new Error("No such file was offered.");
      const [file, end] = [join(this.dir, each.path), start + PART_BYTES + (guard?.reach ?? 0)];
      const piece = each.file.namesTree
        ? readFile(file).then((text) => this.unplaced(text).subarray(start, end))
        : buffer(createReadStream(file, { start, end: end - 1 }));
      // A step that is still at work may have deleted it. The next list says so.
      const bytes = await piece.catch(() => Buffer.alloc(0));
      await guard?.checkFile(bytes, each.path);
      texts.push(bytes.toString("base64", 0, PART_BYTES));
    }
    return texts;
  }

  /** A folder stays if something else is in it. */
  async remove(files: MadeFile[]): Promise<void> {
    for (const { path, file, link } of files.toReversed()) {
      const at = join(this.dir, path);
      if (attempted(() => realpathSync.native(dirname(at))) !== dirname(at)) continue;
      if (file || link) await forcibly(this.dir, () => rm(at, { force: true }));
      else await rmdir(at).catch(() => {});
    }
  }

  /** Files keep their times, so that no build tool takes an old build for newer than its source. */
  async write(contents: Contents): Promise<void> {
    for (const [{ path, mode, link, file }, parts] of contents) {
      const at = await makeWayFor(this.dir, path);
      if (file || link || !statOf(at)?.isDirectory()) await erase(at);
      if (link) await symlink(link, at);
      else if (file) {
        await writeFile(at, file.namesTree ? this.placed(parts) : parts, { mode });
        await utimes(at, file.atMs / 1000, file.atMs / 1000);
      } else await mkdir(at, { recursive: true });
      if (!link) await chmod(at, mode & 0o777);
    }
  }
}
