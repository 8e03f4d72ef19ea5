// Names that do not exist.
import type { Scope } from "eslint-scope";
import globals from "globals";
import { suggest } from "../../../common/suggest.js";
import { CLAUDE_METHODS, LACKING, lackingMessage, METHODS, removedName } from "../../../model/dsl.js";
import { isNamed, keyOf } from "../../script/nodes.js";
import { quote, type Rule } from "../rule.js";
import { asNode, memo, type Tree } from "../tree.js";

const SANDBOX = [
  ...Object.keys(globals.es2025).filter((name) => name !== "Atomics"),
  ...["setTimeout", "clearTimeout", "setInterval", "clearInterval", "queueMicrotask", "console", "performance"],
  ...["URL", "URLSearchParams", "TextEncoder", "TextDecoder", "structuredClone", "atob", "btoa", "DOMException"],
  ...["crypto", "InternalError", "SuppressedError", "DisposableStack", "AsyncDisposableStack"],
];
const NODE = [...Object.keys(globals.nodeBuiltin), "Atomics"];
const METHOD_NAMES = [...METHODS.keys()];
/** A suggestion looks at no more of the script's names than this, so that its cost is fixed. */
const MAX_CANDIDATES = 100;

/** Names that the script tests with `typeof` or puts on `globalThis`: it knows that they may be missing. */
function expected(tree: Tree): (string | undefined)[] {
  return [
    ...tree.all("UnaryExpression").map(({ operator, argument }) => {
      return operator === "typeof" && argument.type === "Identifier" ? argument.name : undefined;
    }),
    ...tree.all("MemberExpression").map((node) => (isNamed(node.object, "globalThis") ? keyOf(node) : undefined)),
  ];
}

export const definedNames: Rule = ({ tree, fullAccess, error }) => {
  const claude = tree.dialect === "claude";
  const given = [...(claude ? [...CLAUDE_METHODS, "args", "budget"] : []), ...SANDBOX, ...(fullAccess ? NODE : [])];
  const known = new Set([...given, ...expected(tree)]);
  const visible: (scope: Scope | null) => string[] = memo((scope: Scope | null) => {
    const own = scope?.variables.slice(0, MAX_CANDIDATES).map(({ name }) => name);
    return own ? [...own, ...visible(scope?.upper ?? null)].slice(0, MAX_CANDIDATES) : [];
  }, []);
  for (const [node, { resolved, identifier, from }] of tree.references) {
    const { name } = identifier;
    if (resolved || known.has(name) || (name === "require" && tree.parent(node).type === "CallExpression")) continue;
    const fix =
      !claude && METHODS.has(name)
        ? ` ${tree.isHelper ? "Have the caller pass it, from" : "Take it from"} the entry's first parameter: dsl.${name}.`
        : NODE.includes(name)
          ? " The sandbox does not have it; do without, or let an agent do that work."
          : suggest(name, [...visible(from as Scope), ...given]) || " Declare it, or correct the name.";
    error("WF_IDENTIFIER", node, `${quote(name)} is not defined.${fix}`);
  }
};

export const lackingMembers: Rule = ({ tree, fullAccess, error }) => {
  if (fullAccess) return;
  for (const node of tree.all("MemberExpression")) {
    const owner = (["RegExp", "crypto"] as const).find((name) => isNamed(node.object, name));
    const member = keyOf(node) ?? "";
    if (!owner || tree.variableOf(node.object) || !LACKING[owner].members.includes(member)) continue;
    error("WF_IDENTIFIER", node, lackingMessage(owner, member));
  }
};

export const declaredNames: Rule = ({ tree, error }) => {
  for (const [node, { resolved, identifier }] of tree.references) {
    const { name } = identifier;
    const declaration = resolved?.identifiers[0];
    if (declaration ? asNode(declaration).start <= node.start : name === "Error" || name === "undefined") continue;
    const fix = METHODS.has(name)
      ? "Take it from the entry's first parameter."
      : "Declare it first; Error is the only global of a standard script.";
    error("WF_IDENTIFIER", node, `${quote(name)} has no earlier declaration. ${fix}`);
  }
  for (const node of tree.all("ThisExpression", "MetaProperty")) {
    error("WF_IDENTIFIER", node, "A standard script sees only its own names. Use dsl, the input or a constant.");
  }
  for (const node of tree.all("Identifier")) {
    if (node.end - node.start === node.name.length) continue;
    error("WF_IDENTIFIER", node, `Write ${quote(node.name)} without Unicode escapes.`);
  }
};

export const methodNames: Rule = ({ tree, values, error }) => {
  const members = tree.all("MemberExpression").filter(({ object }) => values.of(object).kind === "dsl");
  const taken = tree
    .all("ObjectPattern")
    .filter((pattern) => values.bound(pattern).kind === "dsl")
    .flatMap(({ properties }) => properties.filter((each) => each.type === "Property"));
  // A script may feel for a method that only some hosts have.
  const probed = new Set(
    members
      .filter((node) => /^(Unary|Logical|Conditional|Binary)Expression$|^IfStatement$/.test(tree.parent(node).type))
      .map(keyOf),
  );
  for (const node of [...members, ...taken]) {
    const name = keyOf(node);
    if (name === undefined || METHODS.has(name) || probed.has(name) || name in Object.prototype) continue;
    const parent = tree.parent(node);
    if (node.type === "Property" ? node.value.type === "AssignmentPattern" : "optional" in parent && parent.optional)
      continue;
    const fix = suggest(name, METHOD_NAMES) || ` It has: ${METHOD_NAMES.join(", ")}.`;
    const message = removedName("dsl", [name]) ?? `The DSL has no method ${quote(name)}.${fix}`;
    error("WF_CALL", node.type === "Property" ? node.key : node.property, message);
  }
};
