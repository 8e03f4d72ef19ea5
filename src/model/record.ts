// The lines of a run's record: what a resume reuses.
import * as z from "zod";
import type { PlainError } from "../common/errors.js";
import { fieldsOf } from "../common/text.js";
import { effectsSchema } from "./effects.js";
import { worktreeSchema } from "./worktree.js";

export const RECORD_VERSION = 2;

/**
 * In format 1 these steps were answered within the event that asked for them, so their answers are no events, and some
 * keys differ. A resume keeps its source's format, and so goes on asking for them that way.
 */
export function stepsAnsweredAtOnce(version: number): string[] {
  return version === 1 ? ["workspace", "subworkflow"] : [];
}

/** Why a step runs again on a resume. */
export const RERUN = {
  failed: "it failed",
  excused: "its provider had given out",
  unfinished: "it had not finished",
  unstarted: "it had not started",
  redone: "--redo names it",
  follows: "it follows work that ran again or changed",
  edited: "it is new or edited, or was not reached before",
  otherTree: "its worktree is not as it found it then",
  treeGone: "its worktree is gone",
  newWorktree: "its workspace() has a new worktree",
};

/** The reasons of steps that repeat nothing. */
export const NEW_WORK = [RERUN.unstarted, RERUN.edited];

export const keySchema = z.string().max(64);

/** An event that the script has received. Their order is the spine of the record. */
export const eventSchema = z.object({
  key: keySchema,
  /** The clock and random values that the script read during it, by kind, as pairs of value and repeat count. */
  draws: z.record(z.string(), z.array(z.number())).optional(),
  /** On a branch start: how to find the branch again. */
  branch: z.object({ group: keySchema, name: keySchema, index: z.int().nonnegative(), identity: keySchema }).optional(),
  /** The script was woken by Node's own I/O. */
  native: z.literal(true).optional(),
  /** On a timer: a digest of what was still open in its branch. */
  open: z.number().optional(),
});

export type ScriptEvent = z.infer<typeof eventSchema>;
export type Reply = { value?: unknown; error?: undefined } | { error: PlainError };

const replySchema: z.ZodType<Reply> = z.union([
  z.object({ error: z.looseObject({ name: z.string(), message: z.string() }) }),
  z.object({ value: z.unknown().optional() }),
]);

const answerSchema = z.object({
  /** The step's key. */
  answer: z.string(),
  reply: replySchema,
  /** The attempt that gave it, as `<run id>/<call id>`. */
  origin: z.string().optional(),
  model: z.string().optional(),
  /** The step failed, even if the script was given a value, such as a fallback. */
  failed: z.literal(true).optional(),
  /** It was cut short by a stop or a budget. */
  stopped: z.literal(true).optional(),
  /** A person ended it after it had started. */
  skipped: z.literal(true).optional(),
  /** It was stopped before it had started. */
  unstarted: z.literal(true).optional(),
  /** Absent where the price is not known. */
  costUsd: z.number().optional(),
  /** It failed, but a resume may take its work up where it was. */
  canGoOn: z.literal(true).optional(),
  /** Of all its attempts. Absent where it may have done anything. */
  effects: effectsSchema.optional(),
  /** The child's own words, where the value is not them. For a merge, its branch. */
  text: z.string().optional(),
  worktree: worktreeSchema.optional(),
});

const askedSchema = z.object({
  request: z.string(),
  /** Without one, it is a call. */
  kind: z.string().optional(),
  /** A digest of the steps that it had waited for and that wrote something. Absent where that cannot be known. */
  after: z.number().optional(),
  /** The keys of the branches around it, where they have any. */
  branch: z.string().optional(),
  /** What to call it, if it must not run again unasked once it was cut short. */
  once: z.string().optional(),
  /** By this an edited step is known again. */
  label: z.string().optional(),
});

const unfinishedSchema = z.object({ origin: z.string(), effects: effectsSchema });

/** An answer or unfinished work of an earlier run, which a resume has not come to yet. `spare` stands in for a key. */
const spareSchema = z.object({
  spare: z.string(),
  asked: askedSchema,
  answered: answerSchema.optional(),
  unfinished: unfinishedSchema.optional(),
});

/** The tree that a workspace() got. `key` and `after` are its step's. One that is `handedOver` came with a continuation. */
const workspaceSchema = z.object({
  workspace: z.string(),
  tree: worktreeSchema,
  key: z.string().optional(),
  after: z.number().optional(),
  handedOver: z.literal(true).optional(),
  /** An earlier continuation of the same handoff has worked in its folder, so what is there is not the user's. */
  tried: z.literal(true).optional(),
  /** What the project's `HEAD` file said when the tree was made. */
  checkedOut: z.string().optional(),
});

export const recordLineSchema = z.union([
  z.object({ turn: eventSchema }),
  answerSchema,
  /** The failures that the script caught. */
  z.object({ caught: z.array(z.string()) }),
  /** A failure that was its provider's doing, as that was found to have given out. */
  z.object({ excused: z.string() }),
  workspaceSchema,
  /** A repeated step was asked for. Only its event follows, and no answer. */
  z.object({ repeated: z.string() }),
  /** An attempt has started. Without `effects`, nothing will tell what it does. */
  z.object({ began: z.string(), origin: z.string(), effects: effectsSchema.optional() }),
  /** All that a person has told a call so far. */
  z.object({ steered: z.string(), texts: z.array(z.string()) }),
  /** More effects of an attempt that is at work. */
  z.object({ did: z.string(), effects: effectsSchema }),
  askedSchema.extend({ ask: z.string() }),
  spareSchema,
  /** Spares that were used, or are of no more use. */
  z.object({ dropped: z.array(z.string()) }),
]);

export type RecordLine = z.infer<typeof recordLineSchema>;
export type RecordedAnswer = z.infer<typeof answerSchema>;
export type Asked = z.infer<typeof askedSchema>;
export type Unfinished = z.infer<typeof unfinishedSchema>;
export type Workspace = z.infer<typeof workspaceSchema>;

export const mayHaveWritten = ({ effects }: Pick<RecordedAnswer, "effects">) =>
  !effects || effects.writes !== undefined;

/** What a call's answer file holds. A `shaped` value is there as JSON. */
export function answerText({ text, reply }: RecordedAnswer, shaped = false): string {
  const { value } = fieldsOf(reply);
  return text ?? (shaped ? JSON.stringify(value) : String(value));
}
