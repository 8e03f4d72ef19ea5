// A run's context: what all its scripts and steps have in common.
import { availableParallelism } from "node:os";
import { Clock } from "../../common/clock.js";
import { shortId } from "../../common/text.js";
import type { Entry } from "../../model/journal.js";
import type { GivenBudget } from "../../model/launch.js";
import type { Response } from "../../protocol/control.js";
import { Admission } from "../limits/admission.js";
import { type BudgetStop, Budgets } from "../limits/budgets.js";
import { CommandGate } from "../limits/command-gate.js";
import { Holds } from "../limits/holds.js";
import { type Claim, type Manifest, type RecordWriter, StartedProcesses } from "../store/writer.js";
import { type Launch, lineageOf } from "./launch.js";
import { faultOf, type Outcome } from "./outcome.js";
import { type Asked, Questions } from "./questions.js";
import type { ScriptContext } from "./script.js";

/** What a run does about the things that only its context sees. */
interface Listener {
  onControl(entry: Entry<"control">): void;
  onBudgetStop(stop: BudgetStop): void;
  /** The operator has declined to go on at a hold. */
  onDeclined(): void;
  /** This step waits for a person. */
  onWaiting(key: string): void;
  /** The operator has given a new limit at a budget. */
  onRaised(budget: GivenBudget): void;
}

export class RunContext {
  readonly launch: Launch;
  /** By the number that the worker knows them by. The root is 0. */
  readonly scripts: Map<number, ScriptContext>;
  readonly clock = new Clock();
  readonly budgets: Budgets;
  readonly admission: Admission;
  readonly commands: CommandGate;
  readonly holds: Holds;
  readonly processes: StartedProcesses;
  /** Set once it is ending. */
  outcome: Outcome | undefined;
  private readonly ender = new AbortController();
  /** Aborts when it is ending. */
  readonly signal = this.ender.signal;
  readonly questions: Questions;

  constructor(
    readonly root: ScriptContext,
    readonly record: RecordWriter,
    readonly manifest: Manifest,
    /** Absent in a plan. */
    readonly lease: Claim | undefined,
    listener: Listener,
  ) {
    const { launch, evidence } = root;
    this.launch = launch;
    this.scripts = new Map([[0, root]]);
    this.questions = new Questions(this, listener.onWaiting);
    this.processes = new StartedProcesses(evidence.folder);
    const { holds, ceilingUsd } = evidence.state.header;
    this.budgets = new Budgets(launch.budget, this.clock, {
      used: launch.carried?.used,
      ceilingUsd,
      onStop: listener.onBudgetStop,
      askForMore: holds && !launch.request.noOperator ? (...asked) => this.holds.askForMore(...asked) : undefined,
    });
    const { commandConcurrency } = launch.request;
    this.commands = new CommandGate(
      commandConcurrency ?? availableParallelism(),
      commandConcurrency ?? launch.remote?.slots,
    );
    launch.remote?.begin({
      family: lineageOf(launch, root.runId),
      warn: (message) => evidence.ended || this.guard(() => root.warn(message)),
      fail: (message) => this.end({ failure: { origin: "runtime", message } }),
    });
    this.admission = new Admission(this.budgets, this.clock, (entry) => {
      this.commands.setPaused(entry.paused !== undefined);
      listener.onControl(entry);
    });
    const from = `workflow ${evidence.state.header.workflow} · run ${shortId(root.runId)}`;
    this.holds = new Holds({ ...holds }, this.admission, {
      ask: async (question, signal) =>
        (await this.ask({ about: "hold", questions: [question] }, from, signal))[0]?.answer,
      set: listener.onRaised,
      stop: listener.onDeclined,
      over: this.signal,
    });
  }

  /** How many branches of a group run at once. One that waits for a command must not keep a child from its place. */
  branchesAt(concurrency: number): number {
    const hasCommands = this.root.code?.commands.templates.length || this.launch.request.commandConcurrency;
    return concurrency + (hasCommands ? this.commands.places : 0);
  }

  /** The one way in which a run ends. The first outcome holds, but until the result is written a stop or a failure is added. */
  end(outcome: Outcome): void {
    const first = this.outcome ?? outcome;
    this.outcome = { ...first, stopped: first.stopped ?? outcome.stopped, failure: first.failure ?? outcome.failure };
    this.ender.abort();
  }

  /** For an error of the host's own, such as evidence that cannot be written. */
  readonly fault = (error: unknown): undefined =>
    void this.end({ failure: faultOf(error, this.launch.settings.limits) });

  guard(body: () => void): void {
    try {
      body();
    } catch (error) {
      this.fault(error);
    }
  }

  /** Writes to the root's journal from where an error would go nowhere, unless the journal has had its last line. */
  write(entry: Entry): void {
    const { evidence } = this.root;
    if (!evidence.ended) this.guard(() => evidence.write(entry));
  }

  /** The one way in which the host or a child asks the operator. Without one, there are no responses. */
  ask(asked: Asked, from: string, signal = this.signal): Promise<Response[]> {
    return this.questions.ask(asked, from, signal);
  }
}
