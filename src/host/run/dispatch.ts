// Acts on what a script's thread says: steps go to the step runner, events to the record, the rest to the journal.
import { isBudgetError } from "../../common/errors.js";
import type { Reply } from "../../model/record.js";
import type { Message, WorkerMessage } from "../../protocol/messages.js";
import type { RunContext } from "../context/run.js";
import type { ScriptContext } from "../context/script.js";
import { type Table, tableFor } from "../steps/table.js";
import { Deliveries } from "./deliveries.js";
import { refusalReply, StepRunner } from "./step-runner.js";
import type { Thread } from "./thread.js";

export class Dispatch {
  readonly deliveries: Deliveries;
  readonly steps: StepRunner;
  private readonly blocking: Table["blocking"];
  /** Who waits for each verdict of the script, by its ticket. */
  private readonly verdicts = new Map<number, (errors: string[] | undefined) => void>();
  private tickets = 0;

  constructor(private readonly run: RunContext) {
    const { kinds, blocking } = tableFor(run);
    this.blocking = blocking;
    this.deliveries = new Deliveries(run.record);
    this.steps = new StepRunner(run, kinds, this.deliveries);
    blocking.set("fitsTree", (script, args) => this.steps.reuse?.fitsTree(script, args));
  }

  take(message: Exclude<WorkerMessage, { t: "end" | "recorded" }>, thread: Thread): void {
    const { run, deliveries, steps } = this;
    if (message.t === "recordClosed") return steps.recordClosed();
    if (message.t === "verdict") {
      this.verdicts.get(message.ticket)?.(message.errors);
      return void this.verdicts.delete(message.ticket);
    }
    if (message.t === "subworkflowFailed") return deliveries.subworkflowFailed();
    if (message.t === "stalled") {
      // The script has got to a question since its last failure, so it caught that.
      deliveries.settle();
      run.record.flush();
      return run.questions.stalled(message.keys);
    }
    if (message.t === "groupProgress") return run.root.groups.progress(message, (entry) => run.write(entry));
    if (message.t === "event") {
      deliveries.event(message.event.key);
      return run.root.spend(run.record.add({ turn: message.event }));
    }
    const { at } = message;
    const script = run.scripts.get(at.script ?? 0);
    if (!script) throw new Error("The worker named a script that is not running");
    switch (message.t) {
      case "step": {
        const judge = (value: string) => this.judge(thread, message.key, value);
        return steps.start(Object.assign(message, { script, judge }), (answer) => {
          if (!answer) return thread.send({ t: "listed" });
          const send = () => thread.reply(message.key, answer.json, answer.origin, answer.alone);
          if (message.blocking) thread.unblock(answer.reply);
          // The error would end the script, and with it the children that are still earning their answers.
          else if (isBudgetError(answer.reply.error)) void steps.work.drained().then(send);
          else send();
        });
      }
      case "replayed":
        return steps.replayed(Object.assign(message, { script }));
      case "blocking":
        return void steps.track(this.answerAtOnce(script, message).then((reply) => thread.unblock(reply)));
      case "log":
        deliveries.movedOn = true;
        return script.write(at, { kind: "log", source: message.source, message: message.message });
      case "phase":
        deliveries.movedOn = true;
        return script.write(at, { kind: "phase" });
      case "groupStart":
        return script.write(at, script.groups.start(message));
      case "branchFailed":
        deliveries.branchFailed(at);
        return script.branchFailed(message);
      case "groupEnd": {
        deliveries.groupEnded(at.script, message.id);
        const entry = script.groups.end(message);
        return entry && script.write(at, entry);
      }
      case "unawaited":
        return script.leftUnawaited(message, steps.left(message.key));
    }
  }

  private judge(thread: Thread, key: string, value: string): Promise<string[] | undefined> {
    const ticket = ++this.tickets;
    thread.send({ t: "judge", key, ticket, value });
    return new Promise((resolve) => {
      this.verdicts.set(ticket, resolve);
    });
  }

  private async answerAtOnce(script: ScriptContext, { name, args, at }: Message<"blocking">): Promise<Reply> {
    const answer = this.blocking.get(name);
    if (!answer) throw new Error("The worker asked for something that the host does not give");
    try {
      return { value: await answer(script, args, at) };
    } catch (error) {
      return refusalReply(error);
    }
  }
}
