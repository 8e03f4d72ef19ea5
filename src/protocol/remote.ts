// What a host and its workers say to each other. Anyone who can reach the server can send these, so each end checks all.
import * as z from "zod";
import { askedQuestionSchema } from "../model/handoff.js";
import { usageSchema } from "../model/result.js";
import { type ChildRequest, type CommandRequest, childResultSchema, STREAMS } from "./runner.js";

const text = z.string();
const texts = z.array(text);
const flag = z.boolean().optional();
const index = z.int().nonnegative();
const object = z.record(text, z.unknown());
/** Of a process, or of a line. It goes into the names of channels. */
const id = z.uuid();
const commit = text.regex(/^[0-9a-f]{40,64}$/);
const path = text.refine((each) =>
  each.split("/").every((part) => !["", ".", "..", ".git"].includes(part.toLowerCase())),
);

/** A call, which without an `id` gets no reply, or the reply to one. */
const messageSchema = z.union([
  z.object({ name: text, args: z.array(z.unknown()), id: index.optional() }),
  z.object({ re: index, value: z.unknown().optional(), error: text.optional() }),
]);
export type Message = z.infer<typeof messageSchema>;

/** `first` is the number of its first message, and `had` how many its sender has had. With `missing`, the rest were lost. */
const frameSchema = z.object({ line: id, first: index, had: index, messages: z.array(messageSchema), missing: flag });
export type Frame = z.infer<typeof frameSchema>;

/** All that waits in the queue. A worker that takes it opens that line, and is told the rest there. */
export const ticketSchema = z.object({ line: id, host: id, adopt: text.optional() });
export type Ticket = z.infer<typeof ticketSchema>;

export const offerSchema = z.object({
  slots: index,
  database: index.default(0),
  model: text.optional(),
  models: texts.optional(),
  unpriced: texts,
  subscribed: texts,
  tools: texts.optional(),
  reportsTools: flag,
  continues: flag,
  steers: flag,
  /** The attempts of the asking family whose children it has. */
  holds: texts,
});
export type Offer = z.infer<typeof offerSchema>;

/** The first two keep their form in every version, so that each can name the other's. A `roll` may be for one `database`. */
const noticeSchema = z.union([
  z.object({ roll: z.object({ family: text.optional(), database: index.optional() }) }),
  z.object({ present: z.object({ name: text, version: text, offer: z.unknown().optional() }) }),
  /** A new run has a family: the others' children give up their slots, or with `over`, end. */
  z.object({ takeOver: z.object({ family: text, over: z.boolean() }) }),
  z.object({ ticket: ticketSchema }),
]);
export type Notice = z.infer<typeof noticeSchema>;

/** A batch that is too long to publish is `stored` under a key. */
export const batchSchema = z.object({
  from: id,
  frames: z.array(frameSchema).optional(),
  closed: z.array(id).optional(),
  notice: noticeSchema.optional(),
  stored: id.optional(),
});
export type Batch = z.infer<typeof batchSchema>;

/** `submodules` lead from the project to the repository that its objects belong in. An `inner` one has its snapshot. */
const packsSchema = z.array(
  z.object({ submodules: z.array(path), bytes: index, shallow: z.array(commit), inner: commit.optional() }),
);
export type PackList = z.infer<typeof packsSchema>;

const refSchema = z.tuple([text.regex(/^refs\/(stash|(heads|tags|remotes)\/[^\0- ]+)$/), commit]);
export type Ref = z.infer<typeof refSchema>;

/** Something that a step has made and git ignores: a file, a link, or else a folder. Text that `namesTree` travels with a
 * zero byte for its tree's folder. */
const madeSchema = z.object({
  path,
  mode: index,
  file: z.object({ bytes: index, atMs: z.number(), digest: text, namesTree: flag }).optional(),
  link: text.min(1).optional(),
});
export type MadeFile = z.infer<typeof madeSchema>;

/** What a worker's folder has come to hold. The `refs` that a step has set come at its end. */
const arrivalSchema = z.object({
  snapshot: commit,
  packs: packsSchema,
  made: z.array(madeSchema),
  refs: z.array(refSchema),
});
export type Arrival = z.infer<typeof arrivalSchema>;

/** What a worker needs to check a snapshot out. */
export const parcelSchema = z.object({
  packs: packsSchema,
  refs: z.array(refSchema),
  config: z.array(z.tuple([z.enum(["user.name", "user.email"]), text])),
  exclude: text,
});
export type Parcel = z.infer<typeof parcelSchema>;

const place = { attemptId: text, cwd: text, worktree: text };

export const orderSchema = z.object({
  family: text,
  /** A digest of where the tree's history comes from. Trees with the same share a cache. */
  project: text.regex(/^\w+$/),
  snapshot: commit,
  /** A digest of where the trunk, the user's branch and the tree's other refs are. */
  refsAt: text,
  /** For a child that is taken up: the worker's snapshot that the folder stands for, unless a person has changed it since. */
  leftAt: commit.optional(),
  /** Ignored files that the user has asked to send, in base64. */
  files: z.array(z.object({ path, mode: index, content: text })),
  made: z.array(madeSchema),
  agentTools: texts,
  /** The host's Pi trusts the project's own settings. */
  trusted: z.boolean(),
  child: z
    .looseObject({ ...place, prompt: text, tools: object, hooks: texts.optional() })
    .transform((request) => request as unknown as ChildRequest)
    .optional(),
  command: z
    .looseObject({ ...place, command: text, hooks: texts.optional() })
    .transform((request) => request as unknown as CommandRequest)
    .optional(),
});
export type Order = z.infer<typeof orderSchema>;

const eventSchema = z.discriminatedUnion("type", [
  z.object({ type: z.literal("turn"), usage: usageSchema, tools: texts, routedTo: text.optional() }),
  z.object({ type: z.literal("spend"), usage: usageSchema, routedTo: text.optional() }),
  z.object({ type: z.literal("entry"), entry: object }),
  z.object({
    type: z.literal("streaming"),
    part: index.max(10_000),
    kind: z.enum(["thinking", "answer", "tool"]),
    name: text.optional(),
    text,
  }),
]);

const toolSchema = z.object({
  name: text,
  writes: text.optional(),
  reads: text.optional(),
  readOnly: flag,
  late: flag,
});

const faultSchema = z.object({
  routedTo: text.optional(),
  message: text,
  status: z.number().optional(),
  retryAfterMs: z.number().optional(),
  ...{ stalled: flag, unheard: flag, crowded: flag, broke: flag, retryable: flag, overflowed: flag },
});

const endingSchema = z.object({
  child: childResultSchema.optional(),
  exitCode: z.int().optional(),
  /** Why it could not start, or could not bring its tree back. */
  problem: text.optional(),
  warnings: texts,
});
export type StepEnding = z.infer<typeof endingSchema>;

/** The number of a pack or of a made file, and an offset in it. */
const part = z.tuple([index, index]);
export type Piece = z.infer<typeof part>;
const made = z.tuple([z.array(part)]);

/** The arguments of each call that a worker makes on its line. */
export const TO_HOST = {
  hello: z.tuple([text]),
  parcel: z.tuple([z.array(commit)]),
  part,
  made,
  started: z.tuple([]),
  tree: z.tuple([arrivalSchema]),
  emit: z.tuple([eventSchema]),
  beforeTurn: z.tuple([z.boolean()]),
  steering: z.tuple([index, z.boolean()]),
  beforeTool: z.tuple([toolSchema]),
  afterTool: z.tuple([z.object({ usage: usageSchema.optional() })]),
  onFault: z.tuple([faultSchema]),
  submit: z.tuple([
    z.object({ calls: z.array(z.unknown()), mixed: flag, unreadable: text.optional(), text: text.optional() }),
  ]),
  ask: z.tuple([z.array(askedQuestionSchema), text]),
  hook: z.tuple([index, object]),
  output: z.tuple([z.enum(STREAMS), text]),
  /** Its worker is stopping, and all that the child has done came before this. */
  leave: z.tuple([]),
  done: z.tuple([endingSchema]),
};

export const TO_WORKER = { part, made, abort: z.tuple([]), tryPlain: z.tuple([]) };

export const plainFaultSchema = faultSchema.optional();

export type Calls = Record<string, z.ZodType<unknown[]>>;
export type Handlers<C extends Calls> = { [Name in keyof C]?: (...args: z.infer<C[Name]>) => unknown };
