// A run from its script's first line to its result. Everything that can end it goes through `end`.
import { Clock } from "../../protocol/clock.js";
import { BUDGET_ERRORS, DslError } from "../../protocol/errors.js";
import type { Ending, Thrown } from "../../protocol/messages.js";
import type { StopReason } from "../../protocol/outcome.js";
import type { FinishedRun } from "../../protocol/result.js";
import type { Reply, ThreadSetup } from "../../protocol/thread.js";
import { Agents } from "../agents/agents.js";
import { type BudgetStop, Ledger } from "../agents/ledger.js";
import { Personas } from "../agents/personas.js";
import type { ChildRunner } from "../agents/runner.js";
import type { Shared } from "../agents/shared.js";
import { storageProblem } from "../evidence/disk.js";
import type { RecordWriter } from "../evidence/record.js";
import { type Closing, conclude } from "./conclude.js";
import { Dispatch } from "./dispatch.js";
import { Execution } from "./execution.js";
import { bytes, type Outcome, outcomeOf, overLimit } from "./outcome.js";
import type { Plan } from "./plan.js";
import type { Seat } from "./pool.js";
import { PromptFiles } from "./prompt-files.js";
import { Requests } from "./requests.js";
import { slices } from "./resume.js";
import { Thread } from "./thread.js";

/** How long running children have to reach the end of their turn once a budget has run out. */
const LAST_TURN_MS = 60_000;
/** How long the script then has to publish what it has. */
const LAST_WORD_MS = 1000;

export interface Admitted extends Closing {
  seat: Seat;
  plan: Plan;
  setup: ThreadSetup;
  record: RecordWriter;
  runner: ChildRunner;
}

class OutputLimit extends Error {}

export class Run {
  readonly done: Promise<FinishedRun>;
  private outcome: Outcome | undefined;
  private onEnd = () => {};
  private readonly clock = new Clock();
  private readonly ledger: Ledger;
  private readonly agents: Agents;
  private readonly execution: Execution;
  private readonly dispatch: Dispatch;
  private readonly thread: Thread;
  private outputBytes = 0;

  constructor(private readonly admitted: Admitted) {
    const { seat, plan, setup, record, runner, evidence, facts } = admitted;
    const { project, budget, source, noOperator } = plan;
    const { limits } = plan.settings;
    const { clock, onFault, spend } = this;
    this.ledger = new Ledger(budget, clock, (stop) => void this.windDown(stop).catch(onFault));
    const personas = new Personas(project.root);
    const htmlTranscripts = !["", "0"].includes(process.env.LOCUS_PI_HTML_TRANSCRIPTS ?? "");
    const shared: Shared = {
      runner,
      clock,
      ledger: this.ledger,
      personas,
      project,
      noOperator,
      htmlTranscripts,
      onFault,
    };
    this.agents = new Agents(shared);
    this.execution = new Execution(
      evidence,
      spend,
      new PromptFiles(facts.target?.path ?? "", evidence.folder, limits.messageBytes),
    );
    this.dispatch = new Dispatch({
      execution: this.execution,
      requests: new Requests(shared, record, source),
      agents: this.agents,
      record,
      budget,
      source,
      spend,
      onFault,
      reply: (key, reply) => this.reply(key, reply),
      answerSync: (reply) => this.thread.answerSync(reply),
    });
    const recorded = source && slices(source.record);
    this.thread = new Thread(seat, setup, limits.computeMs, {
      onMessage: (message) => this.guard(() => this.dispatch.take(message)),
      onEnd: (ending) => this.guard(() => this.scriptEnded(ending)),
      beforeReplies: () => this.guard(() => this.flush()),
      recorded: () => recorded?.next().value ?? "[]",
    });
    this.done = new Promise<void>((resolve) => {
      this.onEnd = resolve;
    }).then(() => this.close());
  }

  /** A stop wins over any other ending that has not been written yet. */
  stop(reason: StopReason): void {
    this.end({});
    if (this.outcome) this.outcome.stopped ??= reason;
  }

  private end(outcome: Outcome): void {
    if (this.outcome) return;
    this.outcome = outcome;
    this.thread.stop();
    this.agents.abort(
      outcome.failure ? `The run failed: ${outcome.failure.message}` : "The run ended before this call did.",
    );
    this.onEnd();
  }

  private async close(): Promise<FinishedRun> {
    const { record } = this.admitted;
    await Promise.all([this.dispatch.drained(), this.thread.exited]);
    this.clock.dispose();
    const { worktrees, prompts } = this.execution;
    await worktrees.close().catch(this.onFault);
    Object.assign(this.admitted.facts, {
      resourceEvidence: prompts.evidence,
      workspaceEvidence: worktrees.sharedEvidence,
      worktrees: worktrees.kept.size > 0 ? [...worktrees.kept] : undefined,
    });
    // A script that came to its end on recorded answers alone never had to close the record.
    if (this.outcome && "result" in this.outcome && !this.outcome.failure) await record.commit().catch(this.onFault);
    this.guard(() => this.flush());
    await record.close();
    return conclude({ ...this.admitted, recordSum: record.committed ? record.sum : undefined }, this.outcome ?? {});
  }

  private scriptEnded(ending: Ending): void {
    const { failurePaths, lastAnswerPath } = this.dispatch;
    const blame = ({ callId }: Thrown) => (callId === undefined ? lastAnswerPath : failurePaths.get(callId));
    const outcome = outcomeOf(ending, this.admitted.plan.settings.limits, blame);
    this.end({ ...outcome, ...this.budgetFailure() });
  }

  private budgetFailure(): Outcome {
    const { stop } = this.ledger;
    return stop ? { failure: { origin: "runtime", message: stop.error.message } } : {};
  }

  private reply(key: string, reply: Reply): void {
    const send = () => this.thread.send({ t: "reply", key, reply });
    // The error would end the script, and with it the children that are still earning their answers.
    if (Object.values<unknown>(BUDGET_ERRORS).includes(reply.error?.name)) void this.dispatch.drained().then(send);
    else send();
  }

  private async windDown({ axis, error, stopsTurns }: BudgetStop): Promise<void> {
    if (this.outcome) return;
    this.admitted.evidence.note(`[workflow:budget] stopped by budget ${axis}: ${error.message}`);
    const end = () => this.end(this.budgetFailure());
    if (stopsTurns) this.clock.after(LAST_TURN_MS, end);
    await this.dispatch.drained();
    if (!this.outcome) this.clock.after(LAST_WORD_MS, end);
  }

  private flush(): void {
    this.admitted.record.flush();
    this.admitted.evidence.flush();
  }

  private guard(body: () => void): void {
    try {
      body();
    } catch (error) {
      this.onFault(error);
    }
  }

  private readonly spend = (size: number): void => {
    this.outputBytes += size;
    if (this.outputBytes > this.admitted.plan.settings.limits.outputBytes) throw new OutputLimit();
  };

  private readonly onFault = (error: unknown): void => {
    const written = `The script wrote over ${bytes(this.admitted.plan.settings.limits.outputBytes)} of logs and artifacts`;
    const failure =
      error instanceof OutputLimit
        ? ({ origin: "script", message: overLimit(written, "outputBytes") } as const)
        : ({
            origin: "runtime",
            message: error instanceof DslError ? `The run failed: ${error.message}.` : storageProblem(error),
          } as const);
    this.end({ failure });
    if (this.outcome) this.outcome.failure ??= failure;
  };
}
