import { readFileSync, statSync } from "node:fs";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { decodeText, sha256 } from "../../protocol/files.js";
import { removedName } from "../../protocol/removed.js";
import { count, oneLine } from "../../protocol/text.js";
import { SCRIPT_FILE } from "../../protocol/thread.js";
import { compute } from "../compute/pool.js";
import { type Analysis, analyze, type SyntaxProblem } from "./analyze.js";

/** Parsing this much takes less time than starting a thread. */
const INLINE_CHARS = 32_768;
const ANALYSIS_LIMIT_MS = 30_000;

export interface Script extends Analysis {
  bytes: Buffer;
  source: string;
  sha256: string;
}

/** The imports whose code is not Node's own. */
export function unbound(imports: string[]): string[] {
  return imports.filter((name) => !name.startsWith("node:"));
}

/** Reads and rewrites a script without running it. `from` is its path or its bytes; `shown` is its name in messages. */
export async function loadScript(from: string | Buffer, shown: string, maxBytes: number): Promise<Script> {
  const refuse = (problem: string) => new Refusal("script_refused", `${shown}${problem}`);
  let bytes: Buffer;
  let source: string;
  try {
    const size = typeof from === "string" ? statSync(from).size : from.length;
    if (size > maxBytes) {
      const fix = "pass its data as items or input, or raise limits.scriptBytes";
      throw new Error(`it has ${count(size, "byte")}, over the limit of ${count(maxBytes, "byte")}; ${fix}`);
    }
    bytes = typeof from === "string" ? readFileSync(from) : from;
    source = decodeText(bytes);
  } catch (error) {
    throw refuse(` cannot be read: ${messageOf(error)}.`);
  }
  const analysis =
    source.length <= INLINE_CHARS
      ? analyze({ source, path: shown })
      : await compute<Analysis | SyntaxProblem>("analyze", "analyze", { source, path: shown }, ANALYSIS_LIMIT_MS).catch(
          (error) => {
            throw refuse(` cannot be parsed: ${messageOf(error)}. Pass its data as items or input.`);
          },
        );
  if ("problem" in analysis) {
    throw refuse(`${analysis.line ? `:${analysis.line}:${analysis.column}` : ""}: ${analysis.problem}.`);
  }
  const removed = removedName("meta", analysis.meta.keys);
  if (removed) throw refuse(`: ${removed}`);
  const { imports, meta } = analysis;
  const some = (names: string[]) => oneLine(names.slice(0, 3).join(", "), 200);
  if (unbound(imports).length > 0 && meta.identityCoverage !== "entry-only") {
    throw refuse(
      ` uses ${some(unbound(imports))}, which its hash does not cover. Import only "node:" modules, or set meta.identityCoverage to "entry-only".`,
    );
  }
  return { ...analysis, bytes, source, sha256: sha256(bytes) };
}

function lineStart(text: string, line: number): number {
  return text.split("\n", line - 1).reduce((offset, each) => offset + each.length + 1, 0);
}

/** The author's own line and column for the innermost frame of the script in a stack trace. */
export function locate(script: Script, stack: string | undefined): { line: number; column: number } | undefined {
  // For a bad import, Node gives the line alone.
  const frame = stack?.match(new RegExp(`${SCRIPT_FILE}:(\\d+)(?::(\\d+)|$)`, "m"));
  if (!frame || !(frame[2] || script.fullAccess)) return undefined;
  const line = Number(frame[1]);
  if (script.fullAccess) {
    // V8 also ends a line at a separator in a string, which editors do not.
    const start = lineStart(script.source.replace(/[\u2028\u2029]/g, "\n"), line);
    const before = script.source.slice(0, start + Number(frame[2] ?? 1) - 1).split("\n");
    return { line: before.length, column: (before.at(-1)?.length ?? 0) + 1 };
  }
  const start = lineStart(script.code, line);
  // QuickJS counts columns in bytes.
  const bytes = Buffer.from(script.code.slice(start, start + Number(frame[2])));
  let offset = start + bytes.subarray(0, Number(frame[2]) - 1).toString().length;
  for (const [at, length] of script.insertions) {
    if (at >= offset) break;
    offset = Math.max(at, offset - length);
  }
  return { line, column: offset - lineStart(script.source, line) + 1 };
}
