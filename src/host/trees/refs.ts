// Branches and tags on their way to a worker and back. On one machine, a tree shares them with the project.
import type { Ref } from "../../protocol/remote.js";
import { linesOf, lookUp, plumb } from "./plumbing.js";

/** Of those in a tree's history, the newest go. */
const MOST_REFS = 200;
const TRUNKS = ["heads/main", "heads/master", "remotes/origin/HEAD", "remotes/origin/main", "remotes/origin/master"];

export async function refsIn(dir: string, ...which: string[]): Promise<Ref[]> {
  const lines = linesOf(await plumb(dir, ["for-each-ref", "--format=%(refname) %(objectname)", ...which]));
  return lines.map((line) => line.split(" ") as Ref);
}

/** The trunk, the branch that the user is on, and the `named`. */
export async function chiefRefs(root: string, named: string[]): Promise<Ref[]> {
  const current = await plumb(root, ["symbolic-ref", "--quiet", "HEAD"], { mayDiffer: true });
  const names = [...TRUNKS.map((name) => `refs/${name}`), current, ...named].filter(Boolean);
  return (await refsIn(root, ...names)).filter(([name]) => names.includes(name));
}

/** The chief refs, and those in the history of `head`, which show nothing more. */
export async function refsFor(root: string, head: string | undefined, named: string[]): Promise<Ref[]> {
  const newest = [`--count=${MOST_REFS}`, "--sort=-creatordate", "refs/heads", "refs/tags", "refs/remotes"];
  const [wanted, behind] = await Promise.all([
    chiefRefs(root, named),
    head ? refsIn(root, `--merged=${head}`, ...newest) : [],
  ]);
  return [...new Map([...wanted, ...behind])];
}

/** Makes a branch or tag, or moves a branch forwards that nobody has checked out. Gives whether it is now at `id`. */
export async function advance(root: string, [name, id]: Ref): Promise<boolean> {
  const now = await lookUp(root, name);
  const [, kind, short = ""] = name.match(/^refs\/(heads|tags)\/(.+)/) ?? [];
  if (now === id || !kind) return now === id;
  try {
    if (kind === "tags") await plumb(root, ["update-ref", name, id, ""]);
    else {
      if (now) await plumb(root, ["merge-base", "--is-ancestor", now, id]);
      await plumb(root, ["branch", "--force", "--", short, id]);
    }
    return true;
  } catch {
    return false;
  }
}
