// Finds an import of a name that its file does not export. An engine would blame a module by a name that no author gave it.
import type { AnyNode, Program } from "acorn";
import { nameOf, namesIn } from "./nodes.js";

interface Linked {
  program: Program;
  links: Map<string, number>;
}

function ownExports({ program }: Linked): string[] {
  return program.body.flatMap((node) => {
    if (node.type === "ExportDefaultDeclaration") return "default";
    if (node.type === "ExportAllDeclaration") return node.exported ? nameOf(node.exported) : [];
    if (node.type !== "ExportNamedDeclaration") return [];
    const { declaration, specifiers } = node;
    if (declaration?.type === "VariableDeclaration") return declaration.declarations.flatMap(({ id }) => namesIn(id));
    return declaration ? declaration.id.name : specifiers.map(({ exported }) => nameOf(exported));
  });
}

export function missingExport<T extends Linked>(modules: T[]) {
  const own = modules.map((module) => new Set(ownExports(module)));
  function has(index: number | undefined, name: string, seen = new Set<number>()): boolean {
    // What zod or Node exports is not known here.
    if (index === undefined || own[index]?.has(name)) return true;
    if (name === "default" || seen.has(index)) return false;
    seen.add(index);
    const { program, links } = modules[index] as T;
    const passesOn = (node: AnyNode) =>
      node.type === "ExportAllDeclaration" && !node.exported && has(links.get(String(node.source.value)), name, seen);
    return program.body.some(passesOn);
  }
  for (const module of modules) {
    for (const statement of module.program.body) {
      if (!("specifiers" in statement && statement.source)) continue;
      const from = String(statement.source.value);
      for (const node of statement.specifiers) {
        if (node.type === "ImportNamespaceSpecifier") continue;
        const name =
          node.type === "ImportDefaultSpecifier" ? "default" : nameOf("imported" in node ? node.imported : node.local);
        if (!has(module.links.get(from), name)) return { module, node, from, name };
      }
    }
  }
  return undefined;
}
