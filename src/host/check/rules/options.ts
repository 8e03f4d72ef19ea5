// The options of DSL calls.
import type { Property } from "acorn";
import { suggest } from "../../../common/suggest.js";
import { commandOptionsSchema, fileOptionsSchema } from "../../../model/commands.js";
import { removedName } from "../../../model/dsl.js";
import { declarationSchema } from "../../../model/handoff.js";
import {
  AGENT_OPTION_NAMES,
  agentOptionsSchema,
  fusionSchema,
  invokeSchema,
  splitOptions,
} from "../../../model/options.js";
import { askOptionsSchema } from "../../../model/questions.js";
import { BadRestriction, isRestriction, namesRestriction } from "../../../model/restrictions.js";
import { checkSchema } from "../../schema/schema.js";
import { fieldsIn, literal, type Maybe, NOT_LITERAL, stringOf } from "../../script/nodes.js";
import { quote, type Rule } from "../rule.js";
import { memo } from "../tree.js";

const CLAUDE_AGENT_OPTIONS = [...AGENT_OPTION_NAMES, "effort", "agentType", "stallMs"];

/** Options that refuse an unknown key at run time, and the argument that holds them. */
const CLOSED_OPTIONS = new Map<string, [position: number, names: string[]]>([
  ["parallel", [1, ["concurrency", "title", "keys"]]],
  ["fusion", [1, Object.keys(fusionSchema.shape).filter((name) => name !== "question")]],
  ["invokeWorkflow", [0, Object.keys(invokeSchema.shape)]],
  ["sh", [0, Object.keys(commandOptionsSchema.shape)]],
  ["glob", [1, Object.keys(fileOptionsSchema.shape)]],
  ["readFile", [1, Object.keys(fileOptionsSchema.shape)]],
  ["ask", [1, Object.keys(askOptionsSchema.shape)]],
  ["awaitOperator", [0, Object.keys(declarationSchema.shape)]],
]);

export const optionNames: Rule = ({ tree, values, error, warning }) => {
  const claude = tree.dialect === "claude";
  const agentOptions = claude ? CLAUDE_AGENT_OPTIONS : AGENT_OPTION_NAMES;
  const seen = new Set<Maybe>();
  /** Follows names and spreads. An object that many calls share is read once. */
  function fieldsOf(node: Maybe): [string, Property][] {
    const object = tree.definition(node);
    if (object?.type !== "ObjectExpression" || seen.has(object)) return [];
    seen.add(object);
    const spread = object.properties.flatMap((each) => (each.type === "SpreadElement" ? fieldsOf(each.argument) : []));
    return [...spread, ...fieldsIn(object)];
  }
  for (const call of tree.all("CallExpression")) {
    const method = values.methodOf(call) ?? "";
    const closed = claude && method === "parallel" ? undefined : CLOSED_OPTIONS.get(method);
    const [position, known] = closed ?? [1, method === "agent" ? agentOptions : []];
    const hasRemoved = !claude && (method === "agent" || method === "fusion" || method === "publishPrimaryArtifact");
    if (known.length === 0 && !hasRemoved) continue;
    for (const [name, { key }] of fieldsOf(call.arguments[position])) {
      const removed = hasRemoved && removedName(method, [name]);
      if (removed) error("WF_POLICY", key, removed);
      if (removed || known.length === 0 || known.includes(name)) continue;
      const near = suggest(name, known);
      // What restricts is understood or refused, and `optionValues` says which.
      if (method === "agent" && !near && (namesRestriction(name) || name === "agentType")) continue;
      const fix = near || (closed ? ` It takes: ${known.join(", ")}.` : " It has no effect; remove it.");
      (near || closed ? error : warning)("WF_OPTION_UNKNOWN", key, `${method}() has no option ${quote(name)}.${fix}`);
    }
  }
};

/** Whatever is spelt out goes through the same validation as at run time. */
export const optionValues: Rule = ({ tree, values, error }) => {
  for (const call of values.callsOf("agent")) {
    const options = call.arguments[1];
    if (options?.type !== "ObjectExpression") continue;
    const fields = fieldsIn(options);
    const spread = options.properties.findLast(({ type }) => type === "SpreadElement");
    const given = new Map(
      [...fields]
        .filter(([, { start }]) => start > (spread?.start ?? 0))
        .map(([name, { value }]) => [name, literal(value)] as const)
        .filter(([, value]) => value !== NOT_LITERAL),
    );
    if (!given.has("choice") && (spread || fields.has("choice"))) given.delete("choiceFallback");
    // Such a key is refused whatever its value turns out to be.
    for (const name of fields.keys())
      if (!given.has(name) && namesRestriction(name) && !isRestriction(name) && !CLAUDE_AGENT_OPTIONS.includes(name))
        given.set(name, true);
    try {
      const [, rest] = splitOptions(Object.fromEntries(given));
      if (tree.dialect === "claude") continue;
      for (const { path, message } of agentOptionsSchema.safeParse(rest).error?.issues ?? []) {
        const at = fields.get(String(path[0])) ?? options;
        error("WF_POLICY", at, `agent() would refuse this: ${path.length > 0 ? `${path.join(".")}: ` : ""}${message}.`);
      }
    } catch (refusal) {
      if (!(refusal instanceof BadRestriction)) throw refusal;
      error("WF_POLICY", fields.get(refusal.key) ?? options, `agent() would refuse this: ${refusal.message}.`);
    }
  }
};

export const schemas: Rule = ({ tree, values, error, warning }) => {
  const reportOf = memo((schema: unknown) => {
    return schema === NOT_LITERAL ? undefined : checkSchema(JSON.stringify(schema));
  }, undefined);
  for (const call of values.callsOf("agent")) {
    const schema = fieldsIn(call.arguments[1]).get("schema")?.value;
    if (!schema || (tree.dialect === "claude" && !tree.data(schema))) continue;
    const { problem, ignored = [] } = reportOf(tree.data(schema)) ?? {};
    for (const { message, near } of ignored) (near ? error : warning)("WF_OPTION_UNKNOWN", schema, message);
    if (problem) error("WF_POLICY", schema, `The schema is invalid at ${problem}. Make it standard JSON Schema.`);
  }
};

/** What the standard grammar asks of a call with `result` or `schema`. */
export const shapedCalls: Rule = ({ tree, values, error }) => {
  const isLiteral = memo((node: Maybe) => literal(node) !== NOT_LITERAL, false);
  for (const call of values.callsOf("agent")) {
    const options = call.arguments[1];
    if (options?.type !== "ObjectExpression") continue;
    const fields = fieldsIn(options);
    const [result, schema] = [fields.get("result"), fields.get("schema")];
    if (result && !isLiteral(result.value)) error("WF_POLICY", result, 'Write result: "report", or leave it out.');
    const rival = fields.get("choice") ?? fields.get("choiceFallback") ?? (schema && result);
    if (rival && (schema ?? result)) error("WF_POLICY", rival, "Keep only one of choice, schema and result.");
    if (!schema) continue;
    if (fields.size < options.properties.length || [...fields.values()].some(({ shorthand }) => shorthand)) {
      error("WF_POLICY", options, "Write each option of a schema call once, as key: value, with no spread.");
    }
    const atTop = tree.variableOf(schema.value)?.scope.type === "module";
    if (!isLiteral(atTop ? tree.definition(schema.value) : schema.value)) {
      error("WF_POLICY", schema.value, "Write the schema as literal JSON, here or in a top-level constant.");
    }
    if (!stringOf(fields.get("label")?.value)?.trim()) {
      error("WF_POLICY", fields.get("label") ?? options, 'Give a schema call a literal label, as in label: "plan".');
    }
  }
};
