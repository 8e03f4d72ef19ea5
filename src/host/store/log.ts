// Files of lines that only grow: writing one, and following one.
import { closeSync, fdatasync, fstatSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { StringDecoder } from "node:string_decoder";
import { promisify } from "node:util";
import { assertReal, openForAppend } from "../../common/disk.js";
import { sha256 } from "../../common/files.js";

export const SUM_CHARS = 16;

/** The checksum of a line, which covers those before it. */
export const nextSum = (before: string, body: string) => sha256(before + body).slice(0, SUM_CHARS);

const SYNC_INTERVAL_MS = 200;
const FLUSH_CHARS = 262_144;

/**
 * A file of lines. They reach the kernel once per turn of the event loop, or sooner through `flush`, after which a
 * killed process loses none. They reach the disk in groups.
 */
export class AppendLog {
  private readonly fd: number;
  private pending = "";
  private timer: NodeJS.Timeout | undefined;
  private syncing: Promise<void> = Promise.resolve();
  /** A write that failed may have left half a line, so nothing may follow it. */
  private broken: unknown;
  private size = 0;

  constructor(
    private readonly path: string,
    private readonly beforeWrite?: () => void,
  ) {
    this.fd = openForAppend(path);
  }

  append(line: string): void {
    if (this.broken) throw this.broken;
    if (this.pending === "") setImmediate(() => this.write());
    this.pending += `${line}\n`;
    if (this.pending.length > FLUSH_CHARS) this.flush();
  }

  /** Throws if any line so far could not be written, or with `verify`, if the file no longer holds them all. */
  flush(verify = false): void {
    this.write();
    if (verify && !this.broken) {
      const { size, nlink } = fstatSync(this.fd);
      if (size !== this.size || nlink === 0)
        throw Object.assign(new Error(`${this.path} was changed or removed during the run`), { code: "ECHANGED" });
    }
    if (this.broken) throw this.broken;
  }

  async sync(): Promise<void> {
    this.write();
    clearTimeout(this.timer);
    this.timer = undefined;
    this.syncing = this.syncing
      .then(() => promisify(fdatasync)(this.fd))
      .catch((error) => {
        this.broken ??= error;
      });
    await this.syncing;
  }

  async close(): Promise<void> {
    const synced = this.sync();
    this.broken ??= new Error("the run has ended");
    await synced;
    closeSync(this.fd);
  }

  private write(): void {
    const { pending } = this;
    if (pending === "" || this.broken) return;
    this.pending = "";
    this.beforeWrite?.();
    try {
      const bytes = Buffer.from(pending);
      this.size += bytes.length;
      writeFileSync(this.fd, bytes);
      this.timer ??= setTimeout(() => void this.sync(), SYNC_INTERVAL_MS);
    } catch (error) {
      this.broken = error;
    }
  }
}

const CHUNK_BYTES = 262_144;

/** A file from `start` to its end. Each chunk is overwritten by the next. */
export async function* chunksOf(path: string, start: number): AsyncGenerator<Buffer> {
  const file = await open(assertReal(path));
  try {
    const buffer = Buffer.allocUnsafe(CHUNK_BYTES);
    for (let position = start; ; ) {
      const { bytesRead } = await file.read(buffer, 0, CHUNK_BYTES, position);
      if (bytesRead === 0) return;
      position += bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
}

/** Reads a growing file a slice at a time. A last line without its newline is torn or unfinished, and is held back. */
export class Tail {
  private partial = "";
  private readonly decoder = new StringDecoder();

  constructor(
    private readonly path: string,
    private position = 0,
  ) {}

  /** The whole lines written since the last read. */
  async *read(): AsyncGenerator<string[]> {
    for await (const chunk of chunksOf(this.path, this.position)) {
      this.position += chunk.length;
      const lines = this.decoder.write(chunk).split("\n");
      lines[0] = this.partial + lines[0];
      this.partial = lines.pop() ?? "";
      if (lines.length > 0) yield lines;
    }
  }
}
