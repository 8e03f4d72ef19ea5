// Opening an earlier run so that its answers can be reused.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { ifPresent, sha256 } from "../../protocol/files.js";
import { git } from "../../protocol/git.js";
import type { Step } from "../../protocol/thread.js";
import { relinkTree } from "../agents/git-trees.js";
import { type Binding, readBinding } from "../evidence/binding.js";
import { assertReal } from "../evidence/disk.js";
import { summaryOf } from "../evidence/history.js";
import { findFolder, RunFolder } from "../evidence/layout.js";
import { type Drift, driftOf, readManifest, type StoredManifest } from "../evidence/manifest.js";
import { describeOwner, liveOwner } from "../evidence/owner.js";
import { type RecordedAnswer, readRecord, type StoredRecord } from "../evidence/record.js";
import { foldersIn, newestFirst, readRun } from "../evidence/stored.js";

const SLICE_CHARS = 2 ** 19;
const NAMES_SHOWN = 10;
const FOREIGN = "locus-pi wrote it, and such a run can only be read here; use locus-pi, or start a fresh run";

/** A stored run that may be resumed or continued. */
export interface Earlier {
  folder: RunFolder;
  binding: Binding;
}

function refusal(runId: string, problem: string): Refusal {
  return new Refusal("resume_refused", `Run ${runId} cannot be resumed: ${problem}.`);
}

/** It ended before it could ask anything, so it holds no answers. The manifest is the last thing written before that. */
function neverBegan(folder: RunFolder): boolean {
  const { replay } = readRun(folder).result ?? {};
  return !existsSync(folder.manifestPath) && !replay?.manifest && replay?.recordSum === undefined;
}

/** Throws the end of a sentence. */
export async function openEarlier(folder: RunFolder): Promise<Earlier> {
  const { projectRoot } = folder;
  if (summaryOf(folder).foreign) throw new Error(FOREIGN);
  if (folder.isChild) throw new Error(`it is a saved child; use the run that invoked it, in group ${folder.groupId}`);
  if (!existsSync(folder.bindingPath))
    throw new Error(
      `${neverBegan(folder) ? "its script never started" : "its launch binding is missing"}; start a fresh run`,
    );
  // A run that came with a clone could hold any answers that its author liked.
  const tracked =
    existsSync(join(projectRoot, ".git")) &&
    (await git(projectRoot, "ls-files", "--", folder.bindingPath, folder.recordPath).catch(() => ""));
  if (tracked) throw new Error("git tracks its folder, so it may not be your own; start a fresh run");
  const binding = readBinding(folder);
  const snapshot = ifPresent(() => readFileSync(assertReal(folder.snapshotPath(binding.scriptSha256))));
  if (!snapshot || sha256(snapshot) !== binding.scriptSha256)
    throw new Error(`its copy of the script ${snapshot ? "was changed" : "is missing"}; start a fresh run`);
  return { folder, binding };
}

export async function openResumable(folder: RunFolder): Promise<Earlier> {
  const { runId } = folder;
  if (summaryOf(folder).foreign) throw refusal(runId, FOREIGN);
  const { status } = readRun(folder);
  const owner = status === "running" && liveOwner(folder);
  if (owner) throw refusal(runId, `it is still ${describeOwner(runId, owner).replace(/^run \S+/, "running")}`);
  if (status === "awaiting_operator") throw refusal(runId, `it waits for an answer; use continue ${runId}`);
  if (status === "unknown")
    throw refusal(runId, "its result is damaged, or was written by a newer version; start a fresh run");
  // A resume that died before it had noted its source stands for the attempt before it.
  if (runId !== folder.groupId && !folder.isChild && !existsSync(folder.bindingPath) && neverBegan(folder)) {
    const bound = foldersIn(folder, "attempts").filter(({ bindingPath }) => existsSync(bindingPath));
    return openResumable(newestFirst(bound)[0] ?? new RunFolder(folder.projectRoot, folder.groupId));
  }
  return openEarlier(folder).catch((error) => {
    throw refusal(runId, messageOf(error));
  });
}

/** Resuming one id twice must not pay again for what the first resume got, so the same script takes up from there. */
export async function latestAttempt(earlier: Earlier, scriptSha256: string): Promise<Earlier> {
  const follows = (folder: RunFolder) => {
    try {
      const binding = readBinding(folder);
      return binding.aliases.runIds.includes(earlier.folder.runId) && binding.scriptSha256 === scriptSha256;
    } catch {
      if (neverBegan(folder)) return false;
      const problem = `the launch binding of its resume ${folder.runId} is missing or damaged`;
      throw refusal(earlier.folder.runId, `${problem}. Remove ${folder.dir} to go on without that resume's answers`);
    }
  };
  const [newest] = newestFirst(foldersIn(earlier.folder, "attempts").filter(follows));
  return newest && newest.runId !== earlier.folder.runId ? openResumable(newest) : earlier;
}

export class Source {
  private requests: Set<string> | undefined;

  private constructor(
    readonly folder: RunFolder,
    readonly record: StoredRecord,
    readonly manifest: StoredManifest | undefined,
    private readonly keepFailures: boolean,
    private readonly moved: boolean,
  ) {}

  static async open(earlier: Earlier, keepFailures: boolean): Promise<Source> {
    try {
      const { folder, binding } = await inForce(earlier);
      const { result } = readRun(folder);
      const record = await readRecord(folder, binding.digest);
      const sum = result?.replay?.recordSum;
      if (sum !== undefined && sum !== record.sum) throw new Error("its record was cut short");
      // A resume that ran to its end without a record of its own has still seen the files last, and accepted their drift.
      const seenLast = readRun(earlier.folder).result?.replay?.manifest ? earlier.folder : folder;
      const manifest = readManifest(seenLast);
      if (!manifest && (seenLast !== folder || result?.replay?.manifest || record.asked.size > 0))
        throw new Error("its list of changed files is missing");
      const moved = earlier.binding.aliases.roots.some((root) => root !== folder.projectRoot);
      return new Source(folder, record, manifest, keepFailures, moved);
    } catch (error) {
      throw refusal(earlier.folder.runId, `${messageOf(error).replace(/; start a fresh run$/, "")}. Start a fresh run`);
    }
  }

  /** Drift that stops a resume, and drift that is only told: after a crash, a child in flight may have caused it. */
  async drift(scriptPath: string | undefined): Promise<{ blocking: string[]; doubtful: string[] }> {
    const { manifest, record, folder } = this;
    const none: Drift = { deleted: [], changed: [] };
    const found = manifest ? await driftOf(folder.projectRoot, manifest, scriptPath ? [scriptPath] : []) : none;
    const deleted = found.deleted.map((name) => `${name} (deleted)`);
    const changed = found.changed.map((name) => `${name} (changed)`);
    const settled = manifest?.answers === undefined || manifest.answers === record.asked.size;
    return settled ? { blocking: [...deleted, ...changed], doubtful: [] } : { blocking: deleted, doubtful: changed };
  }

  /** In a project that has moved, makes git work again in the trees that reused answers bring along. */
  async relinkTrees(): Promise<void> {
    if (!this.moved) return;
    const { projectRoot } = this.folder;
    const { workspaces, answers } = this.record;
    const trees = [...workspaces.values(), ...[...answers.values()].flatMap(({ worktree }) => worktree ?? [])];
    for (const path of new Set(trees.filter(({ removed }) => !removed).map(({ path }) => join(projectRoot, path))))
      if (existsSync(join(path, ".git"))) await relinkTree(projectRoot, path);
  }

  /** Why a call was not answered from the record. */
  reasonFor(key: string, request: string): string {
    const { answers, asked } = this.record;
    const answer = answers.get(key);
    const obstacle = answer && this.obstacle(answer);
    if (obstacle) return obstacle;
    if (!answer && asked.has(key)) return "it had not finished";
    this.requests ??= new Set(asked.values());
    return this.requests.has(request)
      ? "it follows work that ran again or changed"
      : "it is new or edited, or was not reached before";
  }

  /** The record for the worker, in slices that each take Pi's thread only a moment. */
  *slices(): Generator<string> {
    let parts: string[] = [];
    let chars = 0;
    for (const step of this.record.steps) {
      const answer = this.record.answers.get(step.key);
      const json = JSON.stringify(
        answer && !this.obstacle(answer) ? ({ ...step, reply: answer.reply } satisfies Step) : step,
      );
      parts.push(json);
      chars += json.length;
      if (chars < SLICE_CHARS) continue;
      yield `[${parts.join()}]`;
      parts = [];
      chars = 0;
    }
    yield `[${parts.join()}]`;
  }

  private obstacle({ answer: key, reply, failed, stopped, worktree }: RecordedAnswer): string | undefined {
    if (stopped) return "it had not finished";
    if ((failed || reply.error) && !(this.keepFailures && this.record.caught.has(key))) return "it failed";
    const gone = worktree && !worktree.removed && !existsSync(join(this.folder.projectRoot, worktree.path, ".git"));
    return gone ? "its worktree is gone" : undefined;
  }
}

/** A resume that ended before it had a record of its own leaves its source's in force. */
async function inForce(earlier: Earlier): Promise<Earlier> {
  const { folder, binding } = earlier;
  const own = existsSync(folder.recordPath) || !(existsSync(folder.draftPath) || neverBegan(folder));
  if (own || binding.resumeFromRunId === undefined) return earlier;
  const from = findFolder(folder.projectRoot, binding.resumeFromRunId);
  const source = from && (await openEarlier(from));
  // Each resume lengthens the list, so damaged bindings cannot make this loop.
  if (!source || source.binding.aliases.runIds.length >= binding.aliases.runIds.length) {
    throw new Error(`its record is in run ${binding.resumeFromRunId}, which is gone or damaged`);
  }
  return inForce(source);
}

export function listed(names: string[]): string {
  const more = names.length - NAMES_SHOWN;
  return names.slice(0, NAMES_SHOWN).join(", ") + (more > 0 ? ` and ${more} more` : "");
}
