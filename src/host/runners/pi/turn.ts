// One turn of a child, with the host's say before it and on each fault. The session sees only the request that
// succeeded, so nothing that had finished repeats. Pi's own retries are switched off: this is the only layer.
import type { StreamFn } from "@mariozechner/pi-agent-core";
import type {
  Api,
  AssistantMessage,
  AssistantMessageEvent,
  AssistantMessageEventStream,
  Context,
  Model,
  Tool,
} from "@mariozechner/pi-ai";
import { Gate } from "../../../common/async.js";
import { messageOf } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import type { Usage } from "../../../model/result.js";
import { type ChildHost, type Fault, RETURN_TOOL } from "../../../protocol/runner.js";
import type { Pi } from "./adapter.js";
import { lastEvent, REHEARSAL_MODEL } from "./rehearsal.js";
import { failed, type Request, request } from "./request.js";
import type { Steering } from "./steering.js";

interface Supervision {
  pi: Pi;
  host: ChildHost;
  signal: AbortSignal;
  idleMs: number;
  beforeTurn(): Promise<void>;
  steering: Steering;
  /** Absent unless the session's model is virtual. Gives a request that has failed, as its router would send it again. */
  reroute?(request: Request, failed: AssistantMessage): Promise<Request>;
}

export const STOPPED = "The call was stopped.";
const PLAIN_SYSTEM_PROMPT = "This is a test of the connection.";

export const idOf = ({ provider, id }: Model<Api>) => `${provider}/${id}`;

/** Pi writes zero for a price that it does not know. */
export function isPriced(model: Model<Api>): boolean {
  return model.provider === REHEARSAL_MODEL.provider || Object.values(model.cost).some((rate) => Number(rate) > 0);
}

export function usageOf(usage: AssistantMessage["usage"], model?: Model<Api>): Usage {
  const totalTokens = usage.input + usage.output + usage.cacheRead + usage.cacheWrite;
  const priced = usage.cost.total > 0 || (model ? isPriced(model) : totalTokens === 0);
  const { input, output, cacheRead, cost } = usage;
  return {
    input,
    output,
    totalTokens,
    cachedTokens: cacheRead || undefined,
    costTotal: priced ? cost.total : undefined,
  };
}

/** A request with nothing of the script's in it. It has the child's usual tools, since a model may be unable to take any. */
function plainContext({ tools, messages }: Context): Context {
  const declared = tools ?? (fieldsOf(messages[0]).toolsAdded as Tool[] | undefined);
  return {
    systemPrompt: PLAIN_SYSTEM_PROMPT,
    tools: declared?.filter(({ name }) => name !== RETURN_TOOL),
    messages: [{ role: "user", content: "Reply with OK, and use no tool.", timestamp: Date.now() }],
  };
}

export function isPlain({ systemPrompt }: Context): boolean {
  return systemPrompt === PLAIN_SYSTEM_PROMPT;
}

export class Turns {
  /** Compaction can ask for two summaries at once, but a child has one place at its provider. */
  private readonly oneAtATime = new Gate(1);
  /** The child's first request, which no correction has changed. */
  private first: Request | undefined;
  private current: { inner: StreamFn; args: Request } | undefined;

  constructor(private readonly around: Supervision) {}

  supervised(inner: StreamFn): (...args: Request) => AssistantMessageEventStream {
    const { pi } = this.around;
    return (...args) => {
      const out = pi.ai.createAssistantMessageEventStream();
      this.first ??= args;
      void this.oneAtATime
        .within(() => this.turn(inner, args, out))
        .catch((error) => failed(pi, args[0], "error", messageOf(error)))
        .then((message) => out.push(lastEvent(message)));
      return out;
    };
  }

  /** For the host, while it decides about a fault of the current turn. */
  async tryPlain(): Promise<Fault | undefined> {
    const { around, first, current } = this;
    await around.host.beforeTurn(true);
    if (around.signal.aborted || !first || !current) return { message: STOPPED };
    const [[model, , options], [, context, usual]] = [current.args, first];
    const plain: Request = [model, plainContext(context), { ...usual, signal: options?.signal }];
    const { message, fault } = await request(current.inner, plain, around);
    const usage = usageOf(message.usage, model);
    if (usage.totalTokens > 0) around.host.emit({ type: "spend", usage, routedTo: this.routedTo(model) });
    return fault && { ...fault, routedTo: this.routedTo(model) };
  }

  private routedTo(model: Model<Api>): string | undefined {
    return this.around.reroute && idOf(model);
  }

  private async turn(inner: StreamFn, args: Request, out: AssistantMessageEventStream): Promise<AssistantMessage> {
    const { around } = this;
    const { pi, host, signal } = around;
    const [, , options] = args;
    let started = false;
    const forward = (event: AssistantMessageEvent) => {
      // An earlier try may have opened the message already.
      if (event.type !== "start" || !started) out.push(event);
      started = true;
    };
    await around.beforeTurn();
    for (let sent = args; !signal.aborted; ) {
      sent = await around.steering.addTo(sent);
      this.current = { inner, args: sent };
      const [model] = sent;
      const routedTo = this.routedTo(model);
      const { message, fault } = await request(inner, sent, around, forward);
      const usage = usageOf(message.usage, model);
      const tools = message.content.flatMap((part) =>
        part.type === "toolCall" && part.name !== RETURN_TOOL ? [part.name] : [],
      );
      if (!fault) host.emit({ type: "turn", usage, tools, routedTo });
      else if (usage.totalTokens > 0) host.emit({ type: "spend", usage, routedTo });
      if (!fault || signal.aborted || options?.signal?.aborted || !(await host.onFault({ ...fault, routedTo })))
        return message;
      if (around.reroute && !signal.aborted) sent = await around.reroute(sent, message);
    }
    return failed(pi, args[0], "aborted", STOPPED);
  }
}
