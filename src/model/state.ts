// The fold from journal lines to the state of a run. Every surface shows this, live or stored.
import { oneLine } from "../common/text.js";
import { type JournalLine, tagOf } from "./journal.js";
import type { OpenQuestion } from "./questions.js";
import { addRepeat, addUsage, NO_REPEATS, NO_USAGE, type RunHeader, type Totals, type Usage } from "./result.js";

/** One attempt at a call, or at another step that views list beside the calls. */
export interface CallState {
  callId: string;
  /** Its kind, if it is no call, and what it acts on. */
  step?: string;
  subject?: string;
  name: string;
  label?: string;
  itemPath?: string[];
  phase?: string;
  /** `queued`, `running`, `waiting` during a back-off, or how it ended. A `setback` is an answer, but no success. */
  status: string;
  replayed: boolean;
  rerunReason?: string;
  /** It goes on after this many turns of an earlier run. */
  afterTurn?: number;
  queuedAt: number;
  startedAt?: number;
  durationMs?: number;
  tools?: string[];
  usage?: Usage;
  message?: string;
  retries?: number;
  /** When its back-off ends. */
  retryAt?: number;
  corrected?: boolean;
  /** It failed, but its call went on with another attempt. */
  retried?: boolean;
  /** Which use of its label this is, in its phase and branch. */
  round?: number;
  model?: string;
  worker?: string;
  stage: Stage;
  group?: Tally;
  childRunId?: string;
  replayOf?: string;
}

/** The attempts of a phase, or the branches of a group. */
export interface Tally {
  title: string;
  total: number;
  completed: number;
  lost: number;
}

/** A phase that was reached. The calls outside any are in one with no title. */
export interface Stage extends Tally {
  calls: CallState[];
  /** Its place in `stageList`. */
  position: number;
}

/** One part of a message that is still arriving. `name` is a tool's. */
export interface Streamed {
  kind: "thinking" | "answer" | "tool";
  name?: string;
  text: string;
}

/** A running child's session: its entries as JSON, and the message that is arriving. */
export interface SoFar {
  entries: readonly string[];
  streaming: readonly Streamed[];
}

/** More of a call: entries of its Pi session, as JSON, or the `output` of a step that has no session. */
export interface CallNews {
  call: CallState;
  entries: string[];
  output?: string;
  atWork: boolean;
}

/** Steps that only prepare others. */
const UNLISTED = ["workspace", "subworkflow", "subworkflowEnd"];
const MAX_WARNINGS = 20;
const NAME_CHARS = 120;
const MESSAGE_CHARS = 400;

const tally = (title = "", total = 0): Tally => ({ title: oneLine(title, NAME_CHARS), total, completed: 0, lost: 0 });

function bump({ stage }: CallState, counter: "total" | "completed" | "lost", n = 1): void {
  stage[counter] += n;
}

/** What a line's step is called. `unnamed` is for a call that has no title, label or persona. */
export function nameIn(line: JournalLine, unnamed: string, maxChars = NAME_CHARS): string {
  const { step, subject } = line;
  const base = line.title ?? line.label ?? line.agent ?? (step ? `${step} ${subject ?? ""}`.trim() : unnamed);
  const keys = line.title ? undefined : line.itemPath?.join("/");
  // Scripts often label a call with the key of its branch.
  return oneLine(keys && !` ${base}`.endsWith(` ${keys}`) ? `${base} ${keys}` : base, maxChars);
}

export class RunState {
  runId = "";
  header: RunHeader = { workflow: "" };
  startedAt = 0;
  lastAt = 0;
  phase: string | undefined;
  lastLog: string | undefined;
  /** Why the run is paused, while it is. */
  paused: string | undefined;
  /** In the order asked. An `ask()` or a handoff can still be open once the run has ended. */
  questions: OpenQuestion[] = [];
  /** Set once it has been changed. */
  concurrency: number | undefined;
  readonly calls = new Map<string, CallState>();
  readonly stages = new Map<string, Stage>();
  /** The same in the order reached, so that a view can take a few from thousands. */
  readonly stageList: Stage[] = [];
  /** Those that have not ended, oldest first, so that a group comes before those inside it. */
  readonly groups = new Map<string | undefined, Tally>();
  readonly running = new Set<CallState>();
  readonly waiting = new Set<CallState>();
  /** The steps at work that are no calls. */
  readonly otherSteps = new Set<CallState>();
  /** Calls that ended without an answer, in that order. */
  readonly unanswered: CallState[] = [];
  /** How many of the lost calls did not fail, but were left by the script. */
  unawaited = 0;
  mayRepeat = NO_REPEATS;
  readonly warnings = new Set<string>();
  readonly rerunReasons = new Map<string, number>();
  readonly totals: Totals = {
    waiting: 0,
    retries: 0,
    queued: 0,
    running: 0,
    completed: 0,
    cancelled: 0,
    lost: 0,
    fresh: 0,
    replayed: 0,
    continued: 0,
    replayedModels: [],
    peakConcurrency: 0,
    longestChildMs: 0,
    mostTurns: 0,
    mostToolCalls: 0,
    usage: NO_USAGE,
  };
  private lastTs = "";

  apply(line: JournalLine): void {
    if (line.ts !== this.lastTs) this.lastAt = Date.parse(line.ts);
    this.lastTs = line.ts;
    this.runId ||= line.runId;
    this.startedAt ||= this.lastAt;
    if (line.run) this.header = line.run;
    if (line.unawaited) this.unawaited++;
    if (line.kind === "phase") this.reach(line.phase);
    else if (line.kind === "group_start") this.groups.set(line.groupId, tally(line.groupLabel, line.groupTotal));
    else if (line.kind === "group_progress")
      Object.assign(this.groups.get(line.groupId) ?? {}, { completed: line.groupCompleted, lost: line.groupFailed });
    else if (line.kind === "group_end") this.groups.delete(line.groupId);
    else if (line.kind === "log" && line.source === "script") this.lastLog = oneLine(line.message ?? "", MESSAGE_CHARS);
    else if (line.kind === "control") Object.assign(this, { paused: line.paused, concurrency: line.concurrency });
    else if (line.kind === "question" || line.kind === "question_end") this.applyToQuestions(line);
    else if (line.topic === "warning") this.warn(line.message.slice(tagOf(line.topic).length));
    else if (line.refused || (line.kind === "error" && line.unawaited)) this.totals.lost++;
    else if (line.callId !== undefined) this.applyToCall(line, line.callId);
    else if (line.stepId !== undefined && !UNLISTED.includes(line.step)) this.applyToStep(line, line.stepId);
  }

  private applyToQuestions({ questionId = "", about = "call", questions = [], detail, detailPath }: JournalLine): void {
    this.questions = [
      ...this.questions.filter((open) => open.questionId !== questionId),
      ...questions.map((each) => ({ ...each, questionId, about, detail, detailPath })),
    ];
  }

  private reach(phase: string | undefined): void {
    this.stage(phase);
    this.phase = phase;
  }

  private stage(phase = ""): Stage {
    const known = this.stages.get(phase);
    if (known) return known;
    const stage = { ...tally(phase), calls: [], position: this.stageList.length };
    this.stages.set(phase, stage);
    this.stageList.push(stage);
    return stage;
  }

  private warn(message: string): void {
    if (this.warnings.size < MAX_WARNINGS) this.warnings.add(oneLine(message, MESSAGE_CHARS));
  }

  private applyToCall(line: JournalLine, callId: string): void {
    const call = this.calls.get(callId) ?? this.add(line, callId);
    if (line.usage) this.spend(call, line.usage);
    if (line.kind === "agent_start") this.start(call, line);
    else if (line.kind === "agent_retry" || line.kind === "agent_resume") this.backOff(call, line);
    else if (line.kind === "agent_placed") call.worker = line.worker;
    else if (line.kind === "agent_turn") call.tools = line.tools;
    else if (line.kind === "agent_end" || line.kind === "error") this.end(call, line);
    else if (line.kind === "agent_excused") this.excuse(call);
    this.totals.running = this.running.size;
    this.totals.waiting = this.waiting.size;
  }

  /** Such a step is in no count of agents. */
  private applyToStep(line: JournalLine, stepId: string): void {
    const step = this.calls.get(stepId) ?? this.add(line, stepId);
    if (line.kind === "step_start") {
      Object.assign(step, { status: "running", startedAt: this.lastAt, worker: line.worker });
      return void this.otherSteps.add(step);
    }
    const { status = "failed", setback, message = setback } = line;
    const durationMs = line.durationMs ?? this.lastAt - (step.startedAt ?? this.lastAt);
    const answered = status === "completed";
    this.otherSteps.delete(step);
    Object.assign(step, { status: answered && setback ? "setback" : status, durationMs, retried: line.retried });
    step.message = message && oneLine(message, MESSAGE_CHARS);
    if (line.retried) return bump(step, "total", -1);
    const counter = answered ? "stepsAnswered" : "stepsUnanswered";
    this.totals[counter] = (this.totals[counter] ?? 0) + 1;
    if (step.status === "completed") bump(step, "completed");
    if (!answered) this.unanswered.push(step);
    if (!line.lost && !line.skipped) return;
    this.totals.lost++;
    bump(step, "lost");
  }

  private add(line: JournalLine, callId: string): CallState {
    const { step, subject } = line;
    const call = {
      callId,
      step,
      subject,
      name: nameIn(line, callId),
      label: line.label,
      itemPath: line.itemPath,
      phase: line.phase,
      status: "queued",
      replayed: !!line.replayed,
      rerunReason: line.rerunReason,
      queuedAt: this.lastAt,
      stage: this.stage(line.phase),
      // A subworkflow numbers its groups by itself.
      group: line.childRunId ? undefined : this.groups.get(line.groupId),
      childRunId: line.childRunId,
      replayOf: line.replayOf,
    };
    call.stage.calls.push(call);
    bump(call, "total");
    this.calls.set(callId, call);
    if (step) return call;
    this.totals.queued++;
    const { rerunReason, replayed, model } = line;
    const { replayedModels } = this.totals;
    if (rerunReason && (line.attempt ?? 1) === 1)
      this.rerunReasons.set(rerunReason, (this.rerunReasons.get(rerunReason) ?? 0) + 1);
    if (replayed && model && !replayedModels.includes(model)) replayedModels.push(model);
    return call;
  }

  private start(call: CallState, { round, model, afterTurn }: JournalLine): void {
    const { totals } = this;
    if (call.status !== "queued") return;
    call.status = "running";
    call.startedAt = this.lastAt;
    call.round = round;
    call.model = model;
    totals.queued--;
    totals[call.replayed ? "replayed" : "fresh"]++;
    if (afterTurn) this.goOn(call, afterTurn);
    if (!call.replayed) this.running.add(call);
    totals.peakConcurrency = Math.max(totals.peakConcurrency, this.running.size);
  }

  /** A call that goes on does not run again, as it seemed to while it was queued. */
  private goOn(call: CallState, afterTurn: number): void {
    const { rerunReason = "" } = call;
    const others = (this.rerunReasons.get(rerunReason) ?? 0) - 1;
    if (others > 0) this.rerunReasons.set(rerunReason, others);
    else this.rerunReasons.delete(rerunReason);
    Object.assign(call, { afterTurn, rerunReason: undefined });
    this.totals.continued++;
  }

  private backOff(call: CallState, { kind, message = "", retry, delayMs = 0 }: JournalLine): void {
    const waits = kind === "agent_retry";
    if (!(waits ? this.running : this.waiting).delete(call)) return;
    (waits ? this.waiting : this.running).add(call);
    call.status = waits ? "waiting" : "running";
    call.message = waits ? oneLine(message, MESSAGE_CHARS) : undefined;
    call.retryAt = waits ? this.lastAt + delayMs : undefined;
    call.retries = retry ?? call.retries;
    if (waits) this.totals.retries++;
  }

  private spend(call: CallState, usage: Usage): void {
    const counted = Object.entries({ ...NO_USAGE, ...call.usage }).map(([name, n = 0]) => [name, -n]);
    this.totals.usage = addUsage(this.totals.usage, addUsage(usage, Object.fromEntries(counted)));
    call.usage = usage;
  }

  /** A call that failed only because its provider had given out counts as one that the stop cut short. */
  private excuse(call: CallState): void {
    if (call.status !== "failed" || call.retried) return;
    call.status = "cancelled";
    this.totals.lost--;
    this.totals.cancelled++;
    bump(call, "lost", -1);
  }

  private end(call: CallState, line: JournalLine): void {
    const { totals } = this;
    if (call.status === "queued") totals.queued--;
    else if (call.status !== "running" && call.status !== "waiting") return;
    this.running.delete(call);
    this.waiting.delete(call);
    call.message = undefined;
    call.status = line.status ?? "failed";
    call.durationMs = line.durationMs;
    call.tools = undefined;
    call.corrected = line.corrected;
    totals.longestChildMs = Math.max(totals.longestChildMs, line.durationMs ?? 0);
    totals.mostTurns = Math.max(totals.mostTurns, line.turns ?? 0);
    totals.mostToolCalls = Math.max(totals.mostToolCalls, line.toolCalls ?? 0);
    call.retried = line.retried;
    if (call.status === "completed") {
      if (line.mayRepeat) this.mayRepeat = addRepeat(this.mayRepeat, line.mayRepeat.costUsd);
      bump(call, "completed");
      return void totals.completed++;
    }
    call.message = oneLine(line.message ?? "", MESSAGE_CHARS);
    if (line.retried) return bump(call, "total", -1);
    this.unanswered.push(call);
    const lost = call.status !== "cancelled" || line.skipped || line.unawaited;
    totals[lost ? "lost" : "cancelled"]++;
    if (lost) bump(call, "lost");
  }
}
