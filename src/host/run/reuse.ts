// Decides what a resume takes from its source: the answers that still hold, and the work that can go on.
// docs/resume.md states the rule.
import * as z from "zod";
import { fieldsOf, matchesWildcard, nonBlank } from "../../common/text.js";
import { ANY_EFFECT } from "../../model/effects.js";
import type { LaunchRequest } from "../../model/launch.js";
import { type Asked, mayHaveWritten, RERUN, type RecordedAnswer } from "../../model/record.js";
import { addRepeat, NO_REPEATS, type Repeats } from "../../model/result.js";
import { leftAlone, type Worktree } from "../../model/worktree.js";
import type { Origin, RecordedEvent } from "../../protocol/worker.js";
import type { Resumed } from "../context/launch.js";
import type { ScriptContext } from "../context/script.js";
import type { Kind, Step } from "../steps/kind.js";
import type { RecordWriter } from "../store/writer.js";
import type { SharedTree } from "../trees/shared.js";
import { isGone } from "../trees/stored.js";
import { OldEdits } from "./old-edits.js";
import { placeOf } from "./redo.js";

const SLICE_CHARS = 2 ** 19;

/** A step that the walk has come to, its handle, and the requests of all the open steps with that handle. */
const inTreeSchema = z.object({ key: z.string(), handle: z.string(), open: z.array(z.string()) });

/** What the script's thread needs to know of an answer. One that was `redone` counts as a change, whatever it did. */
export function originOf(answer: RecordedAnswer, redone = false): Origin {
  const failed = answer.failed || !!answer.reply.error || undefined;
  return { id: answer.origin ?? answer.answer, wrote: redone || mayHaveWritten(answer) || undefined, failed };
}

/** A step's last attempt, whether or not it ended. */
export const attemptAt = ({ answers, unfinished }: Resumed["record"], key: string) =>
  answers.get(key) ?? unfinished.get(key);

export const branchOf = ({ script, at }: Step) => script.groups.itemPath(at)?.join("/");

/** Branches with keys keep their own answers, even to identical requests. */
const nameOf = (request: string, branch = "") => `${request} ${branch}`;

export class Reuse {
  private readonly record: Resumed["record"];
  /** The source's keys whose answer or work a step has taken. */
  private readonly taken = new Set<string>();
  /** Once the walk is over: the keys that it left, by their request and branch, in the order asked. */
  private readonly left = new Map<string, Set<string>>();
  /** Each spare in the new record, by its key in the source. */
  private readonly spares = new Map<string, string>();
  /** The source's spares are older than its own steps. So they are `held` until this run has taken all that wrote since. */
  private readonly held: string[] = [];
  private readonly overwriting = new Set<string>();
  private readonly ranAgain = new Set<string>();
  private readonly redoneRequests = new Set<string>();
  private readonly redonePlaces: Set<string | undefined>;
  private requests: Set<string> | undefined;
  private usableRequests: Set<string> | undefined;
  private treesWithCalls: Worktree[] | undefined;
  private oldEdits: OldEdits | undefined;

  constructor(
    private readonly source: Resumed,
    private readonly request: Pick<LaunchRequest, "keepFailures" | "keepAnswers" | "redo">,
    private readonly kinds: Map<string, Kind>,
    private readonly writer: RecordWriter,
  ) {
    this.record = source.record;
    this.redonePlaces = new Set(source.redone.values());
    for (const [key, { request }] of source.redone.size > 0 ? this.record.asked : [])
      if (source.redone.has(this.originAt(key))) this.redoneRequests.add(request);
  }

  /** The record for the worker, in slices that each take Pi's thread only a moment. */
  *slices(): Generator<string> {
    let parts: string[] = [];
    let chars = 0;
    for (const event of this.record.events) {
      const answer = this.holding(event.key);
      const inTree = answer?.worktree?.before === undefined ? undefined : true;
      const json = JSON.stringify(
        answer ? ({ ...event, reply: answer.reply, origin: originOf(answer), inTree } satisfies RecordedEvent) : event,
      );
      parts.push(json);
      chars += json.length;
      if (chars < SLICE_CHARS) continue;
      yield `[${parts.join()}]`;
      parts = [];
      chars = 0;
    }
    yield `[${parts.join()}]`;
  }

  /** Whether the walk may give an answer that rests on a shared tree. */
  fitsTree(script: ScriptContext, args: unknown): boolean {
    const { key, handle, open } = inTreeSchema.parse(args);
    return this.fits(script.worktrees.of({ args: { workspaceHandle: handle } }), key, open);
  }

  private fits(tree: SharedTree | undefined, key: string, open: string[] = []): boolean {
    const { answers, asked } = this.record;
    const left = answers.get(key)?.worktree;
    if (!tree || !left) return true;
    if (this.request.keepAnswers && leftAlone(left) && !left.beside && !this.kindOf(asked.get(key))?.describesTree)
      return true;
    this.usableRequests ??= new Set(
      [...asked].flatMap(([each, ask]) =>
        this.holding(each) || (this.cutShort(each) && this.kindOf(ask)?.calls) ? ask.request : [],
      ),
    );
    return tree.admits(left, (request) => open.includes(request) && !!this.usableRequests?.has(request));
  }

  /** The answer that the walk gave a step. */
  walked(key: string): RecordedAnswer {
    const answer = this.record.answers.get(key);
    if (!answer) throw new Error("The worker replayed an answer that is not in the record");
    this.taken.add(key);
    return answer;
  }

  /** Sorts out what the walk has left. The new record keeps it as spares, in case this resume is cut short too. */
  walkEnded(): void {
    const { asked, spares } = this.record;
    const unused = [...asked.keys()].filter((key) => !this.taken.has(key));
    for (const key of unused) if (!spares.has(key) && this.wrote(key)) this.overwriting.add(key);
    for (const [steered, texts] of this.record.steers)
      if (!this.taken.has(steered) && !this.isRedoneAt(steered)) this.writer.add({ steered, texts });
    for (const key of unused) {
      if (!this.holding(key) && !this.cutShort(key)) continue;
      const held = this.overwriting.size > 0 && spares.has(key);
      if (!held || (this.request.keepAnswers && !this.wrote(key))) this.offer(key);
      if (held) this.held.push(key);
      else this.carry(key);
    }
  }

  private offer(key: string): void {
    const name = this.nameAt(key);
    if (!this.left.get(name)?.add(key)) this.left.set(name, new Set([key]));
  }

  private carry(key: string): void {
    const { asked, answers, unfinished } = this.record;
    const ask = asked.get(key);
    // A later resume would not know that what a spare waited for was redone.
    if (!ask || this.request.redo?.length) return;
    const spare = `spare ${this.spares.size + 1}`;
    this.spares.set(key, spare);
    this.writer.add({ spare, asked: ask, answered: answers.get(key), unfinished: unfinished.get(key) });
  }

  private take(key: string): void {
    this.taken.add(key);
    this.left.get(this.nameAt(key))?.delete(key);
    if (!this.overwriting.delete(key) || this.overwriting.size > 0) return;
    for (const each of this.held.filter((spare) => !this.taken.has(spare))) {
      this.offer(each);
      this.carry(each);
    }
  }

  /** The script has returned, so it had no use for the spares that are left. */
  returned(): void {
    const dropped = [...this.spares].flatMap(([key, spare]) => (this.taken.has(key) ? [] : spare));
    if (dropped.length > 0) this.writer.add({ dropped });
  }

  /**
   * For a step that the walk did not answer. It gives an answer that still holds for it. Otherwise it tells the step why
   * it runs, and what it may go on from.
   */
  find(step: Step): RecordedAnswer | undefined {
    step.redone = this.isRedone(step);
    const tree = step.script.worktrees.of(step);
    const matched = step.refusal || this.kinds.get(step.kind)?.walkOnly ? undefined : this.match(step);
    const misfit = matched !== undefined && this.holding(matched) && !this.fits(tree, matched);
    const key = misfit ? undefined : matched;
    const answer = key === undefined ? undefined : this.holding(key);
    if (!answer) step.rerunReason = misfit ? RERUN.otherTree : this.reasonFor(step, key ?? step.key);
    const calls = this.kinds.get(step.kind)?.calls;
    const steered = [matched ?? step.key, step.key].find((each) => this.record.steers.has(each));
    if (steered && !this.isRedoneAt(steered)) step.steers = this.record.steers.get(steered);
    // Only a child goes on from where it was.
    if (key === undefined || (!answer && !calls)) {
      this.oldEdits ??= new OldEdits(this.record, this.taken);
      step.overOldEdits = this.oldEdits.areUnder(step, branchOf(step)) || undefined;
    }
    if (key === undefined) return undefined;
    step.redone = false;
    this.take(key);
    step.spare = this.spares.get(key);
    const earlier = this.cutShort(key);
    if (earlier) Object.assign(step, { goesOnFrom: earlier.origin, effects: earlier.effects ?? ANY_EFFECT });
    if (earlier && calls) tree?.expect(step, this.record.answers.get(key)?.worktree);
    return answer;
  }

  /** Adds to `repeats` the finished calls that nothing has taken so far, and that have not been run again. */
  unused(repeats = NO_REPEATS): Repeats {
    const { answers, asked } = this.record;
    let all = repeats;
    for (const [key, { failed, reply, costUsd }] of answers) {
      const finished = !failed && !reply.error && this.kindOf(asked.get(key))?.calls;
      if (finished && !this.taken.has(key) && !this.ranAgain.has(key)) all = addRepeat(all, costUsd);
    }
    return all;
  }

  /** A step has ended in this run, and not because of a stop. */
  ended(key: string): void {
    if (this.record.answers.has(key)) this.ranAgain.add(key);
  }

  /** How many calls the source has answers to of its own, failures included. */
  get recorded(): number {
    const { answers, spares, asked } = this.record;
    return [...answers.keys()].filter((key) => !spares.has(key) && this.kindOf(asked.get(key))?.calls).length;
  }

  /** A step that has been edited is known by its label, or by its place. */
  private isRedone(step: Step): boolean {
    const { redo = [] } = this.request;
    if (redo.length === 0) return false;
    const label = nonBlank(fieldsOf(step.args).label) ?? "";
    if (this.redoneRequests.has(step.request) || redo.some((each) => matchesWildcard(each, label))) return true;
    return !this.wasAsked(step.request) && this.redonePlaces.has(placeOf(label, branchOf(step)));
  }

  private wasAsked(request: string): boolean {
    this.requests ??= new Set([...this.record.asked.values()].map((each) => each.request));
    return this.requests.has(request);
  }

  /** The key in the source that a step stands for. */
  private match(step: Step): string | undefined {
    const { key, request, after, late, redone } = step;
    const { asked, answers } = this.record;
    const [own, alike] = [asked.get(key)?.branch, branchOf(step)].map((branch) =>
      this.left.get(nameOf(request, branch)),
    );
    const keeps = this.request.keepAnswers && !this.kinds.get(step.kind)?.isOutdated?.(step);
    const fits = (each: string) => keeps || (after !== undefined && asked.get(each)?.after === after);
    if (own?.has(key) && (!late || fits(key))) return key;
    if (redone) return undefined;
    // It must not take another's answer to the same request in place of its own failure.
    if (answers.has(key) && !own?.has(key) && !this.taken.has(key) && !answers.get(key)?.unstarted) return undefined;
    for (const each of alike ?? []) if (fits(each)) return each;
    return undefined;
  }

  private reasonFor({ script, request, args, follows }: Step, key: string): string {
    const { answers, asked, unfinished, worktrees } = this.record;
    const handle = nonBlank(fieldsOf(args).workspaceHandle);
    // The tree and the conversation are parts of the request, which would otherwise read as edited.
    const tree = handle ? script.worktrees.find(handle) : undefined;
    const isKnown =
      !handle || [...worktrees.values()].some((each) => each.tree.id === tree?.id && each.tree.name === tree.name);
    if (!isKnown) return this.hadCallsIn(tree?.label) ? RERUN.newWorktree : RERUN.edited;
    const answer = answers.get(key);
    const obstacle = answer ? this.obstacle(answer) : asked.has(key) && this.whyUnanswered(unfinished.has(key), key);
    if (obstacle || this.wasAsked(request)) return obstacle || RERUN.follows;
    return follows?.startsWith(script.runId) ? RERUN.follows : RERUN.edited;
  }

  private hadCallsIn(label: string | undefined): boolean {
    const { answers, asked } = this.record;
    this.treesWithCalls ??= [...answers].flatMap(
      ([key, { worktree }]) => (this.kindOf(asked.get(key))?.calls && worktree) || [],
    );
    // A tree of format 1 has neither name nor label.
    return this.treesWithCalls.some((each) => each.label === label || each.name === undefined);
  }

  private whyUnanswered(began: boolean, key: string): string {
    if (this.isRedoneAt(key)) return RERUN.redone;
    // Records that lack `after` do not say when an attempt began either.
    return began || this.record.asked.get(key)?.after === undefined ? RERUN.unfinished : RERUN.unstarted;
  }

  private obstacle(recorded: RecordedAnswer): string | undefined {
    const { answer: key, origin = "", reply, failed, stopped, unstarted } = recorded;
    const { excused, caught, asked } = this.record;
    if (this.source.redone.has(origin)) return RERUN.redone;
    if (failed && excused.has(key)) return RERUN.excused;
    if (stopped) return unstarted ? RERUN.unstarted : RERUN.unfinished;
    if ((failed || reply.error) && !(this.request.keepFailures && caught.has(key))) return RERUN.failed;
    const { folder, missing } = this.source;
    if (recorded.worktree && isGone(folder.projectRoot, recorded.worktree, missing)) return RERUN.treeGone;
    return this.kindOf(asked.get(key))?.stale?.(recorded);
  }

  private holding(key: string): RecordedAnswer | undefined {
    const answer = this.record.answers.get(key);
    return answer && !this.obstacle(answer) ? answer : undefined;
  }

  /** The attempt at a step whose work can go on. */
  private cutShort(key: string): Pick<RecordedAnswer, "origin" | "effects"> | undefined {
    const answer = this.record.answers.get(key);
    const earlier = answer ? answer.canGoOn && !this.holding(key) && answer : this.record.unfinished.get(key);
    return earlier && !this.source.redone.has(earlier.origin ?? "") ? earlier : undefined;
  }

  private isRedoneAt(key: string): boolean {
    return this.source.redone.has(this.originAt(key));
  }

  private originAt(key: string): string {
    return attemptAt(this.record, key)?.origin ?? "";
  }

  private wrote(key: string): boolean {
    const attempt = attemptAt(this.record, key);
    return attempt !== undefined && mayHaveWritten(attempt);
  }

  private nameAt(key: string): string {
    const { request = "", branch } = this.record.asked.get(key) ?? {};
    return nameOf(request, branch);
  }

  private kindOf(asked: Asked | undefined): Kind | undefined {
    return this.kinds.get(asked?.kind ?? "agent");
  }
}
