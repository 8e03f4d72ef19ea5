// Moves a snapshot's objects between repositories on two machines, as git's packs: one for the checkout, and one for each
// repository in it.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { commonDirOf } from "../../common/git-status.js";
import type { PackList, Ref } from "../../protocol/remote.js";
import { gitDirIn, REFS } from "./place.js";
import { homeOf, linesOf, plumb, plumbBytes, setRef } from "./plumbing.js";
import type { Taken } from "./take.js";

export const PART_BYTES = 2 ** 20;
/** As git's own `unpackLimit`: fewer objects are not worth a pack of their own. */
const LOOSE_OBJECTS = 100;

export const idsIn = ({ id, inner }: Taken): string[] => [id, ...[...inner.values()].flatMap(idsIn)];

const shallowPath = (dir: string) => join(commonDirOf(gitDirIn(dir)), "shallow");

/** The commits at which a shallow clone's history ends. */
export const shallowIn = (dir: string) => linesOf(ifPresent(() => readFileSync(shallowPath(dir), "utf8")) ?? "");

/** Throws if a pack, which has no deltas, must not leave. It was made in `dir` for `tips`. */
type Check = (pack: Buffer, dir: string, tips: string[]) => Promise<void>;

async function packOf(dir: string, tips: string[], known: string[], deltas: boolean): Promise<Buffer> {
  const input = known.map((each) => `${each}\n`).join("");
  const here = (await plumb(dir, ["cat-file", "--batch-check"], { input })).match(/^\w+(?= commit )/gm) ?? [];
  // A snapshot does not descend from the one before it, so its files must be named too.
  const revisions = [...tips, `${tips[0]}^{tree}`, ...here.flatMap((each) => [`^${each}`, `^${each}^{tree}`])];
  // A partial clone would otherwise download every file of its history.
  const flags = ["--missing=allow-promisor", "--revs", "--stdout", "--quiet"];
  flags.push(...(deltas ? ["--delta-base-offset"] : ["--window=0", "--no-reuse-delta"]));
  return plumbBytes(dir, ["pack-objects", ...flags], { input: `${revisions.join("\n")}\n` }).catch((error) => {
    throw new Error(`git cannot pack the tree and its history: ${messageOf(error)}`);
  });
}

/** A snapshot on its way out. */
export class Packs {
  readonly list: PackList = [];
  private readonly packs: Buffer[] = [];

  constructor(private readonly check?: Check) {}

  /** `known` are commits that the other side has, with all their history. The `refs` go along. */
  add(dir: string, taken: Taken, known: string[], refs: Ref[]): Promise<this> {
    return this.addAll(dir, taken, known, [taken.id, ...refs.map(([, id]) => id)]);
  }

  private async addAll(dir: string, { id, inner }: Taken, known: string[], tips: string[], submodules?: string[]) {
    const outer = submodules ?? [];
    if (!tips.every((tip) => known.includes(tip))) {
      const pack = await packOf(dir, tips, known, !this.check);
      await this.check?.(pack, dir, tips);
      this.packs.push(pack);
      this.list.push({ submodules: outer, bytes: pack.length, shallow: shallowIn(dir), inner: submodules && id });
    }
    for (const [path, each] of inner)
      await this.addAll(each.home, each, known, [each.id], each.isSubmodule ? [...outer, path] : outer);
    return this;
  }

  part(pack: number, offset: number): string {
    return this.packs[pack]?.toString("base64", offset, offset + PART_BYTES) ?? "";
  }
}

/** Only a cache `takesShallow`: the user's own repository is never made shallow. */
export async function unpack(
  root: string,
  list: PackList,
  part: (pack: number, offset: number) => Promise<unknown>,
  takesShallow = false,
): Promise<void> {
  for (const [n, { submodules, bytes, shallow, inner }] of list.entries()) {
    const home = submodules.reduce(homeOf, root);
    const parts: Buffer[] = [];
    for (let offset = 0; offset < bytes; offset += PART_BYTES)
      parts.push(Buffer.from(String(await part(n, offset)), "base64"));
    const input = Buffer.concat(parts);
    await plumb(home, input.readUInt32BE(8) < LOOSE_OBJECTS ? ["unpack-objects", "-q"] : ["index-pack", "--stdin"], {
      input,
    });
    const ends = takesShallow ? shallow.filter((commit) => !shallowIn(home).includes(commit)) : [];
    if (ends.length > 0) appendFileSync(shallowPath(home), `${ends.join("\n")}\n`);
    // No outer commit keeps an inner one from git's pruning.
    if (inner) await setRef(home, `${REFS.nested}/${inner}`, inner);
  }
}
