// Reads the files that a report quotes. It runs in the command's thread, or as the entry of others.
import { posix } from "node:path";
import { type Indexed, readIndexed } from "../../common/disk.js";
import { codeOf, messageOf } from "../../common/errors.js";
import { bothEnds, excerpt, MOST_CHARS, type Row } from "../../views/report/data.js";
import { ownPart, promptIn, toolCallsIn } from "../../views/transcript.js";

export interface Wanted extends Indexed {
  /** The `artifacts/` that holds it. */
  dir: string;
  /** A prompt is read from a transcript. */
  field: "prompt" | "answer";
  /** How many of its characters the report can take. */
  room: number;
}

export function notShown(error: unknown, what: string): string {
  return `Not shown: ${codeOf(error) === "ENOENT" ? `${what} is missing` : messageOf(error)}.`;
}

export type Texts = Pick<Row, "prompt" | "tools" | "answer">;

/** The prompt and the tool calls share `room`. */
function textsIn(transcript: string, room: number, place: () => string): Texts {
  const own = ownPart(transcript);
  const half = Math.min(MOST_CHARS, Math.floor(room / 2));
  const tools = toolCallsIn(own, half);
  const texts: Texts = tools ? { tools: bothEnds(tools, half, place) } : {};
  const prompt = promptIn(own);
  return prompt ? { prompt: excerpt(prompt, tools ? half : Math.min(MOST_CHARS, room), place), ...texts } : texts;
}

export default async function readExcerpts({ runDir, files }: { runDir: string; files: Wanted[] }) {
  const checked = new Set<string>();
  const found: Texts[] = [];
  for (const file of files) {
    const { field, room } = file;
    const place = () => posix.relative(runDir, `${file.dir}/${file.relativePath}`);
    try {
      const stored = (await readIndexed(file.dir, file, checked)).toString();
      if (field === "prompt") found.push(textsIn(stored, room, place));
      else found.push({ answer: excerpt(stored, Math.min(MOST_CHARS, room), place) });
    } catch (error) {
      found.push({ [field]: { problem: notShown(error, "its file"), file: place() } });
    }
  }
  return found;
}
