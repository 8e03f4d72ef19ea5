// A call's `schema` from zod. Only JSON leaves the script, so the child is shown the JSON Schema of its input, and zod
// itself, in here, judges each submission and parses the answer.
import { frozen } from "../../common/json.js";
import { fieldsOf, oneLine } from "../../common/text.js";
import { JUDGED_BY_SCRIPT } from "../../protocol/worker.js";
import { parse, stringify } from "./link.js";
import { screen } from "./memory.js";

const MAX_ERRORS = 10;

type Fields = Record<string, unknown>;
type Issue = { path: PropertyKey[]; message: string };
type Parsed = { data?: unknown; error?: { issues: Issue[] } };

/** As much of a zod 4 schema as is used here. The guest has no zod of its own. */
interface Zod {
  _zod: {
    def: Fields;
    /** Gives a promise only if one of the schema's functions does. */
    run(payload: { value: unknown; issues: [] }, mode: { async: true }): { issues: unknown[] } | Promise<unknown>;
  };
  toJSONSchema(options: object): Fields;
  safeParse(value: unknown): Parsed;
  safeParseAsync(value: unknown): Promise<Parsed>;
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
  if (holdsAsync(zodSchema, seen))
    refuse(path, "A refinement or transform cannot be async. Do that work on the answer");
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

/** Sorted as any answer is, but not frozen: a transform may change what it is given. */
const inputOf = (value: unknown): unknown => parse(stringify(frozen(value)));

function errorsIn({ error }: Parsed): string[] {
  const issues = error?.issues ?? [];
  const errors = issues.slice(0, MAX_ERRORS).map(({ path, message }) => oneLine(`${pointer(path)}: ${message}`, 300));
  return issues.length > MAX_ERRORS ? [...errors, `and ${issues.length - MAX_ERRORS} more`] : errors;
}

/**
 * Tells what is wrong with a submission. A throw is the script's fault and not the child's, and a promise may settle too
 * late. Neither gives a verdict, so the answer is kept, and `outputOf` decides.
 */
export function judge(schema: Zod, json: string, tell: (errors: string[]) => void): void {
  const input = () => inputOf(parse(json));
  try {
    // safeParse() would drop a promise, whose rejection would then end the run.
    const tried = schema._zod.run({ value: input(), issues: [] }, { async: true });
    if (tried instanceof Promise)
      tried
        .then(() => schema.safeParseAsync(input()))
        .then(errorsIn)
        .then(tell, screen);
    else tell(tried.issues.length === 0 ? [] : errorsIn(schema.safeParse(input())));
  } catch (error) {
    screen(error);
  }
}

/** `site` was made where the script asked. */
export function outputOf(schema: Zod, answer: unknown, site: Error): Promise<unknown> {
  return schema.safeParseAsync(inputOf(answer)).then((parsed) => {
    const errors = errorsIn(parsed);
    if (errors.length === 0) return parsed.data;
    const message = `The recorded answer does not pass the schema: ${errors.join("; ")}. Ask again with --redo.`;
    throw Object.assign(site, { name: "SchemaValidationError", message, errors });
  });
}
