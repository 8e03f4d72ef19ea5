// The one way in which a standard script may look at its input.
import type { AnyNode } from "acorn";
import { type Maybe, receiverOf, stringOf, withoutDefault } from "../nodes.js";
import { asNode, type Tree } from "./tree.js";

/** Exactly `const x = typeof input === "string" && input.trim() ? input.trim() : "a default"`. */
export function isDefaultInput(tree: Tree, node: AnyNode): boolean {
  if (node.type !== "ConditionalExpression" || tree.parent(node).type !== "VariableDeclarator") return false;
  const { test, consequent, alternate } = node;
  if (test.type !== "LogicalExpression" || test.operator !== "&&" || !stringOf(alternate)) return false;
  const { left, right } = test;
  if (left.type !== "BinaryExpression" || left.operator !== "===" || stringOf(left.right) !== "string") return false;
  const parameter = withoutDefault(tree.entry?.params[1]);
  const isInput = (name: Maybe) => parameter && asNode(tree.variableOf(name)?.identifiers[0]) === parameter;
  const trims = (call: AnyNode) =>
    call.type === "CallExpression" && call.arguments.length === 0 && isInput(receiverOf(call, "trim"));
  const typed = left.left.type === "UnaryExpression" && left.left.operator === "typeof" && left.left.argument;
  return Boolean(typed && isInput(typed) && trims(right) && trims(consequent));
}

export const withinDefaultInput = (tree: Tree) => tree.nearest((node) => isDefaultInput(tree, node));
