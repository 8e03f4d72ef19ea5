// The compute thread's entry: picks the rules that a script gets, and runs them.
import type { CheckMode, CheckSummary } from "../../model/diagnostics.js";
import { listedIn } from "../script/commands.js";
import { type Entry, type Module, ModuleProblem, readModules, within } from "../script/modules.js";
import { accessOf } from "../script/parse.js";
import { importedFunctions, noteHanded } from "./links.js";
import { Findings, type Rule } from "./rule.js";
import { commandOptionValues, templates } from "./rules/commands.js";
import {
  bodyGivesResult,
  entryExists,
  imports,
  inputSchema,
  metaKeys,
  noImports,
  standardEntry,
  standardMeta,
  topLevel,
} from "./rules/module.js";
import { declaredNames, definedNames, lackingMembers, methodNames } from "./rules/names.js";
import { optionNames, optionValues, schemas, shapedCalls } from "./rules/options.js";
import { phaseBodies, phaseModels, phases } from "./rules/phases.js";
import { missingAwait, thunks, unawaitedLists } from "./rules/promises.js";
import { stageParameters } from "./rules/stages.js";
import { assignments, bindings } from "./strict/bindings.js";
import { authoringSubset, calls, dslAliases, labels, shadowing } from "./strict/calls.js";
import { dataFlow } from "./strict/flow.js";
import { functions, keys, syntax } from "./strict/grammar.js";
import { Tree } from "./tree.js";
import { sourcesIn, usesIn } from "./uses.js";
import { type Links, Values } from "./values.js";

export type Task = Entry & { mode?: CheckMode };
export type Checked = ReturnType<Findings["summary"]> & { files: Pick<Module, "path" | "bytes" | "links">[] };

const CALLS = [
  phaseBodies,
  methodNames,
  optionNames,
  optionValues,
  schemas,
  missingAwait,
  unawaitedLists,
  thunks,
  stageParameters,
];
const MISTAKES = [...CALLS, templates, commandOptionValues, phases, phaseModels, metaKeys, inputSchema];
const MODULE = [standardMeta, standardEntry, topLevel, noImports];
const BODY = [syntax, declaredNames, functions, keys, calls, dslAliases, shadowing];
const STANDARD = [...MISTAKES, ...MODULE, ...BODY, shapedCalls, bindings, assignments, dataFlow];

const RULES: Record<CheckSummary["kind"], Rule[]> = {
  ordinary: [...MISTAKES, entryExists, bodyGivesResult, imports, definedNames, lackingMembers],
  standard: STANDARD,
  "orchestration-only": [...STANDARD, authoringSubset, labels],
};

/** An imported file has no entry and no `meta`, and the strict grammar is not its concern. */
const HELPER = [...CALLS, templates, commandOptionValues, imports, definedNames, lackingMembers];

/** A file, as far as it could be read. */
type File = ModuleProblem["file"] & Partial<Module>;

/** Importers come before what they import, so each file is checked knowing what it is handed. */
function applyRules(files: File[], shown: string, findings: Findings): void {
  const trees = files.map((file) =>
    within(file, () => new Tree(file.source, file.shown === shown ? shown : undefined)),
  );
  const meta = trees.find(({ isHelper }) => !isHelper)?.meta;
  if (findings.kind === "ordinary" && meta?.profile === "standard") findings.kind = "standard";
  const { entryOnly, fullAccess } = accessOf(trees, meta);
  for (const [n, { links = [] }] of files.entries())
    for (const [name, index] of links) trees[n]?.linked.set(name, trees[index]);
  const commands = new Set(listedIn(trees.map(({ program }) => program)).tagged);
  const handed: Links["handed"] = new Map();
  for (const [n, file] of files.entries()) {
    const tree = trees[n] as Tree;
    const strict = !tree.isHelper && findings.kind !== "ordinary";
    within(file, () => {
      const links = { imported: importedFunctions(tree), handed };
      const values = new Values(tree, links);
      noteHanded(tree, values, links);
      const facts = { tree, values, sources: sourcesIn(tree), useOf: usesIn(tree, values) };
      const subject = { ...facts, strict, entryOnly, fullAccess, commands, ...findings.reportersOf(file) };
      for (const rule of tree.isHelper ? HELPER : RULES[findings.kind]) rule(subject);
    });
  }
}

function reportProblem({ file, problem, offset: start = 0 }: ModuleProblem, findings: Findings): void {
  const { error } = findings.reportersOf(file);
  const refused = (file as File).imports?.find(({ node }) => node.start <= start && start < node.end);
  if (refused) return void error("WF_IMPORT", refused.node, `${problem}.`);
  const language = /\.(ts|json)$/.test(file.shown) ? "" : "; a script is plain JavaScript";
  const fix = problem.includes(". ") ? "" : ` Correct the syntax here or just before${language}.`;
  error("WF_SOURCE_PARSE", { start, end: Math.min(start + 1, file.source.length) }, `${problem}.${fix}`);
}

export function checkScript({ mode, ...entry }: Task): Checked {
  const kind = mode === "compatibility" ? "standard" : mode === "orchestration-only" ? mode : "ordinary";
  const findings = new Findings(entry.shown, kind);
  let modules: Module[] = [];
  try {
    modules = readModules(entry);
    applyRules(modules, entry.shown, findings);
  } catch (error) {
    if (!(error instanceof ModuleProblem)) throw error;
    const file: File = error.file;
    // A rule can overflow the stack after others have reported.
    findings.clear();
    // The entry was read, and only refused an import. The strict grammar has its own word for that.
    const checked = modules.length === 0 && file.program && file.shown === entry.shown;
    if (checked) applyRules([file], entry.shown, findings);
    if (!checked || findings.kind === "ordinary") reportProblem(error, findings);
  }
  return { ...findings.summary(), files: modules.map(({ path, bytes, links }) => ({ path, bytes, links })) };
}
