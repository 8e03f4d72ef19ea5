// Everything that needs a script's syntax trees. Plain data in and out, so that it can run in the compute thread.
import MagicString from "magic-string";
import { oneLine } from "../../common/text.js";
import type { Dialect, Meta } from "../../model/workflow.js";
import { moduleFile, ZOD } from "../../protocol/worker.js";
import { droppedResult, uncalledEntry } from "./body.js";
import { type Commands, readCommands } from "./commands.js";
import { readMeta, unusedPhaseModels } from "./meta.js";
import { type Entry, type Module, ModuleProblem, readModules, within } from "./modules.js";
import { accessOf, foreignProblem, isZod } from "./parse.js";
import type { Rewritten } from "./position.js";
import { rewrite } from "./rewrite.js";
import { blanked, isTypeScript } from "./strip.js";

export type ScriptFile = Pick<Module, "path" | "shown" | "bytes" | "links"> & Rewritten;

export interface Analysis {
  /** The entry is first. */
  files: [ScriptFile, ...ScriptFile[]];
  /** What runs is each file's `code`, under the name of `moduleFile()`. */
  linked: boolean;
  usesZod: boolean;
  meta: Meta;
  dialect: Dialect;
  /** It needs Node itself. */
  fullAccess: boolean;
  /** Each import that only Node can serve, as written, such as `node:fs` or `import()`. */
  imports: string[];
  commands: Commands;
  /** What every run of it should say. */
  warnings: string[];
}

function assertServed(modules: Module[], entryOnly: boolean): void {
  for (const module of modules) {
    const [first] = module.imports;
    if (module.dialect === "claude" && (first || entryOnly)) {
      const name = oneLine(first?.name ?? 'identityCoverage: "entry-only"', 200);
      const problem = `This uses ${name}, but a script without an entry export has no modules. Let an agent do that work`;
      throw new ModuleProblem(problem, module, first?.node.start ?? 0);
    }
    if (entryOnly && isTypeScript(module.shown) && !Reflect.get(process.features, "typescript")) {
      const problem = `An "entry-only" script is read by Node itself, and Node ${process.version} reads no TypeScript`;
      throw new ModuleProblem(`${problem}. Remove meta.identityCoverage, or use Node 22.18 or later`, module);
    }
    for (const { name, node } of entryOnly ? [] : module.imports) {
      const problem = foreignProblem(name);
      if (problem) throw new ModuleProblem(problem, module, node.start);
    }
  }
}

/** Points each import at the module that was found for it, so that no engine resolves a path. */
function link(code: MagicString, { imports, links, source }: Module, zod: string): void {
  for (const { name, node } of imports) {
    const index = links.get(name);
    const to = index === undefined ? isZod(name) && zod : moduleFile(index);
    if (!to || !("source" in node && node.source)) continue;
    // A JSON file has become JavaScript, so its attributes go.
    const { start, end } = node.source;
    code.update(start, node.end, `${JSON.stringify(to)};${blanked(source.slice(end, node.end))}`);
  }
}

function analyzeSet(modules: [Module, ...Module[]]): Analysis {
  const [entry] = modules;
  const meta = within(entry, () => readMeta(entry.program));
  const { entryOnly, names, fromNode: imports, fullAccess } = accessOf(modules, meta);
  assertServed(modules, entryOnly);
  const isBody = entry.dialect === "claude";
  const uncalled = isBody && uncalledEntry(entry.program);
  if (uncalled) throw new ModuleProblem(uncalled.message, entry, uncalled.node.start);
  const dropped = (isBody && droppedResult(entry.program)) || [];
  const linked = !entryOnly && (imports.length < names.length || isTypeScript(entry.shown));
  const fileOf = (module: Module): ScriptFile => {
    const { path, shown, bytes, links, source } = module;
    const code = new MagicString(source);
    if (linked) link(code, module, fullAccess ? new URL("./guest-zod.js", import.meta.url).href : ZOD);
    // Node keeps a branch across `await` by itself.
    if (!fullAccess) within(module, () => rewrite(code, module.program, module.semicolons, module.dialect));
    return { path, shown, bytes, links, source, code: code.toString(), mappings: code.generateDecodedMap().mappings };
  };
  return within(entry, () => ({
    files: [fileOf(entry), ...modules.slice(1).map(fileOf)],
    linked,
    usesZod: linked && names.some(isZod),
    meta,
    dialect: entry.dialect,
    imports,
    fullAccess,
    commands: readCommands(modules.map(({ program }) => program)),
    warnings: unusedPhaseModels(entry.program)
      .concat(dropped)
      .map(({ message }) => message),
  }));
}

export function analyze(entry: Entry): Analysis | { problem: string; tooLarge: boolean } {
  try {
    return analyzeSet(readModules(entry));
  } catch (error) {
    if (!(error instanceof ModuleProblem)) throw error;
    return { problem: error.message, tooLarge: error.tooLarge };
  }
}
