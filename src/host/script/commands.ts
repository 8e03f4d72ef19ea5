// Finds the commands that a script spells out. The host runs no others, so one that is missed here is refused, never hidden.
import type { AnyNode, Program } from "acorn";
import { full } from "acorn-walk";
import type { Template } from "../../model/shell.js";
import { fieldsIn, isFunction, isNamed, keyOf, type Maybe, type NodeOf, nameOf, withoutDefault } from "./nodes.js";

export interface Commands {
  templates: Template[];
  /** The names of the variables that its `env` options set. */
  variables: string[];
}

type Tagged = NodeOf<"TaggedTemplateExpression">;

export const templateOf = ({ quasi }: Tagged): Template => quasi.quasis.map(({ value }) => value.raw);

/** The templates whose tag is `sh`, `x.sh`, a call of either, or a name that is declared as one of these. */
export function commandsIn(program: Program) {
  const tagged: Tagged[] = [];
  const declared = new Map<string, Maybe[]>();
  const environments: Maybe[] = [];
  const tags = new Set<string>();
  const imported = new Map<string, string>();
  let reachesSh = false;
  const declare = (name: Maybe, value: Maybe) => {
    if (name?.type === "Identifier" && !declared.get(name.name)?.push(value)) declared.set(name.name, [value]);
  };
  full(program, (node: AnyNode) => {
    reachesSh ||= node.type === "MemberExpression" && keyOf(node) === "sh";
    if (node.type === "TaggedTemplateExpression") tagged.push(node);
    else if (node.type === "VariableDeclarator") declare(node.id, node.init);
    else if (node.type === "FunctionDeclaration") declare(node.id, node);
    else if (node.type === "ImportDefaultSpecifier") imported.set(node.local.name, node.local.name);
    else if (node.type === "ImportSpecifier") imported.set(node.local.name, nameOf(node.imported));
    else if (node.type === "Property" && keyOf(node) === "env") environments.push(node.value);
    else if (node.type === "ObjectPattern")
      for (const each of node.properties) {
        const name = each.type === "Property" && keyOf(each) === "sh" ? withoutDefault(each.value) : undefined;
        if (name?.type === "Identifier") tags.add(name.name);
      }
  });
  reachesSh ||= tags.size > 0;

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
  const functions = [...declared].flatMap(([name, values]) =>
    values.every(isFunction) && !tags.has(name) ? name : [],
  );
  const ours = tagged.filter(({ tag }) => isTag(tag));
  return { tagged: ours, others: tagged.filter(({ tag }) => !isTag(tag)), variables, functions, imported, reachesSh };
}

type Found = ReturnType<typeof commandsIn>;

/** Between files, `sh` can travel under any name. So there a tag may be it, unless it is plainly some other function. */
function mayBeSh({ tag }: Tagged, file: Found, all: Found[]): boolean {
  const isShared = (name = "") => all.some(({ functions }) => functions.includes(name));
  if (tag.type === "MemberExpression") return !isNamed(tag.object, "String");
  if (tag.type !== "Identifier") return true;
  return !(file.functions.includes(tag.name) || isShared(file.imported.get(tag.name)));
}

/** `programs` are all the modules of one script. */
export function listedIn(programs: Program[]): { tagged: Tagged[]; variables: string[] } {
  const found = programs.map(commandsIn);
  const travels = found.length > 1 && found.some(({ reachesSh }) => reachesSh);
  const tagged = found.flatMap((file) => [
    ...file.tagged,
    ...file.others.filter((each) => travels && mayBeSh(each, file, found)),
  ]);
  const variables = tagged.length > 0 ? [...new Set(found.flatMap((file) => [...file.variables]))].sort() : [];
  return { tagged, variables };
}

export function readCommands(programs: Program[]): Commands {
  const { tagged, variables } = listedIn(programs);
  const distinct = new Set(tagged.map((node) => JSON.stringify(templateOf(node))));
  return { templates: [...distinct].map((json) => JSON.parse(json)), variables };
}
