// `workflow_return`, through which a child gives a shaped answer.
// Pi would coerce its arguments and check them on its own thread, so Pi sees an open schema and no arguments. The model
// is shown the portable schema, and the host judges what the model really sent.
import type { AssistantMessage, ToolCall } from "@mariozechner/pi-ai";
import type { AgentSession, ToolDefinition } from "@mariozechner/pi-coding-agent";
import { holdsTooDeep, TOO_DEEP } from "../../../model/tool-arguments.js";
import { type ChildHost, RETURN_TOOL, type Shape, type Verdict } from "../../../protocol/runner.js";
import { MODEL_ONLY } from "./adapter.js";
import { mapTools, wrapStream } from "./child-session.js";
import type { Steering } from "./steering.js";
import { argumentsErrorOf } from "./stream-check.js";
import { textOf } from "./transcript.js";

const DESCRIPTION =
  "Submit your final answer. Call it once, when your work is done, with no other tool in the same turn.";
const CUT_OFF = "Your answer was cut off at the output limit. Send a shorter one.";
const OVERTAKEN = "Your answer was not taken, because a message for you came first. Read it, then answer again.";
const OPEN = { type: "object", properties: {} };

const isReturn = (part: AssistantMessage["content"][number]) => part.type === "toolCall" && part.name === RETURN_TOOL;

function declarationOf({ shown: { schema, whole } }: Shape): object {
  return {
    description: whole ? `${DESCRIPTION} Its "value" must fit the whole schema, which is: ${whole}` : DESCRIPTION,
    parameters: { type: "object", properties: { value: schema }, required: ["value"], additionalProperties: false },
  };
}

export class ReturnTool {
  private last: AssistantMessage | undefined;
  /** A person's text came before the last turn's submission, which therefore was not made. */
  private overtaken = false;

  constructor(
    private readonly shape: Shape,
    private readonly host: ChildHost,
    private verdict: Verdict | undefined,
  ) {}

  get accepted(): boolean {
    return this.verdict?.accepted ?? false;
  }

  get lastTry(): boolean {
    return this.verdict?.lastTry ?? false;
  }

  readonly definition = {
    ...MODEL_ONLY,
    name: RETURN_TOOL,
    label: "Return",
    description: DESCRIPTION,
    parameters: OPEN,
    prepareArguments: () => ({}),
    execute: async () => {
      if (this.last?.stopReason === "length") throw new Error(CUT_OFF);
      if (this.overtaken) throw new Error(OVERTAKEN);
      if (!this.accepted) throw new Error(this.verdict?.message);
      return { content: [{ type: "text", text: "Accepted." }], details: {}, terminate: true };
    },
  } as ToolDefinition;

  attach(session: AgentSession, sendEntries: () => Promise<void>, steering: Steering): void {
    const { agent } = session;
    const declaration = declarationOf(this.shape);
    wrapStream(session, (inner) => (model, context, options) => {
      const shown = mapTools(session, context, (tool) =>
        tool.name === RETURN_TOOL ? { ...tool, ...declaration } : tool,
      );
      return inner(model, shown, options);
    });
    agent.subscribe(async (event) => {
      if (event.type !== "message_end" || event.message.role !== "assistant") return;
      this.last = event.message;
      const { content, stopReason } = event.message;
      const calls = content.filter((part) => part.type === "toolCall");
      const returns = calls.filter(isReturn);
      if (returns.length === 0 || !["stop", "toolUse"].includes(stopReason)) return;
      const [unreadable] = returns.flatMap((call) => argumentsErrorOf(call) ?? []);
      const mixed = calls.length > returns.length;
      const submission = { calls: returns.map(storable), mixed, unreadable, text: textOf(content) };
      // The host takes a submission to be of the last turn that it has.
      await sendEntries();
      this.overtaken = !this.accepted && (await steering.isWaiting());
      if (!this.overtaken) this.verdict = await this.host.submit(submission);
    });
    const gates = agent.beforeToolCall;
    agent.beforeToolCall = async (call, signal) => {
      // Answering is not an action, so a gate that allows only reading must not stop it.
      if (call.toolCall.name === RETURN_TOOL) return undefined;
      // The other tools stay declared: a change would lose the cache, and void signed thinking.
      return this.verdict ? { block: true, reason: `Only ${RETURN_TOOL} can be used now.` } : gates?.(call, signal);
    };
  }

  /** Spends a submission on a child that stopped without one. Gives its reminder, unless its `words` were the value. */
  async missing(words: string | undefined): Promise<string | undefined> {
    this.verdict = await this.host.submit({ calls: [], text: words });
    return this.accepted ? undefined : this.verdict.message;
  }
}

/** Arguments too deep to be written out would take the transcript and the next request down with them. */
function storable(call: ToolCall): unknown {
  const sent = call.arguments;
  if (holdsTooDeep(sent)) call.arguments = { dropped: TOO_DEEP };
  return sent;
}
