// A call's `schema` from zod. Only JSON leaves the script, so the child is shown the JSON Schema of its input, and zod
// itself, in here, judges each submission and parses the answer.
import { frozen } from "../../common/json.js";
import { fieldsOf, oneLine } from "../../common/text.js";
import { JUDGED_BY_SCRIPT } from "../../protocol/worker.js";
import { parse, stringify } from "./link.js";
import { screen } from "./memory.js";
import { describe } from "./values.js";

const MAX_ERRORS = 10;
const NOT_ASYNC = "A refinement or transform cannot be async. Do that work on the answer";

type Fields = Record<string, unknown>;
type Issue = { path: PropertyKey[]; message: string };

/** As much of a zod 4 schema as is used here. The guest has no zod of its own. */
interface Zod {
  _zod: { def: Fields };
  toJSONSchema(options: object): Fields;
  safeParse(value: unknown): { data?: unknown; error?: { issues: Issue[] } };
}

export function zodIn(options: unknown): Zod | undefined {
  const schema = fieldsOf(fieldsOf(options).schema);
  return schema._zod && typeof schema.toJSONSchema === "function" ? (schema as unknown as Zod) : undefined;
}

const pointer = (path: PropertyKey[]) => `/${path.map(String).join("/")}`;

function refuse(path: PropertyKey[], problem: string): never {
  throw new Error(`agent(): unsupported-schema at ${pointer(path)}: ${problem}.`);
}

/** A JSON Schema's patterns are read with the flag `u`, which refuses some that zod takes. */
function isPortable(pattern: unknown): boolean {
  try {
    return Boolean(new RegExp(String(pattern), "u"));
  } catch (error) {
    return !screen(error);
  }
}

/** Looks behind pipes too, where the JSON Schema of the input does not lead. */
function holdsAsync(part: unknown, seen: Set<unknown>): boolean {
  if (typeof part === "function") return Object.prototype.toString.call(part) === "[object AsyncFunction]";
  if (typeof part !== "object" || part === null || seen.has(part)) return false;
  seen.add(part);
  const { def, check } = fieldsOf(fieldsOf(part)._zod);
  return (def ? [def, check] : Object.values(part)).some((inner) => holdsAsync(inner, seen));
}

type Converted = { zodSchema: Zod; jsonSchema: Fields; path: PropertyKey[] };

function adjust({ zodSchema, jsonSchema, path }: Converted, seen: Set<unknown>): void {
  if (holdsAsync(zodSchema, seen)) refuse(path, NOT_ASYNC);
  // Every z.int() has these, which tell a model nothing and would be a rehearsal's answer.
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
  for (const part of [jsonSchema, ...((jsonSchema.allOf ?? []) as Fields[])]) {
    if (part.pattern === undefined || isPortable(part.pattern)) continue;
    part["x-pattern"] = part.pattern;
    delete part.pattern;
  }
}

const converted = new WeakMap<Zod, object>();

export function jsonSchemaOf(schema: Zod): object {
  const seen = new Set<unknown>();
  const json = converted.get(schema) ?? {
    ...schema.toJSONSchema({
      io: "input",
      override: (each: Converted) => adjust(each, seen),
      unrepresentable: ({ path, message }: Issue) =>
        refuse(path, `${message}. A child answers in JSON, so take a JSON type and transform() it`),
    }),
    $comment: JUDGED_BY_SCRIPT,
  };
  converted.set(schema, json);
  return json;
}

function read(schema: Zod, value: unknown): { data: unknown; errors: string[] } {
  // Sorted as any answer is, but not frozen: a transform may change what it is given.
  const { data, error } = schema.safeParse(parse(stringify(frozen(value))));
  const issues = error?.issues ?? [];
  const errors = issues.slice(0, MAX_ERRORS).map(({ path, message }) => oneLine(`${pointer(path)}: ${message}`, 300));
  return { data, errors: issues.length > MAX_ERRORS ? [...errors, `and ${issues.length - MAX_ERRORS} more`] : errors };
}

/** A throw is the script's fault and not the child's. It gives no verdict, so the answer is kept and `outputOf` throws. */
export function verdictOf(schema: Zod, json: string): string[] | undefined {
  try {
    return read(schema, parse(json)).errors;
  } catch (error) {
    return void screen(error);
  }
}

/** `site` was made where the script asked. */
export function outputOf(schema: Zod, answer: unknown, site: Error): unknown {
  let result: ReturnType<typeof read>;
  try {
    result = read(schema, answer);
  } catch (error) {
    if (!describe(error).message.includes("Promise during synchronous parse")) throw error;
    throw Object.assign(site, { message: `agent(): ${NOT_ASYNC}.` });
  }
  const { data, errors } = result;
  if (errors.length === 0) return data;
  const message = `The recorded answer no longer passes the schema: ${errors.join("; ")}. Ask again with --redo.`;
  throw Object.assign(site, { name: "SchemaValidationError", message, errors });
}
