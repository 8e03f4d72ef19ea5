// What sh, glob() and readFile() would refuse.
import { commandOptionsSchema, fileOptionsSchema } from "../../../model/commands.js";
import { BadPlaceholder, slotsOf } from "../../../model/shell.js";
import { commandsIn, templateOf } from "../../script/commands.js";
import { fieldsIn, literal, NOT_LITERAL } from "../../script/nodes.js";
import type { Rule } from "../rule.js";

export const templates: Rule = ({ tree, values, commands, error }) => {
  // In a helper it is not always known where `sh` came from.
  const named = new Set(tree.isHelper ? commandsIn(tree.program).tagged : []);
  for (const node of tree.all("TaggedTemplateExpression")) {
    if (values.methodOf(node) !== "sh" && !named.has(node)) continue;
    if (!commands.has(node))
      error("WF_CALL", node.tag, "A run would not know this for a command. Tag it with sh itself.");
    try {
      slotsOf(templateOf(node));
    } catch (refusal) {
      if (!(refusal instanceof BadPlaceholder)) throw refusal;
      error("WF_POLICY", node.quasi.expressions[refusal.index] ?? node, `sh would refuse this: ${refusal.message}.`);
    }
  }
  for (const call of values.callsOf("sh")) {
    const [first] = call.arguments;
    if (first && !/^(Template)?Literal$|^BinaryExpression$/.test(first.type)) continue;
    error("WF_CALL", call, "sh is a template tag. Write sh`npm test`, or sh({ check: false })`npm test`.");
  }
};

export const commandOptionValues: Rule = ({ values, error }) => {
  for (const call of values.callsOf("sh", "glob", "readFile")) {
    const method = values.methodOf(call);
    const [options, schema] =
      method === "sh" ? [call.arguments[0], commandOptionsSchema] : [call.arguments[1], fileOptionsSchema];
    for (const [name, field] of fieldsIn(options)) {
      const value = literal(field.value);
      if (value === NOT_LITERAL || !Object.hasOwn(schema.shape, name)) continue;
      const [issue] = schema.safeParse({ [name]: value }).error?.issues ?? [];
      if (issue) error("WF_POLICY", field, `${method}() would refuse this: ${name}: ${issue.message}.`);
    }
  }
};
