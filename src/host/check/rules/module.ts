// The outside of a script: its meta, its entry, its imports and what stands beside them.
import type { AnyNode } from "acorn";
import { attempted } from "../../../common/errors.js";
import { fieldsOf } from "../../../common/text.js";
import { SCHEMA_NOT_LITERAL } from "../../../model/workflow.js";
import { checkSchema } from "../../schema/schema.js";
import { droppedResult, uncalledEntry } from "../../script/body.js";
import { refusedKey } from "../../script/meta.js";
import {
  fieldsIn,
  isFunction,
  isNamed,
  literal,
  type Maybe,
  NOT_LITERAL,
  receiverOf,
  stringOf,
} from "../../script/nodes.js";
import { foreignProblem } from "../../script/parse.js";
import { exportOf, importOf, type Placed } from "../links.js";
import { quote, type Rule } from "../rule.js";
import type { Tree } from "../tree.js";

const START = { start: 0, end: 0 };
const SCHEMA_HIDDEN =
  "meta.inputSchema is read without running the script, and this one cannot be. Spell it out here: export const meta = { inputSchema: { … } }";
const ENTRY = "export default async function run(dsl, input) { … }";

export const imports: Rule = ({ tree, entryOnly, error, warning }) => {
  for (const { node, name } of tree.imports) {
    const what = node.type.endsWith("Declaration") ? `Importing ${quote(name)}` : "This";
    const problem = foreignProblem(name);
    if (tree.dialect === "claude") {
      error("WF_IMPORT", node, "Claude Code's dialect has no imports. Remove it, and let an agent do that work.");
    } else if (name.startsWith("node:") || entryOnly) {
      warning("WF_IMPORT", node, `${what} needs full access. Run with --trust, or let an agent do that work.`);
    } else if (problem) error("WF_IMPORT", node, `${problem}.`);
  }
};

export const noImports: Rule = ({ tree, error }) => {
  for (const { node } of tree.imports) {
    if (node.type === "MetaProperty") continue;
    error("WF_IMPORT", node, "A standard script imports nothing. Remove it, and let an agent do that work.");
  }
};

export const bodyGivesResult: Rule = ({ tree, error, warning }) => {
  if (tree.dialect !== "claude") return;
  const [uncalled, dropped] = [uncalledEntry(tree.program), droppedResult(tree.program)];
  if (uncalled) error("WF_RUN_EXPORT", uncalled.node, uncalled.message);
  if (dropped) warning("WF_RUN_EXPORT", dropped.node, dropped.message);
};

export const entryExists: Rule = ({ tree, error }) => {
  if (tree.dialect === "claude") return;
  const { entryExport } = tree;
  if (!entryExport || tree.data(entryExport) !== NOT_LITERAL) {
    error("WF_RUN_EXPORT", entryExport ?? START, `The script has no entry function. Add: ${ENTRY}`);
  }
};

export const metaKeys: Rule = ({ tree, entryOnly, error }) => {
  const at = (key: string) => fieldsIn(tree.metaNode).get(key)?.key ?? START;
  const refused = refusedKey(tree.meta);
  if (refused) error("WF_POLICY", at(refused.key), refused.message);
  if (entryOnly && tree.dialect === "claude")
    error("WF_POLICY", at("identityCoverage"), "Claude Code's dialect has no full access. Remove identityCoverage.");
};

const schemaNode = ({ metaNode }: Tree) => fieldsIn(metaNode).get("inputSchema")?.value;

/** Whether the object that a node stands for has an `inputSchema`, as far as names, imports and spreads tell. */
function hasSchema(placed: Placed | undefined, seen = new Set<AnyNode>()): boolean {
  if (!placed?.node || seen.has(placed.node)) return false;
  const { tree, node } = placed;
  seen.add(node);
  const inAny = (...parts: Maybe[]) => parts.some((part) => hasSchema({ tree, node: part }, seen));
  switch (node.type) {
    case "ObjectExpression":
      return fieldsIn(node).has("inputSchema") || node.properties.some((each) => inAny(each));
    case "SpreadElement":
      return inAny(node.argument);
    case "ConditionalExpression":
      return inAny(node.consequent, node.alternate);
    case "LogicalExpression":
      return inAny(node.left, node.right);
    case "CallExpression": {
      // An imported JSON file is a call of JSON.parse().
      const json = isNamed(receiverOf(node, "parse"), "JSON") && stringOf(node.arguments[0]);
      if (json) return "inputSchema" in fieldsOf(attempted(() => JSON.parse(json)));
      return ["freeze", "assign"].some((name) => isNamed(receiverOf(node, name), "Object")) && inAny(...node.arguments);
    }
    default:
      return inAny(tree.definition(node)) || hasSchema(importOf(tree, node), seen);
  }
}

export const inputSchema: Rule = ({ tree, error, warning }) => {
  const node = schemaNode(tree);
  if (!node) {
    if (hasSchema(exportOf(tree, "meta"))) error("WF_POLICY", tree.metaNode ?? START, SCHEMA_HIDDEN);
    return;
  }
  if (tree.meta.inputSchema === undefined) return error("WF_POLICY", node, SCHEMA_NOT_LITERAL);
  const { problem, ignored } = checkSchema(JSON.stringify(tree.meta.inputSchema));
  for (const { message, near } of ignored) (near ? error : warning)("WF_OPTION_UNKNOWN", node, message);
  if (problem) error("WF_POLICY", node, `inputSchema is not a JSON Schema, at ${problem}.`);
};

function isMeta(node: AnyNode): boolean {
  const declaration = node.type === "ExportNamedDeclaration" ? node.declaration : undefined;
  if (declaration?.type !== "VariableDeclaration" || declaration.kind !== "const") return false;
  return declaration.declarations.length === 1 && isNamed(declaration.declarations[0]?.id, "meta");
}

export const standardMeta: Rule = ({ tree, error }) => {
  const { metaNode, meta, program } = tree;
  if (!metaNode || !program.body.some(isMeta)) {
    error(
      "WF_META_PROFILE",
      metaNode ?? START,
      'Declare meta on its own: export const meta = { profile: "standard" };',
    );
  } else if (literal(metaNode, (name) => (name === schemaNode(tree) ? {} : NOT_LITERAL)) === NOT_LITERAL) {
    error("WF_META_PROFILE", metaNode, "meta is read without running the script. Write it as literal data only.");
  } else if (meta.profile !== "standard") {
    error("WF_META_PROFILE", fieldsIn(metaNode).get("profile") ?? metaNode, 'Set profile: "standard" in meta.');
  }
};

export const standardEntry: Rule = ({ tree, error }) => {
  const entry = tree.all("ExportDefaultDeclaration")[0]?.declaration;
  if (!isFunction(entry) || entry.generator) {
    error("WF_RUN_EXPORT", entry ?? START, `The default export must be the function itself. Write: ${ENTRY}`);
  } else if (entry.id && !["run", "runWorkflow"].includes(entry.id.name)) {
    error("WF_RUN_EXPORT", entry.id, "Name the entry run or runWorkflow, or leave it unnamed.");
  }
};

export const topLevel: Rule = ({ tree, error }) => {
  for (const node of tree.program.body) {
    if (isMeta(node) || ["ExportDefaultDeclaration", "ImportDeclaration", "EmptyStatement"].includes(node.type))
      continue;
    if (node.type !== "VariableDeclaration" || node.kind !== "const") {
      error(
        "WF_TOP_LEVEL",
        node,
        "Only meta, literal constants and the entry stand at the top. Move this into the entry.",
      );
      continue;
    }
    for (const each of node.declarations) {
      if (each.id.type === "Identifier" && literal(each.init) !== NOT_LITERAL) continue;
      error(
        "WF_TOP_LEVEL",
        each,
        "A top-level constant holds literal data only. Spell it out, or move it into the entry.",
      );
    }
  }
};
