// Brings a tree's work onto a branch: once, in turn with the other merges, and without touching any checkout.
import { readFileSync } from "node:fs";
import { join as joinPath } from "node:path";
import { Gate } from "../../common/async.js";
import { attempted } from "../../common/errors.js";
import { namesInFolder, sha256 } from "../../common/files.js";
import { git } from "../../common/git.js";
import { commonDirOf, descendsFrom } from "../../common/git-status.js";
import { onRegister } from "./folders.js";
import { Committer, commitWork, isSet, join, supersede } from "./merge.js";
import { gitDirIn, REFS } from "./place.js";
import { commitAlike, linesOf, lookUpAll, plumb, setRef } from "./plumbing.js";
import { treeOf } from "./snapshot.js";

/** How often another process may move the branch first. */
const MAX_TRIES = 20;

export interface Landing {
  refName: string;
  base: string;
  snapshot: string;
  into: string;
  message: string;
  /** What the tree held after each of its merges that no resume has undone. */
  standing: ReadonlySet<string | undefined>;
}

/** `snapshot` is what the tree is to hold from now on. Without a `commit`, there are conflicts. */
export interface Landed {
  snapshot: string;
  commit?: string;
  conflicts: string[];
}

/** A tree's last merge into a branch. It is written before the branch moves, and holds only if the branch has `commit`. */
interface Receipt {
  into: string;
  snapshot: string;
  work: string;
  commit: string;
  /** The last of the branch's other commits that `work` has. */
  shared: string;
  /** The receipt before it. */
  previous?: string;
}

/** What a tree holds, and which of its merges stand. */
export type Holding = Omit<Landing, "into" | "message">;
type Aimed = Omit<Landing, "message">;

const receiptsOf = ({ refName }: Holding) => `${REFS.steps}/${refName}/into-`;
const receiptRef = (landing: Aimed) => receiptsOf(landing) + sha256(landing.into).slice(0, 12);

/** Refuses a name that no branch here can have. Gives whether the disk ignores case, so that "Main" is the file of "main". */
async function checkName(root: string, into: string): Promise<boolean> {
  const valid = await git(root, "check-ref-format", "--branch", into).catch(() => undefined);
  if (valid !== into || into.startsWith("refs/")) throw new Error(`"${into}" is not a valid name for a branch`);
  const [top] = into.split("/");
  const kin = await plumb(root, ["for-each-ref", "--format=%(refname:lstrip=2)", `refs/heads/${top}`]);
  const clash = linesOf(kin).find((name) => into.startsWith(`${name}/`) || name.startsWith(`${into}/`));
  if (clash)
    throw new Error(`git cannot have a branch "${into}" beside "${clash}". Merge into another, or rename that`);
  return isSet(root, "core.ignoreCase");
}

async function assertFree(root: string, into: string, folds: boolean): Promise<void> {
  const fold = (text = "") => (folds ? text.toLowerCase() : text);
  const ref = fold(`refs/heads/${into}`);
  const entries = (await onRegister(root, "list", "--porcelain", "-z")).split("\0\0").map((each) => each.split("\0"));
  const holder = entries.find((lines) => lines.map(fold).includes(`branch ${ref}`))?.[0]?.slice("worktree ".length);
  if (holder) throw new Error(`the branch "${into}" is checked out in ${holder}. Merge into another, or switch away`);
  // A checkout that is rebasing the branch is detached meanwhile.
  const common = commonDirOf(gitDirIn(root));
  const linked = namesInFolder(joinPath(common, "worktrees"));
  for (const dir of [common, ...linked.map((name) => joinPath(common, "worktrees", name))])
    for (const file of ["rebase-merge/head-name", "rebase-apply/head-name"])
      if (fold(attempted(() => readFileSync(joinPath(dir, file), "utf8").trim())) === ref)
        throw new Error(`the branch "${into}" is being rebased. Merge into another, or finish that first`);
}

export class Branches {
  /** In a rehearsal: where each branch would be. */
  readonly rehearsed = new Map<string, string>();
  private readonly turns = new Map<string, Gate>();
  private readonly checks = new Map<string, Promise<void>>();
  /** What `checkName` gave for each name that has passed. */
  private readonly folds = new Map<string, boolean>();

  constructor(
    private readonly root: string,
    private readonly rehearsal: boolean,
  ) {}

  /** Throws what a merge into the branch would. One look serves the whole run, unless it fails. */
  check(into: string): Promise<void> {
    const check = this.checks.get(into)?.catch(() => this.assertFree(into)) ?? this.assertFree(into);
    this.checks.set(into, check);
    return check;
  }

  private async assertFree(into: string): Promise<void> {
    const folds = this.folds.get(into) ?? (await checkName(this.root, into));
    this.folds.set(into, folds);
    await assertFree(this.root, into, folds);
  }

  /** Lands `snapshot` only if that replaces a merge that no longer stands. Gives the conflicts. */
  async withdraw(landing: Landing): Promise<string[]> {
    return (await this.hasUndone(landing)) ? (await this.land(landing)).conflicts : [];
  }

  /** The branches that still have a merge of the tree's that no longer stands. */
  async withUndone(holding: Holding): Promise<string[]> {
    const noted = await plumb(this.root, ["for-each-ref", "--format=%(contents:subject)", `${receiptsOf(holding)}*`]);
    const branches: string[] = [];
    for (const { into, work } of linesOf(noted).map((json): Receipt => JSON.parse(json)))
      if (!holding.standing.has(work) && (await this.hasUndone({ ...holding, into }))) branches.push(into);
    return branches;
  }

  private async hasUndone(landing: Aimed): Promise<boolean> {
    const { tip, noted } = await this.refsOf(landing);
    const [, last] = tip ? await this.receiptIn(tip, noted) : [];
    return last !== undefined && !landing.standing.has(last.work) && last.snapshot !== landing.snapshot;
  }

  land(landing: Landing): Promise<Landed> {
    const { into } = landing;
    const turn = this.turns.get(into) ?? new Gate(1);
    this.turns.set(into, turn);
    return turn.within(async () => {
      for (let tries = 1; ; tries++) {
        await this.assertFree(into);
        const { tip, noted } = await this.refsOf(landing);
        const landed = await this.prepare(landing, tip ?? landing.base, noted);
        try {
          if (landed.moved && landed.moved !== tip) await this.move(into, landed.moved, tip);
          return landed;
        } catch (error) {
          if (tries === MAX_TRIES || (await this.refsOf(landing)).tip === tip) throw error;
        }
      }
    });
  }

  /** Where the branch is, and the tree's last receipt for it. */
  private async refsOf(landing: Aimed): Promise<{ tip?: string; noted?: string }> {
    const [noted, tip] = await lookUpAll(this.root, [receiptRef(landing), `refs/heads/${landing.into}`]);
    return { tip: this.rehearsed.get(landing.into) ?? tip, noted };
  }

  private async move(into: string, commit: string, tip = ""): Promise<void> {
    if (this.rehearsal) return void this.rehearsed.set(into, commit);
    const wait = ["-c", "core.filesRefLockTimeout=3000"];
    await git(
      this.root,
      ...wait,
      "update-ref",
      "--no-deref",
      "-m",
      "pi-workflows: merge",
      `refs/heads/${into}`,
      commit,
      tip,
    );
  }

  /** The last receipt from `id` on that `tip` bears out. */
  private async receiptIn(tip: string, id: string | undefined): Promise<[string, Receipt] | []> {
    if (!id) return [];
    const receipt: Receipt = JSON.parse(await plumb(this.root, ["show", "--no-patch", "--format=%B", id, "--"]));
    return (await descendsFrom(this.root, receipt.commit, tip)) ? [id, receipt] : this.receiptIn(tip, receipt.previous);
  }

  /** `moved` is where the branch is to be. */
  private async prepare(
    landing: Landing,
    tip: string,
    noted: string | undefined,
  ): Promise<Landed & { moved?: string }> {
    const { root } = this;
    const { snapshot, standing } = landing;
    const by = new Committer(landing.message);
    const [previous, last] = await this.receiptIn(tip, noted);
    if (last?.snapshot === snapshot) return { snapshot: last.work, commit: last.commit, moved: tip, conflicts: [] };
    let work = await commitWork(root, snapshot, by);
    // New work replaces what a resume has undone, but not what that had taken from the branch.
    for (let old = last; old && !standing.has(old.work); [, old] = await this.receiptIn(tip, old.previous)) {
      if (await descendsFrom(root, old.work, work)) continue;
      const { id, conflicts } = await join(root, work, old.shared, by);
      if (conflicts.length > 0) return { snapshot: id, conflicts };
      work = await supersede(root, id, old.work, by);
    }
    const { id: commit, conflicts, common } = await join(root, work, tip, by);
    if (conflicts.length > 0) return { snapshot: commit, conflicts };
    const shared = common === last?.work ? last.shared : common;
    const receipt: Receipt = { into: landing.into, snapshot, work, commit, shared, previous };
    const note = await commitAlike(root, await treeOf(root, commit), [commit, previous], JSON.stringify(receipt));
    await setRef(root, receiptRef(landing), note);
    return { snapshot: work, commit, moved: commit, conflicts };
  }
}
