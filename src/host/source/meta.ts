// Reads `export const meta` from the syntax tree. The script is never run to learn about it.
import { closeSync, openSync, readSync } from "node:fs";
import { type AnyNode, type Identifier, type ObjectExpression, Parser, type Program } from "acorn";
import { fieldsOf, nonBlank } from "../../protocol/outcome.js";
import type { Meta } from "../../protocol/result.js";

const PEEK_BYTES = 65_536;

export const NOT_LITERAL = Symbol("not a literal");

type Lookup = (name: Identifier) => unknown;

function properties(node: ObjectExpression, lookup?: Lookup): [string, unknown][] {
  return node.properties.map((property) => {
    if (property.type !== "Property" || property.computed) return ["", NOT_LITERAL];
    const { key, value } = property;
    return [key.type === "Identifier" ? key.name : String(literal(key)), literal(value, lookup)];
  });
}

/** The data that a node spells out. A name is data only if `lookup` says so. */
export function literal(node: AnyNode | null | undefined, lookup?: Lookup): unknown {
  switch (node?.type) {
    case "Identifier":
      return lookup ? lookup(node) : NOT_LITERAL;
    case "UnaryExpression": {
      const value = node.argument.type === "Literal" && node.argument.value;
      if (typeof value !== "number") return NOT_LITERAL;
      return node.operator === "-" ? -value : node.operator === "+" ? value : NOT_LITERAL;
    }
    case "Literal":
      return node.regex || node.bigint ? NOT_LITERAL : node.value;
    case "TemplateLiteral":
      return node.expressions.length === 0 ? node.quasis[0]?.value.cooked : NOT_LITERAL;
    case "ParenthesizedExpression":
      return literal(node.expression, lookup);
    case "ArrayExpression": {
      const values = node.elements.map((element) => literal(element, lookup));
      return values.includes(NOT_LITERAL) ? NOT_LITERAL : values;
    }
    case "ObjectExpression": {
      const entries = properties(node, lookup);
      return entries.some(([, value]) => value === NOT_LITERAL) ? NOT_LITERAL : Object.fromEntries(entries);
    }
    default:
      return NOT_LITERAL;
  }
}

export function readMeta(program: Program): Meta {
  return metaOf(
    program.body
      .flatMap((node) =>
        node.type === "ExportNamedDeclaration" && node.declaration?.type === "VariableDeclaration"
          ? node.declaration.declarations
          : [],
      )
      .find(({ id }) => id.type === "Identifier" && id.name === "meta")?.init,
  );
}

/** Stops at the closing brace: a minifier joins further declarations to `meta` with commas. */
function atomAt(source: string, offset: number): AnyNode {
  const Internals = Parser as unknown as new (...args: unknown[]) => { nextToken(): void; parseExprAtom(): AnyNode };
  const parser = new Internals({ ecmaVersion: 2025 }, source, offset);
  parser.nextToken();
  return parser.parseExprAtom();
}

/** For listings: finds `meta` near the start of a file without parsing the rest. */
export function peekMeta(path: string): Meta {
  const head = Buffer.alloc(PEEK_BYTES);
  const file = openSync(path, "r");
  try {
    const source = head.toString("utf8", 0, readSync(file, head));
    const found = /(?:^|;|\*\/)\s*export\s+const\s+meta\s*=\s*/m.exec(source);
    return metaOf(found && atomAt(source, found.index + found[0].length));
  } catch {
    return metaOf(undefined);
  } finally {
    closeSync(file);
  }
}

function metaOf(init: AnyNode | null | undefined): Meta {
  const fields = init?.type === "ObjectExpression" ? Object.fromEntries(properties(init)) : {};
  const phases = (Array.isArray(fields.phases) ? fields.phases : []).map(fieldsOf).map(({ title, detail }) => ({
    title: nonBlank(title) ?? "",
    detail: nonBlank(detail),
  }));
  return {
    name: nonBlank(fields.name),
    keys: Object.keys(fields),
    description: nonBlank(fields.description),
    profile: nonBlank(fields.profile),
    identityCoverage: nonBlank(fields.identityCoverage),
    phases: phases.every(({ title }) => title) ? phases : [],
  };
}
