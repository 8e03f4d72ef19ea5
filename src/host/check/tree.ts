// A parsed script with its scopes, indexed so that rules never have to search it.
import type { AnyNode, Identifier, Program } from "acorn";
import { analyze, type Reference, type Variable } from "eslint-scope";
import { fieldsOf } from "../../common/text.js";
import type { Dialect, Meta } from "../../model/workflow.js";
import { readMeta } from "../script/meta.js";
import {
  type FunctionNode,
  isFunction,
  keyOf,
  literal,
  type Maybe,
  NOT_LITERAL,
  type NodeOf,
} from "../script/nodes.js";
import { entryOf, exported, type Import, importsOf, parseScript } from "../script/parse.js";

/** Constants may be built from constants; spelling them all out may cost this many times the script's size. */
const EXPANSION = 16;
const ADDS = ["push", "unshift", "splice"];

/** eslint-scope types the same nodes by another name. */
export const asNode = (node: unknown) => node as AnyNode;

const isNode = (value: unknown): value is AnyNode => typeof (value as Maybe)?.type === "string";

export class Tree {
  readonly program: Program;
  readonly dialect: Dialect;
  /** It is a file that the script imports. */
  readonly isHelper: boolean;
  readonly imports: Import[];
  readonly meta: Meta;
  readonly metaNode: Maybe;
  readonly entryExport: Maybe;
  readonly entry: FunctionNode | undefined;
  readonly variables: Variable[];
  readonly references = new Map<AnyNode, Reference>();
  /** The file that each import leads to, by the path as it is written. */
  readonly linked = new Map<unknown, Tree | undefined>();
  private readonly parents = new Map<AnyNode, AnyNode>();
  private readonly byType = new Map<string, AnyNode[]>();
  private allowance: number;

  /** A helper is given no `path`. */
  constructor(source: string, path: string | undefined) {
    const { program, dialect } = parseScript(source, path, { ranges: true });
    this.program = program;
    this.dialect = dialect;
    this.isHelper = path === undefined;
    this.imports = importsOf(program);
    this.index(program);
    const { scopes } = analyze(program as never, { ecmaVersion: 2025, sourceType: "module", fallback: "iteration" });
    this.variables = scopes.flatMap(({ variables }) => variables).filter(({ defs }) => defs.length > 0);
    for (const { references } of scopes)
      for (const each of references) this.references.set(asNode(each.identifier), each);
    this.allowance = source.length * EXPANSION;
    this.meta = readMeta(program);
    this.metaNode = exported(program, "meta");
    this.entryExport = this.isHelper ? undefined : entryOf(program);
    const entry = this.definition(this.entryExport);
    this.entry = isFunction(entry) ? entry : undefined;
  }

  private index(node: AnyNode): void {
    if (!this.byType.get(node.type)?.push(node)) this.byType.set(node.type, [node]);
    for (const field of Object.values(node)) {
      if (typeof field !== "object") continue;
      for (const child of Array.isArray(field) ? field : [field]) {
        if (!isNode(child)) continue;
        this.parents.set(child, node);
        this.index(child);
      }
    }
  }

  all<T extends AnyNode["type"]>(...types: T[]): NodeOf<T>[] {
    return types.flatMap((type) => this.byType.get(type) ?? []) as NodeOf<T>[];
  }

  /** The program is its own parent. */
  parent(node: AnyNode): AnyNode {
    return this.parents.get(node) ?? this.program;
  }

  /** Makes a function that finds the nearest ancestor passing `test`, in constant time on average. */
  nearest<T extends AnyNode = AnyNode>(test: (ancestor: AnyNode) => boolean): (node: AnyNode) => T | undefined {
    const find: (node: AnyNode) => T | undefined = memo((node: AnyNode) => {
      const parent = this.parents.get(node);
      return parent && (test(parent) ? (parent as T) : find(parent));
    }, undefined);
    return find;
  }

  readonly functionOf = this.nearest<FunctionNode>(isFunction);

  variableOf(node: Maybe): Variable | undefined {
    return (node && this.references.get(node)?.resolved) ?? undefined;
  }

  /** The writes to a variable after its declaration. */
  readonly writesTo = memo(
    (variable: Variable) => variable.references.filter((each) => each.isWrite() && !each.init),
    [],
  );

  /** For a name that is given a value once, the node of that value; otherwise the node itself. */
  definition(node: Maybe): Maybe {
    const variable = this.variableOf(node);
    if (variable?.defs.length !== 1 || this.writesTo(variable).length > 0) return node;
    const [{ type, node: declared, name }] = variable.defs as [Variable["defs"][number]];
    const declaration = asNode(declared);
    if (type === "FunctionName") return declaration;
    return (declaration.type === "VariableDeclarator" && declaration.id === asNode(name) && declaration.init) || node;
  }

  /** Whether the script changes the object that a variable holds, at any depth. */
  private readonly isChanged = memo((variable: Variable | undefined) => {
    return (variable?.references ?? []).some(({ identifier }) => {
      let node = asNode(identifier);
      while (fieldsOf(this.parent(node)).object === node) node = this.parent(node);
      const { type, left, callee } = fieldsOf(this.parent(node));
      if (node.type !== "MemberExpression") return false;
      return (
        (type === "AssignmentExpression" && left === node) || (callee === node && ADDS.includes(keyOf(node) ?? ""))
      );
    });
  }, false);

  private readonly expanding = new Set<AnyNode>();

  private readonly expand = (name: Identifier): unknown => {
    const node = this.definition(name);
    if (!node || node === name || this.expanding.has(node) || this.isChanged(this.variableOf(name))) return NOT_LITERAL;
    this.allowance -= node.end - node.start;
    if (this.allowance < 0) return NOT_LITERAL;
    this.expanding.add(node);
    const value = literal(node, this.expand);
    this.expanding.delete(node);
    return value;
  };

  private readonly spelt = memo((node: Maybe) => literal(node, this.expand), NOT_LITERAL);

  /** The data that a node stands for, following names, or `NOT_LITERAL`. */
  data(node: Maybe): unknown {
    return this.isChanged(this.variableOf(node)) ? NOT_LITERAL : this.spelt(this.definition(node));
  }
}

/** Answers each question once, which keeps the checker linear. A question that depends on itself gets `circular`. */
export function memo<K, V>(answer: (key: K) => V, circular: V): (key: K) => V {
  const known = new Map<K, V>();
  return (key) => {
    if (!known.has(key)) known.set(key, circular).set(key, answer(key));
    return known.get(key) as V;
  };
}
