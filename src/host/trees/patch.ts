// The patch between two snapshots, with the files of their submodules, for `git apply` at the project root.
import { changesBetween, excluding, homeOf, linkIn, plumbBytes } from "./plumbing.js";
import { readSnapshot, treeOf } from "./snapshot.js";

interface Form {
  /** It holds binary files, and does not only name them. */
  binary?: boolean;
  maxBytes?: number;
  /** Paths from the project root that are no part of the work. */
  without?: string[];
}

export async function patchOf(home: string, from: string, to: string, form: Form, prefix = ""): Promise<Buffer> {
  const inner = new Map<string, Buffer>();
  for (const [path, before, after] of await changesBetween(home, from, to)) {
    const [old, link] = [linkIn(before), linkIn(after)];
    if (!link) continue;
    const itsHome = homeOf(home, path);
    const start = old ? (await readSnapshot(itsHome, old))?.tree : await treeOf(itsHome, undefined);
    // Of a submodule that is not checked out, only the commit is known.
    if (start && (await readSnapshot(itsHome, link)))
      inner.set(path, await patchOf(itsHome, start, link, form, `${prefix}${path}/`));
  }
  // Plumbing, so that the user's diff settings cannot change the format.
  const args = ["diff-tree", "-r", "--patch", "--ignore-submodules=none", ...(form.binary ? ["--binary"] : [])];
  const prefixes = [`--src-prefix=a/${prefix}`, `--dst-prefix=b/${prefix}`];
  const without = (form.without ?? []).flatMap((path) => (path.startsWith(prefix) ? path.slice(prefix.length) : []));
  const paths = excluding([...inner.keys(), ...without]);
  const own = await plumbBytes(home, [...args, ...prefixes, from, to, "--", ...paths], form);
  return Buffer.concat([own, ...inner.values()]);
}
