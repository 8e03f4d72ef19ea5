// What the source checker says about a script.
export const CHECK_MODES = ["compatibility", "orchestration-only", "dataflow-v1"] as const;
export type CheckMode = (typeof CHECK_MODES)[number];

export type Code =
  | "WF_SOURCE_PARSE"
  | "WF_META_PROFILE"
  | "WF_RUN_EXPORT"
  | "WF_TOP_LEVEL"
  | "WF_IMPORT"
  | "WF_STATEMENT"
  | "WF_IDENTIFIER"
  | "WF_POLICY"
  | "WF_CALL"
  | "WF_BINDING"
  | "WF_EXPRESSION"
  | "WF_DATA_FLOW"
  | "WF_OPTION_UNKNOWN"
  | "WF_AWAIT_MISSING"
  | "WF_THUNK"
  | "WF_PIPELINE_STAGE"
  | "WF_PHASE_DUPLICATE_DECLARATION"
  | "WF_PHASE_CASE_MISMATCH"
  | "WF_PHASE_UNDECLARED"
  | "WF_PHASE_UNUSED_DECLARATION"
  | "WF_PHASE_ORDER_DRIFT"
  | "WF_PHASE_MODEL"
  | "WF_AUTHORING_SUBSET"
  | "WF_AGENT_LABEL_MISSING"
  | "WF_AGENT_LABEL_DUPLICATE";

/** Positions start at 1, and the end is just past the last character. */
export interface Span {
  line: number;
  column: number;
  endLine: number;
  endColumn: number;
}

export interface Diagnostic extends Span {
  /** The imported file that it is in. Without one, it is in the script itself. */
  path?: string;
  code: Code;
  severity: "error" | "warning";
  message: string;
  related?: (Span & { message: string })[];
}

export interface CheckSummary {
  /** The rules that were applied. */
  kind: "ordinary" | "standard" | "orchestration-only";
  /** Distinct messages. */
  errorCount: number;
  warningCount: number;
  diagnostics: Diagnostic[];
  /** How many diagnostics were left out of a very long list. */
  omitted: number;
}

export interface CheckReport extends CheckSummary {
  path: string;
  /** Of the script with all that it imports, as a run records it. */
  sha256: string;
  /** The text that the spans refer to. */
  source: string;
  /** Likewise for each imported file that has a diagnostic, by its path. */
  importedSources?: Record<string, string>;
}
