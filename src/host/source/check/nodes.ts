// Small questions about single nodes.
import type { AnyNode, MemberExpression, Property } from "acorn";
import { literal } from "../meta.js";

export type Maybe = AnyNode | null | undefined;
export type NodeOf<T extends AnyNode["type"]> = Extract<AnyNode, { type: T }>;
export type FunctionNode = NodeOf<"FunctionDeclaration" | "FunctionExpression" | "ArrowFunctionExpression">;

export function isFunction(node: Maybe): node is FunctionNode {
  return node?.type.includes("Function") ?? false;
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

export function isNamed(node: Maybe, name: string): boolean {
  return node?.type === "Identifier" && node.name === name;
}

/** `list` in `list.name(…)`. */
export function receiverOf(node: Maybe, name: string): AnyNode | undefined {
  const callee = node?.type === "CallExpression" ? node.callee : undefined;
  return callee?.type === "MemberExpression" && !callee.computed && keyOf(callee) === name ? callee.object : undefined;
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

/** Answers each question once, which keeps the checker linear. A question that depends on itself gets `circular`. */
export function memo<K, V>(answer: (key: K) => V, circular: V): (key: K) => V {
  const known = new Map<K, V>();
  return (key) => {
    if (!known.has(key)) known.set(key, circular).set(key, answer(key));
    return known.get(key) as V;
  };
}
