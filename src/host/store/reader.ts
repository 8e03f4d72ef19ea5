// The store's front for reading: one run as a reader sees it, whether it has ended or is going on in any process.
import { readdirSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { attempted, messageOf } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { nonBlank } from "../../common/text.js";
import { type JournalLine, readLine } from "../../model/journal.js";
import { exitCodeOf, summarize } from "../../model/outcome.js";
import {
  addUsage,
  type Disposition,
  type FinishedRun,
  NO_USAGE,
  type RunResult,
  type RunSummary,
  readableResult,
  type Usage,
} from "../../model/result.js";
import { type CallState, RunState } from "../../model/state.js";
import { type Artifact, artifactsOf } from "./artifacts.js";
import { findFolder } from "./ids.js";
import { Kept, putBack } from "./kept.js";
import { launchesOf, pathOf, type RunFolder } from "./layout.js";
import { Tail } from "./log.js";
import { mendCallFiles } from "./mend.js";
import type { Outputs } from "./outputs.js";
import { liveOwner, readResult } from "./owner.js";
import { remakeCallFiles } from "./remake.js";
import { hasEnded, summaryOf } from "./runs.js";
import { readCopy } from "./script-copy.js";

export { artifactsOf, readArtifact, type VerifiedInput, verifyInput } from "./artifacts.js";
export { CallReader } from "./call-reader.js";
export { cleanRun } from "./clean.js";
export { costsOf } from "./costs.js";
export { driftOf } from "./drift.js";
export {
  assertUnchanged,
  type Earlier,
  handoffTaken,
  latestResume,
  type Origin,
  openHandoff,
  openHandoffs,
  openOrigin,
  openResumable,
  readSource,
  type Source,
  workingFolderOf,
} from "./earlier.js";
export { everyRunOf, launchesOf, membersOf } from "./layout.js";
export { Tail } from "./log.js";
export { mendCallFiles } from "./mend.js";
export { planPrune, removeFamilies } from "./prune.js";
export { remakeCallFiles } from "./remake.js";
export { addReplies, endedAsking, keptReplies, successorOf } from "./replies.js";
export { copyPath } from "./script-copy.js";
export { sendCommand } from "./send.js";
export { BACKLINKS, WORKSPACES } from "./workspace.js";

/** How often those who follow a run look for more. */
export const FOLLOW_POLL_MS = 100;

/** The journal from its first line until the run has ended, some lines at a time. A line that is not JSON is left out. */
export async function* eventsOf(folder: RunFolder, follows: () => boolean): AsyncGenerator<object[]> {
  const journal = new Tail(pathOf(folder, "journal"));
  while (follows()) {
    // Before the journal is read, which is whole once the run has ended.
    const live = summaryOf(folder).status === "running";
    for await (const lines of journal.read()) yield lines.flatMap((line) => attempted(() => JSON.parse(line)) ?? []);
    if (!live) return;
    await sleep(FOLLOW_POLL_MS);
  }
}

/** Follows a journal, live or stored. */
export class JournalReader {
  readonly state = new RunState();
  /** Lines that could not be read, and were skipped. */
  damaged = 0;
  private readonly tail: Tail;

  constructor(journalPath: string) {
    this.tail = new Tail(journalPath);
  }

  /** Folds what was written since the last read. `onLine` sees each line once the state has. */
  async read(onLine?: (line: JournalLine) => void): Promise<RunState> {
    for await (const lines of this.tail.read()) {
      for (const text of lines) {
        let line: JournalLine;
        try {
          line = readLine(text);
          this.state.apply(line);
        } catch {
          this.damaged++;
          continue;
        }
        onLine?.(line);
      }
    }
    return this.state;
  }
}

/** What a first launch and all its resumes have spent. One that crashed has only its journal to say. */
export async function familyUsage(member: RunFolder): Promise<Usage> {
  let total = NO_USAGE;
  for (const folder of launchesOf(member)) {
    const folded = () => new JournalReader(pathOf(folder, "journal")).read().catch(() => new RunState());
    total = addUsage(total, readResult(folder)?.totals?.usage ?? (await folded()).totals.usage);
  }
  return total;
}

export function finishedRun(folder: RunFolder, result: RunResult, outputs: Partial<Outputs>): FinishedRun {
  return {
    ...result,
    runDir: folder.dir,
    outputsDir: pathOf(folder, "outputs"),
    transcriptsDir: pathOf(folder, "transcripts"),
    resultTextPath: outputs.resultTextPath,
    primaryOutputPath: outputs.primaryOutputPath,
    exitCode: exitCodeOf(result),
  };
}

export interface Filed {
  /** The run that holds it: this one, a subworkflow, or the run that a replayed answer came from. */
  folder: RunFolder;
  artifact: Artifact;
}

export class StoredRun {
  summary: RunSummary;
  readonly state: RunState;
  /** Set once it has a result that this version can vouch for. */
  finished: FinishedRun | undefined;
  /** Why the journal cannot be read, or not all of it. */
  problem: string | undefined;
  private mended: Promise<void> | undefined;
  private readonly journal: JournalReader;
  private readonly folders = new Map<string, RunFolder | undefined>();

  constructor(
    readonly folder: RunFolder,
    /** Sees each line of the journal once. */
    private readonly onLine?: (line: JournalLine) => void,
  ) {
    this.summary = summaryOf(folder);
    this.journal = new JournalReader(pathOf(folder, "journal"));
    this.state = this.journal.state;
    this.folders.set(folder.runId, folder);
  }

  /** Takes in what was written since the last time. Await one before starting the next. */
  async refresh(onLine = this.onLine): Promise<this> {
    putBack(this.folder.projectRoot);
    // The summary first: once it says that the run has ended, the journal is whole.
    this.summary = summaryOf(this.folder);
    // A run at work makes them itself.
    if (Kept.of(this.folder)?.lacksCallFiles && !launchesOf(this.folder).some(liveOwner))
      await remakeCallFiles(this.folder);
    if (this.summary.status === "interrupted") {
      this.mended ??= mendCallFiles(this.folder);
      await this.mended;
    }
    try {
      await this.journal.read(onLine);
      if (this.journal.damaged > 0) this.problem = `Damaged lines in the journal: ${this.journal.damaged}.`;
    } catch (error) {
      this.problem = `The journal cannot be read: ${messageOf(error)}.`;
    }
    this.state.runId = this.folder.runId;
    this.state.header.workflow ||= this.summary.workflow;
    if (hasEnded(this.summary)) this.finished ??= this.finish();
    return this;
  }

  /** What locus-pi does not store in a result comes from the journal. */
  private finish(): FinishedRun {
    const { folder, state, summary } = this;
    const stored = readableResult(readResult(folder));
    const disposition = stored.disposition ?? ({ status: summary.status } as Disposition);
    const run = {
      ...stored,
      runId: folder.runId,
      workflow: summary.workflow,
      disposition,
      summary: stored.summary ?? summarize(disposition, stored.result, stored.error),
      durationMs: stored.durationMs ?? state.lastAt - state.startedAt,
      totals: stored.totals ?? state.totals,
      replay: stored.replay ?? {},
      resultPersistence: { ok: true, path: pathOf(folder, "result") },
    } as RunResult;
    return finishedRun(folder, run, { resultTextPath: nonBlank(stored.result) && pathOf(folder, "resultText") });
  }

  /** The runs that hold a call's files, each with the call's id there. */
  holdersOf({ callId, childRunId, replayOf }: CallState): { folder: RunFolder; callId: string }[] {
    const own = this.folderOf(childRunId ?? this.folder.runId);
    const [sourceId, sourceCall = ""] = replayOf?.split("/") ?? [];
    const source = sourceId && this.folderOf(sourceId);
    const holders = own ? [{ folder: own, callId }] : [];
    return source ? [...holders, { folder: source, callId: sourceCall }] : holders;
  }

  private folderOf(runId: string): RunFolder | undefined {
    if (!this.folders.has(runId)) this.folders.set(runId, findFolder(this.folder.projectRoot, runId));
    return this.folders.get(runId);
  }

  /** A call's answer, transcript and other files. A replayed call has the transcript of the child that first answered. */
  async filesOf(call: CallState): Promise<Filed[]> {
    const files: Filed[] = [];
    for (const { folder, callId } of this.holdersOf(call)) {
      const own = files.map(({ artifact }) => artifact.kind);
      const found = await this.filed(folder, `"${callId}"`, (each) => each.callId === callId);
      files.push(...found.filter(({ artifact }) => !own.includes(artifact.kind)));
    }
    return files;
  }

  /** What the script published or consumed, and the patches of its worktrees. */
  documents(): Promise<Filed[]> {
    const kinds = ["published", "primary", "input", "patch"];
    return this.filed(this.folder, new RegExp(`"kind":"(${kinds.join("|")})"`), ({ kind }) => kinds.includes(kind));
  }

  private async filed(folder: RunFolder, hint: string | RegExp, wanted: (artifact: Artifact) => boolean) {
    const files: Filed[] = [];
    for await (const artifacts of artifactsOf(folder, hint))
      for (const artifact of artifacts.filter(wanted)) files.push({ folder, artifact });
    return files;
  }

  /** The script as it was run. Throws if it is gone or was changed: no other source stands in for it. */
  snapshot(): { path: string; sha256: string; files: { path: string; bytes: Buffer }[] } {
    const { folder } = this;
    const named = ifPresent(() => readdirSync(pathOf(folder, "runtime")))
      ?.join("/")
      .match(/script-([0-9a-f]{64})\./)?.[1];
    const digest = this.finished?.scriptIdentity?.scriptSha256 ?? named;
    const copy = digest && readCopy(folder, digest);
    if (!copy) throw new Error(`Run ${folder.runId} has no snapshot of its script.`);
    if (!copy.files) throw new Error(`The snapshot ${copy.path} was changed after it was written.`);
    return { path: copy.path, sha256: digest, files: copy.files };
  }
}
