// The worktrees of one script: one for a single call, or one from workspace() that steps share.
import { relative } from "node:path";
import { DslError, messageOf } from "../../common/errors.js";
import { displayPath } from "../../common/files.js";
import { resolveCommit } from "../../common/git.js";
import { fieldsOf, slug } from "../../common/text.js";
import { refOf } from "../../model/handoff.js";
import type { Disposition } from "../../model/result.js";
import type { Worktree } from "../../model/worktree.js";
import { everyRunOf } from "../store/reader.js";
import type { Evidence } from "../store/writer.js";
import { Folders } from "../trees/folders.js";
import { Branches } from "../trees/land.js";
import { patchOf } from "../trees/patch.js";
import { folderOf, isOnDisk, pathOfTree } from "../trees/place.js";
import { SharedTree } from "../trees/shared.js";
import { hasChanges, relink, removeTree, storedTreesOf } from "../trees/stored.js";
import { Tree } from "../trees/tree.js";
import type { Launch } from "./launch.js";

const handleOf = (n: number) => `workflow-workspace:${n}`;
const numberOf = ({ id }: Worktree) => Number.parseInt(id, 10);

/** `into` is the branch that its work is meant for. */
interface Wanted {
  label: string;
  ref: string;
  into?: string;
}

export class Worktrees {
  /** These three are the run's, and its scripts have them in common. */
  readonly folders: Folders;
  readonly branches: Branches;
  /** No new tree takes one of these, or another script's handle could pass for its own. */
  private readonly numbersOfRun: Set<number>;
  private readonly all = new Set<Worktree>();
  private readonly shared = new Map<string, { tree: SharedTree; sourceRef: string; into?: string }>();
  /** Those of the shared trees, and of the ones that are being made. */
  private readonly numbers = new Set<number>();
  private readonly root: string;
  /** The main checkout's commit at the first workspace(). */
  private originalHead: string | undefined;

  constructor(
    private readonly launch: Launch,
    private readonly evidence: Evidence,
    private readonly warn: (message: string) => void,
    private readonly parent: Worktrees | undefined,
  ) {
    const { rehearse: rehearsal = false } = launch.request;
    this.root = launch.project.root;
    this.folders = parent?.folders ?? new Folders(this.root, { rehearsal, lean: launch.remote && true });
    this.branches = parent?.branches ?? new Branches(this.root, rehearsal);
    this.numbersOfRun = parent?.numbersOfRun ?? new Set();
  }

  /** Every tree that is still on disk, or whose work only a ref or a copy has. */
  get kept(): Worktree[] {
    return [...this.all].filter(({ removed, changed, ignoredPath }) => !removed || changed || ignoredPath);
  }

  /** `workspaceEvidence` in the result. */
  get sharedEvidence(): object[] {
    return [...this.shared].map(([handle, { tree, sourceRef }]) => ({
      handle,
      id: tree.facts.id,
      path: tree.dir,
      head: tree.facts.head,
      sourceRef,
      originalRepoRoot: this.root,
      originalHead: this.originalHead,
    }));
  }

  /** A rehearsal has only its own note of the branches that it would have moved. */
  async resolve(ref: string): Promise<string> {
    return this.branches.rehearsed.get(ref) ?? resolveCommit(this.root, ref);
  }

  private newFacts(id: string, baseCommit: string): Worktree {
    const name = `${this.evidence.folder.runId}/${id}`;
    const path = pathOfTree(this.root, name);
    return { id, name, path, baseCommit, head: baseCommit, snapshot: baseCommit, changed: false };
  }

  /** An earlier run's tree, where it is for this project. */
  private placed({ before: _, beside: __, copyBefore: ___, ...earlier }: Worktree): Worktree {
    return { ...earlier, path: earlier.name === undefined ? earlier.path : pathOfTree(this.root, earlier.name) };
  }

  /** A call's own tree: a new one, or that of the `earlier` attempt with whose work it goes on. */
  async own(id: string, earlier: Worktree | undefined): Promise<Tree> {
    const facts = earlier ? { ...this.placed(earlier), id } : this.newFacts(id, await this.resolve("HEAD"));
    const tree = new Tree(this.folders, facts, this.warn);
    // In the same place, since the conversation names its paths.
    if (!earlier || (earlier.removed && !tree.isOnDisk)) await tree.make();
    else relink(this.root, tree.dir);
    // Another resume has made it again since.
    if (facts.removed) await tree.putBack();
    await tree.complete();
    facts.removed = undefined;
    this.all.add(facts);
    return tree;
  }

  /**
   * `earlier` is this workspace()'s tree among those `recorded` by an earlier run. It keeps its number, in whatever order
   * it is asked for, since the handle is part of its steps' keys; a new tree takes none of theirs.
   */
  async share({ label, ref: sourceRef, into }: Wanted, earlier: Worktree | undefined, recorded: Worktree[]) {
    let n = earlier ? numberOf(earlier) : Math.max(0, ...recorded.map(numberOf)) + 1;
    while ((earlier ? this.numbers : this.numbersOfRun).has(n)) n++;
    for (const numbers of [this.numbers, this.numbersOfRun]) numbers.add(n);
    const id = `${n}-${slug(label, 60) || "workspace"}`;
    let tree: SharedTree;
    try {
      const facts = earlier ? this.placed(earlier) : { ...this.newFacts(id, await this.resolve(sourceRef)), label };
      tree = new SharedTree(this.folders, facts, this.warn);
      if (!earlier && !this.launch.request.plan) {
        if (into) await this.branches.check(into);
        await tree.make();
      }
    } catch (error) {
      for (const numbers of [this.numbers, this.numbersOfRun]) numbers.delete(n);
      throw error;
    }
    const handle = handleOf(n);
    this.originalHead ??= await resolveCommit(this.root, "HEAD").catch(() => undefined);
    this.shared.set(handle, { tree, sourceRef, into });
    this.all.add(tree.facts);
    return { handle, tree };
  }

  /** A reused answer, or a subworkflow that has ended, brings its tree along. */
  inherit(tree: Worktree): void {
    this.all.add({ ...this.placed(tree), removed: tree.removed || !isOnDisk(this.root, tree) || undefined });
  }

  find(handle: string): Worktree | undefined {
    return this.shared.get(handle)?.tree.facts;
  }

  /** The tree that a step's arguments name. */
  of({ args }: { args?: unknown }): SharedTree | undefined {
    const { workspaceHandle } = fieldsOf(args);
    return typeof workspaceHandle === "string" ? this.shared.get(workspaceHandle)?.tree : undefined;
  }

  need(handle: string): SharedTree {
    const tree = this.shared.get(handle)?.tree;
    if (tree) return tree;
    const isAnothers = [...this.numbersOfRun].some((n) => handleOf(n) === handle);
    const fix = isAnothers ? ". To pass work to or from a saved child, merge() it and pass the branch" : "";
    throw new DslError(`"${handle}" is not a handle that workspace() gave this script${fix}`);
  }

  /** Resolves once the tree's folder is ready to work in. */
  async use(handle: string): Promise<Worktree> {
    const tree = this.need(handle);
    const { into } = this.shared.get(handle) ?? {};
    await (into ? this.branches.check(into).then(() => tree.use()) : tree.use()).catch((error) => {
      throw new DslError(`the worktree ${tree.facts.id} cannot be made ready: ${messageOf(error)}`);
    });
    const { source, request } = this.launch;
    if (tree.lacks && source && !request.allowDrift)
      throw new DslError(`the worktree ${tree.facts.id} ${tree.lacks}; to go on without them, add --allow-drift`);
    return tree.facts;
  }

  async savePatch(tree: Worktree): Promise<void> {
    const { changed, baseCommit, snapshot = baseCommit } = tree;
    if (!changed || snapshot === baseCommit) return;
    const form = { binary: true, without: tree.unignored };
    const patch = await patchOf(this.root, baseCommit, snapshot, form).catch((error) => {
      tree.problem = `it has no patch: ${messageOf(error)}`;
    });
    if (!patch?.length) return;
    const { artifacts } = this.evidence;
    const saved = artifacts.addPatch(tree.id, patch);
    tree.patch = refOf(saved);
    tree.patchPath = displayPath(this.root, artifacts.pathOf(saved));
  }

  async close(status: Disposition["status"]): Promise<void> {
    const finished = status === "completed";
    const trees = [...this.shared.values()].map(({ tree }) => tree);
    await Promise.all(trees.map((tree) => tree.close(finished, status === "awaiting_operator")));
    if (!this.parent) await this.folders.close();
    for (const tree of finished && this.launch.source ? trees : [])
      await tree.warnOfUndone(this.branches).catch(() => "a warning is not worth a finished run");
    for (const { facts, ignoredFiles } of trees) {
      await this.savePatch(facts);
      if (facts.removed && facts.copy && ignoredFiles.copied(facts.copy).length > 0)
        facts.ignoredPath = relative(this.root, ignoredFiles.folderOf(facts.copy));
    }
    if (!this.parent && finished && this.launch.source) await this.tidy();
  }

  /** Removes the folders without work that a crash left, or that an edited script no longer asks for. */
  private async tidy(): Promise<void> {
    const { root } = this;
    const inUse = new Set([...this.all].flatMap((tree) => (tree.removed ? [] : folderOf(root, tree))));
    const runIds = everyRunOf(this.evidence.folder).map(({ runId }) => runId);
    for (const tree of storedTreesOf(root, runIds)) {
      if (inUse.has(tree.dir) || (await hasChanges(root, tree).catch(() => true))) continue;
      await removeTree(root, tree).catch((error) => this.warn(`${tree.dir} was not removed: ${messageOf(error)}`));
    }
  }
}
