// A script's context: what the host keeps for one script of a run, the root or a subworkflow.
import { basename, join } from "node:path";
import { pathToFileURL } from "node:url";
import { Pending } from "../../common/async.js";
import { displayPath, sha256 } from "../../common/files.js";
import { sortedJson } from "../../common/json.js";
import type { Declaration } from "../../model/handoff.js";
import type { Entry, JournalLine } from "../../model/journal.js";
import { appliedBudget, type BudgetAxis } from "../../model/launch.js";
import { stepsAnsweredAtOnce } from "../../model/record.js";
import { type CallFailure, cancelled, type RunResult, type SubworkflowRun } from "../../model/result.js";
import { parsed } from "../../model/tool-arguments.js";
import type { Dialect, Target } from "../../model/workflow.js";
import type { Ending, Message, Place, Thrown } from "../../protocol/messages.js";
import type { ScriptSetup } from "../../protocol/worker.js";
import { locate } from "../script/position.js";
import { authoredBy, type Script } from "../script/script.js";
import { claimFolder, defaultWorkspace, Evidence } from "../store/writer.js";
import { Groups } from "./groups.js";
import type { Launch, ScriptToRun } from "./launch.js";
import { type Outcome, OutputLimit, outcomeOf } from "./outcome.js";
import { Worktrees } from "./worktrees.js";

const MAX_WARNINGS = 100;

type Parent = { script: ScriptContext; key: string };

/** What a stop, or a command on one call, needs of an attempt. */
export interface OpenAttempt {
  started: boolean;
  decided: boolean;
  step: { key: string; steers?: string[]; once?: string };
  whyNotSteered: (() => string | false) | undefined;
  abort(failure: CallFailure): void;
}

export class ScriptContext {
  readonly dialect: Dialect;
  readonly code: Script | undefined;
  readonly target: Target | undefined;
  /** Relative to the project. */
  readonly workspace: string;
  readonly groups = new Groups();
  readonly worktrees: Worktrees;
  /** Its steps that have not ended, and by id, their attempts that can be aborted. */
  readonly work = new Pending();
  readonly attempts = new Map<string, OpenAttempt>();
  /** Set once it has ended: what becomes of its steps. */
  ended: CallFailure | undefined;
  /** Set on a subworkflow that has passed a limit which ends the whole run. */
  overran: Outcome | undefined;
  /** What an error may be blamed on: the evidence of each failed call, and of the answer that it has just received. */
  readonly failurePaths = new Map<string | undefined, string | undefined>();
  lastAnswerPath: string | undefined;
  /** The run's scripts and prompt files, by absolute path. */
  readonly authored: Set<string>;
  // These go into its result.
  readonly resources: object[] = [];
  readonly subworkflows: SubworkflowRun[] = [];
  readonly continuation: ScriptSetup["continuation"] = [];
  /** On a resume: the steps that ran again in the main checkout, on top of their old edits. */
  readonly overOldEdits: string[] = [];
  declaration: Declaration | undefined;
  /** On a root: hears that its run has opened a question. */
  onQuestion: (() => void) | undefined;
  /** Where Node finds the entry of a full-access script whose modules are linked. */
  private readonly runnable: string | undefined;
  private readonly warned = new Set<string>();
  private outputBytes = 0;

  /** Gives a script its folder, the first lines of its journal and its snapshot. If that fails, it leaves nothing behind. */
  static async open(launch: Launch, toRun: ScriptToRun, parent?: Parent, onLine?: (line: JournalLine) => void) {
    const { project, base, source, settings } = launch;
    const above = parent?.script.evidence;
    const familyId = (above ?? source)?.folder.familyId;
    const folder = claimFolder(
      project.root,
      base,
      familyId ? [familyId, parent ? "subworkflows" : "resumes"] : undefined,
    );
    const evidence = new Evidence(folder, toRun.header.workflow, onLine, above && { evidence: above, key: parent.key });
    try {
      const applied = Object.entries(appliedBudget(launch.budget));
      evidence.note("budget", `applied ${applied.map((pair) => pair.join("=")).join(" ")}`, { run: toRun.header });
      for (const [axis, limit] of applied) {
        const usual = settings.budget[axis as BudgetAxis];
        if (usual && Number(limit) > usual) evidence.note("budget", `run raised ${axis} from ${usual} to ${limit}`);
      }
      evidence.flush();
      return new ScriptContext(launch, toRun, evidence, parent);
    } catch (error) {
      await evidence.discard();
      throw error;
    }
  }

  private constructor(
    readonly launch: Launch,
    private readonly toRun: ScriptToRun,
    readonly evidence: Evidence,
    readonly parent: Parent | undefined,
  ) {
    const { script: code, target, header } = toRun;
    const { projectRoot, runId } = evidence.folder;
    const inline = code && !target && evidence.saveInline(code.bytes);
    if (code) evidence.saveSnapshot(code);
    this.runnable = code?.fullAccess && code.linked ? evidence.saveRunnable(code.files) : undefined;
    this.code = code;
    this.dialect = code?.dialect ?? "module";
    this.target = inline
      ? { kind: "scriptPath", ref: displayPath(projectRoot, inline), source: "project", path: inline }
      : target;
    const name =
      target?.kind === "scriptPath" ? basename(target.path).replace(/(\.workflow)?\.(m?js|ts)$/, "") : header.workflow;
    this.workspace = parent?.script.workspace ?? launch.workspace ?? defaultWorkspace(runId, name);
    this.worktrees = new Worktrees(launch, evidence, (message) => this.warn(message), parent?.script.worktrees);
    this.authored = parent?.script.authored ?? new Set();
    for (const path of this.target && code ? authoredBy(this.target, code) : []) this.authored.add(path);
    for (const warning of code?.warnings ?? []) this.warn(warning);
  }

  get runId(): string {
    return this.evidence.folder.runId;
  }

  get workspaceDir(): string {
    return join(this.launch.project.root, this.workspace);
  }

  /** Its file, as a person would type it. */
  get shownPath(): string | undefined {
    return this.target && displayPath(this.launch.project.root, this.target.path);
  }

  get typedInput(): RunResult["typedInput"] {
    const schema = this.code?.meta.inputSchema;
    if (schema === undefined) return undefined;
    const value = this.toRun.given[this.dialect === "claude" ? "args" : "inputValue"];
    return { kind: "json", valueSha256: sha256(sortedJson(value)), schemaSha256: sha256(sortedJson(schema)) };
  }

  /** What its engine needs to know, in a run whose record has this version. */
  setup(recordVersion: number): ScriptSetup {
    const { code, dialect, target, launch } = this;
    const { input, inputValue, items = [], args } = this.toRun.given;
    const file =
      code?.meta.identityCoverage === "entry-only"
        ? target?.path
        : this.evidence.folder.snapshotPath(code?.sha256 ?? "");
    return {
      code: code && !code.fullAccess ? code.files.map((each) => each.code) : [],
      linked: code?.linked,
      usesZod: code?.usesZod,
      url: this.runnable ?? (code?.fullAccess && file ? pathToFileURL(file).href : undefined),
      dialect,
      atOnce: stepsAnsweredAtOnce(recordVersion),
      runId: this.runId,
      continuation: this.continuation,
      projectRoot: launch.project.root,
      workspaceDir: this.workspaceDir,
      totalTokens: launch.budget.totalTokens,
      ...(dialect === "claude"
        ? { args: args === undefined ? parsed(input) : args, items: [] }
        : { input, inputValue, items }),
    };
  }

  /** Counts bytes that the run's scripts themselves make the host write, and throws past their limit. */
  spend(bytes: number): void {
    if (this.parent) return this.parent.script.spend(bytes);
    this.outputBytes += bytes;
    if (this.outputBytes > this.launch.settings.limits.outputBytes) throw new OutputLimit();
  }

  /** For a line that the script causes. */
  write(place: Place, entry: Entry): void {
    this.spend(this.evidence.write({ phase: place.phase, groupId: this.groups.idOf(place), ...entry }));
  }

  /** Tells the user once, however often it is said. */
  warn(message: string): void {
    if (this.warned.has(message) || this.warned.size >= MAX_WARNINGS) return;
    this.warned.add(message);
    this.evidence.note("warning", message);
  }

  /** A group's own error points at the group, and a `null` nowhere, so the line that threw is told here. */
  branchFailed({ message, stack, at }: Message<"branchFailed">): void {
    this.write(at, { kind: "error", source: "script", message });
    if (stack === undefined || this.warned.size >= MAX_WARNINGS) return;
    this.warn(
      `A branch threw${this.placeIn(stack)}${this.dialect === "claude" ? ", and so gave null" : ""}: ${message}`,
    );
  }

  /** Each counts as a lost call: by its own `agent_end` if it is a call that is `running`, and otherwise here. */
  leftUnawaited({ stack, at }: Message<"unawaited">, running: boolean): void {
    const message = `The script returned without awaiting what it started${this.placeIn(stack)}, so that work was not done. Await it, as with parallel(), or put it in Promise.race() if it may be left.`;
    this.warn(message);
    if (!running) this.write(at, { kind: "error", source: "script", unawaited: true, message });
  }

  /** Aborts its steps, and turns away those that have not started. */
  cancelSteps(message: string): void {
    const failure = cancelled(message);
    this.ended ??= failure;
    if (!this.parent) this.worktrees.folders.stop();
    for (const attempt of this.attempts.values()) attempt.abort(failure);
  }

  outcomeOf(ending: Ending): Outcome {
    const blame = ({ callId }: Thrown) => (callId === undefined ? this.lastAnswerPath : this.failurePaths.get(callId));
    const outcome = outcomeOf(ending, this.launch.settings.limits, !this.code?.fullAccess, blame);
    if (this.dialect !== "claude") return outcome;
    // That dialect turns failures into `null`, so a script can return a tidy result having got nothing done. One that
    // workflow() ran hands its caller whatever it returned, and the caller is judged for both.
    const { totals, unanswered, unawaited } = this.evidence.state;
    const message = `Every call failed${unanswered[0] ? `, the first with: ${unanswered[0].message}` : "."}`;
    const allFailed =
      this.parent?.script.dialect !== "claude" &&
      totals.lost > unawaited &&
      totals.completed === 0 &&
      !totals.stepsAnswered;
    const failure = outcome.failure ?? (allFailed ? ({ origin: "runtime", message } as const) : undefined);
    return { ...outcome, resultIsData: true, failure };
  }

  /** How a subworkflow is named in its parent's errors. */
  describe(line?: number, file = this.shownPath): string {
    return `The saved child "${this.parent?.key}" (${file}${line ? `:${line}` : ""}, run ${this.runId})`;
  }

  private placeIn(stack: string | undefined): string {
    const position = this.code && locate(this.code, stack);
    return position ? ` at ${position.helper ?? this.shownPath}:${position.line}:${position.column}` : "";
  }
}
