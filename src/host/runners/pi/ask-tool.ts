// `workflow_ask`, through which a child questions the operator.
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import { nonBlank } from "../../../common/text.js";
import { asMeant, closed } from "../../../model/tool-arguments.js";
import { ASK_TOOL, type ChildHost } from "../../../protocol/runner.js";
import { MODEL_ONLY } from "./adapter.js";

interface Params {
  questions: { id?: string; question: string; options?: { label: string }[]; recommended?: number }[];
}

const text = { type: "string" };

const QUESTION = {
  id: text,
  question: text,
  options: { type: "array", items: closed({ label: text }, ["label"]), description: "Empty for free text" },
  recommended: { type: "integer", description: "The index of the option that you recommend" },
};
const PARAMETERS = closed({ questions: { type: "array", items: closed(QUESTION, ["question"]) } }, ["questions"]);

export function askTool(host: ChildHost): ToolDefinition {
  return {
    ...MODEL_ONLY,
    name: ASK_TOOL,
    label: "Ask",
    description:
      "Ask the person running this workflow, and wait for the answers. Use it only for what you cannot find out.",
    parameters: PARAMETERS,
    prepareArguments: (sent) => asMeant(PARAMETERS, sent, ["recommended"]),
    async execute(toolCallId, params) {
      const questions = (params as Params).questions.map(({ id, options = [], ...rest }, index) => ({
        ...rest,
        id: id ?? `q${index + 1}`,
        options: options.map(({ label }) => label),
      }));
      const texts = questions.flatMap(({ question, options }) => [question, ...options]);
      if (texts.length === 0 || !texts.every(nonBlank))
        throw new Error("Give one or more questions. No question or label may be blank.");
      const entries = await host.ask(questions, toolCallId);
      const text = entries
        .map(({ id, question, status, answer }) => `${id}. ${question}\n   ${answer ?? `(${status})`}`)
        .join("\n");
      return {
        content: [{ type: "text", text }],
        details: { declined: entries.some(({ status }) => status === "declined"), entries },
      };
    },
  };
}
