// The compute thread's entry: picks the rules that a script gets, and runs them.
import type { CheckMode, CheckSummary } from "../../model/diagnostics.js";
import { syntaxProblem } from "../script/parse.js";
import { Findings, type Rule } from "./rule.js";
import { commandOptionValues, templates } from "./rules/commands.js";
import { entryExists, imports, inputSchema, noImports, standardEntry, standardMeta, topLevel } from "./rules/module.js";
import { declaredNames, definedNames, lackingMembers, methodNames } from "./rules/names.js";
import { optionNames, optionValues, schemas, shapedCalls } from "./rules/options.js";
import { phaseModels, phases } from "./rules/phases.js";
import { missingAwait, thunks, unawaitedLists } from "./rules/promises.js";
import { stageParameters } from "./rules/stages.js";
import { assignments, bindings } from "./strict/bindings.js";
import { authoringSubset, calls, dslAliases, labels, shadowing } from "./strict/calls.js";
import { dataFlow } from "./strict/flow.js";
import { functions, keys, syntax } from "./strict/grammar.js";
import { Tree } from "./tree.js";
import { sourcesIn, usesIn } from "./uses.js";
import { Values } from "./values.js";

export interface Task {
  source: string;
  path: string;
  mode?: CheckMode;
}

const CALLS = [methodNames, optionNames, optionValues, schemas, missingAwait, unawaitedLists, thunks, stageParameters];
const MISTAKES = [...CALLS, templates, commandOptionValues, phases, phaseModels, inputSchema];
const MODULE = [standardMeta, standardEntry, topLevel, noImports];
const BODY = [syntax, declaredNames, functions, keys, calls, dslAliases, shadowing];
const STANDARD = [...MISTAKES, ...MODULE, ...BODY, shapedCalls, bindings, assignments, dataFlow];

const RULES: Record<CheckSummary["kind"], Rule[]> = {
  ordinary: [...MISTAKES, entryExists, imports, definedNames, lackingMembers],
  standard: STANDARD,
  "orchestration-only": [...STANDARD, authoringSubset, labels],
};

export function checkScript({ source, path, mode }: Task): CheckSummary {
  let kind: CheckSummary["kind"] =
    mode === "compatibility" ? "standard" : mode === "orchestration-only" ? mode : "ordinary";
  let findings = new Findings(source);
  try {
    const tree = new Tree(source, path);
    if (kind === "ordinary" && tree.meta.profile === "standard") kind = "standard";
    const values = new Values(tree);
    const facts = { tree, values, sources: sourcesIn(tree), useOf: usesIn(tree, values), strict: kind !== "ordinary" };
    for (const rule of RULES[kind]) rule({ ...facts, ...findings.reporters });
  } catch (error) {
    const { problem, offset: start = 0 } = syntaxProblem(error);
    const fix = problem.includes(". ") ? "" : " Correct the syntax here or just before; a script is plain JavaScript.";
    // A rule can overflow the stack after others have reported.
    findings = new Findings(source);
    findings.reporters.error(
      "WF_SOURCE_PARSE",
      { start, end: Math.min(start + 1, source.length) },
      `${problem}.${fix}`,
    );
  }
  return findings.summary(kind);
}
