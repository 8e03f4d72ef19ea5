// Turning whatever a script returns or throws into something that JSON can carry.
import { GROUP_FAILURE } from "../../common/errors.js";
import { notJson } from "../../common/json.js";
import { cut, fieldsOf } from "../../common/text.js";
import { REMOVED, removedName } from "../../model/dsl.js";
import { MAX_RESULT_DEPTH } from "../../model/outcome.js";
import type { Thrown } from "../../protocol/messages.js";
import { stringify } from "./link.js";
import { screen } from "./memory.js";

const MAX_ERROR_CHARS = 8000;

export function detach(value: unknown): { json: string } | { json?: undefined; problem: string } {
  try {
    const json: string | undefined = stringify(value);
    if (json !== undefined) return { json };
    return { problem: value === undefined ? "it is undefined" : `it is a ${typeof value}` };
  } catch (error) {
    return { problem: describe(error).message };
  }
}

/** What JSON would turn into `{}` or `null`, or leave out, and what to do about it. */
function lossOf(value: unknown): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : `${value}. Give a number, or null`;
  if (typeof value === "symbol") return "a symbol. Give plain data";
  if (Array.isArray(value) && value.length > 0 && value.every((each) => typeof each === "function"))
    return "a list of functions that never ran. Give it to parallel()";
  if (typeof value !== "object" || value === null || Array.isArray(value)) return undefined;
  if (typeof fieldsOf(value).then === "function") return "a promise. Await it";
  if (value instanceof Error) return "an Error. Give its message";
  if (value instanceof Map) return "a Map. Convert it with Object.fromEntries()";
  if (value instanceof Date)
    return Number.isNaN(value.getTime()) ? "an invalid Date. Give a valid one, or null" : undefined;
  const kind = Object.prototype.toString.call(value).slice(8, -1);
  if (Symbol.iterator in value && (kind !== "Object" || Object.keys(value).length === 0) && kind !== "String")
    return `${kind === "Set" ? "a Set" : `iterable (${kind})`}. Spread it into an array`;
  if (["Number", "String", "Boolean"].includes(kind)) return undefined;
  const fields = Object.values(value);
  if (fields.length === 0 && kind !== "Object") return `of the kind ${kind}. Give plain data`;
  const plain = [Object.prototype, null].includes(Object.getPrototypeOf(value));
  const emptied = fields.every((field) => typeof field === "function") && (fields.length > 0 || !plain);
  return emptied ? "an object that JSON would empty. Give its data as plain fields" : undefined;
}

/** The first part of `value` that JSON would lose, from its path on. */
function firstLoss(given: unknown, depth: number): string | undefined {
  if (typeof given === "string") return undefined;
  const { toJSON } = fieldsOf(given);
  const value: unknown = typeof toJSON === "function" && !(given instanceof Date) ? toJSON.call(given) : given;
  const loss = lossOf(value);
  if (loss) return ` is ${loss}`;
  if (depth === 0 || typeof value !== "object" || value === null) return undefined;
  const list = Array.isArray(value);
  for (const key of list ? value.keys() : Object.keys(value)) {
    const inner = firstLoss(fieldsOf(value)[key], depth - 1);
    if (inner) return (list || !/^[\w$]+$/.test(`${key}`) ? `[${cut(stringify(key), 80)}]` : `.${key}`) + inner;
  }
  return undefined;
}

/** For a result, of which only the JSON is kept. */
export function detachWhole(value: unknown): ReturnType<typeof detach> {
  const detached = detach(value);
  const loss = detached.json !== undefined && firstLoss(value, MAX_RESULT_DEPTH);
  return loss ? { problem: `result${loss}` } : detached;
}

/** JSON would show these as `{}`, or not at all. */
function readable(_key: string, value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === "bigint" || value instanceof Error || value instanceof RegExp ? String(value) : value;
}

/** For logs and for thrown values that are not errors. */
export function show(value: unknown): string {
  try {
    const plain = typeof value === "object" && !(value instanceof Error);
    return String(plain ? stringify(value, readable) : value);
  } catch (error) {
    screen(error);
    return "[a value that cannot be shown]";
  }
}

export function describe(error: unknown): Thrown {
  try {
    const { name, message, stack, code, result, toEnvelope } = fieldsOf(screen(error));
    const { callId } = fieldsOf(result);
    return {
      name: typeof name === "string" ? cut(name, 200) : "Error",
      message: cut(typeof message === "string" ? message : show(error), MAX_ERROR_CHARS),
      stack: typeof stack === "string" ? cut(stack, MAX_ERROR_CHARS) : undefined,
      callId: typeof callId === "string" ? callId : undefined,
      envelope: code === GROUP_FAILURE && typeof toEnvelope === "function" ? stringify(toEnvelope()) : undefined,
    };
  } catch {
    return { name: "Error", message: "The script threw a value that cannot be read." };
  }
}

/** JSON would change some values on their way to the host, which would then check another than the one given. */
export function refuseInexact(method: string, name: string, value: unknown): void {
  const problem = notJson(value);
  if (problem) throw new TypeError(`${method}(): ${name} must be JSON, but ${problem}.`);
}

/** Checked in here, because a key whose value is `undefined` counts too, and JSON would drop it. */
export function refuseRemoved(where: keyof typeof REMOVED, options: unknown): void {
  const refusal = removedName(where, Object.keys(fieldsOf(options)));
  if (refusal) throw new Error(refusal);
}

/** The path of the first part of a schema that is code, which JSON would drop or garble. */
function codeIn(part: unknown, depth: number): string | undefined {
  if (typeof part === "function") return "";
  if (typeof part !== "object" || part === null || depth === 0 || "toJSON" in part) return undefined;
  if ("_zod" in part || typeof fieldsOf(part).parse === "function") return "";
  for (const key of Object.keys(part)) {
    const inner = codeIn(fieldsOf(part)[key], depth - 1);
    if (inner !== undefined) return `/${cut(key, 80)}${inner}`;
  }
  return undefined;
}

/** JSON would lose a function or a Set silently, and with it whatever the option was meant to restrict. */
export function dataJson(options: unknown): string {
  const method = Object.keys(fieldsOf(options)).find((name) => typeof fieldsOf(options)[name] === "function");
  if (method) throw new Error(`agent(): ${method} must be data, not a function.`);
  const refuse = (path: string, value: unknown) => {
    // An infinite limit is none, and so is the null that JSON makes of it.
    const loss = value !== Number.POSITIVE_INFINITY && firstLoss(value, 0);
    if (loss) throw new Error(`agent(): ${path}${loss}.`);
  };
  refuse("options", options);
  for (const [name, value] of Object.entries(fieldsOf(options))) refuse(`options.${name}`, value);
  const code = codeIn(fieldsOf(options).schema, MAX_RESULT_DEPTH);
  if (code === undefined) return stringify(options);
  const fix = 'Give plain JSON Schema, or one whole schema of "zod" 4, such as z.object({ … })';
  throw new Error(`agent(): unsupported-schema at ${code || "/"}: this is not JSON Schema. ${fix}.`);
}

export function optionsJson(options: unknown): string {
  for (const name of Object.keys(fieldsOf(options))) if (name in REMOVED.agent) refuseRemoved("agent", options);
  return dataJson(options);
}

/** For arguments that nothing reads. */
export function refuseRestrictions(where: string, ignored: unknown): void {
  const name = Object.keys(fieldsOf(ignored)).find((key) => /read.?only|tools|isolation|sandbox|permission/i.test(key));
  if (name) throw new Error(`${name} would restrict no child ${where}. Put it in the options of each agent().`);
}
