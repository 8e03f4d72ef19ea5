// The store's front for a run at work: the evidence of one script, while it is being written.
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { paced } from "../../common/async.js";
import { appendFile, assertReal, createFile, createOnce, replaceFile, SLICE_CHARS, slices } from "../../common/disk.js";
import { attempted, messageOf, storageProblem } from "../../common/errors.js";
import { sha256 } from "../../common/files.js";
import { refOf } from "../../model/handoff.js";
import { type EndFields, type Entry, type JournalLine, noteOf, type Topic, timestamp } from "../../model/journal.js";
import { waitingOn } from "../../model/questions.js";
import type { RunResult } from "../../model/result.js";
import { RunState } from "../../model/state.js";
import { Artifacts, type Draft } from "./artifacts.js";
import { answerDraft, type CallFacts, type CallName, callFiles } from "./call-files.js";
import { OutputFile } from "./command-output.js";
import { ErrorLog } from "./error-log.js";
import { makePart, pathOf, type RunFolder } from "./layout.js";
import { AppendLog } from "./log.js";
import { type Outputs, writeOutputs, writeReport } from "./outputs.js";
import { own } from "./owner.js";
import { readCopy, type ScriptToCopy, saveCopy, saveRunnable } from "./script-copy.js";
import { type Session, SessionLog } from "./sessions.js";
import { WaitingNote } from "./waiting.js";
import { WriteQueue } from "./write-queue.js";

export { askDraft, type CallFacts, type CallName, plainEntries } from "./call-files.js";
export type { OutputFile } from "./command-output.js";
export { claimHandoff } from "./earlier.js";
export { claimFolder } from "./ids.js";
export { Inbox } from "./inbox.js";
export { Keeper } from "./keeper.js";
export { type Claim, takeLease } from "./lease.js";
export { Manifest } from "./manifest.js";
export { writeFamilyReadme } from "./outputs.js";
export { endLeftovers, StartedProcesses } from "./processes.js";
export { RecordWriter, writeBinding } from "./record.js";
export { keepReplies } from "./replies.js";
export type { Mark } from "./session-lines.js";
export type { Session } from "./sessions.js";
export type { StoredSession } from "./stored-sessions.js";
export {
  assertListable,
  Checkpoints,
  chooseWorkspace,
  confineWorkspace,
  defaultWorkspace,
  enterWorkspace,
} from "./workspace.js";

/** What a child leaves. A runner may give its `transcript` whole, and as `html` too. */
interface ChildFiles {
  facts: CallFacts;
  answer: string | undefined;
  session: Session;
  transcript?: string;
  html?: string;
}

/** A call has either what its last line says of its files, or the function that writes them and gives that. */
interface SavedCall {
  answerPath: string | undefined;
  line?: EndFields;
  files?(): EndFields;
}

/** A call's files of this size take under a millisecond. */
const SMALL_CHARS = 2 ** 16;

export class Evidence {
  readonly state = new RunState();
  readonly artifacts: Artifacts;
  /** A root run and its subworkflows share these two. */
  readonly queue: WriteQueue;
  readonly sessions: SessionLog;
  /** Its `run_end` is written, and no line may follow. */
  ended = false;
  private readonly errors: ErrorLog;
  private readonly journal: AppendLog;
  private readonly waiting: WaitingNote;
  private disown = () => {};
  private scriptSha256: string | undefined;

  constructor(
    readonly folder: RunFolder,
    workflow: string,
    private onLine: ((line: JournalLine) => void) | undefined,
    /** A subworkflow's calls also go in its root's journal, so that one journal tells all that a run did and spent. */
    private readonly parent?: { evidence: Evidence; key: string },
  ) {
    this.queue = parent?.evidence.queue ?? new WriteQueue();
    this.sessions = parent?.evidence.sessions ?? new SessionLog(folder);
    this.waiting = new WaitingNote(folder);
    this.errors = new ErrorLog(folder, workflow);
    this.artifacts = new Artifacts(folder, this.queue);
    // A reader who sees a call end looks for its files in the index. A fault there is thrown by its next line.
    this.journal = new AppendLog(pathOf(folder, "journal"), () => attempted(() => this.artifacts.flush()));
    try {
      this.disown = own(folder);
    } catch (error) {
      void this.discard().catch(() => {});
      throw error;
    }
  }

  /** Takes `entry` over, and returns its size. The state moves on even if the disk refuses, so that totals stay true. */
  write(entry: Entry): number {
    const line = entry as JournalLine;
    line.ts = timestamp();
    line.runId = this.folder.runId;
    // Stopping a wide fan-out cancels thousands of calls that never started, which would push all else out of the log.
    const neverStarted = line.status === "cancelled" && line.durationMs === undefined;
    const failedCall = line.kind === "agent_end" && line.status !== "completed" && !line.replayed && !neverStarted;
    if ((line.kind === "error" || failedCall) && line.childRunId === undefined) {
      Object.assign(line, { errorLogPath: this.errors.add(line.kind, line).errorLogPath });
    }
    this.state.apply(line);
    if (line.kind === "control" || line.questionId) this.waiting.set(waitingOn(this.state));
    const json = JSON.stringify(line);
    this.queue.after(() => {
      this.journal.append(json);
      this.tell(line);
    });
    if (this.parent && (line.callId ?? line.stepId ?? (line.refused || line.unawaited || line.topic === "warning"))) {
      const itemPath = [this.parent.key, ...(line.itemPath ?? [])];
      this.parent.evidence.write({ ...entry, itemPath, childRunId: line.runId });
    }
    return Buffer.byteLength(json) + 1;
  }

  /** A fault in a progress display is no reason to throw away a run that is being paid for. */
  private tell(line: JournalLine): void {
    try {
      this.onLine?.(line);
    } catch (error) {
      this.onLine = undefined;
      this.note("warning", `onLine threw, so it is not called again: ${messageOf(error)}`);
    }
  }

  note(topic: Topic, text: string, fields?: Partial<Entry<"log">>): number {
    return this.write(noteOf(topic, text, fields));
  }

  /** Notes the failure that ends the run in the project's error log. */
  logFailure(message: string): ReturnType<ErrorLog["add"]> {
    const { runId, phase } = this.state;
    return this.errors.add("workflow_result", {
      ts: timestamp(),
      runId,
      kind: "run_end",
      status: "failed",
      phase,
      message,
    });
  }

  /**
   * The files of an answer can wait until its reply has left, since the logs have all that is in them. A failure's reply
   * names its files, so they are on disk; and large ones take their turns on Pi's thread.
   */
  async addCall(left: ChildFiles): Promise<SavedCall> {
    const { facts, answer, session, transcript, html } = left;
    const logged = facts.body.status === "completed" && transcript === undefined && html === undefined;
    const answerPath = answer === undefined ? undefined : this.artifacts.pathOf(answerDraft(facts, answer));
    const texts = [answer ?? "", facts.plain?.prompt ?? "", ...session.entries];
    const isSmall = texts.reduce((chars, { length }) => chars + length, 0) < SMALL_CHARS;
    if (logged) session.answered(facts);
    const saving = this.saveCall(left, logged);
    if (logged && isSmall) return { answerPath, files: () => Object.assign({}, ...saving) };
    const line: EndFields = {};
    for (let done = false; !done; ) {
      const part = await paced(() => saving.next());
      done = part.done === true;
      Object.assign(line, part.value);
    }
    return { answerPath, line };
  }

  /** Gives, after each file, what the attempt's `agent_end` says of it. */
  private *saveCall({ facts, answer, session, transcript, html }: ChildFiles, behind: boolean): Generator<EndFields> {
    const { artifacts } = this;
    const files = callFiles(this.folder, facts, answer, transcript ?? session.entries, html !== undefined);
    const { childTrace } = files;
    const add = (draft: Draft) => (behind ? artifacts.addBehind(draft) : artifacts.add(draft));
    yield { childSessionId: facts.sessionId, childTrace };
    if (files.answer) yield { answerArtifact: refOf(add(files.answer)) };
    yield { transcriptArtifact: refOf(add(files.transcript)) };
    yield { resultArtifact: artifacts.pathOf(add(files.envelope)) };
    if (html !== undefined) createFile(childTrace.htmlPath ?? "", html);
  }

  /** For a step that has only this file: a command, or a call that is answered from the record of `sourceRunId`. */
  addAnswer(call: CallName, text: string, sourceRunId?: string): [EndFields, answerPath: string] {
    const saved = this.artifacts.addBehind(answerDraft(call, text, sourceRunId));
    return [{ answerArtifact: refOf(saved) }, this.artifacts.pathOf(saved)];
  }

  openOutput(step: CallName, stream: string): OutputFile {
    return new OutputFile(this.folder, this.artifacts, step, stream);
  }

  /** What a full-access script's process printed. */
  saveOutput(chunk: Buffer): void {
    appendFile(pathOf(this.folder, "processOutput"), chunk);
  }

  /** Inline source is kept with its run, where it can be edited before a resume, or copied out under a name. */
  saveInline(bytes: Buffer): string {
    const path = pathOf(this.folder, "inlineScript");
    createFile(path, bytes);
    return path;
  }

  saveSnapshot(script: ScriptToCopy): void {
    saveCopy(this.folder, script);
    this.scriptSha256 = script.sha256;
  }

  saveRunnable(files: { code: string }[]): string {
    return saveRunnable(this.folder, files);
  }

  /** Keeps a read-only copy of a file that the script has read. */
  saveResource(name: string, bytes: Buffer): { snapshotPath: string; sha256: string } {
    const digest = sha256(bytes);
    const snapshotPath = join(makePart(this.folder, "resources"), `${digest}-${name.slice(-40)}`);
    createOnce(snapshotPath, bytes, 0o444);
    return { snapshotPath, sha256: digest };
  }

  /** Throws if the disk refuses, or with `verify`, if a log no longer holds all that was written. */
  flush(verify = false): void {
    this.artifacts.flush();
    this.sessions.flush(verify);
    this.journal.flush(verify);
  }

  /** Writes the index and `outputs/`. It never rejects. */
  async seal(result: unknown): Promise<Outputs> {
    const { folder, scriptSha256 } = this;
    try {
      await this.queue.caughtUp();
      await this.artifacts.seal();
      if (scriptSha256 && !readCopy(folder, scriptSha256)?.files) {
        throw new Error("the script's snapshot was changed during the run");
      }
      return await writeOutputs(folder, this.artifacts.published, result);
    } catch (error) {
      return { files: [], problem: messageOf(error) };
    }
  }

  /** Writes the report, the journal's last line and then the result. `json` is the script's value, as its thread sent it. */
  async writeResult(result: RunResult, { files }: Outputs, json = ""): Promise<void> {
    try {
      writeReport(this.folder, result, files);
    } catch (error) {
      result.finalizationErrors = [
        ...(result.finalizationErrors ?? []),
        { stage: "report", message: messageOf(error) },
      ];
    }
    const { disposition, summary } = result;
    // The result says the same, and a journal that cannot be written has already failed the run.
    if (disposition.status === "cancelled") attempted(() => this.note("cancelled", `reason=${disposition.reason}`));
    this.ended = true;
    attempted(() => this.write({ kind: "run_end", status: disposition.status, message: summary }));
    await this.queue.caughtUp();
    await this.journal.sync();
    await replaceFile(pathOf(this.folder, "result"), resultFile(result, json)).catch((error) => {
      attempted(() => this.write({ kind: "error", source: "runtime", message: storageProblem(error) }));
      throw error;
    });
  }

  async close(): Promise<void> {
    await this.queue.caughtUp();
    await Promise.all([this.journal.close(), this.parent ? undefined : this.sessions.close()]);
    this.waiting.set(undefined);
    this.disown();
  }

  /** For a run that was turned away after it had got its folder. */
  async discard(): Promise<void> {
    await Promise.all([this.artifacts.close(), this.close()]);
    await rm(assertReal(this.folder.dir), { recursive: true });
  }
}

/** The script's value goes last, so that a list of runs need not read past a huge one, which is stored as it came. */
function resultFile({ result, ...facts }: RunResult, json: string): string | Iterable<string> {
  if (json.length <= SLICE_CHARS) return `${JSON.stringify({ ...facts, result }, null, 2)}\n`;
  return slices(JSON.stringify(facts, null, 2).replace(/\n\}$/, ',\n  "result": '), json, "\n}\n");
}
