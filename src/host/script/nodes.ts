// Small questions about single nodes.
import type { AnyNode, Identifier, Literal, MemberExpression, ObjectExpression, Pattern, Property } from "acorn";
import { recursive } from "acorn-walk";

export type Maybe = AnyNode | null | undefined;
export type NodeOf<T extends AnyNode["type"]> = Extract<AnyNode, { type: T }>;
export type FunctionNode = NodeOf<"FunctionDeclaration" | "FunctionExpression" | "ArrowFunctionExpression">;

export function isFunction(node: Maybe): node is FunctionNode {
  return node?.type.includes("Function") ?? false;
}

export const NOT_LITERAL = Symbol("not a literal");

type Lookup = (name: Identifier) => unknown;

/** Each key of an object literal, with its data or `NOT_LITERAL`. */
function entriesOf(node: ObjectExpression, lookup?: Lookup): [string, unknown][] {
  return node.properties.map((property) => {
    if (property.type !== "Property" || property.computed) return ["", NOT_LITERAL];
    return [keyOf(property) ?? "", literal(property.value, lookup)];
  });
}

/** The data that a node spells out. A name is data only if `lookup` says so. */
export function literal(node: Maybe, lookup?: Lookup): unknown {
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
      const entries = entriesOf(node, lookup);
      return entries.some(([, value]) => value === NOT_LITERAL) ? NOT_LITERAL : Object.fromEntries(entries);
    }
    default:
      return NOT_LITERAL;
  }
}

export function stringOf(node: Maybe): string | undefined {
  const value = node?.type === "Literal" || node?.type === "TemplateLiteral" ? literal(node) : undefined;
  return typeof value === "string" ? value : undefined;
}

/** The name that a property defines or a member reads, unless it is only known at run time. */
export function keyOf(node: Pick<Property, "type" | "key" | "computed"> | MemberExpression): string | undefined {
  const key = node.type === "Property" ? node.key : node.property;
  if (node.computed) return stringOf(key);
  return key.type === "Identifier" ? key.name : String(literal(key));
}

/** A name in an import or export, which may be quoted. */
export const nameOf = (node: Identifier | Literal) => (node.type === "Identifier" ? node.name : String(node.value));

export const unwrapped = (node: Maybe): Maybe =>
  node?.type === "ParenthesizedExpression" ? unwrapped(node.expression) : node;

export function isNamed(node: Maybe, name: string): boolean {
  return node?.type === "Identifier" && node.name === name;
}

/** `list` in `list.name(…)`. */
export function receiverOf(node: Maybe, name: string): AnyNode | undefined {
  const callee = node?.type === "CallExpression" ? node.callee : undefined;
  return callee?.type === "MemberExpression" && !callee.computed && keyOf(callee) === name ? callee.object : undefined;
}

/** The names that a pattern binds. */
export function namesIn(pattern: Pattern): string[] {
  if (pattern.type === "Identifier") return [pattern.name];
  const names: string[] = [];
  const visitors = { Expression() {}, VariablePattern: ({ name }: Identifier) => names.push(name) };
  recursive(pattern, undefined, visitors);
  return names;
}

/** A parameter or a property's target, without its default. */
export function withoutDefault(node: Maybe): Maybe {
  return node?.type === "AssignmentPattern" ? node.left : node;
}

/** The properties written in an object literal, by name; none for any other node. */
export function fieldsIn(node: Maybe): Map<string, Property> {
  const fields = new Map<string, Property>();
  for (const property of node?.type === "ObjectExpression" ? node.properties : []) {
    if (property.type !== "Property") continue;
    const key = keyOf(property);
    if (key !== undefined) fields.set(key, property);
  }
  return fields;
}
