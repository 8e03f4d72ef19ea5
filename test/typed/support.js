import { workflow } from "../support/library.js";

export const SCHEMA = {
  type: "object",
  required: ["path"],
  properties: {
    path: { type: "string" },
    depth: { type: "integer", default: 2 },
    deep: { type: "boolean" },
    tags: { type: "array", items: { type: "string" } },
    ids: { type: "array", items: { $ref: "#/$defs/id" } },
    limit: { anyOf: [{ $ref: "#/$defs/id" }, { type: "null" }] },
  },
  $defs: { id: { type: "integer" } },
};

export const metaWith = (schema) => `export const meta = { inputSchema: ${JSON.stringify(schema)} };\n`;

/** By default it returns its input as JSON, which shows the order of its keys. */
export const typed = (schema, body = "return JSON.stringify(input);") => metaWith(schema) + workflow(body);

/** Hands over once, and returns all its arguments but the first. */
export const ASKS = typed(
  SCHEMA,
  `if (!arguments[2]) dsl.awaitOperator({ reason: "why", operatorHandoff: { title: "T",
     questions: [{ kind: "text", id: "q", prompt: "Which?" }], continuationArtifactRefs: [dsl.publishArtifact("a.md", "a")] } });
   return JSON.stringify([input, arguments[2] ?? "none"]);`,
);
