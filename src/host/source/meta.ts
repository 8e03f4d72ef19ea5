// Reads `export const meta` from the syntax tree. The script is never run to learn about it.
import type { AnyNode, Identifier, ObjectExpression, Program } from "acorn";
import { fieldsOf, nonBlank } from "../../protocol/outcome.js";
import type { Meta } from "../../protocol/result.js";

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
  const init = program.body
    .flatMap((node) =>
      node.type === "ExportNamedDeclaration" && node.declaration?.type === "VariableDeclaration"
        ? node.declaration.declarations
        : [],
    )
    .find(({ id }) => id.type === "Identifier" && id.name === "meta")?.init;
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
