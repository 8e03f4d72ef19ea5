// A tool's parameters as every provider takes them, and its arguments as the model meant them.
import { attempted } from "../common/errors.js";
import { MAX_DEPTH } from "../common/json.js";
import { fieldsOf } from "../common/text.js";

/**
 * The part of JSON Schema that Anthropic, OpenAI, Gemini, Moonshot and llama.cpp all take. One of them refuses each other
 * keyword, and the whole request with it. It has `type` or `anyOf`, never both. Only the items of a free list, inside another, have neither.
 */
export interface Portable {
  type?: string;
  anyOf?: Portable[];
  description?: string;
  enum?: readonly string[];
  items?: Portable;
  properties?: Record<string, Portable>;
  required?: string[];
  additionalProperties?: boolean | Portable;
}

/** An object with only these properties. */
export function closed(properties: Record<string, Portable>, required?: string[]): Portable {
  return { type: "object", additionalProperties: false, properties, ...(required && { required }) };
}

/** What a model is shown of a shaped answer. */
export interface Shown {
  /** Allows every value that the real schema does. */
  schema: Portable;
  /** The real schema as JSON, where `schema` and its descriptions cannot say all of it. */
  whole?: string;
}

/** Moonshot caps an enum's size, and Gemini refuses an empty member. */
export function fitsEnum(members: string[]): boolean {
  return members.length <= 250 && !members.includes("") && members.join("").length <= 2500;
}

/** Nothing, `""`, `0`, `false`, `[]` or `{}`. */
export function isEmpty(value: unknown): boolean {
  return !value || (typeof value === "object" && Object.keys(value).length === 0);
}

/** Text that is a JSON object or list is parsed. Anything else stays as it is. */
export function parsed(value: unknown): unknown {
  return (typeof value === "string" && /^\s*[[{]/.test(value) && attempted(() => JSON.parse(value))) || value;
}

function isBlank({ type, properties, items }: Portable, value: unknown): boolean {
  if (value === false) return type !== "boolean";
  if (isEmpty(value) || (value === "null" && type !== "string")) return true;
  if (Array.isArray(value)) return items?.properties !== undefined && value.every((item) => isBlank(items, item));
  return properties !== undefined && typeof value === "object" && Object.values(fieldsOf(value)).every(isEmpty);
}

function read(schema: Portable, sent: unknown, zeroes: string[]): unknown {
  const { type, items, properties, required = [] } = schema;
  const value = type === "object" || type === "array" ? parsed(sent) : sent;
  if (Array.isArray(value)) return items ? value.map((item) => read(items, item, zeroes)) : value;
  if (!properties || fieldsOf(value) !== value) return value;
  const entries = Object.entries(fieldsOf(value)).flatMap(([name, given]) => {
    const inner = Object.hasOwn(properties, name) && properties[name];
    if (!inner) return [[name, given]];
    const meant = read(inner, given, zeroes);
    const kept = required.includes(name) || (meant === 0 && zeroes.includes(name)) || !isBlank(inner, meant);
    return kept ? [[name, meant]] : [];
  });
  return Object.fromEntries(entries);
}

/**
 * Some models fill every optional parameter with a blank, and some send an object or a list as JSON text.
 * `zeroes` names the parameters for which 0 is a real value.
 */
export function asMeant(parameters: Portable, sent: unknown, zeroes: string[] = []): Record<string, unknown> {
  return fieldsOf(read(parameters, sent, zeroes));
}

export const TOO_DEEP = `/: nested more than ${MAX_DEPTH} levels deep`;

export function tooDeep(value: unknown, depth = 0): boolean {
  return depth > MAX_DEPTH || Object.values(fieldsOf(value)).some((inner) => tooDeep(inner, depth + 1));
}

/** For a tool's arguments, which are one level above the value that they carry. */
export function holdsTooDeep(args: unknown): boolean {
  return tooDeep(args, -1);
}
