// Turning whatever a script returns or throws into something that JSON can carry.
import { GROUP_FAILURE } from "../../common/errors.js";
import { cut } from "../../common/text.js";
import type { Thrown } from "../../protocol/messages.js";
import { fieldsOf } from "../../protocol/outcome.js";
import { REMOVED, removedName } from "../../protocol/removed.js";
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

/** A frozen copy with sorted keys, so that what a script derives from it does not depend on the model's order. */
export function frozen(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return Object.freeze(value.map(frozen));
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return Object.freeze(Object.fromEntries(entries.map(([key, inner]) => [key, frozen(inner)])));
}

/** Checked in here, because a key whose value is `undefined` counts too, and JSON would drop it. */
export function refuseRemoved(where: keyof typeof REMOVED, options: unknown): void {
  const refusal = removedName(where, Object.keys(fieldsOf(options)));
  if (refusal) throw new Error(refusal);
}

/** JSON would drop a function silently, and with it whatever the option was meant to restrict. */
export function optionsJson(options: unknown): string {
  const fields = fieldsOf(options);
  for (const name of Object.keys(fields)) {
    if (name in REMOVED.agent) refuseRemoved("agent", options);
    if (typeof fields[name] === "function") throw new Error(`agent(): ${name} must be data, not a function.`);
  }
  return stringify(options);
}
