// The lines of a run's journal, by kind. docs/evidence.md describes them for readers.
import * as z from "zod";
import type { FailureCause } from "../common/errors.js";
import { askedQuestionSchema, type Ref } from "./handoff.js";
import type { About } from "./questions.js";
import { type Continued, headerSchema, usageSchema } from "./result.js";

const text = z.string().optional();
const number = z.number().optional();
const texts = z.array(z.string()).optional();
const flag = z.boolean().optional();
/** No surface shows such a field, and another host may write it differently. */
const unchecked = <T>() => z.custom<T>().optional();

/** What the host tells of in a `log` line. Its message starts with `[workflow:<topic>]`. */
export type Topic =
  | "warning"
  | "notice"
  | "budget"
  | "cancelled"
  | "choice"
  | "continuation"
  | "no-operator"
  | "retry"
  | "return"
  | "child-start"
  | "child-skip"
  | "child-end";

export const tagOf = (topic: Topic) => `[workflow:${topic}]`;

/** Any line may say where in the script it arose. */
const anyLine = {
  phase: text,
  groupId: text,
  itemPath: texts,
  /** In a root's journal: the subworkflow that wrote the line, and holds its files. */
  childRunId: text,
};

/** What every line about one attempt at a step repeats. */
const attempt = {
  label: text,
  title: text,
  agent: text,
  /** What a step that is no call acts on: its command, its patterns, its file or its branch. */
  subject: text,
  capabilityMode: unchecked<"tool-free" | "agent">(),
  replayed: flag,
  /** On a resume: why it was not answered from the record. */
  rerunReason: text,
  /** All three or none: written where a call may have several attempts. */
  attempt: number,
  attempts: number,
  logicalCallId: text,
};

const started = {
  model: text,
  round: number,
  displayName: text,
  worktreePath: text,
  /** The worker that ran it, or the last of several. */
  worker: text,
  /** The attempt that first gave a replayed answer, as `<run id>/<call id>`. */
  replayOf: text,
  /** The earlier run's attempt whose work it takes up, and how many turns its call had finished. */
  goesOnFrom: text,
  afterTurn: number,
};

const ended = {
  status: z.string(),
  failureCause: z.string().optional() as z.ZodOptional<z.ZodType<FailureCause>>,
  message: text,
  durationMs: number,
  /** Another attempt follows; the operator gave it up; the script returned without it. */
  retried: flag,
  skipped: flag,
  unawaited: flag,
};

const stepEnded = {
  /** It failed, and that counts as a lost call does. */
  lost: flag,
  /** It gave an answer, but no success: `exit 1`, `2 conflicts`. */
  setback: text,
  exitCode: number,
};

const childEnded = {
  usage: usageSchema.optional(),
  turns: number,
  toolCalls: number,
  executedModel: text,
  /** Under a virtual model: what each real one cost. */
  usageByModel: z.record(z.string(), usageSchema).optional(),
  thinking: text,
  modelRoleFallback: text,
  /** The answer was accepted only after a refusal, or in its plain reading. */
  corrected: flag,
  schemaValidation: unchecked<{ status: "valid" | "mismatch"; attempts: number; errors: string[] }>(),
  evidence: unchecked<{
    evidence: string;
    warnings: string[];
    missingRequiredTools: string[];
    observedTools: string[];
  }>(),
  evidenceWarnings: unchecked<string[]>(),
  answerArtifact: unchecked<Ref>(),
  transcriptArtifact: unchecked<Ref>(),
  resultArtifact: unchecked<string>(),
  childSessionId: text,
  childTrace: unchecked<{ path: string; format: "pi-session-jsonl"; childSessionId: string; htmlPath?: string }>(),
  errorLogPath: text,
  /** The fault that a failed child last met, where its `message` does not have all of it. */
  providerError: text,
  /** Of a lost call that has no transcript to hold it. */
  prompt: text,
  /** It has its answer, but had waited for a step that failed. `costUsd` is what that answer first cost. */
  mayRepeat: z.object({ costUsd: number }).optional(),
};

const call = { callId: z.string(), ...attempt };
/** `step` is its kind. */
const step = { stepId: z.string(), step: z.string(), ...attempt };
const source = z.custom<"script" | "runtime">();

const KINDS = {
  log: {
    source,
    message: z.string(),
    topic: unchecked<Topic>(),
    run: headerSchema.optional(),
    callId: text,
    label: text,
    choiceDecision: unchecked<{ value: unknown; source: string; attempts?: number; reason?: string }>(),
    continuation: unchecked<Continued>(),
    resumeFromRunId: text,
  },
  phase: { phase: text },
  group_start: { groupLabel: z.string(), groupTotal: z.number() },
  group_progress: { groupTotal: z.number(), groupCompleted: z.number(), groupFailed: z.number() },
  group_end: { groupTotal: z.number(), groupCompleted: z.number(), groupFailed: z.number(), ...ended },
  agent_queued: call,
  agent_start: { ...call, ...started },
  /** A worker has taken its child. */
  agent_placed: { callId: z.string(), worker: z.string() },
  /** `usage` is the attempt's total so far. */
  agent_turn: { callId: z.string(), tools: z.array(z.string()), usage: usageSchema },
  /** The child has given up its place, and goes on in the same session at `agent_resume`. */
  agent_retry: { callId: z.string(), provider: z.string(), message: z.string(), retry: number, delayMs: number },
  agent_resume: { callId: z.string(), provider: z.string(), concurrency: z.number() },
  agent_end: { ...call, ...started, ...ended, ...childEnded },
  agent_excused: { callId: z.string() },
  step_start: { ...step, ...started },
  step_end: { ...step, ...ended, ...stepEnded },
  /** `commandId` is the one that its line in the inbox has. `message` says what it did, or why it was refused. */
  command: { command: z.custom<{ name: string }>(), commandId: text, applied: z.boolean(), message: text },
  /** `paused` says why the run is paused, while it is. */
  control: { concurrency: z.number(), paused: text },
  question: {
    questionId: z.string(),
    about: z.custom<About>(),
    questions: z.array(askedQuestionSchema),
    /** For an `ask()`: its step's key and attempt, the start of its detail, and the file that has all of that. */
    key: text,
    origin: text,
    detail: text,
    detailPath: text,
    callId: text,
  },
  question_end: { questionId: z.string(), status: z.string() },
  /** `refused` marks a call that was refused before any child. */
  error: {
    source,
    message: text,
    refused: flag,
    prompt: text,
    unawaited: flag,
    errorLogPath: text,
    callId: text,
    usage: usageSchema.optional(),
    ...attempt,
  },
  run_end: { status: z.string(), message: z.string() },
};

type LineKind = keyof typeof KINDS;
type Fields<T extends z.ZodRawShape> = z.infer<z.ZodObject<T>>;

/** A line as it is handed to the journal. */
export type Entry<K extends LineKind = LineKind> = K extends LineKind
  ? { kind: K } & Fields<typeof anyLine> & Fields<(typeof KINDS)[K]>
  : never;

export type AttemptFields = Fields<typeof anyLine & typeof attempt>;
export type StartFields = Fields<typeof started>;
export type EndFields = Partial<Fields<typeof started & typeof ended & typeof childEnded & typeof stepEnded>>;

export function noteOf(topic: Topic, text: string, fields?: Partial<Entry<"log">>): Entry {
  return { kind: "log", source: "runtime", topic, message: text ? `${tagOf(topic)} ${text}` : tagOf(topic), ...fields };
}

type Field = { [K in LineKind]: keyof Entry<K> }[LineKind];

/** A field that a kind lacks reads as `undefined`. Readers skip the kinds and fields that they do not know. */
export type JournalLine = {
  [K in LineKind]: Entry<K> & { [F in Exclude<Field, keyof Entry<K>>]?: undefined };
}[LineKind] & {
  ts: string;
  runId: string;
};

/** Compiled on first use: every line of a stored journal goes through it. */
let lineSchema: z.ZodType | undefined;

/** Another host or version may have written the line, so any field may be absent. Throws if one is not of its type. */
export function readLine(json: string): JournalLine {
  const line = JSON.parse(json);
  lineSchema ??= z.compile(
    z
      .object(Object.assign({ kind: text, runId: text }, anyLine, ...Object.values(KINDS)) as z.ZodRawShape)
      .partial()
      .extend({
        ts: z.string().refine((ts) => !Number.isNaN(Date.parse(ts))),
        usage: usageSchema.partial().optional(),
      }),
  );
  if (!z.validate(lineSchema, line)) throw new Error("the line is damaged");
  const read = line as JournalLine;
  // Journals of 0.1.0 have only the tag.
  if (read.kind === "log" && read.source !== "script" && read.message?.startsWith(tagOf("warning")))
    read.topic = "warning";
  return read;
}

/** Whether its message is for a person: a script's log, a warning, or a refused call. */
export function isForPeople({ kind, source, topic, refused }: JournalLine): boolean {
  return !!refused || (kind === "log" && (source === "script" || topic === "warning"));
}

let last = { ms: 0, text: "" };

/** The time now. Formatting it costs as much as writing a line, so one millisecond's text is shared. */
export function timestamp(): string {
  const ms = Date.now();
  if (ms !== last.ms) last = { ms, text: new Date(ms).toISOString() };
  return last.text;
}
