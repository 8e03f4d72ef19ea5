// Acts on what the worker says: calls go to the agents, events to the record, the rest to the journal.
import { DslError } from "../../protocol/errors.js";
import type { Budget } from "../../protocol/launch.js";
import type { Message, SyncCall, WorkerMessage } from "../../protocol/messages.js";
import { nonBlank } from "../../protocol/outcome.js";
import type { Reply } from "../../protocol/thread.js";
import type { Agents } from "../agents/agents.js";
import type { Answer } from "../agents/answer.js";
import { readCall, unknownOptions } from "../agents/call.js";
import type { RecordWriter } from "../evidence/record.js";
import type { Execution } from "./execution.js";
import type { Requests } from "./requests.js";
import type { Source } from "./resume.js";

export interface Wiring {
  execution: Execution;
  agents: Agents;
  requests: Requests;
  record: RecordWriter;
  budget: Budget;
  source: Source | undefined;
  spend(bytes: number): void;
  reply(key: string, reply: Reply): void;
  answerSync(reply: Reply): void;
  onFault(error: unknown): void;
}

function plainReply(error: unknown): Reply {
  if (error instanceof DslError) return { error: error.toPlain() };
  throw error;
}

export class Dispatch {
  /** The evidence of the answer that the script had just received when it last ran, if it did nothing else since. */
  lastAnswerPath: string | undefined;
  /** The evidence of each failed call. */
  readonly failurePaths = new Map<string | undefined, string | undefined>();
  private readonly undelivered = new Map<string, string | undefined>();
  private readonly pending = new Set<Promise<void>>();
  private turnWasQuiet = true;
  /** No child starts until a resume's new record is safely on disk. */
  private committing: Promise<void> | undefined;

  constructor(private readonly wiring: Wiring) {}

  take(message: Exclude<WorkerMessage, { t: "end" }>): void {
    const { execution, record, spend } = this.wiring;
    switch (message.t) {
      case "turn":
        spend(record.add({ turn: message.turn }));
        this.lastAnswerPath = this.turnWasQuiet ? this.undelivered.get(message.turn.key) : undefined;
        this.undelivered.delete(message.turn.key);
        this.turnWasQuiet = true;
        return;
      case "call":
        return this.track(this.call(message));
      case "replayed":
        return this.replayed(message);
      case "recordClosed":
        this.committing = record.commit();
        return this.track(this.committing);
      case "log":
        this.turnWasQuiet = false;
        return execution.write(message.at, { kind: "log", source: message.source, message: message.message });
      case "phase":
        this.turnWasQuiet = false;
        return execution.write(message.at, { kind: "phase" });
      case "groupStart":
        return execution.startGroup(message);
      case "branchFailed":
        return execution.write(message.at, { kind: "error", source: "script", message: message.message });
      case "groupEnd":
        return execution.endGroup(message);
      case "sync":
        return this.track(this.sync(message.call));
    }
  }

  /** Resolves once no call is queued or running. */
  async drained(): Promise<void> {
    while (this.pending.size > 0) await Promise.all(this.pending);
  }

  private track(work: Promise<void>): void {
    const tracked = work.catch(this.wiring.onFault).then(() => void this.pending.delete(tracked));
    this.pending.add(tracked);
  }

  private async sync(call: SyncCall): Promise<void> {
    const { requests, execution, answerSync } = this.wiring;
    let reply: Reply;
    try {
      reply = { value: await requests.answer(execution, call) };
    } catch (error) {
      reply = plainReply(error);
    }
    answerSync(reply);
  }

  private async call(message: Message<"call">): Promise<void> {
    const { execution, agents, record, budget, spend, reply } = this.wiring;
    const { key, request, options } = message;
    if (this.committing) await this.committing;
    spend(record.add({ ask: key, request }));
    let answer: Answer | undefined;
    try {
      const prompt = nonBlank(message.prompt);
      if (prompt === undefined) throw new DslError("agent() takes a prompt: text that is not blank.");
      const call = readCall(execution, execution.site(message.at), options, budget);
      for (const warning of unknownOptions(options)) execution.warn(warning);
      execution.takeSlot(call);
      const keep = (kept: Answer) => {
        answer = this.keep(key, kept);
      };
      await agents.run(call, prompt, keep).finally(() => execution.freeSlot(call));
    } catch (error) {
      answer = this.keep(key, { reply: plainReply(error) });
      execution.write(message.at, {
        kind: "error",
        source: "script",
        refused: true,
        message: answer.reply.error?.message,
      });
    }
    if (answer) reply(key, answer.reply);
  }

  private replayed(message: Message<"replayed">): void {
    const { execution, agents, record, budget, source } = this.wiring;
    const { key, request } = message;
    const recorded = source?.record.answers.get(key);
    if (!source || !recorded) throw new Error("The worker replayed an answer that is not in the record");
    const call = readCall(execution, execution.site(message.at), message.options, budget);
    record.add({ ask: key, request });
    execution.takeSlot(call);
    this.keep(key, agents.replay(call, recorded, source.folder.runId));
    execution.freeSlot(call);
  }

  private keep(key: string, answer: Answer): Answer {
    const { callId, evidencePath, ...recorded } = answer;
    this.wiring.record.add({ answer: key, ...recorded });
    if (answer.reply.error) this.failurePaths.set(callId, evidencePath);
    else this.undelivered.set(key, evidencePath);
    return answer;
  }
}
