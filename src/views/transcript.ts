// A Pi session file as a list of things said and done.
import { attempted } from "../common/errors.js";
import { fieldsOf, oneLine } from "../common/text.js";
import { NEXT_CALL } from "../protocol/runner.js";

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

/** What one line of a session holds. One that is not a message holds nothing. */
export function saidOn(line: string): Said[] {
  return attempted(() => partsOf(fieldsOf(JSON.parse(line))).filter(({ text }) => /\S/.test(text))) ?? [];
}

/** Lazy, so that finding the prompt does not parse the rest. */
function* readTranscript(jsonl: string): Generator<Said, undefined> {
  for (const [line] of jsonl.matchAll(/[^\n]+/g)) yield* saidOn(line);
}

/** In a session or a fork, the earlier calls come first. */
export function ownPart(transcript: string): string {
  return transcript.slice(Math.max(0, transcript.lastIndexOf(`"customType":"${NEXT_CALL}"`)));
}

export function promptIn(transcript: string): string | undefined {
  for (const { kind, text } of readTranscript(transcript)) if (kind === "prompt") return text;
  return undefined;
}

/** Lazy too, and from the end. */
export function* readBackwards(jsonl: Buffer): Generator<Said, undefined> {
  for (let end = jsonl.length; end > 0; ) {
    const start = jsonl.lastIndexOf("\n", end - 1);
    yield* saidOn(jsonl.toString("utf8", start + 1, end)).reverse();
    end = start;
  }
}

const LINE_CHARS = { call: 300, output: 160, brief: 100 };

/** A line for each tool call and one for its output. Past `max`, the outputs go and the lines are shorter, so that more fit. */
export function toolCallsIn(transcript: string, max: number): string | undefined {
  // Most of the children of a very wide run use no tool, and need not be parsed.
  if (!transcript.includes('"toolCall"')) return undefined;
  const used = [...readTranscript(transcript)].filter(({ name }) => name !== undefined);
  const listed = (brief: boolean) =>
    used
      .flatMap(({ kind, name, text }) => {
        const line = oneLine(`${name} ${text}`, LINE_CHARS[brief ? "brief" : kind === "output" ? "output" : "call"]);
        if (kind === "output") return brief ? [] : `  ✓ ${line}`;
        return kind === "error" ? `  ✗ ${line}` : line;
      })
      .join("\n");
  const full = listed(false);
  return (full.length > max ? listed(true) : full) || undefined;
}
