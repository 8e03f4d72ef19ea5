// One running child: its limits, and how it ended.
import { z } from "zod";
import type { Clock } from "../../protocol/clock.js";
import { messageOf } from "../../protocol/errors.js";
import { nonBlank } from "../../protocol/outcome.js";
import { addUsage, type CallFailure, NO_USAGE, type Usage } from "../../protocol/result.js";
import { count, duration } from "../../protocol/text.js";
import { check, text } from "../../protocol/validate.js";
import type { Ledger } from "./ledger.js";
import type { ChildEvent, ChildHost, ChildRequest, ChildResult, ChildRunner } from "./runner.js";

/** How long an aborted child may take to settle before the run goes on without it. */
const ABORT_GRACE_MS = 5000;

const resultSchema: z.ZodType<ChildResult> = z
  .object(
    {
      text,
      error: text,
      sessionId: text,
      transcript: text,
      html: text,
      model: text,
      thinking: text,
      tools: z.array(text),
      warnings: z.array(text),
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
  private readonly controller = new AbortController();
  /** A child that was given up on may still report; its evidence is closed by then. */
  private ended = false;
  private abandon = () => {};
  private readonly cancels: (() => void)[] = [];

  constructor(
    private readonly limits: Limits,
    private readonly shared: { runner: ChildRunner; clock: Clock; ledger: Ledger },
    private readonly onTurn: (tools: string[]) => void,
  ) {}

  async run(request: ChildRequest): Promise<ChildResult> {
    const { runner, clock } = this.shared;
    const { timeoutMs } = this.limits;
    if (timeoutMs !== undefined) {
      const message = `The child did not finish within ${duration(timeoutMs)}. Raise timeoutMs or --call-timeout.`;
      this.cancels.push(clock.after(timeoutMs, () => this.abort({ status: "failed", cause: "call-timeout", message })));
    }
    try {
      const given = await new Promise<unknown>((resolve, reject) => {
        this.abandon = () => resolve({ warnings: ["The child did not stop when it was aborted."] });
        Promise.resolve(runner.run(request, this.controller.signal, this)).then(resolve, reject);
      });
      const result = check(
        resultSchema,
        given,
        (problem) => new Error(`The runner's result is not valid: ${problem}.`),
      );
      this.failure ??= judge(result);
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
    if (this.turns === this.limits.maxTurns) {
      const message = `The child needed more than ${count(this.turns, "turn")}. Raise maxTurns.`;
      this.abort({ status: "failed", cause: "assistant-turn-budget", message });
    }
    if (!this.failure) this.turns++;
  }

  emit(event: ChildEvent): void {
    if (this.ended) return;
    if (event.type === "turn") {
      this.usage = addUsage(this.usage ?? NO_USAGE, event.usage);
      // The last turn is in `agent_end`.
      if (event.tools.length > 0) this.onTurn(event.tools);
    } else if (this.toolCalls === this.limits.maxToolCalls) {
      const message = `The child needed more than ${count(this.toolCalls, "tool call")}. Raise maxToolCalls.`;
      this.abort({ status: "failed", cause: "tool-call-budget", message });
    } else {
      this.toolCalls++;
    }
  }
}

function judge({ error, text }: ChildResult): CallFailure | undefined {
  if (error !== undefined) return { status: "failed", cause: "provider-error", message: error };
  if (nonBlank(text)) return undefined;
  return { status: "failed", cause: "empty-answer", message: "The child finished without an answer." };
}
