// `workflow_ask`, through which a child questions the operator.
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import { ASK_TOOL, type ChildHost } from "../agents/runner.js";

interface Params {
  questions: { id?: string; question: string; options: { label: string }[]; recommended?: number }[];
}

const closed = (properties: object, required: string[]) => ({
  type: "object",
  additionalProperties: false,
  properties,
  required,
});
const text = { type: "string", minLength: 1 };

const PARAMETERS = closed(
  {
    questions: {
      type: "array",
      minItems: 1,
      items: closed(
        {
          id: text,
          question: text,
          options: { type: "array", items: closed({ label: text }, ["label"]), description: "Empty for free text" },
          recommended: { type: "integer", minimum: 0, description: "The index of the option that you recommend" },
        },
        ["question", "options"],
      ),
    },
  },
  ["questions"],
);

export function askTool(host: ChildHost): ToolDefinition {
  return {
    name: ASK_TOOL,
    label: "Ask",
    description:
      "Ask the person running this workflow, and wait for the answers. Use it only for what you cannot find out.",
    parameters: PARAMETERS,
    async execute(toolCallId, params) {
      const questions = (params as Params).questions.map(({ id, options, ...rest }, index) => ({
        ...rest,
        id: id ?? `q${index + 1}`,
        options: options.map(({ label }) => label),
      }));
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
