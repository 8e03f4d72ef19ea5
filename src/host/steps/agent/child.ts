// One running child: the host's side of the runner's seam, and the limits of its call.
import { afterAwake } from "../../../common/clock.js";
import { type FailureCause, messageOf, storageProblem, WorkerLost } from "../../../common/errors.js";
import { count, nonBlank, oneLine, redact } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import type { Question } from "../../../model/handoff.js";
import { type Entry, noteOf } from "../../../model/journal.js";
import { RERUN } from "../../../model/record.js";
import { addUsage, type CallFailure, failedWith, NO_USAGE, type Usage } from "../../../model/result.js";
import type { Worktree } from "../../../model/worktree.js";
import type { Response } from "../../../protocol/control.js";
import {
  type ChildEvent,
  type ChildHost,
  type ChildRequest,
  type ChildResult,
  childResultSchema,
  type Fault,
  type Submission,
  type ToolUse,
  type Verdict,
} from "../../../protocol/runner.js";
import type { RunContext } from "../../context/run.js";
import type { Permit } from "../../limits/admission.js";
import { type Recovering, Recovery } from "../../limits/recovery.js";
import { effectsOfTool } from "../../runners/tools.js";
import { askDraft, type Mark, type Session, type StoredSession } from "../../store/writer.js";
import { MAX_LOSSES } from "../away.js";
import type { Attempt } from "../kind.js";
import type { Call, ChildSetup } from "./call.js";
import {
  byOperator,
  earlierFields,
  freshStart,
  mayRefuseSession,
  type Start,
  warnAfresh,
  wasCutShort,
} from "./going-on.js";
import { ShapedAnswer, storable } from "./shaped.js";
import { Timeout } from "./timeout.js";

/** Where a child works, and what it starts from. */
interface Place {
  request: ChildRequest;
  worktree: Worktree | undefined;
  /** Undoes in its worktree the work that it was to go on with. */
  putBack(): Promise<void> | undefined;
  session: Session;
  from: Start;
}

export class Child implements ChildHost, Recovering {
  readonly request: ChildRequest;
  readonly worktree: Worktree | undefined;
  private readonly putBack: () => Promise<void> | undefined;
  readonly session: Session;
  from: Start;
  shaped: ShapedAnswer | undefined;
  toolsUsed = new Set<string>();
  readonly failedBefore: boolean;
  readonly tryPlain: Recovering["tryPlain"];
  turns = 0;
  toolCalls = 0;
  worker: string | undefined;
  private asks = 0;
  /** The verdict on the last turn of the attempt that it goes on from, until it takes another. */
  private judged: Verdict | undefined;
  /** The attempt that it could not go on from. */
  private refused: string | undefined;
  readonly recovery: Recovery;
  /** A child that was given up on may still report; its evidence is closed by then. */
  private ended = false;
  /** It has asked for the last time what it was told, and takes no other turn unless its answer is refused. */
  private answering = false;
  private readonly timeout: Timeout;
  private abandon = () => {};

  constructor(
    private readonly context: RunContext,
    readonly call: Call,
    readonly setup: ChildSetup,
    readonly attempt: Attempt,
    private readonly permit: Permit,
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
    this.putBack = place.putBack;
    this.session = place.session;
    this.from = place.from;
    this.failedBefore = rerunReason === RERUN.failed || rerunReason === RERUN.excused;
    this.tryPlain = runner.tryPlain?.bind(runner, this.request.attemptId);
    this.recovery = new Recovery(permit, rules, this);
    this.timeout = new Timeout(context.clock, setup.limits.timeoutMs, attempt);
    attempt.whyNotSteered = () =>
      this.answering ? "it is handing in its answer" : this.isOutOfTurns && "it has no turn left";
    this.begin();
    call.script.evidence.sessions.running.set(attempt.id, this.session);
  }

  /** Whether the child failed is then its attempt's `failure`. */
  async run(): Promise<ChildResult> {
    const { attempt } = this;
    let cancelGrace = () => {};
    attempt.onAbort(() => {
      cancelGrace = afterAwake(attempt.graceMs, this.abandon);
    });
    if (!this.setup.runner.queues) this.started();
    try {
      const result = await (this.from.unfinished ? this.goOn(this.from.unfinished) : this.startUntilOver());
      if (result.error === undefined && this.recovers) this.permit.answered();
      attempt.decide(this.judge(result));
      return result;
    } catch (error) {
      attempt.decide(
        failedWith(error instanceof WorkerLost ? "worker-lost" : "prompt-not-dispatched", messageOf(error)),
      );
      return {};
    } finally {
      this.ended = true;
      this.timeout.end();
      cancelGrace();
      this.call.script.evidence.sessions.running.delete(attempt.id);
    }
  }

  /** Whether a resume may take up the work of a child that has failed. The log is told, as a kill may keep it from the record. */
  leave(failure: CallFailure): boolean {
    const { session, refused } = this;
    if (!this.continues) return false;
    // A fresh start did no better, so the stored session was not at fault.
    const blameless = refused !== undefined && session.turns === 0 && !byOperator(failure);
    const canGoOn = blameless || (session.turns > 0 && wasCutShort(failure, this.recovery.fault));
    if (blameless) session.leadTo(refused);
    else if (!canGoOn) session.mark({ over: true });
    return canGoOn;
  }

  private get isOutOfTurns(): boolean {
    return this.turns >= (this.setup.limits.maxTurns ?? Number.POSITIVE_INFINITY);
  }

  private get continues(): boolean {
    return this.setup.runner.continues ?? false;
  }

  /** Sets the session and the counts to where it starts from. */
  private begin(): void {
    const { unfinished, followed } = this.from;
    this.attempt.earlierCostUsd = unfinished?.costUsd;
    this.countFrom(unfinished);
    this.session.begin(unfinished ?? followed, followed !== undefined, this.continues);
    this.session.flush();
  }

  private countFrom(unfinished: StoredSession | undefined): void {
    const { shape, scripted } = this.request;
    this.turns = unfinished?.turns ?? 0;
    this.toolCalls = unfinished?.tools.length ?? 0;
    this.toolsUsed = new Set(unfinished?.tools);
    this.shaped = shape && new ShapedAnswer(shape, this.attempt, this.setup.runner.rehearsal && !scripted);
  }

  /** A stored session that its provider refuses, or that the runner cannot open, gives way to a fresh start. */
  private async goOn({ turns, attemptId }: StoredSession): Promise<ChildResult> {
    const { attempt, session } = this;
    const stuck = () => !attempt.failure && session.turns === turns;
    let problem: string;
    try {
      const result = await this.startUntilOver();
      if (result.error === undefined || !stuck() || !mayRefuseSession(this.recovery.fault)) return result;
      problem = `the provider refuses its stored session (${redact(oneLine(result.error, 200))})`;
    } catch (error) {
      if (!stuck() || error instanceof WorkerLost) throw error;
      problem = messageOf(error);
    }
    warnAfresh(attempt.step, this.call.name, problem);
    await this.putBack();
    this.from = await freshStart(attempt.step);
    this.refused = attemptId;
    this.begin();
    return this.startUntilOver();
  }

  /** A child whose runner tells nothing of its faults is started again after an outage. */
  private async startUntilOver(): Promise<ChildResult> {
    let result = await this.start();
    while (result.error !== undefined && !result.looped && this.recovers) {
      if (!(await this.recovery.endedWith(result.error))) break;
      this.begin();
      result = await this.start();
    }
    return result;
  }

  /** A child whose worker is lost goes on from its last stored turn. */
  private async start(): Promise<ChildResult> {
    const { session, attempt, call } = this;
    let { from } = this;
    this.from = { ...from, adopt: undefined };
    for (let losses = 1; ; losses++) {
      const { turns } = session;
      try {
        return await this.startFrom(from);
      } catch (error) {
        if (session.turns > turns) losses = 0;
        if (!(error instanceof WorkerLost) || losses >= MAX_LOSSES) throw error;
      }
      from = this.from;
      if (session.turns === 0 || !this.continues) this.begin();
      else {
        session.flush();
        from = { unfinished: await call.script.evidence.sessions.stored.load(attempt.origin) };
        this.countFrom(from.unfinished);
      }
    }
  }

  private async startFrom(from: Start): Promise<ChildResult> {
    const { attempt, shaped } = this;
    let verdict: Verdict | undefined;
    for (const submission of from.unfinished?.submissions ?? []) verdict = await shaped?.submit(submission);
    this.judged = from.unfinished?.judged ? verdict : undefined;
    if (shaped?.failure) attempt.abort(shaped.failure);
    const earlier = from.unfinished ?? from.followed;
    const adopt = this.setup.runner === this.context.launch.remote ? from.adopt : undefined;
    const request =
      (earlier ?? adopt) ? { ...this.request, ...earlierFields(from, this.continues, verdict), adopt } : this.request;
    this.permit.sending();
    const given = await new Promise<unknown>((resolve, reject) => {
      this.abandon = () => resolve({ warnings: ["The child did not stop when it was aborted."] });
      // Whoever heard of its `agent_start` may have stopped the run, or skipped the call.
      if (attempt.failure) resolve({});
      else Promise.resolve(this.setup.runner.run(request, attempt.signal, this)).then(resolve, reject);
    });
    return check(childResultSchema, given, (problem) => new Error(`The runner's result is not valid: ${problem}.`));
  }

  /** What a rehearsal's author has scripted says nothing about a provider. */
  private get recovers(): boolean {
    return !this.request.scripted && !this.attempt.decided;
  }

  started(worker?: string): void {
    this.worker = worker;
    if (worker) this.write({ kind: "agent_placed", callId: this.attempt.id, worker });
    this.timeout.begin();
  }

  async beforeTurn(aside = false): Promise<void> {
    const { attempt, permit } = this;
    const { budgets, holds, admission } = this.context;
    this.judged = undefined;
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

  async onFault(fault: Fault): Promise<boolean> {
    this.session.streaming = [];
    const again = this.recovers && (await this.recovery.recover(fault));
    if (again) await this.beforeTurn(true);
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
      context.budgets.spend(event.usage, byTool || !this.setup.runner.isSubscribed?.(this.setup.model));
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

  async ask(questions: Question[], toolCallId: string): Promise<Response[]> {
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

  private judge({ error, looped, text, model }: ChildResult): CallFailure | undefined {
    const { request, shaped } = this;
    if (error !== undefined) return failedWith(looped ? "tool-loop" : "provider-error", error);
    if (request.model !== undefined && model !== undefined && model !== request.model) {
      return failedWith("unclassified", `The call asked for ${request.model}, but its session ran ${model}.`);
    }
    if (!shaped)
      return nonBlank(text) ? undefined : failedWith("empty-answer", "The child finished without an answer.");
    return shaped.accepted
      ? undefined
      : failedWith("output-contract-unavailable", "The runner submitted no value for a choice or schema call.");
  }
}
