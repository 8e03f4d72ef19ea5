// Reads `export const meta` from the syntax tree. The script is never run to learn about it.
import { statSync } from "node:fs";
import { type AnyNode, Parser, type Program } from "acorn";
import { full } from "acorn-walk";
import { attempted } from "../../common/errors.js";
import { readPart, readText } from "../../common/files.js";
import { fieldsOf, nonBlank, oneLine } from "../../common/text.js";
import { removedName } from "../../model/dsl.js";
import { namesRestriction } from "../../model/restrictions.js";
import { isTyped, type Meta } from "../../model/workflow.js";
import { fieldsIn, isNamed, keyOf, literal, type Maybe, NOT_LITERAL, stringOf, unwrapped } from "./nodes.js";
import { exported, parseScript } from "./parse.js";
import { withoutTypes } from "./strip.js";

const PEEK_BYTES = 65_536;
/** A listing parses on Pi's own thread. */
const PARSE_BYTES = 2 ** 20;

export const readMeta = (program: Program) => metaOf(exported(program, "meta"), program);

/** Stops at the closing brace: a minifier joins further declarations to `meta` with commas. */
function atomAt(source: string, offset: number): AnyNode {
  const Internals = Parser as unknown as new (...args: unknown[]) => { nextToken(): void; parseExprAtom(): AnyNode };
  const parser = new Internals({ ecmaVersion: 2025 }, source, offset);
  parser.nextToken();
  return parser.parseExprAtom();
}

/** For listings: finds `meta` near the start of a file without parsing the rest. */
export function peekMeta(path: string): Meta {
  const head = readPart(path, PEEK_BYTES);
  try {
    const source = withoutTypes(head.toString(), path);
    const found = source.matchAll(/(?:^|;|\*\/)\s*export\s+const\s+meta\s*=\s*/gm);
    const starts = [...found].map(({ index, 0: text }) => index + text.length);
    // An earlier one may be commented out. What only looks so, behind a glob, serves if there is no other.
    const start = starts.find((at) => source.lastIndexOf("/*", at - 1) <= source.lastIndexOf("*/", at)) ?? starts[0];
    const meta = metaOf(start === undefined ? undefined : atomAt(source, start));
    if (!isTyped(meta) || meta.inputSchema !== undefined || statSync(path).size > PARSE_BYTES) return meta;
    // Its schema may be a constant, anywhere in the file.
    return attempted(() => readMeta(parseScript(withoutTypes(readText(path), path), path, {}).program)) ?? meta;
  } catch {
    return metaOf(undefined);
  }
}

function restrictionIn(fields: Record<string, unknown>): string | undefined {
  const inside = (name: string) =>
    [fields[name]]
      .flat()
      .flatMap((each) => Object.keys(fieldsOf(each)))
      .filter(namesRestriction)
      .map((key) => `${name}.${key}`);
  return Object.keys(fields).find(namesRestriction) ?? ["phases", "defaults", "options"].flatMap(inside)[0];
}

/** The first key of `meta` for which a script is refused. */
export function refusedKey({ keys, restriction }: Meta): { key: string; message: string } | undefined {
  for (const key of keys) {
    const message = removedName("meta", [key]);
    if (message) return { key, message };
  }
  if (!restriction) return undefined;
  const message = `meta.${oneLine(restriction, 80)} would restrict no child. Give it to each agent(), or remove it.`;
  return { key: restriction.replace(/\..*/s, ""), message };
}

/** The data that a node spells out, or that the top-level `const` of its name does. */
function dataOf(node: Maybe, program: Program | undefined): unknown {
  const declared = (program?.body ?? [])
    .map((each) => (each.type === "ExportNamedDeclaration" ? each.declaration : each))
    .flatMap((each) => (each?.type === "VariableDeclaration" && each.kind === "const" ? each.declarations : []));
  const data = literal(node?.type === "Identifier" ? declared.find(({ id }) => isNamed(id, node.name))?.init : node);
  return data === NOT_LITERAL ? undefined : data;
}

/** One entry without a title voids the list. */
function titled(list: unknown): Meta["phases"] {
  const entries = (Array.isArray(list) ? list : []).map(fieldsOf).map(({ title, detail }) => ({
    title: nonBlank(title) ?? "",
    detail: nonBlank(detail),
  }));
  return entries.every(({ title }) => title) ? entries : [];
}

function metaOf(node: Maybe, program?: Program): Meta {
  // A JSDoc cast needs parentheses.
  const init = unwrapped(node);
  const fields = Object.fromEntries([...fieldsIn(init)].map(([key, { value }]) => [key, literal(value)]));
  const schema = unwrapped(fieldsIn(init).get("inputSchema")?.value);
  return {
    name: nonBlank(fields.name),
    keys: Object.keys(fields),
    restriction: restrictionIn(fields),
    description: nonBlank(fields.description),
    profile: nonBlank(fields.profile),
    identityCoverage: nonBlank(fields.identityCoverage),
    phases: titled(fields.phases),
    info: "info" in fields ? titled(fields.info) : undefined,
    inputSchema: schema ? dataOf(schema, program) : undefined,
  };
}

const nameIn = (node: Maybe) => stringOf(unwrapped(node))?.trim().toLowerCase();

/** Tells whether the script, outside `meta`, may ask for a model. One that is not a literal has no name. */
function askedFor(program: Program, meta: AnyNode): (name: string | undefined) => boolean {
  const literals = new Set<string | undefined>();
  const models = new Set<string | undefined>();
  let readsMeta = false;
  full(program, (node: AnyNode) => {
    if (node.start >= meta.start && node.end <= meta.end) return;
    literals.add(nameIn(node));
    if (node.type === "MemberExpression" && keyOf(node) === "model") models.add(undefined);
    if (node.type === "MemberExpression" && isNamed(node.object, "meta")) readsMeta ||= keyOf(node) === "phases";
    const model = fieldsIn(node).get("model");
    if (model) models.add(nameIn(model.value));
  });
  // A phase may say "opus" where the call says "anthropic/claude-opus-4".
  const words = new Set(
    [...models].flatMap((model) => [model, ...(model?.split(/[/:-]/) ?? []), model?.split("/").at(-1)]),
  );
  return (name) => {
    if (name === undefined) return models.size > 0 || readsMeta;
    return words.has(name) || (models.has(undefined) && (readsMeta || literals.has(name)));
  };
}

/** A `model` in `meta.phases` chooses nothing, so an author who names one only there does not get it. */
export function unusedPhaseModels(program: Program): { node: AnyNode; message: string }[] {
  const meta = unwrapped(exported(program, "meta"));
  const list = unwrapped(fieldsIn(meta).get("phases")?.value);
  const phases = list?.type === "ArrayExpression" ? list.elements : [];
  const named = phases.flatMap((phase) => fieldsIn(unwrapped(phase)).get("model")?.value ?? []);
  if (!meta || named.length === 0) return [];
  const isAskedFor = askedFor(program, meta);
  return named
    .filter((node) => nameIn(node) !== "" && !isAskedFor(nameIn(node)))
    .map((node) => {
      const name = stringOf(unwrapped(node));
      const model = name === undefined ? "A model" : `The model "${oneLine(name, 80)}"`;
      return {
        node,
        message: `${model} is named only in meta.phases, which chooses no model. Give it to each agent() as model.`,
      };
    });
}
