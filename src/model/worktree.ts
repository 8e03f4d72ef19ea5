// What the record and the result say of a worktree.
import * as z from "zod";
import type { Ref } from "./handoff.js";

const text = z.string();
const copy = text.regex(/^[0-9a-f-]+$/).optional();
const commit = text.regex(/^[0-9a-f]+$/).optional();

/** A git worktree that a run made. Its paths are relative to the project. */
export const worktreeSchema = z.object({
  id: text,
  /** `<run id>/<id>` of the run that made it. Absent for a tree from a version that kept it in its run's folder. */
  name: text.regex(/^[\w-]+\/\w[\w.-]*$/).optional(),
  /** As workspace() was given it. */
  label: text.optional(),
  path: text,
  baseCommit: text,
  head: text,
  /** It has work that is not merged. */
  changed: z.boolean(),
  /** The commit that holds all its work, and unless that is its base, the ref to it. Absent where only its folder does. */
  snapshot: commit,
  ref: text.optional(),
  /** The snapshot that its last merge left, if that landed, and if it had conflicts. */
  merged: commit,
  conflicted: commit,
  /** In the record: the snapshot before a step, and the requests of the other steps whose edits its own may hold. */
  before: commit,
  beside: z.array(text).optional(),
  /** The copy of its ignored files that goes with `snapshot`, and with `before`. Absent where there were none. */
  copy,
  copyBefore: copy,
  /** It has no folder. */
  removed: z.boolean().optional(),
  patch: z.custom<Ref>().optional(),
  patchPath: text.optional(),
  /** The first paths in it that git ignores. The patch leaves them out: they can be a build, or a secret. */
  ignored: z.array(text).optional(),
  /** What it was provided with, and does not ignore. The patch leaves that out too, even once it is committed. */
  unignored: z.array(text).optional(),
  /** The folder with a copy of its ignored files, once its own is gone. */
  ignoredPath: text.optional(),
  /** Why its state could not be read. */
  problem: text.optional(),
});

export type Worktree = z.infer<typeof worktreeSchema>;

/** Whether a recorded step left its tree as it found it. */
export const leftAlone = ({ before, snapshot, copyBefore, copy }: Worktree) =>
  before === snapshot && copyBefore === copy;

/** What `clean` did. `refs` hold a folder's work, and `ignored` are the files that they lack, of which `ignoredPath` has a copy. */
export interface Cleaned {
  runId: string;
  removed: { path: string; refs: string[]; ignored: string[]; ignoredPath?: string }[];
  failed: { path: string; reason: string }[];
}
