// What a kind of step is given, and what it gives. A step is anything that a script awaits from the host.
import type * as z from "zod";
import { whenAborted } from "../../common/async.js";
import { afterAwake } from "../../common/clock.js";
import { DslError } from "../../common/errors.js";
import { check } from "../../common/validate.js";
import { ANY_EFFECT, addEffects, type Effects } from "../../model/effects.js";
import type { AttemptFields, EndFields, Entry, StartFields } from "../../model/journal.js";
import type { RecordedAnswer, Reply } from "../../model/record.js";
import { type CallFailure, cancelled, type Usage } from "../../model/result.js";
import type { StepRequest } from "../../protocol/messages.js";
import { ABORT_GRACE_MS, type ChildRunner } from "../../protocol/runner.js";
import type { RunContext } from "../context/run.js";
import type { ScriptContext } from "../context/script.js";

/** How an attempt fails when the operator steps in. */
export const INTERVENTIONS = {
  skip: cancelled("The operator skipped this call."),
  retry: cancelled("The operator started this call again."),
};

/** What a script has asked for. */
export interface Step extends StepRequest {
  script: ScriptContext;
  /** Asks the script what is wrong with a value, as JSON. Gives nothing if it cannot tell. A script that has ended never answers. */
  judge?(value: string): Promise<string[] | undefined>;
  /** On a resume: why it was not answered from the record. */
  rerunReason?: string;
  /** On a resume: the attempt, cut short in an earlier run, whose work it may take up. Only its first attempt has this. */
  goesOnFrom?: string;
  /** Those of its attempts so far, and of the one that it goes on from. */
  effects?: Effects;
  /** On a resume: `--redo` names it, so what waits for it runs again too. */
  redone?: boolean;
  /** On a resume: it runs again in the main checkout, which still has what it wrote before. */
  overOldEdits?: true;
  /** On a resume: the spare in the new record that it has taken. */
  spare?: string;
  /** What a person has told its child. A new child, after a retry or a resume, is told it too. */
  steers?: string[];
  /** What its kind's `once` gave. */
  once?: string;
  /** The script has returned without it. */
  unawaited?: boolean;
}

/** A row of the table. The step runner does the rest: ids, journal lines, the record, replies, replay, plans and commands. */
export interface Kind {
  /** Checks a step before it has an id. A `DslError` refuses it. */
  prepare(step: Step): Work | Promise<Work>;
  /** Its steps are calls: they have call ids and the `agent_…` lines, and one that is refused counts as lost. */
  calls?: true;
  /**
   * Its answers are not recorded. A resume does it again at its place in the record, and so does a plan. Nothing aborts it,
   * so it must be short.
   */
  repeated?: true;
  /** Its answer says what a shared tree holds, so not even `--keep-answers` reuses it for a tree that differs. */
  describesTree?: true;
  /** Whether this resume has changed what the step looks at, so that not even `--keep-answers` reuses it. */
  isOutdated?(step: Step): boolean;
  /** Its answer is reused only by the walk: for the same request, after the very same events. */
  walkOnly?: true;
  /** Why a recorded answer no longer holds, if it does not. */
  stale?(recorded: RecordedAnswer): string | undefined;
  /** For a plan: what a step with no label acts on. */
  subjectOf?(step: Step): string | undefined;
  /** What to call a step that, once it was cut short, a resume must not run again unasked. */
  once?(step: Step): string | undefined;
  /** For a plan: how many turns a step has finished, if it will go on after them and not start afresh. */
  goesOnAfter?(step: Step): Promise<number | undefined>;
  /** What else there is to do, and to tell, for a step that is answered from the record. */
  replay?(step: Step, recorded: RecordedAnswer, id: string): Replayed;
  /** A resume has walked its source, and steps are about to start. */
  recordClosed?(): void;
  /** The run is ending, and no step is left. */
  close?(): unknown;
}

export interface Work {
  /** For each line of its attempts. */
  fields?: AttemptFields;
  /** How many attempts it may have. */
  attempts?: number;
  /** A `DslError` fails the attempt. Any other error fails the run. */
  run(attempt: Attempt): Promise<Ended>;
  /** After its last attempt. */
  done?(): void;
}

/** What an attempt came to. Whether it failed is the attempt's own `failure`. */
export interface Ended extends Pick<RecordedAnswer, "model" | "text" | "worktree" | "canGoOn"> {
  reply: Reply;
  /** What else its last line says. */
  line?: EndFields;
  /** Writes its files once its reply has left, and gives what its last line says of them. */
  files?(): EndFields;
  /** For a diagnostic to point at. */
  evidencePath?: string;
  /** Another attempt could go better. */
  worthRetrying?: boolean;
  /** Its worker was lost, so it gets another attempt, whatever its `attempts`. */
  moves?: boolean;
}

export type Replayed = Pick<Work, "fields"> & Pick<Ended, "line" | "evidencePath">;

/** One try at a step. */
export class Attempt {
  /** The first reason for which it was aborted, or how it failed. */
  failure: CallFailure | undefined;
  /** How it ends is settled, though its work may still be stopping or its files being saved. */
  decided = false;
  started = false;
  /** What it has spent so far. */
  usage: Usage | undefined;
  /** What the work that it has taken up cost in earlier runs. */
  earlierCostUsd: number | undefined;
  /** Why its child would never get another text, if it would not. */
  whyNotSteered: (() => string | false) | undefined;
  /** What runs its child or its command. */
  runner: ChildRunner | undefined;
  private watched = false;
  private controller: AbortController | undefined;
  private readonly listeners: (() => void)[] = [];
  /** Unset once it has ended. */
  private deferred: (() => void)[] | undefined = [];

  constructor(
    private readonly run: RunContext,
    private readonly kind: Kind,
    readonly step: Step,
    readonly id: string,
    /** What each of its lines says. */
    readonly fields: AttemptFields,
  ) {}

  /** Unique among all runs. */
  get origin(): string {
    return `${this.step.script.runId}/${this.id}`;
  }

  /** The keys of its branch, as the root's views show them. */
  get branch(): string[] {
    const { parent } = this.step.script;
    return [...(parent ? [parent.key] : []), ...(this.fields.itemPath ?? [])];
  }

  /** What it would cost to do all its work again. Absent where the price is not known. */
  get costUsd(): number | undefined {
    const { usage, earlierCostUsd } = this;
    if (!usage) return earlierCostUsd || undefined;
    return usage.costTotal === undefined ? undefined : usage.costTotal + (earlierCostUsd ?? 0);
  }

  /** How long its runner may take to settle after an abort, before the run goes on without it. */
  get graceMs(): number {
    return this.runner?.graceMs ?? ABORT_GRACE_MS;
  }

  get signal(): AbortSignal {
    this.controller ??= new AbortController();
    if (this.failure) this.controller.abort();
    return this.controller.signal;
  }

  /** Call it once its waiting is over. One that is `watched` tells each effect beforehand; any other, at its end. */
  start(fields?: StartFields, watched = false): void {
    const { step, origin } = this;
    this.started = true;
    this.watched = watched;
    step.script.worktrees.of(step)?.start(step, watched);
    if (!this.kind.repeated)
      this.run.record.add({ began: step.key, origin, effects: watched ? { ...step.effects } : undefined });
    this.write("start", fields);
  }

  did(effects: Effects): void {
    const { step } = this;
    const known = step.effects ?? {};
    step.effects = addEffects(known, effects);
    if (this.watched && step.effects !== known) this.run.record.add({ did: step.key, effects });
  }

  abort(failure: CallFailure): void {
    if (this.decided) return;
    this.decide(failure);
    for (const listener of this.listeners) listener();
    this.controller?.abort();
  }

  /** Cheaper than a listener on `signal`, which matters when a stop meets a long queue. */
  onAbort(listener: () => void): void {
    this.listeners.push(listener);
  }

  /** Rejects soon after an abort even if `work` never settles, as with a gate that waits for ever. */
  async unlessAbandoned<T>(work: Promise<T>): Promise<T> {
    let cancel = () => {};
    let unlisten = () => {};
    const abandoned = new Promise<never>((_, reject) => {
      unlisten = whenAborted(this.signal, () => {
        cancel = afterAwake(this.graceMs, reject);
      });
    });
    try {
      return await Promise.race([work, abandoned]);
    } finally {
      unlisten();
      cancel();
    }
  }

  /** From here on nothing aborts it. */
  decide(failure?: CallFailure): void {
    this.failure ??= failure;
    this.decided = true;
  }

  /** `work` is done once its last line is written, however it ends. */
  defer(work: () => void): void {
    if (this.deferred) this.deferred.push(work);
    else work();
  }

  /** Puts in the evidence that its failure was not its own, so that a resume never keeps it. */
  excuse(): void {
    const { run, step, id: callId } = this;
    const write = () => {
      run.record.add({ excused: step.key });
      // A subworkflow that has ended has closed its own journal.
      (step.script.evidence.ended ? run.root : step.script).evidence.write({ kind: "agent_excused", callId });
    };
    this.defer(() => run.guard(write));
  }

  // The rest is for the step runner.

  write(which: "queued" | "start" | "end", more?: EndFields & AttemptFields): void {
    const { step, id, fields } = this;
    const head = this.kind.calls
      ? { kind: `agent_${which}`, callId: id }
      : { kind: `step_${which}`, stepId: id, step: step.kind };
    const bytes = step.script.evidence.write(Object.assign(head, fields, more) as Entry);
    // Budgets bound the calls. Only the limit on output bounds the other steps.
    if (!this.kind.calls) step.script.spend(bytes);
  }

  end(): void {
    const { deferred = [] } = this;
    this.deferred = undefined;
    for (const work of deferred) work();
  }
}

/**
 * A kind that only checks its arguments and gives a value. `method` names it in errors. A handler that can take long stops
 * when `attempt.signal` aborts.
 */
export function simpleKind<Args>(
  method: string,
  schema: z.ZodType<Args>,
  handler: (args: Args, attempt: Attempt) => Promise<unknown>,
): Kind {
  return {
    prepare({ args: given }) {
      const args = check(schema, given, DslError.of(method));
      const run = async (attempt: Attempt) => {
        let value: unknown;
        try {
          if (!attempt.failure) attempt.start();
          if (!attempt.failure) attempt.did(ANY_EFFECT);
          if (!attempt.failure) value = await handler(args, attempt);
        } catch (error) {
          if (!attempt.failure) throw error;
        }
        if (attempt.failure) throw new DslError(attempt.failure.message);
        return { reply: { value } };
      };
      return { run };
    },
  };
}
