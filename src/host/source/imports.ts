// What a script takes from outside itself. A run and the checker must agree on this.
import type { AnyNode, Program } from "acorn";
import { full } from "acorn-walk";
import type { Meta } from "../../protocol/result.js";
import { isNamed } from "./nodes.js";

export interface Import {
  node: AnyNode;
  /** The module of a static import; otherwise `import()`, `import.meta` or `require()`. */
  name: string;
}

export function importsOf(program: Program): Import[] {
  const found: Import[] = [];
  let ownRequire = false;
  full(program, (node: AnyNode, _state, role?: string) => {
    if (node.type === "ImportExpression") found.push({ node, name: "import()" });
    else if ("source" in node && node.source) found.push({ node, name: String(node.source.value) });
    else if (node.type === "MetaProperty" && node.meta.name === "import") found.push({ node, name: "import.meta" });
    else if (node.type === "CallExpression" && isNamed(node.callee, "require")) found.push({ node, name: "require()" });
    else if (role === "VariablePattern" && isNamed(node, "require")) ownRequire = true;
  });
  // Beside an import, the script's own `require` may have come from createRequire().
  return ownRequire && found.every(({ name }) => name === "require()") ? [] : found;
}

export function needsFullAccess(imports: unknown[], { identityCoverage }: Meta): boolean {
  return imports.length > 0 || identityCoverage === "entry-only";
}
