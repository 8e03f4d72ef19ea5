// Parses a script, and tells its dialect, its exports and its imports. A run and the checker must agree on these.
import { isBuiltin } from "node:module";
import { type AnyNode, type Options, Parser, type Program } from "acorn";
import { full } from "acorn-walk";
import { messageOf } from "../../common/errors.js";
import { oneLine } from "../../common/text.js";
import type { Dialect, Meta } from "../../model/workflow.js";
import { isNamed } from "./nodes.js";

/** acorn searches an array for every name declared. That is quadratic, and a listing parses on Pi's own thread. */
class Names extends Array<string> {
  private readonly positions = new Map<string, number>();

  override push(name: string): number {
    if (!this.positions.has(name)) this.positions.set(name, this.length);
    return super.push(name);
  }

  override indexOf(name: string): number {
    return this.positions.get(name) ?? -1;
  }
}

const Internals = Parser as unknown as new () => { currentScope(): object };
const { enterScope } = Parser.prototype as unknown as { enterScope(flags: number): void };

const LinearParser = class extends Internals {
  enterScope(flags: number): void {
    enterScope.call(this, flags);
    Object.assign(this.currentScope(), { var: new Names(), lexical: new Names(), functions: new Names() });
  }
} as unknown as typeof Parser;

/** What a module exports under `name`: a declaration, an expression or a local name. */
export function exported(program: Program, name: string): AnyNode | undefined {
  for (const node of program.body) {
    if (node.type === "ExportDefaultDeclaration" && name === "default") return node.declaration;
    if (node.type !== "ExportNamedDeclaration") continue;
    const { declaration, specifiers } = node;
    const found =
      declaration?.type === "VariableDeclaration"
        ? declaration.declarations.find(({ id }) => isNamed(id, name))?.init
        : isNamed(declaration?.id, name)
          ? declaration
          : specifiers.find((each) => isNamed(each.exported, name))?.local;
    if (found) return found;
  }
  return undefined;
}

export const entryOf = (program: Program) => exported(program, "default") ?? exported(program, "runWorkflow");

/**
 * A `*.workflow.mjs` file, a TypeScript file and an imported file, which is given no `path`, are always modules. Any other
 * script without an entry is a function body, as in Claude Code.
 */
export function parseScript(
  source: string,
  path: string | undefined,
  options: Partial<Options>,
): { program: Program; dialect: Dialect } {
  const read = (allowReturnOutsideFunction: boolean) =>
    LinearParser.parse(source, { ...options, ecmaVersion: 2025, sourceType: "module", allowReturnOutsideFunction });
  const body = path === undefined || /\.(workflow\.mjs|ts)$/.test(path) ? undefined : read(true);
  return body && !entryOf(body) ? { program: body, dialect: "claude" } : { program: read(false), dialect: "module" };
}

const BODY_HINT = "A script in Claude Code's dialect exports no entry, and its file ends in .js, not .workflow.mjs";

interface SyntaxProblem {
  problem: string;
  offset?: number;
}

export const syntaxError = (problem: string, pos: number) => Object.assign(new SyntaxError(problem), { pos });

/** What to tell the author about an error from reading their script. Any other error is thrown again. */
export function syntaxProblem(error: unknown): SyntaxProblem {
  if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
  const said = messageOf(error).replace(/ \(\d+:\d+\)$/, "");
  const problem =
    error instanceof RangeError || /stack space/.test(said)
      ? "The script is nested too deeply to read. Split its longest expression into several"
      : said.replace(/^'return' outside of function$/, `$&. ${BODY_HINT}`);
  return { problem, offset: (error as { pos?: number }).pos };
}

export interface Import {
  node: AnyNode;
  /** The module of a static import; otherwise `import()`, `import.meta` or `require()`. */
  name: string;
}

export const isFile = (name: string) => /^\.\.?\//.test(name);
export const isZod = (name: string) => name === "zod" || name === "zod/v4";

/** Why a script that is not "entry-only" may not have this import, if it may not. */
export function foreignProblem(name: string): string | undefined {
  if (name.startsWith("node:") || isFile(name) || isZod(name)) return undefined;
  const uses = `This uses ${oneLine(name, 200)}`;
  if (name.startsWith("zod/")) return `${uses}, but a script has only the full zod 4. Write: import { z } from "zod"`;
  if (isBuiltin(name)) return `${uses}. Write "node:${name}", which needs full access, or let an agent do that work`;
  const orElse = 'set meta.identityCoverage to "entry-only", which needs full access';
  const fix = `Import only files by relative paths, "zod" and "node:" modules, or ${orElse}`;
  return `${uses}, which the script's hash does not cover. ${fix}`;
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

/** The imports that only Node can serve. An "entry-only" script leaves all of them to it, and needs it even with none. */
export function accessOf(files: { imports: Import[] }[], meta: Meta | undefined) {
  const entryOnly = meta?.identityCoverage === "entry-only";
  const names = [...new Set(files.flatMap(({ imports }) => imports.map(({ name }) => name)))].sort();
  const fromNode = names.filter((name) => entryOnly || !(isFile(name) || isZod(name)));
  return { entryOnly, names, fromNode, fullAccess: entryOnly || fromNode.length > 0 };
}
