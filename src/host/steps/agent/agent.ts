// agent(): the kind of step that is a call. It takes each attempt through admission, its worktree and its child.
import { DslError, messageOf } from "../../../common/errors.js";
import { nonBlank } from "../../../common/text.js";
import { answerText, type RecordedAnswer } from "../../../model/record.js";
import { type CallFailure, failedWith } from "../../../model/result.js";
import type { Worktree } from "../../../model/worktree.js";
import type { RunContext } from "../../context/run.js";
import { Answers } from "../../runners/rehearsal.js";
import type { Tree } from "../../trees/tree.js";
import { awaitTurn } from "../away.js";
import type { Attempt, Ended, Kind, Replayed, Step, Work } from "../kind.js";
import { endOf, runChild } from "./answer.js";
import {
  allocationFailure,
  type Call,
  type ChildSetup,
  type PanelOfLeg,
  raisedLimits,
  readCall,
  setUpChild,
} from "./call.js";
import { Child } from "./child.js";
import { type Start, startOf, unfinishedOf } from "./going-on.js";
import type { Personas } from "./personas.js";
import { requestOf } from "./request.js";
import { assertSchema, shapeOf } from "./shaped.js";
import { Starts } from "./starts.js";

export class Agents implements Kind {
  readonly calls = true;
  readonly scripted: Answers;
  /** How often each phase and label have been used in each branch, and those that are in use. */
  private readonly rounds = new Map<string, number>();
  private readonly busySlots = new Set<string>();

  constructor(
    private readonly run: RunContext,
    private readonly personas: Personas,
  ) {
    this.scripted = new Answers(run.launch.request.answers);
  }

  /** `leg` is for a member or the judge of a Fusion panel. */
  async prepare(step: Step, leg?: PanelOfLeg): Promise<Work> {
    const { script, text, at } = step;
    const { budgets, holds } = this.run;
    if (!nonBlank(text)) throw new DslError("agent() takes a prompt: text that is not blank.");
    const call = readCall(step, leg);
    const { options, slot, fields } = call;
    if (options.schema !== undefined) for (const warning of await assertSchema(options.schema)) script.warn(warning);
    if (slot !== undefined && this.busySlots.has(slot) && script.dialect !== "claude") {
      const { phase, label } = fields;
      const message = `Two running calls have the label "${label}". Give each its own, or run them with parallel().`;
      throw new DslError(message, { name: "WorkflowAgentSlotConflictError", phase, label });
    }
    for (const raise of raisedLimits(call, budgets.budget))
      script.evidence.note("budget", raise, { label: options.label });
    const setup = this.setUp(call);
    this.countRound(call);
    const foreseen = script.groups.foresee(at);
    if (slot !== undefined) this.busySlots.add(slot);
    if (!budgets.stop) holds.queueing(foreseen);
    return {
      fields,
      attempts: options.attempts,
      run: (attempt) => this.attempt(call, setup, attempt),
      done: () => slot !== undefined && this.busySlots.delete(slot),
    };
  }

  setUp(call: Call): ChildSetup | CallFailure {
    return setUpChild(call, this.run.launch, this.personas);
  }

  /** Why the runner cannot keep this child inside its worktree, if it cannot. */
  async worktreeProblem({ workspaceMode, tools, runner }: ChildSetup): Promise<CallFailure | undefined> {
    const problem = workspaceMode !== "project" && (await runner.worktreeProblem?.(tools));
    return problem ? allocationFailure(problem) : undefined;
  }

  async goesOnAfter(step: Step): Promise<number | undefined> {
    return (await unfinishedOf(step)).unfinished?.turns;
  }

  replay(step: Step, recorded: RecordedAnswer, callId: string, leg?: PanelOfLeg): Replayed {
    const { script, at } = step;
    const { reply, failed, worktree } = recorded;
    // A failure that is kept may have been a refusal of these very options.
    const call = readCall(reply.error && !failed ? { ...step, args: {} } : step, leg);
    const { options, fields, name } = call;
    const round = this.countRound(call);
    script.groups.foresee(at);
    if (worktree && options.workspaceHandle === undefined) script.worktrees.inherit(worktree);
    if (reply.error || failed) return { fields, line: { round } };
    const text = answerText(recorded, shapeOf(options) !== undefined);
    const sourceRunId = this.run.launch.source?.recordedBy ?? "";
    const [line, evidencePath] = script.evidence.addAnswer({ callId, name, stage: fields.phase }, text, sourceRunId);
    return { fields, line: { ...line, round }, evidencePath };
  }

  close(): void {
    const { launch, root } = this.run;
    if (!launch.source) for (const warning of this.scripted.unused()) root.warn(warning);
  }

  private countRound(call: Call): number | undefined {
    if (call.slot === undefined) return undefined;
    call.round = (this.rounds.get(call.slot) ?? 0) + 1;
    this.rounds.set(call.slot, call.round);
    return call.round;
  }

  private async attempt(call: Call, setup: ChildSetup | CallFailure, attempt: Attempt): Promise<Ended> {
    const { run } = this;
    const { options, script } = call;
    const { step } = attempt;
    const without = (failure?: CallFailure) => {
      if (failure) attempt.abort(failure);
      return endOf(call, attempt, run.budgets.stop);
    };
    if ("cause" in setup) return without(setup);
    const { workspaceMode, runner, tools } = setup;
    const { remote } = run.launch;
    attempt.runner = runner;
    if (setup.fallback) script.warn(setup.fallback);
    const problem = workspaceMode !== "project" && (await this.worktreeProblem(setup));
    if (problem) return without(problem);
    if (runner === remote && !tools.readOnly && !tools.bare) await awaitTurn(attempt);
    if (remote && runner !== remote) attempt.defer(() => remote.workedHere());
    const permit = run.admission.permitFor(attempt, setup.model ?? runner.model, call.leg?.id);
    // Not before its last line, and not before a fault has ended the run: the next child would start.
    attempt.defer(() => permit.close());
    if (!(await permit.admit())) return without();

    const { worktrees } = script;
    const { workspaceHandle: handle } = options;
    let worktree: Worktree | undefined;
    try {
      // First, since whether the child can go on depends on what the tree is put back to.
      if (handle !== undefined) worktree = await worktrees.use(handle);
    } catch (error) {
      return without(allocationFailure(messageOf(error)));
    }
    // Read only now, so that a queue of forks does not hold a conversation each.
    let from: Start = {};
    try {
      if (step.goesOnFrom ?? step.follows) from = await startOf(step, call.name, runner);
    } catch (error) {
      return without(failedWith("prompt-not-dispatched", messageOf(error)));
    }
    const earlierTree = from.worktree;
    let ownTree: Tree | undefined;
    const putBack = () => ownTree?.putBack() ?? worktrees.of(step)?.startAfresh(step);
    try {
      if (handle === undefined && (earlierTree || workspaceMode !== "project"))
        ownTree = await worktrees.own(attempt.id, earlierTree);
      else if (!from.unfinished) await putBack();
      worktree ??= ownTree?.facts;
    } catch (error) {
      return without(allocationFailure(messageOf(error)));
    }
    const session = script.evidence.sessions.open(attempt.origin);
    const logTree = (tree: Worktree) => {
      if (!runner.continues) return;
      session.mark({ worktree: tree });
      session.flush();
    };
    try {
      if (attempt.failure) return { ...without(), worktree };
      if (ownTree) logTree(ownTree.facts);
      const request = requestOf(run, call, setup, attempt, worktree, this.scripted.next(options.label, attempt.branch));
      const child = new Child(run, call, setup, attempt, permit, { request, worktree, session });
      const left = await runChild(new Starts(child, from, putBack));
      return Object.assign(endOf(call, attempt, run.budgets.stop, left), { worktree });
    } finally {
      // An attempt that never started leaves things as it found them.
      const temporary = attempt.started
        ? workspaceMode === "temporary-worktree"
        : !earlierTree || !!earlierTree.removed;
      if (ownTree) {
        const { facts } = ownTree;
        await ownTree.settle({ temporary, countsIgnored: true, onRemove: () => logTree({ ...facts, removed: true }) });
        await worktrees.savePatch(facts);
      }
    }
  }
}
