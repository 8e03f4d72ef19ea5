// Everything that needs a script's syntax tree. Plain data in and out, so that it can run in the compute thread.
import { type AnyNode, type Position, type Program, parse } from "acorn";
import { full } from "acorn-walk";
import { messageOf } from "../../protocol/errors.js";
import type { Meta } from "../../protocol/result.js";
import { readMeta } from "./meta.js";
import { type Insertion, rewrite } from "./rewrite.js";

export interface Analysis {
  meta: Meta;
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

export function analyze(source: string): Analysis | SyntaxProblem {
  try {
    const semicolons = new Set<number>();
    const program = parse(source, {
      ecmaVersion: 2025,
      sourceType: "module",
      preserveParens: true,
      onInsertedSemicolon: (offset) => semicolons.add(offset),
    });
    return { meta: readMeta(program), imports: importsOf(program), ...rewrite(source, program, semicolons) };
  } catch (error) {
    if (error instanceof RangeError) return { problem: "The script is nested too deeply to read" };
    const { loc } = error as { loc?: Position };
    return { problem: messageOf(error).replace(/ \(\d+:\d+\)$/, ""), line: loc?.line, column: loc && loc.column + 1 };
  }
}
