// Takes every step from its request to its reply, whatever its kind. It alone gives ids, writes a step's first and last
// lines, keeps its answer in the record, replays it, lists it in a plan, and skips or retries it.
import { Pending } from "../../common/async.js";
import { DslError, type PlainError } from "../../common/errors.js";
import { excerptOf } from "../../common/excerpt.js";
import { fieldsOf, nonBlank, numbered, oneLine } from "../../common/text.js";
import type { AttemptFields } from "../../model/journal.js";
import { mayHaveWritten, type RecordedAnswer, type Reply } from "../../model/record.js";
import { failedWith, type ResumePlan } from "../../model/result.js";
import type { Origin } from "../../protocol/worker.js";
import type { RunContext } from "../context/run.js";
import { Attempt, type Ended, INTERVENTIONS, type Kind, type Step, type Work } from "../steps/kind.js";
import type { Deliveries } from "./deliveries.js";
import { branchOf, originOf, Reuse } from "./reuse.js";

const LOST_PROMPTS = { calls: 1000, chars: 20_000 };

/** `json` is the reply, encoded. */
interface Answer {
  reply: Reply;
  json: string;
  origin?: Origin;
  /** No other call is open, so the script can go on while this one's files and last line are made. */
  alone?: boolean;
}

/** In a plan, a step that would start has no answer. */
type Respond = (answer?: Answer) => void;

export class StepRunner {
  /** Everything that must be over before the run can close. */
  readonly work = new Pending();
  /** On a resume. */
  readonly reuse: Reuse | undefined;
  /** In a plan: the steps that would start. */
  readonly planned: ResumePlan["fresh"] = [];
  /** The calls that have no answer yet, by key. */
  private readonly unanswered = new Map<string, Step>();
  private readonly counts = { call: 0, step: 0, logical: 0 };
  /** No step starts until the starting commit is known, and a resume's new record is safely on disk. */
  private barrier: Promise<unknown>;

  constructor(
    private readonly run: RunContext,
    readonly kinds: Map<string, Kind>,
    private readonly deliveries: Deliveries,
  ) {
    const { source, request } = run.launch;
    this.reuse = source && new Reuse(source, request, kinds, run.record);
    this.barrier = this.track(run.manifest.ready);
  }

  /** Nothing that is tracked rejects: its error ends the run. */
  track(work: Promise<unknown>): Promise<unknown> {
    const tracked = work.catch(this.run.fault);
    this.work.add(tracked);
    return tracked;
  }

  /** A resume has walked its source. */
  recordClosed(): void {
    const { record, launch } = this.run;
    record.replaying = false;
    this.reuse?.walkEnded();
    if (!launch.request.plan) for (const kind of this.kinds.values()) kind.recordClosed?.();
    this.barrier = this.track(this.barrier.then(() => record.commit()));
  }

  start(step: Step, respond: Respond): void {
    const kind = this.kindOf(step);
    const recorded = kind.repeated ? undefined : this.reuse?.find(step);
    if (recorded) return respond(this.replay(kind, step, recorded));
    if (!this.run.launch.request.plan || kind.repeated)
      return step.script.work.add(this.track(this.perform(kind, step, respond)));
    void this.track(this.list(kind, step).then(() => respond()));
  }

  private async list(kind: Kind, step: Step): Promise<void> {
    const row: ResumePlan["fresh"][number] = { name: nameOf(kind, step), reason: step.rerunReason ?? "" };
    this.planned.push(row);
    const afterTurn = await kind.goesOnAfter?.(step);
    if (afterTurn !== undefined) row.afterTurn = afterTurn;
    if (step.overOldEdits) row.overOldEdits = true;
  }

  /** The worker has given the script this step's recorded answer. */
  replayed(step: Step): void {
    if (!this.reuse) throw new Error("The worker replayed an answer, but this run is no resume");
    this.replay(this.kindOf(step), step, this.reuse.walked(step.key));
  }

  private replay(kind: Kind, step: Step, recorded: RecordedAnswer): Answer {
    const { reply, failed, model, origin, costUsd } = recorded;
    const id = this.nextId(kind);
    const { fields, line, evidencePath } = kind.replay?.(step, recorded, id) ?? {};
    const attempt = new Attempt(this.run, kind, step, id, { ...placeOfStep(step), ...fields, replayed: true });
    if (recorded.worktree)
      step.script.worktrees.of(step)?.replay(step.request, recorded.worktree, !!kind.calls && mayHaveWritten(recorded));
    this.recordRequest(step);
    attempt.write("start", { model, replayOf: origin });
    const message = reply.error?.message ?? (failed && "It failed in an earlier attempt.");
    const status = message === undefined ? "completed" : "failed";
    const prompt = message === undefined ? undefined : this.lostPrompt(kind, step);
    attempt.write("end", { model, ...line, status, message, prompt, mayRepeat: step.afterFailure && { costUsd } });
    const answer = this.keep(kind, step, { ...recorded, answer: step.key }, id, evidencePath);
    this.dropSpare(step);
    return answer;
  }

  /** The script has returned without this step. True if that is a call, whose own last line will say so. */
  left(key = ""): boolean {
    const step = this.unanswered.get(key);
    if (step) step.unawaited = true;
    return step !== undefined;
  }

  private kindOf(step: Step): Kind {
    const kind = this.kinds.get(step.kind);
    if (!kind) throw new Error("The worker asked for a kind of step that there is not");
    return kind;
  }

  /** A prompt is otherwise kept only by its child. The limits are for a run that loses thousands of calls at once. */
  private lostPrompt({ calls }: Kind, { text }: Step): string | undefined {
    const kept = calls && this.run.root.evidence.state.totals.lost < LOST_PROMPTS.calls;
    return kept && text ? excerptOf(text, LOST_PROMPTS.chars) : undefined;
  }

  private nextId({ calls }: Kind): string {
    const prefix = calls ? "call" : "step";
    return numbered(prefix, ++this.counts[prefix]);
  }

  private recordRequest(step: Step): number {
    const { key, request, kind, after } = step;
    step.once = this.kindOf(step).once?.(step);
    return this.run.record.add({
      ask: key,
      request,
      kind: kind === "agent" ? undefined : kind,
      after,
      branch: branchOf(step),
      once: step.once,
      label: nonBlank(fieldsOf(step.args).label),
    });
  }

  /** Call it once the record has the step's own lines, which stand in for its spare from then on. */
  private dropSpare({ spare }: Step): void {
    if (spare) this.run.record.add({ dropped: [spare] });
  }

  /** Puts a step's answer in the record. */
  private keep(kind: Kind, step: Step, recorded: RecordedAnswer, id?: string, evidencePath?: string): Answer {
    const { reply, ...facts } = recorded;
    const json = JSON.stringify(reply);
    if (kind.repeated) return { reply, json };
    this.run.record.addAnswer(facts, json);
    this.run.manifest.answered();
    if (!facts.stopped) this.reuse?.ended(step.key);
    this.unanswered.delete(step.key);
    this.deliveries.answered(step, { failed: facts.failed, threw: !!reply.error, id, evidencePath });
    return { reply, json, origin: originOf(recorded, step.redone) };
  }

  private async perform(kind: Kind, step: Step, respond: Respond): Promise<void> {
    const { script, key, at } = step;
    if (kind.calls) this.unanswered.set(key, step);
    if (!kind.repeated) {
      await this.barrier;
      script.spend(this.recordRequest(step));
      // It may be long before it starts, and a later resume must find its work meanwhile.
      if (step.goesOnFrom) this.run.record.add({ began: key, origin: step.goesOnFrom, effects: step.effects });
      if (step.steers) this.run.record.add({ steered: key, texts: step.steers });
      this.dropSpare(step);
    } else if (step.request) script.spend(this.run.record.add({ repeated: key }));
    let work: Work;
    try {
      if (step.refusal) throw new DslError(step.refusal);
      work = await kind.prepare(step);
    } catch (error) {
      const reply = refusalReply(error);
      respond(this.keep(kind, step, { answer: key, reply, effects: {} }));
      const call = { ...placeOfStep(step), prompt: this.lostPrompt(kind, step) };
      if (kind.calls)
        script.write(at, { kind: "error", source: "script", refused: true, message: reply.error.message, ...call });
      return;
    }
    const { attempts = 1 } = work;
    const logical = kind.calls ? ++this.counts.logical : 0;
    for (let n = 1, again = true; again; ) {
      const counted = attempts > 1 && { attempt: n, attempts, logicalCallId: numbered("logical", logical) };
      const fields = Object.assign(placeOfStep(step), work.fields, counted);
      const attempt = new Attempt(this.run, kind, step, this.nextId(kind), fields);
      again = await this.attempt(kind, work, attempt, n < attempts, respond);
      if (attempt.failure !== INTERVENTIONS.retry) n++;
      step.goesOnFrom = undefined;
    }
    work.done?.();
  }

  /** True if the step goes on with another attempt. */
  private async attempt(
    kind: Kind,
    work: Work,
    attempt: Attempt,
    mayRetry: boolean,
    respond: Respond,
  ): Promise<boolean> {
    const { run } = this;
    const { id, step, fields } = attempt;
    const { script } = step;
    if (!kind.repeated) {
      const ended = run.root.ended ?? script.ended;
      if (ended) attempt.abort(ended);
      script.attempts.set(id, attempt);
    }
    try {
      if (kind.calls) attempt.write("queued");
      const tree = script.worktrees.of(step);
      tree?.enter(step);
      const ended = await work.run(attempt).catch((error) => failedBy(attempt, error));
      attempt.decide();
      const { failure } = attempt;
      const undone = !run.outcome && failure === INTERVENTIONS.retry;
      if (tree) ended.worktree = await tree.leave(step, { byChild: !!kind.calls, undone });
      if (undone && !ended.worktree && step.effects?.writes !== undefined)
        script.warn(`${nameOf(kind, step)} is retried on top of its old edits in the main checkout.`);
      if (step.overOldEdits && attempt.started && !undone) run.root.overOldEdits.push(nameOf(kind, step));
      const retried = undone || (ended.moves && !run.outcome) || (mayRetry && ended.worthRetrying === true);
      if (!retried) {
        const answer = this.keep(kind, step, recordOf(attempt, ended), id, ended.evidencePath);
        answer.alone = ended.files && this.unanswered.size === 0;
        respond(answer);
      }
      const unawaited = (failure?.status === "cancelled" && step.unawaited) || undefined;
      const skipped = (!run.outcome && failure === INTERVENTIONS.skip) || undefined;
      const lost = failure && (failure.status !== "cancelled" || skipped || unawaited);
      attempt.write("end", {
        ...ended.line,
        ...ended.files?.(),
        prompt: lost && !attempt.started ? this.lostPrompt(kind, step) : undefined,
        replayed: false,
        status: failure?.status ?? "completed",
        failureCause: failure?.cause,
        message: unawaited ? "The script returned without awaiting this call." : failure?.message,
        skipped,
        unawaited,
        retried: retried || undefined,
        mayRepeat: step.afterFailure && !failure ? { costUsd: attempt.costUsd } : undefined,
      });
      if (!retried) return false;
      const { label, phase } = fields;
      script.evidence.note(
        "retry",
        `${id} failed with ${failure?.cause}, so ${kind.calls ? "a new child tries" : "it runs"} again`,
        {
          label,
          phase,
        },
      );
      return true;
    } catch (error) {
      run.fault(error);
      const facts = { callId: id, usage: attempt.usage, message: run.root.ended?.message };
      if (kind.calls) script.evidence.write({ kind: "error", source: "runtime", ...fields, ...facts });
      return false;
    } finally {
      script.attempts.delete(id);
      attempt.end();
    }
  }
}

/** The reply for an error that belongs to the script. Any other is thrown again. */
export function refusalReply(error: unknown): { error: PlainError } {
  if (error instanceof DslError) return { error: error.toPlain() };
  throw error;
}

function failedBy(attempt: Attempt, error: unknown): Ended {
  const reply = refusalReply(error);
  attempt.decide(failedWith("unclassified", reply.error.message));
  return { reply };
}

function recordOf(attempt: Attempt, { reply, model, text, worktree, canGoOn }: Ended): RecordedAnswer {
  const { step, origin, failure, started, costUsd } = attempt;
  const byHand = failure === INTERVENTIONS.skip || failure === INTERVENTIONS.retry;
  const stopped = (failure?.status === "cancelled" && !byHand) || undefined;
  const { key: answer, effects: known = {}, goesOnFrom } = step;
  const effects = known.reads === "any" && known.writes === "any" ? undefined : known;
  const facts = { answer, reply, origin, failed: failure && (true as const), stopped, effects, model, text, worktree };
  if (started) return Object.assign(facts, { canGoOn, costUsd, skipped: failure === INTERVENTIONS.skip || undefined });
  // The work that it was to take up is as it was.
  if (goesOnFrom && !byHand) return { ...facts, origin: goesOnFrom, canGoOn: true };
  return { ...facts, unstarted: stopped };
}

function nameOf(kind: Kind, step: Step): string {
  const { title, label, itemPath } = placeOfStep(step);
  return oneLine(
    [title ?? label ?? step.text ?? kind.subjectOf?.(step) ?? step.kind, itemPath?.join("/")].filter(Boolean).join(" "),
    120,
  );
}

/** What a step is called, and where in its script it is. */
function placeOfStep({ script, args, at, rerunReason }: Step): AttemptFields {
  const [label, title] = ["label", "title"].map((name) => nonBlank(fieldsOf(args)[name]));
  const { groups } = script;
  return { label, title, phase: at.phase, itemPath: groups.itemPath(at), groupId: groups.idOf(at), rerunReason };
}
