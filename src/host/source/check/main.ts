// The compute thread's entry: picks the rules that a script gets, and runs them.
import type { CheckMode, Verdict } from "../../../protocol/diagnostics.js";
import { messageOf } from "../../../protocol/errors.js";
import { Findings } from "./findings.js";
import { authoringSubset, labels } from "./rules/authoring.js";
import { assignments, bindings } from "./rules/bindings.js";
import { calls, dslAliases, shadowing } from "./rules/calls.js";
import { dataFlow } from "./rules/flow.js";
import { functions, keys, syntax } from "./rules/grammar.js";
import { entryExists, imports, noImports, standardEntry, standardMeta, topLevel } from "./rules/module.js";
import { declaredNames, definedNames, methodNames } from "./rules/names.js";
import { optionNames, optionValues, schemas, shapedCalls } from "./rules/options.js";
import { phases } from "./rules/phases.js";
import { missingAwait, thunks, unawaitedLists } from "./rules/promises.js";
import type { Rule } from "./subject.js";
import { readTree } from "./tree.js";
import { Values } from "./values.js";

export interface Task {
  source: string;
  path: string;
  mode?: CheckMode;
}

const MISTAKES = [methodNames, optionNames, optionValues, schemas, missingAwait, unawaitedLists, thunks, phases];
const MODULE = [standardMeta, standardEntry, topLevel, noImports];
const BODY = [syntax, declaredNames, functions, keys, calls, dslAliases, shadowing];
const STANDARD = [...MISTAKES, ...MODULE, ...BODY, shapedCalls, bindings, assignments, dataFlow];

const RULES: Record<Verdict["kind"], Rule[]> = {
  ordinary: [...MISTAKES, entryExists, imports, definedNames],
  standard: STANDARD,
  "orchestration-only": [...STANDARD, authoringSubset, labels],
};

export function check({ source, path, mode }: Task): Verdict {
  let kind: Verdict["kind"] = mode === "compatibility" ? "standard" : (mode ?? "ordinary");
  try {
    const tree = readTree(source, path);
    if (kind === "ordinary" && tree.meta.profile === "standard") kind = "standard";
    const findings = new Findings(source);
    const subject = { tree, values: new Values(tree), strict: kind !== "ordinary", ...findings.reporters };
    for (const rule of RULES[kind]) rule(subject);
    return findings.verdict(kind);
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof RangeError)) throw error;
    const { pos: start = 0 } = error as { pos?: number };
    const problem = messageOf(error).replace(/ \(\d+:\d+\)$/, "");
    const findings = new Findings(source);
    findings.reporters.error(
      "WF_SOURCE_PARSE",
      { start, end: Math.min(start + 1, source.length) },
      error instanceof RangeError || /stack space/.test(problem)
        ? "The script is nested too deeply to read. Split its longest expression into several."
        : `${problem}. Correct the syntax here or just before; a script is plain JavaScript.`,
    );
    return findings.verdict(kind);
  }
}
