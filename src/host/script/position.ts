// From a frame of a stack trace back to the author's text.
import { getLineInfo, type Position } from "acorn";
import type { SourceMapSegment } from "magic-string";
import { SCRIPT_FILE } from "../../protocol/worker.js";

export interface Rewritten {
  shown: string;
  source: string;
  code: string;
  /** For each line of the code, where each stretch of the source in it came from. */
  mappings: SourceMapSegment[][];
}

// V8, acorn and source maps also end a line at a separator in a string. QuickJS and editors do not.
const SEPARATORS = /[\u2028\u2029]/g;

export function lineStart(text: string, line: number): number {
  return text.split("\n", line - 1).reduce((offset, each) => offset + each.length + 1, 0);
}

/** The line and column that an editor shows. */
export function placeOf(source: string, offset: number): Position {
  const lines = source.slice(0, offset).split("\n");
  return { line: lines.length, column: (lines.at(-1)?.length ?? 0) + 1 };
}

/** QuickJS counts a column in bytes. */
function inCharacters(code: string, line: number, bytesBefore: number): Position {
  const start = lineStart(code, line);
  const before = Buffer.from(code.slice(start, start + bytesBefore)).toString("utf8", 0, bytesBefore);
  return getLineInfo(code, start + before.length);
}

function beforeRewrite({ mappings }: Rewritten, { line, column }: Position): Position {
  const stretches = mappings[line - 1] ?? [];
  const at = stretches.findLastIndex(([from]) => from <= column);
  const [, , nextLine = line - 1, nextColumn = 0] = stretches[at + 1] ?? [];
  const [from = column, , ownLine = nextLine, ownColumn = nextColumn] = stretches[at] ?? [];
  const reached = ownColumn + column - from;
  // Inserted text counts as the start of the author's text that follows it.
  const followed = nextLine === ownLine && nextColumn > ownColumn;
  return { line: ownLine + 1, column: followed ? Math.min(reached, nextColumn) : reached };
}

const FRAME = new RegExp(`${SCRIPT_FILE}(?:-(\\d+)\\.mjs)?:(\\d+)(?::(\\d+)|$)`, "m");

/** The author's own file, line and column for the innermost frame of the script in a stack trace. */
export function locate(
  { files, fullAccess }: { files: Rewritten[]; fullAccess: boolean },
  stack: string | undefined,
): (Position & { helper?: string }) | undefined {
  const [, index = 0, frameLine, frameColumn] = stack?.match(FRAME) ?? [];
  const file = files[Number(index)];
  // For a bad import, Node gives the line alone.
  if (!file || !frameLine || !(frameColumn || fullAccess)) return undefined;
  const given = { line: Number(frameLine), column: Number(frameColumn ?? 1) - 1 };
  const { line, column } = beforeRewrite(file, fullAccess ? given : inCharacters(file.code, given.line, given.column));
  const place = placeOf(file.source, lineStart(file.source.replace(SEPARATORS, "\n"), line) + column);
  return file === files[0] ? place : { ...place, helper: file.shown };
}
