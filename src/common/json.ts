// Values that must cross as JSON and arrive as they were. The guest uses this too.
import { cut } from "./text.js";

/** The script's engine, JSON.stringify and validators all walk a value by recursion. */
export const MAX_DEPTH = 200;

/** The first part of `value` that JSON would drop or change, as a JSON pointer and what is there. */
export function notJson(value: unknown, path = "", depth = 0): string | undefined {
  if (value === null || typeof value === "string" || typeof value === "boolean" || Number.isFinite(value))
    return undefined;
  const is = (what: string) => `${cut(path, 200) || "/"} is ${what}`;
  if (typeof value !== "object")
    return is(value === undefined || typeof value === "number" ? `${value}` : `a ${typeof value}`);
  if (depth > MAX_DEPTH) return is(`circular, or nested more than ${MAX_DEPTH} levels deep`);
  const list = Array.isArray(value);
  // By the chain's length, since another realm has another `Object.prototype`.
  if (!list && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype)) return is("no plain object");
  for (const [key, inner] of list ? value.entries() : Object.entries(value)) {
    const problem = notJson(inner, `${path}/${key}`, depth + 1);
    if (problem) return problem;
  }
  return undefined;
}

/** A frozen copy with sorted keys, so that nothing derived from it depends on the order in which they were written. */
export function frozen(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return Object.freeze(value.map(frozen));
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.freeze(Object.fromEntries(entries.map(([key, inner]) => [key, frozen(inner)])));
}

/** The same text for equal values. */
export const sortedJson = (value: unknown) => JSON.stringify(frozen(value));
