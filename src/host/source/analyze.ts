// Everything that needs a script's syntax tree. Plain data in and out, so that it can run in the compute thread.
import { type AnyNode, getLineInfo, type Position, type Program } from "acorn";
import { full } from "acorn-walk";
import { messageOf } from "../../protocol/errors.js";
import type { Dialect, Meta } from "../../protocol/result.js";
import { oneLine } from "../../protocol/text.js";
import { isNamed } from "./check/nodes.js";
import { readMeta } from "./meta.js";
import { parseScript } from "./parse.js";
import { type Rewritten, rewrite } from "./rewrite.js";

export interface Analysis extends Rewritten {
  meta: Meta;
  dialect: Dialect;
  /** It needs Node itself. */
  fullAccess: boolean;
  /** Each import as written, such as `node:fs` or `import()`. */
  imports: string[];
}

export interface SyntaxProblem {
  problem: string;
  line?: number;
  column?: number;
}

const BODY_HINT = "A script in Claude Code's dialect exports no entry, and its file ends in .js, not .workflow.mjs";

/** Each import, with the offset of its first use. */
function importsOf(program: Program, dialect: Dialect): Map<string, number> {
  const found = new Map<string, number>();
  let ownRequire = false;
  full(program, (node: AnyNode) => {
    const add = (name: string) => found.set(name, found.get(name) ?? node.start);
    if (node.type === "ImportExpression") add("import()");
    else if ("source" in node && node.source) add(String(node.source.value));
    else if (node.type === "MetaProperty" && node.meta.name === "import") add("import.meta");
    else if (node.type === "CallExpression" && isNamed(node.callee, "require")) add("require()");
    else if ("id" in node && isNamed(node.id, "require")) ownRequire = true;
  });
  // A module's own `require` may have come from createRequire().
  if (ownRequire && dialect === "claude") found.delete("require()");
  return found;
}

export function analyze({ source, path }: { source: string; path: string }): Analysis | SyntaxProblem {
  try {
    const semicolons = new Set<number>();
    const { program, dialect } = parseScript(source, path, {
      preserveParens: true,
      onInsertedSemicolon: (offset) => semicolons.add(offset),
    });
    const meta = readMeta(program);
    const uses = importsOf(program, dialect);
    const imports = [...uses.keys()].sort();
    const fullAccess = imports.length > 0 || meta.identityCoverage === "entry-only";
    if (fullAccess && dialect === "claude") {
      const [[name, offset] = ['identityCoverage: "entry-only"', 0]] = uses;
      const { line, column } = getLineInfo(source, offset);
      const problem = `This uses ${oneLine(name, 200)}, but a script without an entry export has no modules. Let an agent do that work`;
      return { problem, line, column: column + 1 };
    }
    // Node runs a full-access script as it was written.
    const runnable = fullAccess ? { code: "", mappings: [] } : rewrite(source, program, semicolons, dialect);
    return { meta, dialect, imports, fullAccess, ...runnable };
  } catch (error) {
    if (error instanceof RangeError) return { problem: "The script is nested too deeply to read" };
    const { loc } = error as { loc?: Position };
    const problem = messageOf(error)
      .replace(/ \(\d+:\d+\)$/, "")
      .replace(/^'return' outside of function$/, `$&. ${BODY_HINT}`);
    return { problem, line: loc?.line, column: loc && loc.column + 1 };
  }
}
