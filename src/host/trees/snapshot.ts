// A snapshot is one commit that holds a checkout's files, index, HEAD and half-done merge. Its tree is the files, in which
// each submodule is its own snapshot. A checkout that is just as its HEAD has it is that commit itself.
import * as z from "zod";
import { attempted } from "../../common/errors.js";
import { commonDirOf, gitDirOf } from "../../common/git-status.js";
import { commitAlike, OUR_EMAIL, plumb } from "./plumbing.js";

const SUBJECT = "A snapshot of a workflow's worktree\n\n";

const id = z.string().regex(/^[0-9a-f]{40,64}$/);
const path = z.string().refine((each) => each.split("/").every((part) => !["", "..", ".git"].includes(part)));

const stateSchema = z.object({
  /** Absent before a first commit. */
  head: id.optional(),
  branch: z.string().regex(/^[^-]/).optional(),
  /** The tree of the index, less what is unmerged. Absent where that is the tree of `head`. */
  index: id.optional(),
  /** Each as a path and `<mode> <id> <stage>`. */
  unmerged: z.array(z.tuple([path, z.string()])).optional(),
  merging: id.optional(),
  /** The repositories in it that are no submodules, each with its snapshot. Their files are in `tree` too. */
  nested: z.array(z.tuple([path, id])).optional(),
});

export type Snapshot = z.infer<typeof stateSchema> & { tree: string };

/** A commit never changes, and most are asked about soon after they are made. By repository, since another may lack it. */
const known = new Map<string, Snapshot>();
const MOST_KNOWN = 2000;

const keyOf = (dir: string, commit: string) => `${commit} ${commonDirOf(gitDirOf(dir) ?? dir)}`;

export function remember(dir: string, commit: string, snapshot: Snapshot): Snapshot {
  if (known.size >= MOST_KNOWN) known.clear();
  known.set(keyOf(dir, commit), snapshot);
  return snapshot;
}

export async function writeSnapshot(dir: string, { tree, ...given }: Snapshot): Promise<string> {
  const state = stateSchema.parse(given);
  for (const list of ["unmerged", "nested"] as const) if (state[list]?.length === 0) state[list] = undefined;
  const staged = state.index && (await commitAlike(dir, state.index, [state.head], "The index of a snapshot"));
  const commit = await commitAlike(dir, tree, [state.head, state.merging, staged], SUBJECT + JSON.stringify(state));
  remember(dir, commit, { ...state, tree });
  return commit;
}

/** `commit` is an id, never a name. Gives `undefined` where the repository lacks it. */
export async function readSnapshot(home: string, commit: string): Promise<Snapshot | undefined> {
  const found = known.get(keyOf(home, commit));
  if (found) return found;
  const text = await plumb(home, ["cat-file", "--batch"], { input: `${commit}\n` });
  const tree = text.match(/^\w+ commit \d+\ntree (\w+)/)?.[1];
  if (!tree) return undefined;
  const json = text.includes(`<${OUR_EMAIL}> 946684800`) ? text.split(`\n\n${SUBJECT}`)[1] : undefined;
  const state = json === undefined ? undefined : attempted(() => stateSchema.parse(JSON.parse(json)));
  return remember(home, commit, { ...(state ?? { head: commit }), tree });
}

export async function needSnapshot(home: string, commit: string): Promise<Snapshot> {
  const snapshot = await readSnapshot(home, commit);
  if (!snapshot) throw new Error(`${home} lacks the commit ${commit}. Run git fetch there`);
  return snapshot;
}

export async function treeOf(dir: string, commit: string | undefined): Promise<string> {
  return commit ? (await needSnapshot(dir, commit)).tree : plumb(dir, ["mktree"]);
}
