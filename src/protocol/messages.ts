// Everything a worker may say to the host. The host checks the size of a batch, then its shape, then acts.
import * as z from "zod";
import { eventSchema, keySchema } from "../model/record.js";

const index = z.int().nonnegative();
const key = keySchema;

/** Where something happened: the subworkflow if any, the innermost group, the branch in it, and that branch's phase. */
const at = z.object({
  script: index.optional(),
  group: index.optional(),
  index: index.optional(),
  phase: z.string().optional(),
});

const thrown = z.object({
  name: z.string(),
  message: z.string(),
  stack: z.string().optional(),
  /** Set on the error of a failed call. */
  callId: z.string().optional(),
  /** The JSON text of a group failure. */
  envelope: z.string().optional(),
});

export const endingSchema = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("returned"), json: z.string() }),
  z.object({ kind: z.literal("unsafe"), message: z.string() }),
  z.object({ kind: z.enum(["threw", "detached"]), error: thrown }),
  z.object({
    kind: z.enum(["memory", "compute", "message", "deadlock", "crashed", "planned"]),
    error: thrown.optional(),
    /** The script that was running, where that is known. */
    script: z.int().optional(),
    /** The size of its memory when its time ran out. */
    memoryBytes: index.optional(),
  }),
]);

/** `request` is a digest of what is asked, and `key` adds who asks, and when. `text` is its long argument, as a prompt is. */
const step = z.object({
  kind: z.string(),
  key,
  request: key,
  text: z.string().optional(),
  args: z.unknown().optional(),
  /** For a call with `session` or `fork`: the attempt whose conversation it adds to, as `<run id>/<call id>`. */
  follows: z.string().optional(),
  /** Why its `session` or `fork` cannot be had. */
  refusal: z.string().optional(),
  /** A digest of the steps that it has waited for and that wrote something, where that can be known. */
  after: z.number().optional(),
  /** It has waited for a step that failed. */
  afterFailure: z.literal(true).optional(),
  /** On a resume: it was asked for once the walk was over. */
  late: z.literal(true).optional(),
  at,
});

export const batchSchema = z.array(
  z.discriminatedUnion("t", [
    z.object({ t: z.literal("event"), event: eventSchema }),
    /** With `blocking`, the thread stands still until it has the reply. */
    step.extend({ t: z.literal("step"), blocking: z.boolean().optional() }),
    /** The step was answered from the record. */
    step.extend({ t: z.literal("replayed") }),
    /** For what the host answers at once. The thread stands still meanwhile. */
    z.object({ t: z.literal("blocking"), name: z.string(), args: z.unknown().optional(), at }),
    /** Asks for the next slice of the record that is being resumed. The thread stands still meanwhile. */
    z.object({ t: z.literal("recorded") }),
    z.object({ t: z.literal("recordClosed") }),
    /** Answers `judge`. Without `errors`, the script could not tell. */
    z.object({ t: z.literal("verdict"), ticket: index, errors: z.array(z.string()).optional() }),
    z.object({ t: z.literal("log"), message: z.string(), source: z.enum(["script", "runtime"]), at }),
    z.object({ t: z.literal("phase"), at }),
    z.object({
      t: z.literal("groupStart"),
      id: index,
      kind: z.enum(["parallel", "pipeline"]),
      total: index,
      title: z.string().optional(),
      keys: z.array(z.string()).optional(),
      at,
    }),
    z.object({ t: z.literal("branchFailed"), message: z.string(), stack: z.string().optional(), at }),
    /** Only for the groups of a run's own script. */
    z.object({ t: z.literal("groupProgress"), id: index, completed: index, failed: index }),
    z.object({ t: z.literal("groupEnd"), id: index, completed: index, failed: index, at }),
    /** The script has returned without this step, or without a group or subworkflow, which has no key. */
    z.object({ t: z.literal("unawaited"), key: key.optional(), stack: z.string().optional(), at }),
    z.object({ t: z.literal("subworkflowFailed") }),
    /** Nothing is left but these steps, which wait for a person. */
    z.object({ t: z.literal("stalled"), keys: z.array(key) }),
    z.object({ t: z.literal("end"), ending: endingSchema }),
  ]),
);

export type WorkerMessage = z.infer<typeof batchSchema>[number];
export type Message<T extends WorkerMessage["t"]> = Extract<WorkerMessage, { t: T }>;
export type Place = z.infer<typeof at>;
export type Ending = Message<"end">["ending"];
export type StepRequest = z.infer<typeof step>;
export type Thrown = z.infer<typeof thrown>;
