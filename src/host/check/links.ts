// What crosses between a script's files: what one imports, and the parts of the DSL that it hands to imported functions.
import type { AnyNode } from "acorn";
import { fieldsIn, isFunction, keyOf, type Maybe, nameOf } from "../script/nodes.js";
import { exported } from "../script/parse.js";
import { asNode, memo, type Tree } from "./tree.js";
import type { Links, Value, Values } from "./values.js";

/** A node, and the file that it is in. */
export interface Placed {
  tree: Tree;
  node: Maybe;
}

/** What a file exports under `name`, in the file that declares it. */
export function exportOf(tree: Tree | undefined, name: string, seen = new Set<Tree>()): Placed | undefined {
  if (!tree || seen.has(tree)) return undefined;
  seen.add(tree);
  const node = exported(tree.program, name);
  if (!node) {
    const stars = tree.all("ExportAllDeclaration").filter((each) => !each.exported);
    return stars.map(({ source }) => exportOf(tree.linked.get(source.value), name, seen)).find(Boolean);
  }
  const specifier = tree.parent(node);
  const statement = tree.parent(specifier);
  return specifier.type === "ExportSpecifier" && statement.type === "ExportNamedDeclaration" && statement.source
    ? exportOf(tree.linked.get(statement.source.value), nameOf(specifier.local), seen)
    : { tree, node };
}

/** What `name` or `namespace.name` stands for, if it is imported from another file. */
export function importOf(tree: Tree, node: AnyNode): Placed | undefined {
  const member = node.type === "MemberExpression" ? node : undefined;
  const [definition] = tree.variableOf(member?.object ?? node)?.defs ?? [];
  if (definition?.type !== "ImportBinding") return undefined;
  const from = tree.linked.get(definition.parent.source.value);
  const specifier = asNode(definition.node);
  if (specifier.type === "ImportNamespaceSpecifier") return member && exportOf(from, keyOf(member) ?? "");
  if (member) return undefined;
  return exportOf(from, specifier.type === "ImportSpecifier" ? nameOf(specifier.imported) : "default");
}

export function importedFunctions(tree: Tree): Links["imported"] {
  return memo((name: AnyNode) => {
    const found = importOf(tree, name);
    const node = found?.tree.definition(found.node);
    return isFunction(node) ? node : undefined;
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
