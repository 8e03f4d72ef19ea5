// Everything that needs a script's syntax tree. Plain data in and out, so that it can run in the compute thread.
import type { AnyNode, Position, Program } from "acorn";
import { full } from "acorn-walk";
import { messageOf } from "../../protocol/errors.js";
import type { Dialect, Meta } from "../../protocol/result.js";
import { readMeta } from "./meta.js";
import { parseScript } from "./parse.js";
import { type Insertion, rewrite } from "./rewrite.js";

export interface Analysis {
  meta: Meta;
  dialect: Dialect;
  /** It needs Node itself. */
  fullAccess: boolean;
  /** Each import as written, such as `node:fs` or `import()`. */
  imports: string[];
  code: string;
  insertions: Insertion[];
}

export interface SyntaxProblem {
  problem: string;
  line?: number;
  column?: number;
}

function importsOf(program: Program): string[] {
  const found = new Set<string>();
  full(program, (node: AnyNode) => {
    if (node.type === "ImportExpression") found.add("import()");
    else if ("source" in node && node.source) found.add(String(node.source.value));
    else if (node.type === "MetaProperty" && node.meta.name === "import") found.add("import.meta");
    else if (node.type === "CallExpression" && node.callee.type === "Identifier" && node.callee.name === "require") {
      found.add("require()");
    }
  });
  return [...found].sort();
}

export function analyze({ source, path }: { source: string; path: string }): Analysis | SyntaxProblem {
  try {
    const semicolons = new Set<number>();
    const { program, dialect } = parseScript(source, path, {
      preserveParens: true,
      onInsertedSemicolon: (offset) => semicolons.add(offset),
    });
    const meta = readMeta(program);
    const imports = importsOf(program);
    const fullAccess = imports.length > 0 || meta.identityCoverage === "entry-only";
    // Node runs a full-access script as it was written.
    const runnable = fullAccess ? { code: "", insertions: [] } : rewrite(source, program, semicolons, dialect);
    return { meta, dialect, imports, fullAccess, ...runnable };
  } catch (error) {
    if (error instanceof RangeError) return { problem: "The script is nested too deeply to read" };
    const { loc } = error as { loc?: Position };
    return { problem: messageOf(error).replace(/ \(\d+:\d+\)$/, ""), line: loc?.line, column: loc && loc.column + 1 };
  }
}
