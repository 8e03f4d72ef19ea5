// The kinds of message that we put in Pi's transcript, and how much of one a model sees. It is loaded with Pi.
import type { ContextEvent } from "@mariozechner/pi-coding-agent";
import { cut } from "../../common/text.js";
import { fieldsOf } from "../../protocol/outcome.js";

export const RECEIPT = "locus-workflow-run";
export const RESULT_RECEIPT = "locus-workflow-result";
export const INFO = "locus-workflow-info";
export const FUSION_RESULT = "fusion-result";
/** How much of a result a model is shown. */
export const RESULT_CHARS = 8000;

/** A result's message holds all of it, for people and programs. */
export function boundResults({ messages }: ContextEvent): Pick<ContextEvent, "messages"> | undefined {
  const bounded = messages.map((message) => {
    if (message.role !== "custom" || ![RESULT_RECEIPT, FUSION_RESULT].includes(message.customType)) return message;
    const { content, details } = message;
    if (typeof content !== "string" || content.length <= RESULT_CHARS) return message;
    const { resultTextPath, runDir } = fieldsOf(details);
    return { ...message, content: `${cut(content, RESULT_CHARS)}\nThe whole result is in ${resultTextPath ?? runDir}` };
  });
  return bounded.some((message, n) => message !== messages[n]) ? { messages: bounded } : undefined;
}
