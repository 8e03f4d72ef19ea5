// The shapes that a run leaves on disk and hands to its caller. docs/evidence.md describes them for readers.
import * as z from "zod";
import type { BUDGET_ERRORS, FailureCause, StopReason } from "../common/errors.js";
import { fieldsOf } from "../common/text.js";
import { askedQuestionSchema, type HANDOFF_VERSION, type handoffSchema, type Ref, refSchema } from "./handoff.js";
import type { BudgetAxis } from "./launch.js";
import type { OpenQuestion } from "./questions.js";
import { type Target, targetSchema } from "./workflow.js";
import { worktreeSchema } from "./worktree.js";

export type Disposition =
  | { status: "completed" }
  | { status: "failed" }
  | { status: "awaiting_operator"; detail: string }
  | { status: "cancelled"; reason: StopReason };

export type RunStatus = Disposition["status"] | "unknown";
export type StoredStatus = RunStatus | "running" | "interrupted";

const text = z.string();
const number = z.number();

export const usageSchema = z.object({
  input: number,
  output: number,
  totalTokens: number,
  /** Those of them that a provider read from its cache. Absent where there were none. */
  cachedTokens: number.optional(),
  /** In US dollars. Absent where a price is unknown. */
  costTotal: number.optional(),
});

export type Usage = z.infer<typeof usageSchema>;

export const NO_USAGE: Usage = { input: 0, output: 0, totalTokens: 0, costTotal: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input: a.input + b.input,
    output: a.output + b.output,
    totalTokens: a.totalTokens + b.totalTokens,
    cachedTokens: (a.cachedTokens ?? 0) + (b.cachedTokens ?? 0) || undefined,
    costTotal: a.costTotal === undefined || b.costTotal === undefined ? undefined : a.costTotal + b.costTotal,
  };
}

/** How much of each budget a run has used. `costUsd` is of the turns whose price is known. */
export interface Used extends Record<"totalAgents" | "runtimeMs" | "totalTokens" | "costUsd", number> {
  /** The part of `costUsd` that no subscription covers. */
  billedUsd: number;
}

export interface CallFailure {
  status: "failed" | "blocked" | "cancelled";
  cause: FailureCause;
  message: string;
}

export const cancelled = (message: string): CallFailure => ({ status: "cancelled", cause: "cancelled", message });

export const failedWith = (cause: FailureCause, message: string): CallFailure => ({ status: "failed", cause, message });

/** The budget axis that ended a run, or a provider's limits, or its refusal of the key or the model. */
export type StoppedBy = keyof typeof BUDGET_ERRORS;

const totalsSchema = z.object({
  /** Children that are backing off, and the times that any did. */
  waiting: number,
  retries: number,
  /** Attempts, by how far they have come. */
  queued: number,
  running: number,
  completed: number,
  cancelled: number,
  /** Calls that failed or were refused, whether or not the script caught them. */
  lost: number,
  /** Attempts that started a child, and attempts answered from the record. */
  fresh: number,
  replayed: number,
  /** Those of the fresh attempts that went on where an earlier run's child had stopped. */
  continued: number.default(0),
  /** Steps that are no calls, such as commands. Absent where there were none. */
  stepsAnswered: number.optional(),
  stepsUnanswered: number.optional(),
  /** The models that first gave the replayed answers. */
  replayedModels: z.array(text),
  peakConcurrency: number,
  longestChildMs: number,
  /** The most that one child used. */
  mostTurns: number,
  mostToolCalls: number,
  usage: usageSchema,
});

/** Finished calls that a resume may run again. `costUsd` is what they cost, where that is known. */
const repeatsSchema = z.object({ calls: number, costUsd: number.optional() });

export type Repeats = z.infer<typeof repeatsSchema>;

export function addRepeat({ calls, costUsd }: Repeats, cost: number | undefined): Repeats {
  return { calls: calls + 1, costUsd: costUsd === undefined || cost === undefined ? undefined : costUsd + cost };
}

export const NO_REPEATS: Repeats = { calls: 0, costUsd: 0 };

const diagnosticSchema = z.object({
  origin: z.enum(["script", "runtime"]),
  message: text,
  journalPath: text,
  repairRequest: text,
  stage: text.optional(),
  workflow: text.optional(),
  scriptPath: text.optional(),
  line: number.optional(),
  column: number.optional(),
  evidencePath: text.optional(),
  errorLogPath: text.optional(),
  errorLogWarning: text.optional(),
});

const identitySchema = z.object({
  schemaVersion: number,
  sourcePath: text,
  snapshotPath: text,
  scriptSha256: text.regex(/^[0-9a-f]{64}$/),
  identityCoverage: z.enum(["self-contained-static", "entry-only"]),
  executionSource: z.enum(["snapshot", "source"]),
  nodeVersion: text,
  platform: text,
  arch: text,
  builtinImports: z.array(text),
  unboundDependencies: z.array(text),
});

export type Totals = z.infer<typeof totalsSchema>;
export type FailureDiagnostic = z.infer<typeof diagnosticSchema>;
export type ScriptIdentity = z.infer<typeof identitySchema>;

/** `operatorHandoff` in a result. */
export interface Handoff extends z.infer<typeof handoffSchema> {
  version: typeof HANDOFF_VERSION;
  handoffId: string;
  originRunId: string;
  target: Omit<Target, "path">;
  scriptIdentity: Pick<ScriptIdentity, "schemaVersion" | "scriptSha256" | "identityCoverage" | "executionSource">;
}

/** A verified copy of an earlier run's artifact. */
export interface Consumed {
  ref: Ref;
  text: string;
  source: {
    runId: string;
    target?: Omit<Target, "path">;
    artifact: { kind: string; stage?: string };
    terminal: { result?: unknown; artifactRefs: Ref[] };
  };
}

const shownOfHandoff = z.object({ questions: z.array(z.object({ id: text, prompt: text })) });

/** `z.custom` marks what no surface shows, or what has a check of its own. */
const resultSchema = z.object({
  runId: text,
  storageRootRunId: text,
  workflow: text,
  ok: z.boolean(),
  disposition: z.custom<Disposition>(),
  summary: text,
  /** The script never started. */
  refused: z.literal(true).optional(),
  rehearsal: z.literal(true).optional(),
  result: z.unknown().optional(),
  resultDiagnostic: z.custom<{ kind: string; code: string; message: string }>().optional(),
  error: text.optional(),
  stoppedBy: z.custom<StoppedBy>().optional(),
  failureOrigin: diagnosticSchema.shape.origin.optional(),
  failureDiagnostic: diagnosticSchema.optional(),
  startedAt: text,
  durationMs: number,
  /** What the run told its user along the way, such as an ignored option or an unassigned role. */
  warnings: z.array(text).optional(),
  totals: totalsSchema,
  /** On a resume: what its whole family has spent. */
  allAttempts: usageSchema.optional(),
  target: targetSchema.optional(),
  scriptIdentity: identitySchema.optional(),
  /** Digests of the input and of `meta.inputSchema`, each as JSON with sorted keys. */
  typedInput: z.object({ kind: z.literal("json"), valueSha256: text, schemaSha256: text }).optional(),
  workspaceDir: text.optional(),
  workspaceDirRelative: text.optional(),
  lineage: z.custom<{ rootRunId: string; depth: 0 | 1; parentRunId?: string; parentItemKey?: string }>(),
  budget: z.custom<Record<BudgetAxis, number | "unbounded">>(),
  replay: z.object({
    replayed: z.boolean(),
    recorded: z.boolean(),
    replayedCalls: number,
    freshCalls: number,
    sourceRunId: text.optional(),
    /** The checksum of the record's last line, which shows that the record is whole. */
    recordSum: text.optional(),
    /** The list of changed files was saved. */
    manifest: z.boolean().optional(),
    /** On a resume: how many calls ran again, for each reason. */
    rerunReasons: z.record(text, number).optional(),
    /** On a resume: the steps that ran again in the main checkout, where their old edits still were. */
    overOldEdits: z.array(text).optional(),
    /** The calls that had waited for a failure, and so may run again once that has. */
    mayRepeat: repeatsSchema.optional(),
  }),
  artifactRefs: z.array(refSchema).optional(),
  artifactRefsOmitted: number.optional(),
  resourceEvidence: z.custom<object[]>(),
  workspaceEvidence: z.custom<object[]>(),
  /** The worktrees that are still on disk, or whose work only a ref or a copy has. */
  worktrees: z.array(worktreeSchema).optional(),
  childRuns: z.custom<SubworkflowRun[]>().optional(),
  resumeFromRunId: text.optional(),
  continuation: z.custom<Continued>().optional(),
  /** The `ask()`s that were open at its end. */
  questions: z.array(z.custom<OpenQuestion>((each) => askedQuestionSchema.safeParse(each).success)).optional(),
  operatorHandoff: z.custom<Handoff>((handoff) => shownOfHandoff.safeParse(handoff).success).optional(),
  finalizationErrors: z.custom<{ stage: "terminal-output" | "report"; message: string }[]>().optional(),
  resultPersistence: z.custom<
    { ok: true; path: string } | { ok: false; path: string; code: string; message: string }
  >(),
});

/** `result.json`. A launch that was refused has only the fields known by then. */
export type RunResult = z.infer<typeof resultSchema>;

/** Another host, another version or a damaged disk may have written it, so a field that is not as we expect is left out. */
export function readableResult(stored: unknown): Partial<RunResult> {
  const fields: Record<string, z.ZodType> = resultSchema.shape;
  const read = ([name, value]: [string, unknown]) => [
    name,
    Object.hasOwn(fields, name) ? fields[name]?.safeParse(value).data : value,
  ];
  return Object.fromEntries(Object.entries(fieldsOf(stored)).map(read));
}

/** A result, with the absolute paths that front ends show. */
export interface FinishedRun extends RunResult {
  runDir: string;
  outputsDir: string;
  transcriptsDir: string;
  resultTextPath?: string;
  primaryOutputPath?: string;
  exitCode: number;
}

/** A run as a list shows it. */
export interface RunSummary
  extends Partial<
    Pick<RunResult, "startedAt" | "durationMs" | "summary" | "totals" | "refused" | "rehearsal" | "resumeFromRunId">
  > {
  runId: string;
  workflow: string;
  status: StoredStatus;
  stopping?: true;
  /** What a live run waits on, if it is paused or needs a person. */
  waitingOn?: string;
  /** The run that went on from one that ended at an `ask()`, or was detached. */
  continuedBy?: string;
  source?: Target["source"];
  /** locus-pi wrote it, so it can be read but not resumed. */
  foreign?: true;
  runDir: string;
}

/** The head of a run, on the first line of its journal. */
export const headerSchema = z.object({
  workflow: text,
  model: text.optional(),
  rehearsal: z.literal(true).optional(),
  phases: z.array(z.object({ title: text, detail: text.optional() })).optional(),
  /** Where an interactive run stops to ask, once each. */
  holds: z.object({ agents: number.optional(), costUsd: number.optional() }).optional(),
  /** How many children may run at once when it starts. */
  concurrency: number.optional(),
  /** Where an unattended run stops, in US dollars that are billed. */
  ceilingUsd: number.optional(),
  /** The run that this one resumes or continues. */
  follows: text.optional(),
  /** What the earlier runs of its family spent. */
  earlierUsage: usageSchema.optional(),
});

export type RunHeader = z.infer<typeof headerSchema>;
export type HoldPoints = NonNullable<RunHeader["holds"]>;

/** What a front end announces when a run starts. */
export interface Start {
  runId: string;
  runDir: string;
  header: RunHeader;
  budget: RunResult["budget"];
  notices: string[];
}

export interface SubworkflowRun {
  /** A disposition's status, `skipped` or `running`. */
  status: string;
  key: string;
  workspaceDir: string;
  childScriptSha256: string;
  runId?: string;
  runDir?: string;
  sourceRunId?: string;
}

export interface Continued {
  originRunId: string;
  artifacts: { sourceRef: Ref; consumedRef: Ref }[];
}

/** What a resume would do. */
export interface ResumePlan {
  sourceRunId: string;
  /** Calls in the record, failures included. */
  recorded: number;
  reused: number;
  /** The calls that would start at once. What follows them depends on their answers. One with `afterTurn` goes on from there. */
  fresh: { name: string; reason: string; afterTurn?: number; overOldEdits?: true }[];
  /** The finished calls that are not reused at once. Those that nothing has changed for will be. */
  mayRepeat: Repeats;
  notices: string[];
  /** Set where the script would fail on the recorded answers alone. */
  error?: string;
}
