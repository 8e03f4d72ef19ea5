// TypeScript to JavaScript. Types become spaces, so every line and column stays the author's.
import { createRequire } from "node:module";
import type * as Swc from "@swc/wasm-typescript";
import type { AnyNode, Program } from "acorn";
import { simple } from "acorn-walk";
import { attempted, messageOf } from "../../common/errors.js";
import { fieldsOf } from "../../common/text.js";
import { syntaxError } from "./parse.js";
import { lineStart } from "./position.js";

const STRIPPER = "@swc/wasm-typescript";
const load = createRequire(import.meta.url);
const ERASABLE = "Types are only erased, as in Node, so write it as JavaScript would";

export const isTypeScript = (path: string) => path.endsWith(".ts");

export const blanked = (text: string) => text.replace(/[^\n]/g, " ");

function strip(source: string): string | Record<string, unknown> {
  // Loading it takes longer than a whole run of a small script.
  const swc: typeof Swc = load(STRIPPER);
  try {
    return swc.transformSync(source, { mode: "strip-only", module: true }).code;
  } catch (error) {
    if (typeof fieldsOf(error).startLine === "number") return fieldsOf(error);
    // An error without a place is a full stack, which stays full: the next file needs a new instance.
    delete load.cache[load.resolve(STRIPPER)];
    throw new RangeError(messageOf(error));
  }
}

/** SWC counts columns as a screen shows them. In this text, every character takes one. */
const narrowed = (source: string) => source.replace(/[^\S\n]/g, " ").replace(/[^\0-\u02ff\u2010-\u2027]/g, "_");

export function stripTypes(source: string): string {
  const result = strip(source);
  if (typeof result === "string") return result;
  const again = fieldsOf(strip(narrowed(source)));
  const { startLine, startColumn } = again.startLine === result.startLine ? again : result;
  const said = String(result.message).replace(/ in strip-only mode|\.$/g, "");
  const problem = result.code === "UnsupportedSyntax" ? `${said}. ${ERASABLE}` : said;
  throw syntaxError(problem, lineStart(source, Number(startLine)) + Number(startColumn));
}

/** For a look at a file that may be broken or cut short, which then stays as it is. */
export const withoutTypes = (source: string, path: string) =>
  (isTypeScript(path) && attempted(() => stripTypes(source))) || source;

/** As TypeScript does, drops each imported name that no value uses, and each import that is then left with none. */
export function withoutTypeImports(source: string, program: Program): string {
  const used = new Set<string>();
  const use = (node: AnyNode) => void (node.type === "Identifier" && used.add(node.name));
  simple(program, { Identifier: use, Pattern: use });
  for (const node of program.body)
    if (node.type === "ExportNamedDeclaration" && !node.source) for (const { local } of node.specifiers) use(local);
  let text = source;
  const blank = (start: number, end: number, first = " ") => {
    text = text.slice(0, start) + first + blanked(text.slice(start + 1, end)) + text.slice(end);
  };
  for (const node of program.body) {
    if (!("source" in node && node.source && "specifiers" in node)) continue;
    const unused =
      node.type === "ImportDeclaration" ? node.specifiers.filter(({ local }) => !used.has(local.name)) : [];
    const isForEffect = /^import\s*["']/.test(source.slice(node.start, node.end));
    if (unused.length === node.specifiers.length && !isForEffect) blank(node.start, node.end, ";");
    else
      for (const { type, start, end } of unused) {
        const comma = /^(?:\s|\/\*.*?\*\/|\/\/[^\n]*)*,/s.exec(source.slice(end, node.end));
        if (type !== "ImportNamespaceSpecifier") blank(start, end + (comma?.[0].length ?? 0));
      }
  }
  return text;
}
