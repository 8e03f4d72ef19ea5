// Opens a stored run to resume it or to answer its questions, and refuses one that cannot be trusted.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { yieldIfDue } from "../../common/async.js";
import { attempted, Problem, Refusal } from "../../common/errors.js";
import { isInside, statOf } from "../../common/files.js";
import { isTracked } from "../../common/git.js";
import { fieldsOf } from "../../common/text.js";
import { HANDOFF_VERSION, handoffSchema } from "../../model/handoff.js";
import type { JournalLine } from "../../model/journal.js";
import { type GivenBudget, givenBudgetSchema } from "../../model/launch.js";
import { refuseAnswer } from "../../model/questions.js";
import type { Handoff } from "../../model/result.js";
import { findFolder } from "./ids.js";
import { awaitStop } from "./inbox.js";
import { makePart, membersOf, newestFirst, pathOf, RunFolder } from "./layout.js";
import { claim, claimant } from "./lease.js";
import { Tail } from "./log.js";
import { readManifest, type StoredManifest } from "./manifest.js";
import { howToStop, liveOwner, readRun, whereIs } from "./owner.js";
import { type Binding, readBinding, readRecord, type StoredRecord } from "./record.js";
import { addReplies, keptReplies } from "./replies.js";
import { listedSummary, recentRuns, resolveRun, summaryOf } from "./runs.js";
import { copyPath, readCopy } from "./script-copy.js";

const FRESH_RUN = "Start a fresh run";
const FOREIGN = new Problem(
  "locus-pi wrote it, and such a run can only be read here",
  "Use locus-pi, or start a fresh run",
);

/** The readable lines that hold `hint`. A resume needs no journal, so there are none if that is gone. */
export async function journalLinesWith(folder: RunFolder, hint: string): Promise<JournalLine[]> {
  const found: JournalLine[] = [];
  try {
    for await (const lines of new Tail(pathOf(folder, "journal")).read())
      found.push(...lines.flatMap((text) => (text.includes(hint) && attempted(() => JSON.parse(text))) || []));
  } catch {}
  return found;
}

/** What `set` changed while a run was at work. The launch binding cannot say, since the record's checksums fix it. */
async function budgetChanges(folder: RunFolder): Promise<GivenBudget> {
  const changes: GivenBudget = {};
  for (const { kind, applied, command } of await journalLinesWith(folder, '"name":"set"'))
    if (kind === "command" && applied)
      Object.assign(changes, givenBudgetSchema.safeParse(fieldsOf(command).budget).data);
  return changes;
}

export interface Earlier {
  folder: RunFolder;
  binding: Binding;
}

/** What a resume reuses. */
export interface Source extends Earlier {
  record: StoredRecord;
  /** The run that wrote the record: an earlier one, if this ended before it had its own. */
  recordedBy: string;
  /** As the run left it; and once it has been checked for drift, as the resume found it. */
  manifest: StoredManifest | undefined;
}

function refusal({ runId }: RunFolder, error: unknown, usualFix?: string): Refusal {
  return new Refusal("resume_refused", Problem.told(`Run ${runId} cannot be resumed`, error, usualFix));
}

const has = (folder: RunFolder, part: "binding" | "manifest" | "record" | "draft") => existsSync(pathOf(folder, part));

/** It ended before it could ask anything, so it holds no answers. The manifest is the last thing written before that. */
function neverBegan(folder: RunFolder): boolean {
  const { replay } = readRun(folder).result ?? {};
  return !has(folder, "manifest") && !replay?.manifest && replay?.recordSum === undefined;
}

async function openEarlier(folder: RunFolder): Promise<Earlier> {
  const { projectRoot } = folder;
  if (summaryOf(folder).foreign) throw FOREIGN;
  if (folder.isSubworkflow)
    throw new Problem("it is a saved child", `Use the run that invoked it, in group ${folder.familyId}`);
  if (!has(folder, "binding"))
    throw new Problem(neverBegan(folder) ? "its script never started" : "its launch binding is missing", FRESH_RUN);
  // A run that came with a clone could hold any answers that its author liked.
  const tracked =
    existsSync(join(projectRoot, ".git")) &&
    (await isTracked(projectRoot, pathOf(folder, "binding"), pathOf(folder, "record")));
  if (tracked) throw new Problem("git tracks its folder, so it may not be your own", FRESH_RUN);
  const binding = readBinding(folder);
  const snapshot = readCopy(folder, binding.scriptSha256);
  if (!snapshot?.files)
    throw new Problem(`its copy of the script ${snapshot ? "was changed" : "is missing"}`, FRESH_RUN);
  const changes = await budgetChanges(folder);
  for (const limits of [binding.budget, binding.personalLimits]) Object.assign(limits, changes);
  return { folder, binding };
}

/** Where a stored run's steps start, if that is known and still there. Whatever is wrong, its launch will say. */
export function workingFolderOf(projectRoot: string, runId: string | undefined): string | undefined {
  const stored = runId === undefined ? undefined : attempted(() => readBinding(resolveRun(projectRoot, runId)));
  if (stored?.workingFolder === undefined) return undefined;
  const dir = join(projectRoot, stored.workingFolder);
  return isInside(projectRoot, dir) && statOf(dir)?.isDirectory() ? dir : undefined;
}

/** The run whose questions a continuation answers, if it asked any. */
export async function openOrigin(projectRoot: string, runId: string): Promise<Origin | undefined> {
  const folder = findFolder(projectRoot, runId);
  const handoff = folder && handoffOf(folder);
  if (!handoff) return undefined;
  const origin = await openEarlier(folder);
  // Only the record's checksums vouch for the binding, whose workflow, workspace and budgets are about to be taken over.
  const record = await readRecord(folder, origin.binding.digest);
  return { ...origin, handoff, record, lastTry: await lastTryAt(folder).catch(() => undefined) };
}

async function lastTryAt(origin: RunFolder): Promise<StoredRecord | undefined> {
  const runId = claimant(pathOf(origin, "claims"));
  const folder = runId && findFolder(origin.projectRoot, runId);
  return folder ? readRecord(folder, (await openEarlier(folder)).binding.digest) : undefined;
}

/** `lastTry` is the record of the latest continuation, if there was one and it can be read. */
export type Origin = Earlier & { handoff: Handoff; record: StoredRecord; lastTry: StoredRecord | undefined };

export async function openResumable(folder: RunFolder): Promise<Earlier> {
  const { runId } = folder;
  if (summaryOf(folder).foreign) throw refusal(folder, FOREIGN);
  await awaitStop(folder);
  const { status, result } = readRun(folder);
  const owner = status === "running" && liveOwner(folder);
  if (owner) throw refusal(folder, `it is still running (${whereIs(owner)})`, howToStop(runId, owner));
  if (status === "awaiting_operator" && !result?.questions)
    throw refusal(folder, `it waits for an answer; use continue ${runId}`);
  if (status === "unknown")
    throw refusal(folder, "its result is damaged, or was written by a newer version", FRESH_RUN);
  // A resume that died before it had noted its source stands for the run before it.
  if (runId !== folder.familyId && !folder.isSubworkflow && !has(folder, "binding") && neverBegan(folder)) {
    const bound = membersOf(folder, "resumes").filter((resume) => has(resume, "binding"));
    return openResumable(newestFirst(bound)[0] ?? new RunFolder(folder.projectRoot, folder.familyId));
  }
  return openEarlier(folder).catch((error) => {
    throw refusal(folder, error);
  });
}

/** Resuming one id twice must not pay again for what the first resume got, so a launch that is the `same` takes up from there. */
export async function latestResume(earlier: Earlier, same: (binding: Binding) => boolean): Promise<Earlier> {
  const follows = (folder: RunFolder) => {
    try {
      const binding = readBinding(folder);
      return binding.aliases.runIds.includes(earlier.folder.runId) && same(binding);
    } catch {
      if (neverBegan(folder)) return false;
      const problem = `the launch binding of its resume ${folder.runId} is missing or damaged`;
      throw refusal(earlier.folder, problem, `Remove ${folder.dir} to go on without that resume's answers`);
    }
  };
  const [newest] = newestFirst(membersOf(earlier.folder, "resumes").filter(follows));
  return newest && newest.runId !== earlier.folder.runId ? openResumable(newest) : earlier;
}

/** A resume that ended before it had a record of its own leaves its source's in force. Gives the runs back to that one. */
async function backToRecord(earlier: Earlier): Promise<Earlier[]> {
  const { folder, binding } = earlier;
  const own = has(folder, "record") || !(has(folder, "draft") || neverBegan(folder));
  if (own || binding.resumeFromRunId === undefined) return [earlier];
  const from = findFolder(folder.projectRoot, binding.resumeFromRunId);
  const source = from && (await openEarlier(from));
  // Each resume lengthens the list, so damaged bindings cannot make this loop.
  if (!source || source.binding.aliases.runIds.length >= binding.aliases.runIds.length) {
    throw new Error(`its record is in run ${binding.resumeFromRunId}, which is gone or damaged`);
  }
  return [earlier, ...(await backToRecord(source))];
}

const NO_MANIFEST = "its list of changed files is missing";

/** A resume that ran to its end without a record has still seen the files last, if it judged them for every answer. */
function lastJudged(resumes: Earlier[]): StoredManifest | undefined {
  for (const { folder } of resumes.filter((resume) => readRun(resume.folder).result?.replay?.manifest)) {
    const manifest = readManifest(folder);
    if (!manifest) throw new Error(NO_MANIFEST);
    if (!manifest.outdates) return manifest;
  }
  return undefined;
}

export async function readSource(earlier: Earlier): Promise<Source> {
  try {
    const resumes = await backToRecord(earlier);
    const { folder, binding } = resumes.pop() ?? earlier;
    const { result } = readRun(folder);
    const record = await readRecord(folder, binding.digest);
    const sum = result?.replay?.recordSum;
    if (sum !== undefined && sum !== record.sum) throw new Error("its record was cut short");
    addReplies(record, keptReplies(folder));
    const manifest = lastJudged(resumes) ?? readManifest(folder);
    if (!manifest && (result?.replay?.manifest || record.asked.size > 0)) throw new Error(NO_MANIFEST);
    return { ...earlier, record, recordedBy: folder.runId, manifest };
  } catch (error) {
    throw refusal(earlier.folder, error, FRESH_RUN);
  }
}

/** The questions that a run ended with, if it did. */
function handoffOf(folder: RunFolder): Handoff | undefined {
  const { status, result } = readRun(folder);
  const stored = result?.operatorHandoff;
  // A subworkflow that asks has failed its parent, and nothing could start it again on its own.
  if (status !== "awaiting_operator" || stored === undefined || folder.isSubworkflow) return undefined;
  const { version, originRunId, scriptIdentity } = fieldsOf(stored);
  const whole =
    version === HANDOFF_VERSION && originRunId === folder.runId && fieldsOf(scriptIdentity).scriptSha256 !== undefined;
  if (whole && handoffSchema.loose().safeParse(stored).success) return stored;
  throw refuseAnswer(`The handoff of run ${folder.runId} is damaged. Start a fresh run.`);
}

/** The run that claimed a handoff, while it counts. One that failed or was stopped reopens the handoff. */
function holderOf(origin: RunFolder, runId = claimant(pathOf(origin, "claims"))) {
  const folder = runId === undefined ? undefined : findFolder(origin.projectRoot, runId);
  if (!folder) return undefined;
  const { status } = readRun(folder);
  const resolved = status === "completed" || status === "awaiting_operator";
  if (!resolved && status !== "running") return undefined;
  const taken = `Run ${origin.runId} ${resolved ? "was already" : "is being"} continued by run ${runId}.`;
  return { familyId: folder.familyId, resolved, taken };
}

/** `undefined` while the handoff can still be answered. */
export function handoffTaken(origin: RunFolder): string | undefined {
  return holderOf(origin)?.taken;
}

/** The handoffs of a project that can be answered, oldest first. */
export async function openHandoffs(projectRoot: string): Promise<Handoff[]> {
  const open: Handoff[] = [];
  for (const folder of recentRuns(projectRoot)) {
    await yieldIfDue();
    const { status, foreign } = listedSummary(folder);
    // One that is taken or damaged is left out. Asking for it by name says which.
    const handoff = status === "awaiting_operator" && !foreign && attempted(() => openHandoff(folder));
    if (handoff) open.push(handoff);
  }
  return open.reverse();
}

export function claimHandoff(origin: RunFolder, by: RunFolder): void {
  const holder = holderOf(origin);
  // A resume of the run that resolved the handoff leaves the claim with it, or failing would reopen the handoff.
  if (holder?.resolved && holder.familyId === by.familyId) return;
  claim(makePart(origin, "claims"), by.runId, (runId) => {
    const taken = holderOf(origin, runId)?.taken;
    if (taken) throw refuseAnswer(taken);
  });
}

export function openHandoff(folder: RunFolder): Handoff {
  const handoff = handoffOf(folder);
  if (!handoff)
    throw refuseAnswer(
      `Run ${folder.runId} is ${readRun(folder).status.replace("_", " ")}, and has no question to answer.`,
    );
  const taken = handoffTaken(folder);
  if (taken) throw refuseAnswer(taken);
  return handoff;
}

/** An answer is meant for the script that asked. */
export function assertUnchanged(origin: RunFolder, { scriptIdentity }: Handoff, scriptSha256: string): void {
  if (scriptSha256 === scriptIdentity.scriptSha256) return;
  const fix = `Put back ${copyPath(origin, scriptIdentity.scriptSha256)}, or start a fresh run.`;
  throw refuseAnswer(`The script has changed since run ${origin.runId} asked its question. ${fix}`);
}
