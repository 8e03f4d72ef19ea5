// A Pi session file as a list of things said and done.
import { fieldsOf } from "../protocol/outcome.js";

export interface Said {
  kind: "prompt" | "thinking" | "answer" | "tool" | "output" | "error" | "summary";
  /** The tool's name. */
  name?: string;
  text: string;
}

function partsOf(entry: Record<string, unknown>): Said[] {
  if (entry.type === "compaction") return [{ kind: "summary", text: String(entry.summary) }];
  const { role, content, toolName, isError, errorMessage } = fieldsOf(entry.message);
  const parts = (Array.isArray(content) ? content : [{ type: "text", text: content ?? "" }]).map(fieldsOf);
  const textOf = ({ type, text }: Record<string, unknown>) => (type === "text" ? String(text) : `[${type}]`);
  if (role === "user") return [{ kind: "prompt", text: parts.map(textOf).join("\n") }];
  if (role === "toolResult")
    return [{ kind: isError ? "error" : "output", name: String(toolName), text: parts.map(textOf).join("\n") }];
  if (role !== "assistant") return [];
  const said = parts.map((part): Said => {
    if (part.type === "thinking") return { kind: "thinking", text: String(part.thinking) };
    if (part.type !== "toolCall") return { kind: "answer", text: textOf(part) };
    return { kind: "tool", name: String(part.name), text: JSON.stringify(part.arguments ?? {}) };
  });
  return errorMessage ? [...said, { kind: "error", text: String(errorMessage) }] : said;
}

/** Lazy, so that finding the prompt does not parse the rest. Lines that are not messages are skipped. */
export function* readTranscript(jsonl: string): Generator<Said, undefined> {
  for (const [line] of jsonl.matchAll(/[^\n]+/g)) {
    let entry: unknown;
    try {
      entry = JSON.parse(line);
    } catch {
      continue;
    }
    yield* partsOf(fieldsOf(entry)).filter(({ text }) => text.trim() !== "");
  }
}
