// Where the value of an expression ends up, looking through whatever only passes it on.
import type { AnyNode, CallExpression, Property } from "acorn";
import { METHODS } from "../../model/dsl.js";
import { keyOf, receiverOf } from "../script/nodes.js";
import { memo, type Tree } from "./tree.js";
import type { Values } from "./values.js";

/** Each use, as a message names it. */
export const USES = {
  discarded: "discarded",
  bound: "given a name",
  returned: "returned",
  text: "passed as a whole prompt or text",
  interpolated: "put in a prompt or text",
  forwarded: "passed to another workflow",
  attached: "attached to a handoff",
  group: "given to parallel() or pipeline()",
  iterated: "looped over",
  read: "looked into",
  index: "used as an index",
  compared: "compared",
  tested: "branched on",
  built: "built into a string here",
  spread: "spread",
  message: "put in an Error",
  other: "used here",
} as const;

export type Use = keyof typeof USES;

const CHILD_FIELDS = ["input", "item", "items", "key", "keys"];
/** Whatever these are given goes to the host whole. */
const FORWARDING = ["sh", "glob", "readFile", "ask"];
const COMPARISONS = ["===", "!==", "==", "!=", "<", "<=", ">", ">="];
const THROUGH_WRAPPERS: Use[] = ["discarded", "bound", "returned", "forwarded", "message"];

export function usesIn(tree: Tree, values: Values): (node: AnyNode) => Use {
  const callAround = tree.nearest((node) => node.type === "CallExpression");
  const wrapped = (use: Use): Use => (THROUGH_WRAPPERS.includes(use) ? use : "other");

  function inString(whole: AnyNode): Use {
    const use = useOf(whole);
    return use === "text" || use === "interpolated" ? "interpolated" : use === "message" ? use : "built";
  }

  function asArgument(call: CallExpression, node: AnyNode): Use {
    const method = values.methodOf(call) ?? "";
    const [first, second] = call.arguments;
    if (node === call.arguments[METHODS.get(method)?.text ?? -1]) return "text";
    if (FORWARDING.includes(method)) return /^(Object|Array)Expression$/.test(node.type) ? "forwarded" : "text";
    if (node === first && (method === "parallel" || method === "pipeline")) return "group";
    return node === second && method === "workflow" ? "forwarded" : "other";
  }

  function asField(property: Property): Use {
    const object = tree.parent(property);
    const key = keyOf(property) ?? "";
    const method = values.methodOf(tree.parent(object));
    if (method === "invokeWorkflow" && key === "inputValue") return "bound";
    if (method === "invokeWorkflow" || method === "workflow") return CHILD_FIELDS.includes(key) ? "forwarded" : "other";
    if (key === "detailArtifactRef" && values.methodOf(callAround(property)) === "awaitOperator") return "attached";
    return wrapped(useOf(object));
  }

  function asElement(array: AnyNode): Use {
    const holder = tree.parent(array);
    const isRefs = holder.type === "Property" && keyOf(holder) === "continuationArtifactRefs";
    if (isRefs && values.methodOf(callAround(array)) === "awaitOperator") return "attached";
    const use = useOf(array);
    const mapped = receiverOf(tree.parent(holder), "map") === array;
    return mapped || use === "group" || use === "iterated" ? "bound" : wrapped(use);
  }

  /** What `list.map(…).join()` returns from its callback goes wherever the joined text goes. */
  function asResult(body: AnyNode | undefined): Use {
    const map = body && tree.parent(body);
    if (!map || !receiverOf(map, "map")) return "returned";
    const join = tree.parent(tree.parent(map));
    return receiverOf(join, "join") === map && useOf(join) === "interpolated" ? "interpolated" : "returned";
  }

  const useOf: (node: AnyNode) => Use = memo((node: AnyNode): Use => {
    const parent = tree.parent(node);
    switch (parent.type) {
      case "ExpressionStatement":
        return "discarded";
      case "VariableDeclarator":
      case "AssignmentExpression":
      case "AssignmentPattern":
        return "bound";
      case "ReturnStatement":
      case "ArrowFunctionExpression":
        return asResult(tree.functionOf(node));
      case "AwaitExpression":
      case "ChainExpression":
        return useOf(parent);
      case "ConditionalExpression":
        return node === parent.test ? "tested" : useOf(parent);
      case "LogicalExpression":
        return node === parent.left ? "tested" : useOf(parent);
      case "TemplateLiteral":
        return values.methodOf(tree.parent(parent)) === "sh" ? "interpolated" : inString(parent);
      case "BinaryExpression":
        return parent.operator === "+"
          ? inString(parent)
          : COMPARISONS.includes(parent.operator)
            ? "compared"
            : "other";
      case "UnaryExpression":
        return parent.operator === "!" ? "tested" : "other";
      case "IfStatement":
      case "WhileStatement":
      case "DoWhileStatement":
      case "SwitchStatement":
      case "SwitchCase":
        return "tested";
      case "ForStatement":
        return node === parent.test ? "tested" : "discarded";
      case "ForOfStatement":
        return "iterated";
      case "ForInStatement":
        return "read";
      case "MemberExpression":
        return node === parent.object ? "read" : "index";
      case "SpreadElement":
        return "spread";
      case "NewExpression":
        return "message";
      case "CallExpression":
        return asArgument(parent, node);
      case "Property":
        return node === parent.value ? asField(parent as Property) : "index";
      case "ArrayExpression":
        return asElement(parent);
      default:
        return "other";
    }
  }, "other");
  return useOf;
}

export function sourcesIn(tree: Tree): AnyNode[] {
  const reads = [...tree.references].filter(([, reference]) => reference.isReadOnly()).map(([node]) => node);
  return [
    ...reads,
    ...tree.all("CallExpression", "TaggedTemplateExpression", "MemberExpression", "AwaitExpression"),
  ].filter((node) => tree.parent(node).type !== "AwaitExpression");
}
