import { readFileSync, statSync } from "node:fs";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { decodeText, sha256 } from "../../protocol/files.js";
import { removedName } from "../../protocol/removed.js";
import { count, oneLine } from "../../protocol/text.js";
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
