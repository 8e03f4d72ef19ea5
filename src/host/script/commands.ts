// Finds the commands that a script spells out. The host runs no others, so one that is missed here is refused, never hidden.
import type { AnyNode, Program } from "acorn";
import { full } from "acorn-walk";
import type { Template } from "../../model/shell.js";
import { fieldsIn, isFunction, keyOf, type Maybe, type NodeOf, withoutDefault } from "./nodes.js";

export interface Commands {
  templates: Template[];
  /** The names of the variables that its `env` options set. */
  variables: string[];
}

type Tagged = NodeOf<"TaggedTemplateExpression">;

export const templateOf = ({ quasi }: Tagged): Template => quasi.quasis.map(({ value }) => value.raw);

/** The templates whose tag is `sh`, `x.sh`, a call of either, or a name that is declared as one of these. */
export function commandsIn(program: Program): { tagged: Tagged[]; variables: string[] } {
  const tagged: Tagged[] = [];
  const declared = new Map<string, Maybe[]>();
  const environments: Maybe[] = [];
  const tags = new Set<string>();
  const declare = (name: Maybe, value: Maybe) => {
    if (name?.type === "Identifier" && !declared.get(name.name)?.push(value)) declared.set(name.name, [value]);
  };
  full(program, (node: AnyNode) => {
    if (node.type === "TaggedTemplateExpression") tagged.push(node);
    else if (node.type === "VariableDeclarator") declare(node.id, node.init);
    else if (node.type === "FunctionDeclaration") declare(node.id, node);
    else if (node.type === "Property" && keyOf(node) === "env") environments.push(node.value);
    else if (node.type === "ObjectPattern")
      for (const each of node.properties) {
        const name = each.type === "Property" && keyOf(each) === "sh" ? withoutDefault(each.value) : undefined;
        if (name?.type === "Identifier") tags.add(name.name);
      }
  });
  if (tagged.length === 0) return { tagged, variables: [] };

  function isTag(node: Maybe): boolean {
    if (node?.type === "ParenthesizedExpression") return isTag(node.expression);
    if (node?.type === "CallExpression") return isTag(node.callee);
    if (node?.type === "ArrowFunctionExpression") return isTag(node.body);
    if (node?.type === "MemberExpression") return keyOf(node) === "sh";
    return node?.type === "Identifier" && tags.has(node.name);
  }
  // A script's own function of that name is not ours.
  if (!declared.get("sh")?.some(isFunction)) tags.add("sh");
  for (const [name, values] of declared) if (values.some(isTag)) tags.add(name);

  const names = new Set(environments.flatMap((node) => (node?.type === "Identifier" ? node.name : [])));
  const objects = [...environments, ...[...names].flatMap((name) => declared.get(name) ?? [])];
  const variables = new Set(objects.flatMap((object) => [...fieldsIn(object).keys()]));
  return { tagged: tagged.filter(({ tag }) => isTag(tag)), variables: [...variables].sort() };
}

export function readCommands(programs: Program[]): Commands {
  const found = programs.map(commandsIn);
  const tagged = found.flatMap((each) => each.tagged);
  const variables = [...new Set(found.flatMap((each) => each.variables))].sort();
  const distinct = new Set(tagged.map((node) => JSON.stringify(templateOf(node))));
  return { templates: [...distinct].map((json) => JSON.parse(json)), variables };
}
