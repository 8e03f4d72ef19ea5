// Takes calls from request to answer, under the gate and the budgets that a whole run shares.
import { humanId } from "human-id";
import type { Clock } from "../../protocol/clock.js";
import { DslError } from "../../protocol/errors.js";
import { breathe } from "../../protocol/pace.js";
import type { CallFailure } from "../../protocol/result.js";
import { numbered, oneLine } from "../../protocol/text.js";
import { saveAnswer } from "../evidence/call-files.js";
import type { Entry } from "../evidence/journal.js";
import type { RecordedAnswer } from "../evidence/record.js";
import { executionError, saveAttempt } from "./attempt.js";
import { type Call, raisedLimits } from "./call.js";
import { Child } from "./child.js";
import { Gate } from "./gate.js";
import type { Ledger } from "./ledger.js";
import type { ChildRequest, ChildRunner } from "./runner.js";

export interface Shared {
  runner: ChildRunner;
  clock: Clock;
  ledger: Ledger;
  project: { root: string; cwd: string };
  /** Evidence could not be written. */
  onFault(error: unknown): void;
}

export interface Answer extends Omit<RecordedAnswer, "answer"> {
  callId?: string;
  /** This call's own evidence, for a diagnostic to point at. */
  evidencePath?: string;
}

export class Agents {
  private readonly gate: Gate;
  private readonly children = new Set<Child>();
  private readonly html = !["", "0"].includes(process.env.LOCUS_PI_HTML_TRANSCRIPTS ?? "");
  private attempts = 0;
  private aborted: CallFailure | undefined;

  constructor(private readonly shared: Shared) {
    this.gate = new Gate(shared.ledger.budget.concurrency);
  }

  /** Rejects only if evidence cannot be written. `keep` runs before the journal says that the call has ended. */
  async run(call: Call, prompt: string, round: number | undefined, keep: (answer: Answer) => void): Promise<void> {
    const { ledger } = this.shared;
    const { evidence } = call;
    const callId = numbered("call", ++this.attempts);
    const fields = { callId, ...call.fields };
    for (const raise of raisedLimits(call, ledger.budget)) evidence.note(raise, { callId });
    evidence.write({ kind: "agent_queued", ...fields });
    await this.gate.enter();
    try {
      await breathe();
      const end: Entry = { kind: "agent_end", ...fields, round, replayed: false, status: "completed" };
      const admitted = !this.aborted && ledger.charge();
      const { text, failure, evidencePath } = admitted ? await this.runChild(call, prompt, end) : this.turnAway();
      if (failure)
        Object.assign(end, { status: failure.status, failureCause: failure.cause, message: failure.message });
      const error =
        failure && (failure.cause === "run-budget" ? ledger.stop?.error : executionError(failure, end, text));
      keep({
        reply: error ? { error: error.toPlain() } : { value: text },
        model: end.executedModel,
        callId,
        evidencePath,
      });
      evidence.write(end);
    } catch (error) {
      // Before the place is given up, so that the next child does not start.
      this.shared.onFault(error);
      evidence.write({ kind: "error", source: "runtime", ...fields, message: this.aborted?.message });
    } finally {
      this.gate.leave();
    }
  }

  replay(call: Call, recorded: RecordedAnswer, round: number | undefined, sourceRunId: string): Answer {
    const { evidence, name } = call;
    const { reply, model } = recorded;
    if (reply.error) throw new DslError("A failure cannot be replayed.");
    const fields = { callId: numbered("call", ++this.attempts), ...call.fields, replayed: true, model };
    const { callId, phase } = fields;
    evidence.write({ kind: "agent_start", ...fields });
    const { answerArtifact, path } = saveAnswer(
      evidence.artifacts,
      { callId, name, stage: phase },
      String(reply.value),
      sourceRunId,
    );
    evidence.write({ kind: "agent_end", ...fields, round, status: "completed", answerArtifact });
    return { reply, model, callId, evidencePath: path };
  }

  /** Aborts every child, and turns away every call that has not started. */
  abort(message: string): void {
    this.aborted ??= { status: "cancelled", cause: "cancelled", message };
    for (const child of this.children) child.abort(this.aborted);
  }

  private turnAway(): { failure: CallFailure; text?: undefined; evidencePath?: undefined } {
    const message = this.shared.ledger.stop?.error.message ?? "";
    return { failure: this.aborted ?? { status: "cancelled", cause: "run-budget", message } };
  }

  private async runChild(call: Call, prompt: string, end: Entry) {
    const { runner, project } = this.shared;
    const { evidence, options } = call;
    const { callId = "" } = end;
    const petname = humanId({ separator: "-", capitalize: false });
    const displayName = `${oneLine(options.title ?? options.label ?? call.name, 60)} (${petname})`;
    const request: ChildRequest = {
      callId,
      prompt,
      label: options.label,
      displayName,
      cwd: project.cwd,
      html: this.html,
    };
    const child = new Child(call.limits, this.shared, (tools) => {
      try {
        evidence.write({ kind: "agent_turn", callId, tools, usage: child.usage });
      } catch (error) {
        this.shared.onFault(error);
      }
    });
    evidence.write({ kind: "agent_start", callId, ...call.fields, model: runner.model, displayName });
    const startedAt = performance.now();
    this.children.add(child);
    const result = await child.run(request);
    this.children.delete(child);
    end.durationMs = Math.round(performance.now() - startedAt);
    const saved = saveAttempt(call, request, child, result, {
      projectRoot: project.root,
      parentSessionId: runner.parentSessionId,
    });
    Object.assign(end, saved.fields);
    const { failure } = child;
    return { text: result.text, failure, evidencePath: failure ? end.resultArtifact : saved.answerPath };
  }
}
