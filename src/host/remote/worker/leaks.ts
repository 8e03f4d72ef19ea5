// Keeps a worker's keys and tokens from leaving in a tree's files, where they cannot be masked without changing the work.
import { hash } from "node:crypto";
import { promisify } from "node:util";
import { inflate } from "node:zlib";
import type { Order } from "../../../protocol/remote.js";
import { plumb } from "../../trees/plumbing.js";

/** By their numbers in a pack. */
const KINDS = ["", "commit", "tree", "blob", "tag"];
const PACK_HEADER_BYTES = 12;

const inflated = promisify(inflate) as unknown as (
  bytes: Buffer,
  options: { info: true },
) => Promise<{ buffer: Buffer; engine: { bytesWritten: number } }>;

/** `pack` has no deltas. */
async function* objectsIn(pack: Buffer) {
  for (let left = pack.readUInt32BE(8), at = PACK_HEADER_BYTES; left > 0; left--) {
    const kind = KINDS[(pack.readUInt8(at) >> 4) & 7];
    // The object's size goes on while a byte has its top bit.
    while (pack.readUInt8(at++) & 0x80);
    const { buffer: content, engine } = await inflated(pack.subarray(at), { info: true });
    at += engine.bytesWritten;
    yield { kind, content };
  }
}

export class Leaks {
  /** Whether the host has each secret that has turned up. */
  private readonly shared = new Map<string, boolean>();

  constructor(
    private readonly dir: string,
    private readonly order: Order,
    private readonly secrets: () => Iterable<string>,
  ) {}

  /** How far a secret can reach past the end of the piece in which it starts. */
  get reach(): number {
    return Math.max(0, ...[...this.secrets()].map((secret) => Buffer.byteLength(secret)));
  }

  async checkFile(content: Buffer, path: string): Promise<void> {
    if (await this.isIn(content)) throw refusal(path);
  }

  /** Commits that a step has made go too, so a file that it has since deleted counts. */
  readonly checkPack = async (pack: Buffer, home: string, tips: string[]): Promise<void> => {
    if (this.reach === 0) return;
    for await (const { kind, content } of objectsIn(pack)) {
      if (!(await this.isIn(content))) continue;
      if (kind !== "blob") throw refusal(kind === "tree" ? "a file's name" : `a ${kind}'s message`);
      const object = Buffer.concat([Buffer.from(`blob ${content.length}\0`), content]);
      const id = hash(this.order.snapshot.length === 40 ? "sha1" : "sha256", object);
      const listing = await plumb(home, ["rev-list", "--objects", "--missing=allow-any", ...tips, "--"]);
      throw refusal(listing.match(new RegExp(`^${id} (.+)`, "m"))?.[1] ?? "a file");
    }
  };

  private async isIn(content: Buffer): Promise<boolean> {
    for (const secret of this.secrets())
      if (content.includes(secret) && !(await this.cameFromHost(secret))) return true;
    return false;
  }

  /** A project may have the very key that its workers use, and an edit of that file gives nothing away. */
  private async cameFromHost(secret: string): Promise<boolean> {
    const { files, snapshot } = this.order;
    const search = ["grep", "--fixed-strings", "--files-with-matches", "-f", "-", snapshot, "--"];
    const came =
      this.shared.get(secret) ??
      (files.some(({ content }) => Buffer.from(content, "base64").includes(secret)) ||
        (await plumb(this.dir, search, { input: secret, mayDiffer: true })) !== "");
    this.shared.set(secret, came);
    return came;
  }
}

const refusal = (place: string) =>
  new Error(`${place} has one of the worker's keys or tokens, which must not leave it. Keep that out of the tree`);
