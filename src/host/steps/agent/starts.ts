// Takes a child to its end, through as many starts as that needs: after a refused session, an outage or a lost worker.
import { afterAwake } from "../../../common/clock.js";
import { messageOf, WorkerLeft, WorkerLost } from "../../../common/errors.js";
import { nonBlank, oneLine, redact } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import { type CallFailure, failedWith } from "../../../model/result.js";
import { type ChildResult, childResultSchema } from "../../../protocol/runner.js";
import type { StoredSession } from "../../store/writer.js";
import { lostTooMany, MAX_LOSSES } from "../away.js";
import type { Child } from "./child.js";
import {
  byOperator,
  earlierFields,
  freshStart,
  mayRefuseSession,
  type Start,
  warnAfresh,
  wasCutShort,
} from "./going-on.js";

/** A child that kills its worker takes a turn or two to do so again. This many on one worker clear it of that. */
const CLEARING_TURNS = 4;

export class Starts {
  /** The attempt that it could not go on from. */
  private refused: string | undefined;
  private readonly adopt: string | undefined;
  private abandon = () => {};

  /** `putBack` undoes in its worktree the work that it was to go on with. */
  constructor(
    readonly child: Child,
    public from: Start,
    private readonly putBack: () => Promise<void> | undefined,
  ) {
    this.adopt = child.setup.runner === child.context.launch.remote ? from.adopt : undefined;
    this.begin();
  }

  /** Whether the child failed is then its attempt's `failure`. */
  async run(): Promise<ChildResult> {
    const { child } = this;
    const { attempt } = child;
    let cancelGrace = () => {};
    attempt.onAbort(() => {
      cancelGrace = afterAwake(attempt.graceMs, this.abandon);
    });
    if (!child.setup.runner.queues) child.started();
    try {
      const result = await (this.from.unfinished ? this.goOn(this.from.unfinished) : this.startUntilOver());
      // Its worker is about to forget it.
      if (child.worker) child.session.flush();
      if (result.error === undefined && child.recovers) child.permit.answered();
      attempt.decide(this.judge(result));
      return result;
    } catch (error) {
      attempt.decide(
        failedWith(error instanceof WorkerLost ? "worker-lost" : "prompt-not-dispatched", messageOf(error)),
      );
      return {};
    } finally {
      child.end();
      cancelGrace();
    }
  }

  /** Whether a resume may take up the work of a child that has failed. The log is told, as a kill may keep it from the record. */
  leave(failure: CallFailure): boolean {
    const { refused } = this;
    const { session, continues, recovery } = this.child;
    if (!continues) return false;
    // A fresh start did no better, so the stored session was not at fault.
    const blameless = refused !== undefined && session.turns === 0 && !byOperator(failure);
    const canGoOn = blameless || (session.turns > 0 && wasCutShort(failure, recovery.fault));
    if (blameless) session.leadTo(refused);
    else if (!canGoOn) session.mark({ over: true });
    return canGoOn;
  }

  /** Sets the session to where it starts from. */
  private begin(): void {
    const { attempt, session, continues } = this.child;
    const { unfinished, followed } = this.from;
    attempt.earlierCostUsd = unfinished?.costUsd;
    session.begin(unfinished ?? followed, followed !== undefined, continues);
    if (this.adopt) session.mark({ knownAs: this.adopt });
    session.flush();
  }

  /** A stored session that its provider refuses, or that the runner cannot open, gives way to a fresh start. */
  private async goOn({ turns, attemptId }: StoredSession): Promise<ChildResult> {
    const { attempt, session, recovery, call } = this.child;
    const stuck = () => !attempt.failure && session.turns === turns;
    let problem: string;
    try {
      const result = await this.startUntilOver();
      if (result.error === undefined || !stuck() || !mayRefuseSession(recovery.fault)) return result;
      problem = `the provider refuses its stored session (${redact(oneLine(result.error, 200))})`;
    } catch (error) {
      if (!stuck() || error instanceof WorkerLost) throw error;
      problem = messageOf(error);
    }
    warnAfresh(attempt.step, call.name, problem);
    await this.putBack();
    this.from = await freshStart(attempt.step);
    this.refused = attemptId;
    this.begin();
    return this.startUntilOver();
  }

  /** A child whose runner tells nothing of its faults is started again after an outage. */
  private async startUntilOver(): Promise<ChildResult> {
    let result = await this.start();
    while (result.error !== undefined && !result.looped && this.child.recovers) {
      if (!(await this.child.recovery.endedWith(result.error))) break;
      this.begin();
      result = await this.start();
    }
    return result;
  }

  /** A child whose worker is lost goes on from its last stored turn. */
  private async start(): Promise<ChildResult> {
    const { child } = this;
    const { session, attempt, call } = child;
    let { from } = this;
    for (let losses = 0; ; ) {
      const { turns } = session;
      try {
        return await this.startFrom(from);
      } catch (error) {
        if (!(error instanceof WorkerLost)) throw error;
        if (session.turns - turns >= CLEARING_TURNS) losses = 0;
        if (!(error instanceof WorkerLeft) && ++losses >= MAX_LOSSES) throw new WorkerLost(lostTooMany(error));
      }
      await child.unplace();
      from = this.from;
      if (session.turns === 0 || !child.continues) this.begin();
      else {
        session.flush();
        from = { unfinished: await call.script.evidence.sessions.stored.load(attempt.origin) };
      }
    }
  }

  private async startFrom(from: Start): Promise<ChildResult> {
    const { child, adopt } = this;
    const { attempt, setup, continues } = child;
    child.countFrom(from.unfinished);
    const verdict = from.unfinished && (await child.judgeAgain(from.unfinished));
    const earlier = from.unfinished ?? from.followed;
    const request =
      (earlier ?? adopt) ? { ...child.request, ...earlierFields(from, continues, verdict), adopt } : child.request;
    child.permit.sending();
    const given = await new Promise<unknown>((resolve, reject) => {
      this.abandon = () => resolve({ warnings: ["The child did not stop when it was aborted."] });
      // Whoever heard of its `agent_start` may have stopped the run, or skipped the call.
      if (attempt.failure) resolve({});
      else Promise.resolve(setup.runner.run(request, attempt.signal, child)).then(resolve, reject);
    });
    return check(childResultSchema, given, (problem) => new Error(`The runner's result is not valid: ${problem}.`));
  }

  private judge({ error, looped, text, model }: ChildResult): CallFailure | undefined {
    const { request, shaped } = this.child;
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
