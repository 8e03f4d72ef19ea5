// What crosses between a script's files: the functions that one imports, and the parts of the DSL that it hands them.
import type { AnyNode } from "acorn";
import { type FunctionNode, fieldsIn, isFunction, keyOf, type Maybe } from "../script/nodes.js";
import { exported } from "../script/parse.js";
import { asNode, memo, type Tree } from "./tree.js";
import type { Links, Value, Values } from "./values.js";

/** Makes a function that gives the function of another file that `name` or `namespace.name` stands for. */
export function importedFunctions(tree: Tree, treeOf: (specifier: string) => Tree | undefined): Links["imported"] {
  function exportOf(from: Tree | undefined, name: string): FunctionNode | undefined {
    const node = from?.definition(exported(from.program, name));
    return isFunction(node) ? node : undefined;
  }
  return memo((node: AnyNode) => {
    const member = node.type === "MemberExpression" ? node : undefined;
    const [definition] = tree.variableOf(member?.object ?? node)?.defs ?? [];
    if (definition?.type !== "ImportBinding") return undefined;
    const from = treeOf(String(definition.parent.source.value));
    const specifier = asNode(definition.node);
    if (specifier.type === "ImportNamespaceSpecifier") return member && exportOf(from, keyOf(member) ?? "");
    if (member) return undefined;
    const name = specifier.type === "ImportSpecifier" ? specifier.imported : undefined;
    return exportOf(from, name ? String(name.type === "Identifier" ? name.name : name.value) : "default");
  }, undefined);
}

export function noteHanded(tree: Tree, values: Values, { imported, handed }: Links): void {
  // Nothing else is passed on, since a value may refer to this file's nodes.
  function ofDsl(node: Maybe): Value {
    const { kind, method } = values.of(node);
    return kind === "dsl" || kind === "method" ? { kind, method } : { kind: "unknown" };
  }
  for (const call of tree.all("CallExpression")) {
    const callee = imported(call.callee);
    if (!callee || handed.has(callee)) continue;
    const given = call.arguments.map((node) => {
      const fields = new Map([...fieldsIn(node)].map(([name, { value }]) => [name, ofDsl(value)]));
      return { ...ofDsl(node), fields };
    });
    handed.set(callee, given);
  }
}
