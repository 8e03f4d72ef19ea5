// One running child: the host's side of the runner's seam, and the limits of its call.
import { Pending } from "../../../common/async.js";
import { type FailureCause, storageProblem } from "../../../common/errors.js";
import { count } from "../../../common/text.js";
import type { Question } from "../../../model/handoff.js";
import { type Entry, noteOf } from "../../../model/journal.js";
import { RERUN } from "../../../model/record.js";
import { addUsage, failedWith, NO_USAGE, type Usage } from "../../../model/result.js";
import type { Worktree } from "../../../model/worktree.js";
import type { Response } from "../../../protocol/control.js";
import type {
  ChildEvent,
  ChildHost,
  ChildRequest,
  Fault,
  Submission,
  ToolUse,
  Verdict,
} from "../../../protocol/runner.js";
import type { RunContext } from "../../context/run.js";
import type { Permit } from "../../limits/admission.js";
import { type Recovering, Recovery } from "../../limits/recovery.js";
import { effectsOfTool } from "../../runners/tools.js";
import { askDraft, type Mark, type Session, type StoredSession } from "../../store/writer.js";
import type { Attempt } from "../kind.js";
import type { Call, ChildSetup } from "./call.js";
import { ShapedAnswer, storable } from "./shaped.js";
import { Timeout } from "./timeout.js";

/** Where a child works. */
interface Place {
  request: ChildRequest;
  worktree: Worktree | undefined;
  session: Session;
}

export class Child implements ChildHost, Recovering {
  readonly request: ChildRequest;
  readonly worktree: Worktree | undefined;
  readonly session: Session;
  shaped: ShapedAnswer | undefined;
  toolsUsed = new Set<string>();
  readonly failedBefore: boolean;
  readonly tryPlain: Recovering["tryPlain"];
  turns = 0;
  toolCalls = 0;
  worker: string | undefined;
  /** Only under a virtual model, whose own entry is what tools spent. */
  usageByModel: Map<string, Usage> | undefined;
  private asks = 0;
  /** The verdict on the last turn of the attempt that it goes on from, until it takes another. */
  private judged: Verdict | undefined;
  /** The questions of this turn. A child that has moved to another worker asks them again, and a person is asked once. */
  private readonly asked = new Map<string, Promise<Response[]>>();
  private readonly waits = new Pending();
  readonly recovery: Recovery;
  /** A child that was given up on may still report; its evidence is closed by then. */
  private ended = false;
  /** It has asked for the last time what it was told, and takes no other turn unless its answer is refused. */
  private answering = false;
  private readonly timeout: Timeout;

  constructor(
    readonly context: RunContext,
    readonly call: Call,
    readonly setup: ChildSetup,
    readonly attempt: Attempt,
    readonly permit: Permit,
    place: Place,
  ) {
    const { runner } = setup;
    const { settings, noOperator, operator, request: launched } = context.launch;
    const { rerunReason } = attempt.step;
    const holds = operator && !noOperator ? context.holds : undefined;
    const rules = {
      runId: context.root.runId,
      limits: settings.limits,
      waitForQuotaMs: launched.waitForQuotaMs,
      holds,
    };
    this.request = place.request;
    this.worktree = place.worktree;
    this.session = place.session;
    this.failedBefore = rerunReason === RERUN.failed || rerunReason === RERUN.excused;
    this.tryPlain = runner.tryPlain?.bind(runner, this.request.attemptId);
    this.recovery = new Recovery(permit, rules, this);
    this.timeout = new Timeout(context.clock, setup.limits.timeoutMs, attempt);
    attempt.whyNotSteered = () =>
      this.answering ? "it is handing in its answer" : this.isOutOfTurns && "it has no turn left";
    call.script.evidence.sessions.running.set(attempt.id, this.session);
  }

  /** Nothing that its runner still reports is taken. */
  end(): void {
    this.ended = true;
    this.timeout.end();
    this.call.script.evidence.sessions.running.delete(this.attempt.id);
  }

  private get isOutOfTurns(): boolean {
    return this.turns >= (this.setup.limits.maxTurns ?? Number.POSITIVE_INFINITY);
  }

  get continues(): boolean {
    return this.setup.runner.continues ?? false;
  }

  /** Sets the counts to those of the work that it goes on with. */
  countFrom(unfinished: StoredSession | undefined): void {
    const { shape, scripted } = this.request;
    this.turns = unfinished?.turns ?? 0;
    this.toolCalls = unfinished?.tools.length ?? 0;
    this.toolsUsed = new Set(unfinished?.tools);
    this.shaped = shape && new ShapedAnswer(shape, this.attempt, this.setup.runner.rehearsal && !scripted);
    this.judged = undefined;
  }

  /** Gives the verdict on the last submission of that work. */
  async judgeAgain({ submissions, judged }: StoredSession): Promise<Verdict | undefined> {
    let verdict: Verdict | undefined;
    for (const submission of submissions) verdict = await this.shaped?.submit(submission);
    this.judged = judged ? verdict : undefined;
    if (this.shaped?.failure) this.attempt.abort(this.shaped.failure);
    return verdict;
  }

  /** Its worker is lost. Resolves once the waits that it had begun are over, since a permit takes one at a time. */
  async unplace(): Promise<void> {
    this.session.streaming = [];
    await this.waits.drained();
    this.timeout.stop();
  }

  /** What a rehearsal's author has scripted says nothing about a provider. */
  get recovers(): boolean {
    return !this.request.scripted && !this.attempt.decided;
  }

  started(worker?: string): void {
    this.worker = worker;
    if (worker) this.write({ kind: "agent_placed", callId: this.attempt.id, worker });
    this.timeout.begin();
  }

  beforeTurn(aside = false): Promise<void> {
    return this.waitFor(this.admitTurn(aside));
  }

  private async admitTurn(aside: boolean): Promise<void> {
    const { attempt, permit } = this;
    const { budgets, holds, admission } = this.context;
    this.judged = undefined;
    this.asked.clear();
    if (!aside) this.answering = false;
    if (!aside && this.isOutOfTurns) {
      this.fail("assistant-turn-budget", `The child needed more than ${count(this.turns, "turn")}. Raise maxTurns.`);
    }
    while (!attempt.failure) {
      budgets.check();
      if (budgets.stop && (budgets.stop.stopsTurns || permit.givenUp)) return attempt.abort(budgets.stop.failure);
      if (!budgets.stop) holds.spending(budgets.used.billedUsd);
      if (admission.paused) await permit.waitIn(admission.waiting);
      else if (permit.provider.closed) await this.recovery.standAside();
      else break;
    }
    if (!attempt.failure && !aside) this.turns++;
    this.flushSession();
    permit.sending();
  }

  async steering(heard: number, last = false): Promise<string[]> {
    const texts = this.attempt.step.steers?.slice(heard) ?? [];
    if (last) this.answering = texts.length === 0;
    return texts;
  }

  async beforeTool(tool: ToolUse): Promise<void> {
    const { name, late } = tool;
    const { maxToolCalls = Number.POSITIVE_INFINITY } = this.setup.limits;
    if (this.ended) return;
    const toolCalls = this.toolCalls + (late ? 0 : 1);
    // A call that a stop has met is counted all the same, since it runs, `late`, on a resume.
    if (toolCalls > maxToolCalls && this.attempt.failure?.status !== "cancelled") {
      const message = `The child needed more than ${count(maxToolCalls, "tool call")}. Raise maxToolCalls.`;
      return this.fail("tool-call-budget", message);
    }
    this.toolCalls = toolCalls;
    if (!late) this.mark({ tool: name });
    this.toolsUsed.add(name);
    this.context.guard(() => this.attempt.did(effectsOfTool(tool, this.context.launch.project.root)));
    this.flushSession();
  }

  async afterTool({ usage }: { usage?: Usage }): Promise<void> {
    if (usage) this.emit({ type: "spend", usage }, true);
  }

  onFault(fault: Fault): Promise<boolean> {
    return this.waitFor(this.recover(fault));
  }

  private async recover(fault: Fault): Promise<boolean> {
    this.session.streaming = [];
    const again = this.recovers && (await this.recovery.recover(fault));
    if (again) await this.admitTurn(true);
    return again;
  }

  /** What a tool spent is taken as billed, since its model is not known. */
  emit(event: ChildEvent, byTool = false): void {
    const { context, attempt, session } = this;
    if (this.ended) return;
    if (event.type === "entry") {
      session.add(event.entry, context.fault);
      // An adopted child began this turn under another host.
      if (session.turns > this.turns && this.worker) [this.turns, this.judged] = [session.turns, undefined];
    } else if (event.type === "streaming") session.stream(event.part, event);
    else if (event.type === "process") context.guard(() => context.processes.starting());
    else if (event.type === "tool") void this.beforeTool(event);
    else {
      const usage = addUsage(attempt.usage ?? NO_USAGE, event.usage);
      attempt.usage = usage;
      const { runner, model = runner.model } = this.setup;
      const paid = event.routedTo ?? model;
      context.budgets.spend(event.usage, byTool || !runner.isSubscribed?.(paid), event.routedTo);
      if (event.routedTo) this.usageByModel ??= new Map();
      if (paid) this.usageByModel?.set(paid, addUsage(this.usageByModel.get(paid) ?? NO_USAGE, event.usage));
      if (event.type === "spend") return;
      this.recovery.answered();
      // The last turn is in `agent_end`.
      if (event.tools.length > 0) this.write({ kind: "agent_turn", callId: attempt.id, tools: event.tools, usage });
    }
  }

  async submit(submission: Submission): Promise<Verdict> {
    const { shaped, attempt } = this;
    if (!shaped || attempt.failure) return { accepted: false, message: "This call takes no submission now." };
    if (this.judged) return this.judged;
    this.mark({ submitted: storable(submission) });
    const verdict = await shaped.submit(submission);
    if (!verdict.accepted) {
      const refused = `submission ${shaped.attempts} was refused: ${shaped.rejected.at(-1)?.errors.join("; ")}`;
      this.write(noteOf("return", refused, { callId: attempt.id }));
    }
    if (shaped.failure) attempt.abort(shaped.failure);
    if (this.worker) this.flushSession();
    return verdict;
  }

  ask(questions: Question[], toolCallId: string): Promise<Response[]> {
    const key = JSON.stringify([toolCallId, questions]);
    const responses = this.asked.get(key) ?? this.askOperator(questions, toolCallId);
    if (this.worker) this.asked.set(key, responses);
    return responses;
  }

  private async askOperator(questions: Question[], toolCallId: string): Promise<Response[]> {
    const { context, attempt, request } = this;
    const { script, name, fields } = this.call;
    const { signal, id: callId } = attempt;
    if (!context.launch.operator || !request.ask) {
      this.fail(
        "ask-unavailable",
        "The child asked a question, but nobody can answer here. Run it in Pi's TUI or over RPC.",
      );
    }
    const from = `${script.evidence.state.header.workflow} · ${request.displayName}`;
    const responses = await context.ask({ about: "call", questions, callId }, from, signal);
    try {
      const named = { callId, name, stage: fields.phase };
      if (!signal.aborted) script.evidence.artifacts.add(askDraft(named, ++this.asks, toolCallId, responses));
    } catch (error) {
      this.fail("ask-evidence-persistence", storageProblem(error));
    }
    if (attempt.failure) throw new Error(attempt.failure.message);
    return responses;
  }

  /** A wait that is the provider's doing, and may be hours long, does not count against the call's timeout. */
  untimed<T>(wait: () => Promise<T>): Promise<T> {
    return this.timeout.except(wait);
  }

  write(entry: Entry): void {
    if (!this.ended) this.context.guard(() => this.call.script.evidence.write(entry));
  }

  /** Logs what only an attempt that goes on from this one will need. */
  private mark(mark: Mark): void {
    if (this.continues && !this.ended) this.context.guard(() => this.session.mark(mark));
  }

  /** What a child has done is on disk before it does more. */
  private flushSession(): void {
    if (this.ended) return;
    this.context.guard(() => {
      this.call.script.evidence.sessions.flush();
      this.context.record.flush();
    });
  }

  private fail(cause: FailureCause, message: string): void {
    this.attempt.abort(failedWith(cause, message));
  }

  private waitFor<T>(wait: Promise<T>): Promise<T> {
    if (this.worker) this.waits.add(wait.catch(() => "its caller is told"));
    return wait;
  }
}
