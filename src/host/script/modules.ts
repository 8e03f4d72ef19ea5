// A script's files: its entry and all that it imports, found and parsed without running any of them.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { dirname, extname, resolve } from "node:path";
import type { Program } from "acorn";
import { attempted, messageOf } from "../../common/errors.js";
import { decodeText, displayPath, isInside, parseTypedJson, statOf } from "../../common/files.js";
import { count, oneLine } from "../../common/text.js";
import type { Dialect } from "../../model/workflow.js";
import { missingExport } from "./exports.js";
import { readMeta } from "./meta.js";
import { type Import, importsOf, isFile, parseScript, syntaxError, syntaxProblem } from "./parse.js";
import { placeOf } from "./position.js";
import { isTypeScript, stripTypes, withoutTypeImports } from "./strip.js";

const EXTENSIONS = [".mjs", ".js", ".ts", ".json"];

/** Where a script's file is. */
export interface Location {
  path: string;
  /** The folder that its imports may not leave. */
  root: string;
  projectRoot: string;
}

export interface Entry {
  bytes: Uint8Array;
  /** Its name in messages, whose ending tells its language. */
  shown: string;
  /** Inline source has none, and so imports no file. */
  location?: Location;
  /** For all the files together. */
  maxBytes: number;
}

export interface Module {
  /** The real path; empty for inline source. */
  path: string;
  shown: string;
  bytes: Uint8Array;
  /** JavaScript. That of a TypeScript file has the file's own lines and columns. */
  source: string;
  /** Has `ParenthesizedExpression` nodes. */
  program: Program;
  dialect: Dialect;
  /** The offsets at which a statement ends without a semicolon. */
  semicolons: Set<number>;
  imports: Import[];
  /** For each import of a file, as written, that file's index in the set. */
  links: Map<string, number>;
}

/** It is in a folder of workflows, and so is no file of the project's own. */
export const isShelved = ({ shown }: Pick<Module, "shown">) => /(^|\/)\.(locus-pi|claude)\/workflows\//.test(shown);

/** Why a set cannot be read. */
export class ModuleProblem extends Error {
  readonly place: { line: number; column: number } | undefined;

  constructor(
    readonly problem: string,
    readonly file: Pick<Module, "shown" | "source">,
    readonly offset?: number,
    readonly tooLarge = false,
  ) {
    const place = offset === undefined ? undefined : placeOf(file.source, offset);
    super(`${file.shown}${place ? `:${place.line}:${place.column}` : ""}: ${problem}.`);
    this.place = place;
  }
}

/** Turns what a parser throws into a problem of that file. */
export function within<T>(file: Pick<Module, "shown" | "source">, read: () => T): T {
  try {
    return read();
  } catch (error) {
    const { problem, offset } = syntaxProblem(error);
    throw new ModuleProblem(problem, file, offset);
  }
}

function textOf(bytes: Uint8Array, shown: string, isJson: boolean): string {
  try {
    const text = decodeText(bytes);
    if (!isJson) return text;
    parseTypedJson(text);
    // In an object literal, "__proto__" would not be a key.
    return `export default JSON.parse(${JSON.stringify(text)});`;
  } catch (error) {
    // The engine quotes the text, which no gate has seen yet.
    const problem = messageOf(error).replace(/ \(Unexpected token .*\)/s, (quote) =>
      isShelved({ shown }) ? quote : "",
    );
    throw new ModuleProblem(problem, { shown, source: "" });
  }
}

const WIDE_SPACE = /[^\S\0-\x7f\u2028\u2029]/g;

/** Pasted code often has no-break spaces, which QuickJS fails to look past. `tokens` has each token's start and end. */
function withPlainSpaces(source: string, tokens: Map<number, number>): string {
  let plain = "";
  for (const [start, end] of tokens)
    plain += source.slice(plain.length, start).replace(WIDE_SPACE, " ") + source.slice(start, end);
  return plain + source.slice(plain.length);
}

function parseModule(path: string, shown: string, bytes: Uint8Array, isEntry: boolean): Module {
  const text = textOf(bytes, shown, !isEntry && shown.endsWith(".json"));
  const parse = (source: string) => {
    const semicolons = new Set<number>();
    const tokens = new Map<number, number>();
    const parsed = parseScript(source, isEntry ? shown : undefined, {
      preserveParens: true,
      onInsertedSemicolon: (offset) => semicolons.add(offset),
      onToken: source.search(WIDE_SPACE) < 0 ? undefined : ({ start, end }) => tokens.set(start, end),
    });
    return { source: withPlainSpaces(source, tokens), semicolons, ...parsed };
  };
  return within({ shown, source: text }, () => {
    let parsed = parse(isTypeScript(shown) ? stripTypes(text) : text);
    const lean = isTypeScript(shown) ? withoutTypeImports(parsed.source, parsed.program) : parsed.source;
    if (lean !== parsed.source) parsed = parse(lean);
    return { path, shown, bytes, ...parsed, imports: importsOf(parsed.program), links: new Map() };
  });
}

/** As in TypeScript, an import of `x.js` may mean `x.ts`. */
export const spellingsOf = (path: string) => [path, path.replace(/\.js$/, ".ts")];

/** The real path of the file that an import names. */
function resolveImport({ name, node }: Import, from: string, location: Location | undefined): string {
  const refuse = (problem: string) => syntaxError(`"${oneLine(name, 200)}" ${problem}`, node.start);
  if (!location) throw refuse("is a file, but inline source has no folder. Save the script beside it, and run that");
  const root = realpathSync.native(location.root);
  const outside = `outside ${root === location.projectRoot ? "the project" : location.root}. Copy the file in`;
  const path = resolve(dirname(from), name);
  if (!isInside(root, path)) throw refuse(`is ${outside}`);
  const isThere = (each: string) => statOf(each, true)?.isFile();
  const found = spellingsOf(path).find(isThere);
  if (!found) {
    const meant = ["", "/index"]
      .flatMap((stem) => EXTENSIONS.map((each) => stem + each))
      .find((end) => isThere(path + end));
    const fix = meant
      ? `Write "${oneLine(name + meant, 200)}"`
      : "A path starts at the folder of the file that imports it";
    throw refuse(`is not a file. ${fix}`);
  }
  const real = realpathSync.native(found);
  if (!isInside(root, real)) throw refuse(`links ${outside}`);
  if (!EXTENSIONS.includes(extname(real)))
    throw refuse(`does not end in ${EXTENSIONS.join(", ")}. Rename it, or read text with promptFile()`);
  return real;
}

function assertExported(modules: Module[]): void {
  const missing = missingExport(modules);
  if (!missing) return;
  const { module, node, from, name } = missing;
  const fix = from.endsWith(".json")
    ? "A JSON file has only a default export"
    : `Add it there with export${isTypeScript(module.shown) ? ", or mark a type with type" : ""}`;
  throw new ModuleProblem(`"${oneLine(from, 200)}" does not export "${oneLine(name, 80)}". ${fix}`, module, node.start);
}

/**
 * The entry, then the files that it imports. Throws a `ModuleProblem`. An "entry-only" script finds its own files through
 * Node, and one in Claude Code's dialect may have none, so each of those is a set of one.
 */
export function readModules({ bytes, shown, location, maxBytes }: Entry): [Module, ...Module[]] {
  const entry = parseModule(location ? realpathSync.native(location.path) : "", shown, bytes, true);
  const modules: [Module, ...Module[]] = [entry];
  if (entry.imports.length === 0 || entry.dialect === "claude") return modules;
  if (readMeta(entry.program).identityCoverage === "entry-only") return modules;
  const indexes = new Map([[entry.path, 0]]);
  let size = bytes.length;
  // The list grows while it is walked.
  for (const module of modules) {
    for (const use of module.imports.filter(({ name }) => isFile(name))) {
      const path = within(module, () => resolveImport(use, module.path, location));
      if (!indexes.has(path)) {
        const refuse = (problem: string, tooLarge?: true) =>
          new ModuleProblem(`"${oneLine(use.name, 200)}" ${problem}`, module, use.node.start, tooLarge);
        size += statSync(path).size;
        if (size > maxBytes) {
          const over = `brings the script's files to ${count(size, "byte")}, over the limit of ${count(maxBytes, "byte")}`;
          throw refuse(`${over}. Pass data as items or input, or raise limits.scriptBytes`, true);
        }
        const content = attempted(() => readFileSync(path));
        if (!content) throw refuse("cannot be read. Check its permissions");
        indexes.set(path, modules.length);
        modules.push(parseModule(path, displayPath(location?.projectRoot ?? "", path), content, false));
      }
      module.links.set(use.name, indexes.get(path) ?? 0);
    }
  }
  assertExported(modules);
  return modules;
}
