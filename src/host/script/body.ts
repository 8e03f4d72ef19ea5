// Slips that make a script in Claude Code's dialect complete with no result. A run and the checker tell of the same.
import type { AnyNode, Identifier, Program } from "acorn";
import { full, recursive } from "acorn-walk";
import { type FunctionNode, isFunction, isNamed } from "./nodes.js";

interface Slip {
  node: AnyNode;
  message: string;
}

/** The functions that a top-level statement gives names to. */
function functionsOf(statement: AnyNode): [Identifier, FunctionNode][] {
  const node = statement.type === "ExportNamedDeclaration" ? statement.declaration : statement;
  if (node?.type === "FunctionDeclaration" && node.id) return [[node.id, node]];
  const declared = node?.type === "VariableDeclaration" ? node.declarations : [];
  return declared.flatMap(({ id, init }) => (id.type === "Identifier" && isFunction(init) ? [[id, init]] : []));
}

function onlyDeclares(program: Program): boolean {
  let awaits = false;
  recursive(program, undefined, {
    Function() {},
    AwaitExpression() {
      awaits = true;
    },
  });
  return !awaits && program.body.every(({ type }) => /Declaration$|^EmptyStatement$/.test(type));
}

/** A function that is exported as if it were the entry, from a script that does nothing else. */
export function uncalledEntry(program: Program): Slip | undefined {
  const exports = program.body.filter(({ type }) => type === "ExportNamedDeclaration").flatMap(functionsOf);
  if (exports.length === 0 || !onlyDeclares(program)) return undefined;
  const unused = new Map(exports.map(([id]) => [id.name, id]));
  full(program, (each: AnyNode) => {
    if (each.type === "Identifier" && unused.get(each.name) !== each) unused.delete(each.name);
  });
  const [node] = unused.values();
  const fix = `Make it the default export, or end the script with: return ${node?.name}()`;
  return node && { node, message: `Nothing calls ${node.name}(). ${fix}` };
}

/** The script ends by calling a function of its own, and does not return what that does. */
export function droppedResult({ body }: Program): Slip | undefined {
  const node = body.findLast(({ type }) => type !== "FunctionDeclaration" && type !== "EmptyStatement");
  if (node?.type !== "ExpressionStatement") return undefined;
  const call = node.expression.type === "AwaitExpression" ? node.expression.argument : node.expression;
  if (call.type !== "CallExpression") return undefined;
  const [id, called] = body.flatMap(functionsOf).find(([{ name }]) => isNamed(call.callee, name)) ?? [];
  const last = called?.body.type === "BlockStatement" ? called.body.body.at(-1) : undefined;
  if (!id || last?.type !== "ReturnStatement" || !last.argument) return undefined;
  return { node, message: `What ${id.name}() returns is not the run's result. Put return before the call.` };
}
