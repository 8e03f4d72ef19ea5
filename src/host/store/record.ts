// What a resume relies on: `launch-binding.json`, which says how a run was launched, and `replay.ndjson`, its record.
// Each line of the record has a checksum that covers the binding and every line before it.
import { existsSync } from "node:fs";
import * as z from "zod";
import { moveFile, readJson, replaceFile } from "../../common/disk.js";
import { sha256 } from "../../common/files.js";
import { fieldsOf } from "../../common/text.js";
import { ANY_EFFECT, addEffects, type Effects } from "../../model/effects.js";
import { continuationSchema, idSchema } from "../../model/handoff.js";
import { givenBudgetSchema, type LaunchRequest } from "../../model/launch.js";
import {
  type Asked,
  RECORD_VERSION,
  type RecordedAnswer,
  type RecordLine,
  recordLineSchema,
  type ScriptEvent,
  type Unfinished,
  type Workspace,
} from "../../model/record.js";
import { pathOf, type RunFolder } from "./layout.js";
import { AppendLog, nextSum, SUM_CHARS, Tail } from "./log.js";

const SCHEMA = "pi-workflow-host.launch-binding.v1";

const bindingSchema = z.object({
  target: z.object({ kind: z.enum(["name", "scriptPath"]), ref: z.string() }),
  input: z.string().optional(),
  inputValue: z.custom<LaunchRequest["inputValue"]>().optional(),
  items: z.array(z.string()).default([]),
  args: z.custom<LaunchRequest["args"]>().optional(),
  /** Only the axes that the caller set. */
  budget: givenBudgetSchema.default(() => ({})),
  /** The limits that a person set, and not a model. */
  personalLimits: givenBudgetSchema,
  waitForQuotaMs: z.number().optional(),
  commandConcurrency: z.number().optional(),
  remote: z.string().optional(),
  sendIgnored: z.boolean().optional(),
  /** Relative to the project, so that the project can move. */
  workspace: z.object({ path: z.string() }),
  /** The folder that its steps start in, from the project's root. */
  workingFolder: z.string().optional(),
  rehearse: z.boolean().default(false),
  answers: z.record(z.string(), z.json()).optional(),
  noOperator: z.boolean(),
  scriptSha256: idSchema,
  resumeFromRunId: idSchema.optional(),
  continuation: continuationSchema.optional(),
  /** The first launch in a chain of resumes and continuations. */
  lineageId: idSchema,
  aliases: z.object({ runIds: z.array(z.string()), roots: z.array(z.string()) }),
});

export type Binding = z.infer<typeof bindingSchema> & {
  /** Seeds the record's checksums, so that neither file can be changed alone. */
  digest: string;
};

/** Stores only what the schema names, and so never `trust`. Returns its digest. */
export async function writeBinding(folder: RunFolder, binding: z.input<typeof bindingSchema>): Promise<string> {
  const json = JSON.stringify({ schema: SCHEMA, runId: folder.runId, ...bindingSchema.parse(binding) });
  await replaceFile(pathOf(folder, "binding"), json);
  return sha256(json);
}

export function readBinding(folder: RunFolder): Binding {
  const stored = readJson(pathOf(folder, "binding"));
  const { schema, runId } = fieldsOf(stored);
  const { data } = bindingSchema.safeParse(stored);
  if (data && schema === SCHEMA && runId === folder.runId) return { ...data, digest: sha256(JSON.stringify(stored)) };
  throw new Error("its launch binding is damaged, or was written by another host or version");
}

const PREFIX_CHARS = '{"sum":"",'.length + SUM_CHARS;

export class RecordWriter {
  /** A resume writes beside the record's place until it has walked its source, which stays in force till then. */
  committed: boolean;
  /** The worker is still walking the source. */
  replaying: boolean;
  readonly version: number;
  /** Hears of the effects in each line. */
  onEffects: ((effects: Effects) => void) | undefined;
  private readonly log: AppendLog;

  constructor(
    private readonly folder: RunFolder,
    /** The digest of the launch binding at first. */
    public sum: string,
    source: StoredRecord | undefined,
  ) {
    this.committed = !source;
    this.replaying = !!source;
    this.version = source?.version ?? RECORD_VERSION;
    this.log = new AppendLog(pathOf(folder, source ? "draft" : "record"));
    try {
      this.append(`"v":${this.version}}`);
      this.flush();
    } catch (error) {
      void this.close();
      throw error;
    }
  }

  /** Returns the line's size. */
  add(line: Exclude<RecordLine, RecordedAnswer>): number {
    if ("effects" in line && line.effects) this.onEffects?.(line.effects);
    return this.append(JSON.stringify(line).slice(1));
  }

  /** The reply comes as the JSON that the script's thread gets, so that it is encoded once. */
  addAnswer(facts: Omit<RecordedAnswer, "reply">, replyJson: string): void {
    if (facts.effects) this.onEffects?.(facts.effects);
    this.append(`${JSON.stringify(facts).slice(1, -1)},"reply":${replyJson}}`);
  }

  private append(body: string): number {
    const sum = nextSum(this.sum, body);
    this.log.append(`{"sum":"${sum}",${body}`);
    this.sum = sum;
    return PREFIX_CHARS + body.length + 1;
  }

  async commit(): Promise<void> {
    if (this.committed) return;
    await this.log.sync();
    this.flush();
    if (!this.committed) moveFile(pathOf(this.folder, "draft"), pathOf(this.folder, "record"));
    this.committed = true;
  }

  flush(verify = false): void {
    this.log.flush(verify);
  }

  close(): Promise<void> {
    return this.log.close();
  }
}

export interface StoredRecord {
  version: number;
  /** In the order that the script saw them; then those that it never got to see. */
  events: ScriptEvent[];
  /** The rest are by their steps' keys. */
  answers: Map<string, RecordedAnswer>;
  asked: Map<string, Asked>;
  /** The latest attempt of each step that has started and has no answer. */
  unfinished: Map<string, Unfinished>;
  /** The keys above that stand for no step of this run, but for what it kept of an earlier one. */
  spares: Set<string>;
  /** The steps that started in this run, and were not replayed. */
  begun: Set<string>;
  caught: Set<string>;
  excused: Set<string>;
  /** What a person has told each call. */
  steers: Map<string, string[]>;
  /** What each workspace() got, by its name. */
  worktrees: Map<string, Workspace>;
  sum: string;
}

export async function readRecord(folder: RunFolder, bindingDigest: string): Promise<StoredRecord> {
  const record: StoredRecord = {
    version: 0,
    events: [],
    answers: new Map(),
    asked: new Map(),
    worktrees: new Map(),
    unfinished: new Map(),
    spares: new Set(),
    begun: new Set(),
    caught: new Set(),
    excused: new Set(),
    steers: new Map(),
    sum: bindingDigest,
  };
  const unplaced = new Set<string>();
  let number = 0;
  if (!existsSync(pathOf(folder, "record"))) throw new Error("its record is missing");
  for await (const lines of new Tail(pathOf(folder, "record")).read()) {
    for (const text of lines) {
      number++;
      record.sum = nextSum(record.sum, text.slice(PREFIX_CHARS));
      if (!text.startsWith(`{"sum":"${record.sum}",`)) {
        throw new Error(
          number === 1 ? "its launch binding or its record was changed" : `line ${number} of its record is damaged`,
        );
      }
      const json = JSON.parse(text);
      record.version ||= json.v;
      if (!(record.version <= RECORD_VERSION))
        throw new Error("its record has a newer format; update pi-workflow-host");
      if (number === 1) continue;
      const line = recordLineSchema.parse(json);
      if ("turn" in line) {
        unplaced.delete(line.turn.key);
        record.events.push(line.turn);
      } else if ("caught" in line) {
        for (const key of line.caught) record.caught.add(key);
      } else if ("excused" in line) {
        record.excused.add(line.excused);
      } else if ("workspace" in line) {
        record.worktrees.set(line.workspace, line);
      } else if ("repeated" in line) {
        unplaced.add(line.repeated);
      } else if ("ask" in line) {
        const { ask, ...asked } = line;
        record.asked.set(ask, asked);
      } else if ("spare" in line) {
        const { spare, asked, answered, unfinished } = line;
        record.spares.add(spare);
        record.asked.set(spare, asked);
        if (answered) record.answers.set(spare, { ...answered, answer: spare });
        if (unfinished) record.unfinished.set(spare, unfinished);
      } else if ("dropped" in line) {
        for (const kept of [record.spares, record.asked, record.answers, record.unfinished])
          for (const spare of line.dropped) kept.delete(spare);
      } else if ("began" in line) {
        record.begun.add(line.began);
        record.unfinished.set(line.began, { origin: line.origin, effects: line.effects ?? ANY_EFFECT });
      } else if ("steered" in line) {
        record.steers.set(line.steered, line.texts);
      } else if ("did" in line) {
        const begun = record.unfinished.get(line.did);
        if (begun) begun.effects = addEffects(begun.effects, line.effects);
      } else {
        record.unfinished.delete(line.answer);
        unplaced.add(line.answer);
        record.answers.set(line.answer, line);
      }
    }
  }
  if (number === 0) throw new Error("its record is empty");
  for (const key of unplaced) record.events.push({ key });
  return record;
}
