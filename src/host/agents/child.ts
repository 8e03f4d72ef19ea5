// One running child: its limits, its dealings with the host, and how it ended.
import { z } from "zod";
import { messageOf } from "../../protocol/errors.js";
import { nonBlank } from "../../protocol/outcome.js";
import { addUsage, type CallFailure, NO_USAGE, type Usage } from "../../protocol/result.js";
import { count, duration } from "../../protocol/text.js";
import { check, text } from "../../protocol/validate.js";
import { saveAsk } from "../evidence/call-files.js";
import { storageProblem } from "../evidence/disk.js";
import type { Entry } from "../evidence/journal.js";
import type { Call } from "./call.js";
import { Contract } from "./contract.js";
import type {
  ChildEvent,
  ChildHost,
  ChildRequest,
  ChildResult,
  Question,
  Response,
  Submission,
  Verdict,
} from "./runner.js";
import type { Shared } from "./shared.js";

/** How long an aborted child may take to settle before the run goes on without it. */
const ABORT_GRACE_MS = 5000;

const texts = z.array(text);
const resultSchema: z.ZodType<ChildResult> = z
  .object(
    {
      text,
      error: text,
      sessionId: text,
      transcript: text,
      html: text,
      model: text,
      answeredBy: text,
      thinking: text,
      tools: texts,
      warnings: texts,
    },
    "it must be an object, such as { text }",
  )
  .partial();

export interface Limits {
  timeoutMs?: number;
  maxTurns?: number;
  maxToolCalls?: number;
}

export class Child implements ChildHost {
  usage: Usage | undefined;
  turns = 0;
  toolCalls = 0;
  failure: CallFailure | undefined;
  readonly contract: Contract | undefined;
  readonly toolsUsed = new Set<string>();
  private readonly controller = new AbortController();
  /** A child that was given up on may still report; its evidence is closed by then. */
  private ended = false;
  private asks = 0;
  private abandon = () => {};
  private readonly cancels: (() => void)[] = [];

  constructor(
    readonly request: ChildRequest,
    private readonly call: Call,
    private readonly shared: Shared,
  ) {
    this.contract = request.shape && new Contract(request.shape);
  }

  async run(): Promise<ChildResult> {
    const { runner, clock } = this.shared;
    const { timeoutMs } = this.call.limits;
    if (timeoutMs !== undefined) {
      const message = `The child did not finish within ${duration(timeoutMs)}. Raise timeoutMs or --call-timeout.`;
      this.cancels.push(clock.after(timeoutMs, () => this.fail("call-timeout", message)));
    }
    try {
      const given = await new Promise<unknown>((resolve, reject) => {
        this.abandon = () => resolve({ warnings: ["The child did not stop when it was aborted."] });
        Promise.resolve(runner.run(this.request, this.controller.signal, this)).then(resolve, reject);
      });
      const result = check(
        resultSchema,
        given,
        (problem) => new Error(`The runner's result is not valid: ${problem}.`),
      );
      this.failure ??= this.judge(result);
      return result;
    } catch (error) {
      this.failure ??= { status: "failed", cause: "prompt-not-dispatched", message: messageOf(error) };
      return {};
    } finally {
      this.ended = true;
      for (const cancel of this.cancels) cancel();
    }
  }

  abort(failure: CallFailure): void {
    if (this.failure || this.ended) return;
    this.failure = failure;
    const timer = setTimeout(this.abandon, ABORT_GRACE_MS);
    this.cancels.push(() => clearTimeout(timer));
    this.controller.abort();
  }

  async beforeTurn(): Promise<void> {
    const { stop } = this.shared.ledger;
    if (stop?.stopsTurns) this.abort({ status: "cancelled", cause: "run-budget", message: stop.error.message });
    if (this.turns === this.call.limits.maxTurns) {
      this.fail("assistant-turn-budget", `The child needed more than ${count(this.turns, "turn")}. Raise maxTurns.`);
    }
    if (!this.failure) this.turns++;
  }

  emit(event: ChildEvent): void {
    if (this.ended) return;
    if (event.type === "turn") {
      this.usage = addUsage(this.usage ?? NO_USAGE, event.usage);
      // The last turn is in `agent_end`.
      if (event.tools.length > 0) this.write({ kind: "agent_turn", tools: event.tools, usage: this.usage });
    } else if (this.toolCalls === this.call.limits.maxToolCalls) {
      this.fail(
        "tool-call-budget",
        `The child needed more than ${count(this.toolCalls, "tool call")}. Raise maxToolCalls.`,
      );
    } else {
      this.toolCalls++;
      this.toolsUsed.add(event.name);
    }
  }

  async submit(submission: Submission): Promise<Verdict> {
    const { contract } = this;
    if (!contract || this.failure) return { accepted: false, message: "This call takes no submission now." };
    const verdict = await contract.submit(submission);
    if (!verdict.accepted) {
      const message = `[workflow:return] submission ${contract.attempts} was refused: ${contract.errors.join("; ")}`;
      this.write({ kind: "log", source: "runtime", message });
    }
    if (contract.failure) this.abort(contract.failure);
    return verdict;
  }

  async ask(questions: Question[], toolCallId: string): Promise<Response[]> {
    const { signal } = this.controller;
    const { caller, name, fields } = this.call;
    const { operator } = this.shared.runner;
    if (!operator || !this.request.ask) {
      this.fail(
        "ask-unavailable",
        "The child asked a question, but nobody can answer here. Run it in Pi's TUI or over RPC.",
      );
    }
    const from = `${caller.evidence.state.header.workflow} · ${this.request.displayName}`;
    const entries = (signal.aborted ? undefined : await operator?.ask(questions, from, signal)) ?? [];
    try {
      const named = { callId: this.request.callId, name, stage: fields.phase };
      const declined = entries.some(({ status }) => status === "declined");
      if (!signal.aborted) saveAsk(caller.evidence.artifacts, named, ++this.asks, { toolCallId, declined, entries });
    } catch (error) {
      this.fail("ask-evidence-persistence", storageProblem(error));
    }
    if (this.failure) throw new Error(this.failure.message);
    return entries;
  }

  private fail(cause: CallFailure["cause"], message: string): void {
    this.abort({ status: "failed", cause, message });
  }

  private write(entry: Entry): void {
    try {
      if (!this.ended) this.call.caller.evidence.write({ ...entry, callId: this.request.callId });
    } catch (error) {
      this.shared.onFault(error);
    }
  }

  private judge({ error, text, model }: ChildResult): CallFailure | undefined {
    const failed = (cause: CallFailure["cause"], message: string) => ({ status: "failed", cause, message }) as const;
    const { request, contract } = this;
    if (error !== undefined) return failed("provider-error", error);
    if (request.model !== undefined && model !== undefined && model !== request.model) {
      return failed("unclassified", `The call asked for ${request.model}, but its session ran ${model}.`);
    }
    if (contract)
      return contract.accepted
        ? undefined
        : failed("output-contract-unavailable", "The runner submitted no value for a choice or schema call.");
    return nonBlank(text) ? undefined : failed("empty-answer", "The child finished without an answer.");
  }
}
