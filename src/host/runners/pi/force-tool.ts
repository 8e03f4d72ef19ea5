// Makes a model call `workflow_return` on its last try, where the API can do that and keep its cache.
// Anthropic's cannot: a change of `tool_choice` drops the cached messages, and is refused beside thinking.
import type { AssistantMessage, AssistantMessageEventStream } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { messageOf } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import { RETURN_TOOL as name } from "../../../protocol/runner.js";
import type { Pi } from "./adapter.js";
import { wrapStream } from "./child-session.js";
import { lastEvent } from "./rehearsal.js";
import type { Request } from "./request.js";
import { failed } from "./request.js";
import { isPlain } from "./turn.js";

type Payload = Record<string, unknown>;

const responses = () => ({ tool_choice: { type: "function", name } });
const google = ({ config }: Payload) => ({
  config: { ...fieldsOf(config), toolConfig: { functionCallingConfig: { mode: "ANY", allowedFunctionNames: [name] } } },
});

/** What each API's payload needs. */
const FORCING: Record<string, (payload: Payload) => Payload> = {
  // DeepSeek, Moonshot and Qwen refuse it while they think.
  "openai-completions": ({ thinking, enable_thinking }) =>
    enable_thinking || fieldsOf(thinking).type === "enabled"
      ? {}
      : { tool_choice: { type: "function", function: { name } } },
  "mistral-conversations": () => ({ toolChoice: { type: "function", function: { name } } }),
  "openai-responses": responses,
  "openai-codex-responses": responses,
  "azure-openai-responses": responses,
  "google-generative-ai": google,
  "google-vertex": google,
};

/** The models whose servers have said that they do not take it. */
const refusing = new WeakSet<Request[0]>();

/** Call it before `supervise`: the host must not hear of a refusal, which it could take for an outage. */
export function forceLastTry(pi: Pi, session: AgentSession, tool: { readonly lastTry: boolean }): void {
  let hasFailed = false;

  /** Whether a forced request that failed is made again at once, unforced. Any other failure is the host's to handle. */
  function asksAgain([model, , options]: Request, { errorMessage = "", usage, content }: AssistantMessage): boolean {
    if (/\b429\b/.test(errorMessage)) return false;
    hasFailed = true;
    if (/tool.?choice/i.test(errorMessage)) refusing.add(model);
    // A second answer in the same stream would be joined to what had come of the first.
    return !options?.signal?.aborted && usage.totalTokens === 0 && content.length === 0;
  }

  wrapStream(session, (inner) => async (...request) => {
    const [model, context, options] = request;
    const force = tool.lastTry && !hasFailed && !session.isCompacting && !refusing.has(model) && FORCING[model.api];
    // A gateway passes the choice on to Anthropic.
    if (!force || isPlain(context) || /claude|anthropic/i.test(model.id)) return inner(...request);
    const onPayload: NonNullable<typeof options>["onPayload"] = async (given, answering) => {
      const payload = { ...fieldsOf(given), ...force(fieldsOf(given)) };
      return (await options?.onPayload?.(payload, answering)) ?? payload;
    };
    const forced = await inner(model, context, { ...options, onPayload });
    const out: AssistantMessageEventStream = pi.ai.createAssistantMessageEventStream();
    const relay = async () => {
      for await (const event of forced) {
        const again = event.type === "error" && asksAgain(request, event.error);
        if (again) for await (const next of await inner(...request)) out.push(next);
        else out.push(event);
      }
    };
    relay().catch((error) => out.push(lastEvent(failed(pi, model, "error", messageOf(error)))));
    return out;
  });
}
