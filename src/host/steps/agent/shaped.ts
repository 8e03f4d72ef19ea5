// A shaped answer: what the child must submit through `workflow_return`, and the judging of what it does submit.
import { isDeepStrictEqual } from "node:util";
import { batched } from "../../../common/async.js";
import { DslError, messageOf } from "../../../common/errors.js";
import { count, fieldsOf, listed, nonBlank, oneLine } from "../../../common/text.js";
import { compute } from "../../../common/threads.js";
import type { EndFields } from "../../../model/journal.js";
import type { AgentOptions } from "../../../model/options.js";
import { type CallFailure, failedWith } from "../../../model/result.js";
import { fitsEnum, holdsTooDeep, parsed, type Shown, TOO_DEEP, tooDeep } from "../../../model/tool-arguments.js";
import type { Dialect } from "../../../model/workflow.js";
import { RETURN_TOOL, type Shape, type Submission, type Verdict } from "../../../protocol/runner.js";
import { JUDGED_BY_SCRIPT } from "../../../protocol/worker.js";
import type { SchemaReport, Submitted } from "../../schema/schema.js";
import type { Attempt } from "../kind.js";

const SUBMISSIONS: Record<Dialect, number> = { module: 2, claude: 5 };
const CHECK_LIMIT_MS = 3000;
const CHECKED_AT_ONCE = 64;
const MAX_KNOWN_SCHEMAS = 200;

type Prepared = SchemaReport & { shown?: Shown };
/** `reread` says that the value is not the one that was sent, but its plain reading. */
type Taken = { value: unknown; reread: boolean };
type Judged = Taken | { errors: string[] };

const schemaReports = new Map<string, Promise<Prepared>>();
/** By each call's own schema object, which may wait in the queue for longer than its report is kept. */
const shownSchemas = new WeakMap<object, Shown>();

/** For a child to be shown its schema, `assertSchema` must have seen it. */
export function shapeOf({ choice, schema }: AgentOptions): Shape | undefined {
  // The prompt lists the choices too.
  if (choice) return { choice, shown: { schema: { type: "string", ...(fitsEnum(choice) && { enum: choice }) } } };
  return schema === undefined ? undefined : { schema, shown: shownSchemas.get(fieldsOf(schema)) ?? { schema: {} } };
}

/** Refuses a schema that is not valid, before any child. Returns a warning for each keyword that has no effect. */
export async function assertSchema(schema: unknown): Promise<string[]> {
  const json = JSON.stringify(schema);
  if (schemaReports.size > MAX_KNOWN_SCHEMAS) schemaReports.clear();
  const checking: Promise<Prepared> =
    schemaReports.get(json) ??
    compute<Prepared>("schema", "prepareSchema", json, CHECK_LIMIT_MS).catch((error) => {
      schemaReports.delete(json);
      return { problem: `/: ${messageOf(error)}`, ignored: [] };
    });
  schemaReports.set(json, checking);
  const { problem, ignored, shown } = await checking;
  if (problem) throw new DslError(`agent(): unsupported-schema at ${problem}.`);
  if (shown) shownSchemas.set(fieldsOf(schema), shown);
  return ignored.map(({ message }) => message);
}

/** Where a batch is too slow, each value is tried alone, so that only the culprit is refused. */
function checkValues(values: Submitted[]): Promise<string[][]> {
  return compute<string[][]>("schema", "checkValues", values, CHECK_LIMIT_MS).catch(async (error) =>
    values.length === 1
      ? [[`the value could not be checked: ${messageOf(error)}`]]
      : (await Promise.all(values.map((value) => checkValues([value])))).flat(),
  );
}

const checkValue = batched(CHECKED_AT_ONCE, checkValues);

export function instructions(shape: Shape): string {
  const value =
    "choice" in shape
      ? `exactly one of these strings:\n${shape.choice.map((member) => `- ${JSON.stringify(member)}`).join("\n")}`
      : "your answer, in the shape that the tool's schema describes.";
  return `\n\nWhen your work is done, call the ${RETURN_TOOL} tool, with no other tool in that turn. Its "value" must be ${value}`;
}

/** A submission without the arguments that are too deep to be written out. */
export function storable(submission: Submission): Submission {
  return { ...submission, calls: submission.calls.map((call) => (holdsTooDeep(call) ? TOO_DEEP : call)) };
}

export class ShapedAnswer {
  accepted: Taken | undefined;
  failure: CallFailure | undefined;
  private readonly allowed: number;
  /** The arguments of each refused submission, as the model sent them. */
  readonly rejected: { payloads: unknown[]; errors: string[]; text?: string }[] = [];

  /** With `placeholder`, the submissions are a rehearsal's own. */
  constructor(
    private readonly shape: Shape,
    private readonly attempt: Attempt,
    private readonly placeholder = false,
  ) {
    this.allowed = SUBMISSIONS[attempt.step.script.dialect];
  }

  get attempts(): number {
    return this.rejected.length + (this.accepted ? 1 : 0);
  }

  get validation(): EndFields["schemaValidation"] {
    return { status: this.accepted ? "valid" : "mismatch", attempts: this.attempts, errors: this.errors };
  }

  get corrected(): boolean {
    return this.rejected.length > 0 || this.accepted?.reread === true;
  }

  /** Of every refused submission: a child that gives up after a wrong value must not hide what was wrong with it. */
  get errors(): string[] {
    return [...new Set(this.rejected.flatMap(({ errors }) => errors))];
  }

  /** A child that is stopped ends on an empty message, so its last words are kept here. */
  get text(): string | undefined {
    return this.rejected.findLast(({ text }) => text !== undefined)?.text;
  }

  async submit(submission: Submission): Promise<Verdict> {
    const { calls, text } = storable(submission);
    const first = this.accepted ?? (await this.judgeTurn(calls, submission));
    const errors = "errors" in first ? first.errors : [];
    if ("value" in first) {
      if (await this.allGive(first.value, calls.slice(this.accepted ? 0 : 1))) {
        this.accepted = first;
        return { accepted: true, message: "Accepted." };
      }
      errors.push("different values were submitted");
      this.failure ??= failedWith("output-contract-conflict", "The child submitted two different answers.");
    }
    this.rejected.push({ payloads: calls, errors, text: nonBlank(text) });
    const left = this.allowed - this.rejected.length;
    if (left <= 0) {
      const message = `The child gave no valid answer in ${count(this.allowed, "submission")}: ${this.errors.join("; ")}`;
      const fix = this.placeholder ? ". A rehearsal found no value that fits; give one in --answers." : "";
      this.failure ??= failedWith("output-contract-exhausted", message + fix);
    }
    const message = `No answer was accepted: ${errors.join("; ")}. Other tools are now blocked.${instructions(this.shape)}`;
    return { accepted: false, message, lastTry: left === 1 };
  }

  private async allGive(value: unknown, calls: unknown[]): Promise<boolean> {
    for (const call of calls) {
      if (isDeepStrictEqual(call, { value })) continue;
      const judged = await this.judge(readArguments(call, this.shape));
      if (!("value" in judged && isDeepStrictEqual(judged.value, value))) return false;
    }
    return true;
  }

  private async judgeTurn(calls: unknown[], { mixed, unreadable, text }: Submission): Promise<Judged> {
    if (calls.length === 0) return this.judge(readMessage(text ?? "", this.shape));
    if (mixed) return { errors: [`${RETURN_TOOL} was called beside other tools, so none of them ran`] };
    if (unreadable) return { errors: [`the arguments are not valid JSON (${oneLine(unreadable, 300)})`] };
    if (calls.includes(TOO_DEEP)) return { errors: [TOO_DEEP] };
    return this.judge(readArguments(calls[0], this.shape));
  }

  /** The first reading that passes, or what is wrong with each. */
  private async judge(readings: Reading[]): Promise<Judged> {
    const errors: string[] = [];
    for (const reading of readings) {
      if ("problem" in reading) errors.push(reading.problem);
      else {
        const { value, as } = reading;
        const found = await this.check(value);
        if (found.length === 0) return { value, reread: as !== undefined };
        errors.push(...found.map((error) => (as ? `${as}, ${error}` : error)));
      }
    }
    return { errors };
  }

  private async check(value: unknown): Promise<string[]> {
    const { shape } = this;
    if (tooDeep(value)) return [TOO_DEEP];
    if ("choice" in shape)
      return shape.choice.some((member) => member === value) ? [] : ["the value is not one of the choices"];
    const json = JSON.stringify(value);
    const verdict = fieldsOf(shape.schema).$comment === JUDGED_BY_SCRIPT ? await this.askScript(json) : undefined;
    return verdict ?? checkValue({ schema: JSON.stringify(shape.schema), value: json });
  }

  private async askScript(json: string): Promise<string[] | undefined> {
    const { step, signal } = this.attempt;
    if (signal.aborted) return undefined;
    const aborted = new Promise<undefined>((resolve) => this.attempt.onAbort(() => resolve(undefined)));
    return Promise.race([step.judge?.(json), aborted]);
  }
}

/**
 * What a child may have meant: a value to try, with `as` saying how it was read unless it is as sent; or something to tell it.
 * Only the wrapping is read leniently: nothing inside a value is changed.
 */
type Reading = { value: unknown; as?: string } | { problem: string };

const keysOf = (value: unknown) => (Array.isArray(value) ? [] : Object.keys(fieldsOf(value)));
const isWrapped = (value: unknown) => fieldsOf(value).value !== undefined && keysOf(value).length === 1;

function fieldNames({ shown: { schema } }: Shape): string[] {
  return [...new Set((schema.anyOf ?? [schema]).flatMap(({ properties }) => keysOf(properties)))];
}

/** An open schema whose fields are optional passes any object, such as an apology, or the answer under another key. */
function unlessForeign(reading: Reading, known: string[]): Reading {
  if ("problem" in reading) return reading;
  const keys = keysOf(reading.value);
  const foreign = keys.length > 0 && known.length > 0 && !keys.some((key) => known.includes(key));
  return foreign ? { problem: `${reading.as}, it has none of the fields ${listed(known)}` } : reading;
}

function finite(_key: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) throw new Error("a number is too large");
  return value;
}

/** Text that is JSON and nothing else, bare or in one fence. It may be the value, or the tool's arguments. */
function readJson(text: string, known: string[], as: string): Reading[] {
  const trimmed = text.trim();
  const json = (/^```(?:json)?(.*)```$/is.exec(trimmed)?.[1] ?? trimmed).trim();
  try {
    const value: unknown = JSON.parse(json, finite);
    if (!isWrapped(value)) return [{ value, as }];
    return [...(known.includes("value") ? [{ value, as }] : []), { value: fieldsOf(value).value, as }];
  } catch (error) {
    return /^[[{]/.test(json) ? [{ problem: `${as}, it is not valid (${oneLine(messageOf(error), 200)})` }] : [];
  }
}

/** The value as sent comes first, so that one which passes is never altered. */
function readArguments(sent: unknown, shape: Shape): Reading[] {
  const { value } = fieldsOf(sent);
  const known = fieldNames(shape);
  const wrapped = isWrapped(sent);
  // `value` is a field only where the schema has one, and it does not hold a try at the whole answer.
  const areFields =
    "schema" in shape &&
    (keysOf(sent).includes("value")
      ? known.includes("value") && !keysOf(parsed(value)).some((key) => known.includes(key))
      : keysOf(sent).length > 0);
  return [
    wrapped ? { value } : { problem: 'the arguments must have the one key "value"' },
    ...(wrapped && typeof value === "string" ? readJson(value, known, "read as JSON") : []),
    ...(areFields ? [unlessForeign({ value: sent, as: "with the arguments as the value" }, known)] : []),
  ];
}

/** The last message of a child that did not call the tool. */
function readMessage(text: string, shape: Shape): Reading[] {
  const as = "with your message read as JSON";
  const known = fieldNames(shape);
  const word = text.trim();
  const readings = "choice" in shape && shape.choice.includes(word) ? [{ value: word, as }] : readJson(text, known, as);
  return [{ problem: `${RETURN_TOOL} was not called` }, ...readings.map((each) => unlessForeign(each, known))];
}
