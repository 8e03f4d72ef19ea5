// Drift between `meta.phases` and the phases that a script enters.
import type { AnyNode } from "acorn";
import { suggest } from "../../../common/suggest.js";
import { PHASE_HAS_NO_BODY } from "../../../model/dsl.js";
import { unusedPhaseModels } from "../../script/meta.js";
import { fieldsIn, isFunction, keyOf, stringOf } from "../../script/nodes.js";
import { isFile } from "../../script/parse.js";
import { quote, type Rule, type Subject } from "../rule.js";

const MAX_CANDIDATES = 100;

/** The titles that an ordinary script may enter by other ways than a literal call; `undefined` stands for any. */
function otherWays({ tree, values, sources }: Subject): Set<string | undefined> {
  const handedOn = sources.some((node) => {
    const { kind, method } = values.of(node);
    const parent = tree.parent(node);
    if (parent.type === "CallExpression" && parent.callee === node) {
      return method === "phase" && stringOf(parent.arguments[0]) === undefined;
    }
    return (kind === "dsl" || method === "phase") && !["MemberExpression", "VariableDeclarator"].includes(parent.type);
  });
  // A helper's calls can name any phase in their options.
  if (tree.imports.some(({ name }) => isFile(name))) return new Set([undefined]);
  const options = tree
    .all("Property")
    .filter((node) => keyOf(node) === "phase" && tree.parent(node).type === "ObjectExpression");
  return new Set([...(handedOn ? [undefined] : []), ...options.map(({ value }) => stringOf(value))]);
}

export const phaseModels: Rule = ({ tree, warning }) => {
  for (const { node, message } of unusedPhaseModels(tree.program)) warning("WF_PHASE_MODEL", node, message);
};

export const phaseBodies: Rule = ({ tree, values, error }) => {
  for (const call of values.callsOf("phase")) {
    const [, body] = call.arguments;
    if (body && isFunction(tree.definition(body))) error("WF_CALL", body, PHASE_HAS_NO_BODY);
  }
};

export const phases: Rule = (subject) => {
  const { tree, values, strict, error, warning } = subject;
  const list = fieldsIn(tree.metaNode).get("phases")?.value;
  if (tree.meta.phases.length === 0 || list?.type !== "ArrayExpression") return;

  const declared = new Map<string, { title: string; node: AnyNode }>();
  for (const [position, { title }] of tree.meta.phases.entries()) {
    const node = fieldsIn(list.elements[position]).get("title")?.value ?? list;
    const first = declared.get(title.toLowerCase());
    if (!first) declared.set(title.toLowerCase(), { title, node });
    else
      error("WF_PHASE_DUPLICATE_DECLARATION", node, `meta.phases lists ${quote(title)} twice. Remove one.`, first.node);
  }
  const titles = [...declared.values()].map(({ title }) => title);
  const exact = new Set(tree.meta.phases.map(({ title }) => title));

  const calls = values.callsOf("phase");
  const entered = new Set<string>();
  for (const call of calls) {
    const [node = call] = call.arguments;
    const title = stringOf(node);
    if (title === undefined) continue;
    const match = declared.get(title.toLowerCase());
    entered.add(match?.title ?? title);
    if (!match) {
      const fix = suggest(title, titles.slice(0, MAX_CANDIDATES)) || " Add it there.";
      // Claude Code gives an undeclared title a group of its own, and scripts rely on that.
      const report = tree.dialect === "claude" ? warning : error;
      report("WF_PHASE_UNDECLARED", node, `${quote(title)} is not in meta.phases.${fix}`);
    } else if (!exact.has(title)) {
      error("WF_PHASE_CASE_MISMATCH", node, `Write ${quote(match.title)}, as meta.phases does.`, match.node);
    }
  }

  const unseen = strict ? new Set() : otherWays(subject);
  if (unseen.has(undefined)) return;
  for (const { title, node } of declared.values()) {
    if (entered.has(title) || unseen.has(title)) continue;
    warning("WF_PHASE_UNUSED_DECLARATION", node, `No phase() enters ${quote(title)}. Call it, or remove the title.`);
  }
  // Where helpers enter phases, the order of the text says nothing about the order of the run.
  if (!strict && calls.some((call) => tree.functionOf(call) !== tree.entry)) return;
  const sameSet = entered.size === titles.length && titles.every((title) => entered.has(title));
  if (sameSet && [...entered].some((title, position) => title !== titles[position])) {
    warning("WF_PHASE_ORDER_DRIFT", list, `Order meta.phases as the script enters them: ${[...entered].join(", ")}.`);
  }
};
