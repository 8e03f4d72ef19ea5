// The one classification of values that every rule reads: what an expression holds, and who wrote it.
import type { AnyNode, CallExpression, MemberExpression } from "acorn";
import type { Variable } from "eslint-scope";
import { CLAUDE_METHODS, type Gives, METHODS } from "../../model/dsl.js";
import {
  type FunctionNode,
  fieldsIn,
  isFunction,
  keyOf,
  type Maybe,
  NOT_LITERAL,
  receiverOf,
  stringOf,
  withoutDefault,
} from "../script/nodes.js";
import { Promised } from "./schemas.js";
import { asNode, memo, type Tree } from "./tree.js";

const GUARDED = ["opaque", "ref", "list", "child", "command", "structured"] as const;
type Category = Gives | "literal" | "control" | "dsl" | "method" | "function" | "unknown" | "structured";

export interface Value {
  kind: Category;
  /** It is certainly a promise, and this is what it will give. */
  pending?: boolean;
  /** For an array that the script builds, what it holds. */
  element?: Value;
  shape?: Promised;
  method?: string;
  body?: FunctionNode;
  /** For an object that another file hands over. */
  fields?: Map<string, Value>;
}

export interface Links {
  /** The function of another file that a node names. */
  imported(node: AnyNode): FunctionNode | undefined;
  /** The arguments of each function's first call from another file. */
  handed: Map<FunctionNode, Value[]>;
}

const UNKNOWN: Value = { kind: "unknown" };
const LITERAL: Value = { kind: "literal" };
const CONTROL: Value = { kind: "control" };
const OPAQUE: Value = { kind: "opaque" };
const BY_NAME = new Map<string, Value>([
  ["dsl", { kind: "dsl" }],
  ["sh", { kind: "method", method: "sh" }],
]);

/** Whether the value came from outside the script, so that the standard grammar limits its use. */
export const isGuarded = ({ kind }: Value) => (GUARDED as readonly Category[]).includes(kind);

const isAsync = (body: FunctionNode | undefined) => body?.async && !body.generator;

/** The class of something made from `parts`. */
function mix(parts: Value[]): Value {
  if (parts.some(isGuarded)) return OPAQUE;
  if (parts.some(({ kind }) => kind === "control")) return CONTROL;
  return parts.every(({ kind }) => kind === "literal") ? LITERAL : UNKNOWN;
}

/** The class of something that is one of `options`. */
function either(options: Value[]): Value {
  const [first = LITERAL] = options;
  if (options.length <= 1) return first;
  const alike =
    first.kind !== "method" && options.every(({ kind, shape }) => kind === first.kind && shape === first.shape);
  return {
    ...(alike ? { kind: first.kind, shape: first.shape } : mix(options)),
    pending: options.every((each) => each.pending),
  };
}

function elementOf({ kind, element, shape }: Value): Value {
  // An array can be changed, so nothing is certain of what is taken out of it.
  if (element) return { kind: element.kind === "dsl" ? "unknown" : element.kind, shape: element.shape };
  if (shape) return { kind, shape: shape.item };
  return kind === "list" ? OPAQUE : kind === "literal" ? LITERAL : UNKNOWN;
}

function field(owner: Value, name: string | undefined): Value {
  if (owner.kind === "dsl") return name === undefined ? UNKNOWN : { kind: "method", method: name };
  if (owner.kind === "literal") return LITERAL;
  if (owner.fields) return owner.fields.get(name ?? "") ?? UNKNOWN;
  if (name === "length" && (owner.kind === "list" || owner.shape?.type === "array")) return CONTROL;
  if (name === "status" && owner.kind === "child") return CONTROL;
  if (name === "result" && owner.kind === "child") return OPAQUE;
  if (name === "exitCode" && owner.kind === "command") return CONTROL;
  if ((name === "stdout" || name === "stderr") && owner.kind === "command") return OPAQUE;
  const shape = name === undefined ? undefined : owner.shape?.field(name);
  return shape ? { kind: "structured", shape } : UNKNOWN;
}

export class Values {
  private readonly returns = new Map<Maybe, Maybe[]>();

  constructor(
    private readonly tree: Tree,
    private readonly links: Links,
  ) {
    for (const node of tree.all("ReturnStatement")) {
      const owner = tree.functionOf(node);
      if (!this.returns.get(owner)?.push(node.argument)) this.returns.set(owner, [node.argument]);
    }
    // In source order, a long chain of aliases needs no deep recursion.
    for (const { id } of tree.all("VariableDeclarator")) this.bound(id);
  }

  readonly of: (node: Maybe) => Value = memo((node: Maybe) => (node ? this.classify(node) : LITERAL), UNKNOWN);

  /** The DSL method that a node calls, if it is such a call. */
  methodOf(node: Maybe): string | undefined {
    if (node?.type === "TaggedTemplateExpression") return this.of(node.tag).method;
    return node?.type === "CallExpression" ? this.of(node.callee).method : undefined;
  }

  callsOf(...methods: string[]): CallExpression[] {
    return this.tree.all("CallExpression").filter((call) => methods.includes(this.methodOf(call) ?? ""));
  }

  readonly held: (variable: Variable) => Value = memo((variable: Variable) => {
    const [definition, ...others] = variable.defs;
    if (!definition || others.length > 0) return UNKNOWN;
    const declared = asNode(definition.node);
    const first = definition.type === "FunctionName" ? this.of(declared) : this.bound(asNode(definition.name));
    const writes = this.tree.writesTo(variable);
    // However it got there, a helper's parameter is taken at its name.
    const byName = this.tree.isHelper && definition.type === "Parameter" && first.kind === "unknown";
    if (writes.length === 0) return (byName && BY_NAME.get(variable.name)) || first;
    if (this.tree.parent(this.tree.parent(declared)).type === "ForStatement") return mix([first, CONTROL]);
    const later = writes.map(({ writeExpr }) => this.of(asNode(writeExpr)));
    return later.every(({ kind }) => kind === "list") ? { kind: "list" } : mix([first, ...later]);
  }, UNKNOWN);

  /** The value that a name or pattern receives where it is declared. */
  readonly bound: (target: AnyNode) => Value = memo((target: AnyNode) => {
    const parent = this.tree.parent(target);
    switch (parent.type) {
      case "VariableDeclarator": {
        const loop = this.tree.parent(this.tree.parent(parent));
        if (parent.init) return this.of(parent.init);
        if (loop.type === "ForOfStatement") return elementOf(this.of(loop.right));
        return loop.type === "ForInStatement" ? mix([this.of(loop.right)]) : LITERAL;
      }
      case "AssignmentPattern": {
        const given = this.bound(parent);
        return given.kind === "literal" ? mix([this.of(parent.right)]) : given;
      }
      case "Property":
        return field(this.bound(this.tree.parent(parent)), keyOf(parent));
      case "ArrayPattern":
        return elementOf(this.bound(parent));
      case "RestElement":
        return isFunction(this.tree.parent(parent)) ? UNKNOWN : mix([this.bound(this.tree.parent(parent))]);
      default:
        return isFunction(parent)
          ? this.parameter(parent, (parent.params as AnyNode[]).slice(0, 3).indexOf(target))
          : UNKNOWN;
    }
  }, UNKNOWN);

  private parameter(body: FunctionNode, position: number): Value {
    const handed = this.links.handed.get(body);
    if (handed && body !== this.tree.entry) return handed[position] ?? UNKNOWN;
    const call = this.tree.parent(body);
    const list = receiverOf(call, "map");
    if (list) return [elementOf(this.of(list)), CONTROL, this.of(list)][position] ?? UNKNOWN;
    const method = this.methodOf(call);
    if (method === "pipeline") return [OPAQUE, CONTROL][position] ?? UNKNOWN;
    const getsDsl = body === this.tree.entry || (method === "workflow" && this.tree.dialect === "module");
    const schema = body === this.tree.entry && this.tree.meta.inputSchema;
    const input: Value = schema ? { kind: "structured", shape: this.shapeOf(schema) } : OPAQUE;
    return (getsDsl && [{ kind: "dsl" } as Value, input][position]) || UNKNOWN;
  }

  readonly resultOf = memo((body: FunctionNode | undefined): Value => {
    if (!body || body.generator) return UNKNOWN;
    const returned = body.body.type === "BlockStatement" ? (this.returns.get(body) ?? []) : [body.body];
    const result = either(returned.map(this.of));
    // A body that can run off its end may give `undefined`.
    const always = body.body.type !== "BlockStatement" || body.body.body.at(-1)?.type === "ReturnStatement";
    return { ...result, pending: body.async || (always && result.pending) };
  }, UNKNOWN);

  private readonly shapeOf = memo((schema: unknown) => new Promised(schema), undefined);

  private call(node: CallExpression): Value {
    const list = receiverOf(node, "map");
    // An object of the script's own may have a `map` that is nothing like an array's.
    if (list && !/^(Object|New)Expression$/.test(this.tree.definition(list)?.type ?? "")) {
      const element = this.resultOf(this.of(node.arguments[0]).body);
      const { kind } = this.of(list);
      if (kind === "structured") return { kind, shape: new Promised({ type: "array" }), element };
      return { kind: kind === "literal" && element.kind === "literal" ? "literal" : "list", element };
    }
    const joined = receiverOf(node, "join");
    if (joined) return mix([this.of(joined)]);
    const { method: name = "", body } = this.of(node.callee);
    const method = METHODS.get(name);
    if (!method)
      return { kind: "unknown", pending: this.resultOf(body).pending || isAsync(this.links.imported(node.callee)) };
    if (name === "sh") return { kind: "method", method: name };
    const options = fieldsIn(name === "agent" || name === "ask" ? node.arguments[1] : undefined);
    if (options.has("schema")) {
      const schema = this.tree.data(options.get("schema")?.value);
      return {
        pending: true,
        ...(schema === NOT_LITERAL ? UNKNOWN : { kind: "structured", shape: this.shapeOf(schema) }),
      };
    }
    return { kind: options.has("choice") ? "control" : method.gives, pending: method.promise };
  }

  private member(node: MemberExpression): Value {
    const owner = this.of(node.object);
    return node.computed && owner.kind === "list" ? OPAQUE : field(owner, keyOf(node));
  }

  private classify(node: AnyNode): Value {
    if (isFunction(node)) return { kind: "function", body: node };
    switch (node.type) {
      case "Literal":
        return LITERAL;
      case "Identifier": {
        const variable = this.tree.variableOf(node);
        if (variable) return this.held(variable);
        const global = this.tree.dialect === "claude" && CLAUDE_METHODS.includes(node.name);
        return global ? { kind: "method", method: node.name } : node.name === "undefined" ? LITERAL : UNKNOWN;
      }
      case "AwaitExpression":
        return { ...this.of(node.argument), pending: false };
      case "ChainExpression":
        return this.of(node.expression);
      case "CallExpression":
        return this.call(node);
      case "TaggedTemplateExpression":
        return this.methodOf(node) === "sh" ? { kind: "command", pending: true } : UNKNOWN;
      case "MemberExpression":
        return this.member(node);
      case "ArrayExpression": {
        const parts = node.elements.map(this.of);
        return { ...mix(parts), element: either(parts) };
      }
      case "ObjectExpression":
        return mix(node.properties.map((each) => this.of(each.type === "Property" ? each.value : each)));
      case "SpreadElement":
      case "UnaryExpression":
        return mix([this.of(node.argument)]);
      case "TemplateLiteral":
        return mix(node.expressions.map(this.of));
      case "BinaryExpression": {
        const mixed = mix([this.of(node.left), this.of(node.right)]);
        return node.operator !== "+" && isGuarded(mixed) ? CONTROL : mixed;
      }
      case "LogicalExpression":
        return either([this.of(node.left), this.of(node.right)]);
      case "ConditionalExpression":
        return isDefaultInput(this.tree, node) ? OPAQUE : either([this.of(node.consequent), this.of(node.alternate)]);
      default:
        return UNKNOWN;
    }
  }
}

/** The one way for a standard script to look at its input: `const x = typeof input === "string" && input.trim() ? input.trim() : "a default"`. */
function isDefaultInput(tree: Tree, node: AnyNode): boolean {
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
