import * as z from "zod";
import { notJson } from "./json.js";
import { isLabel } from "./text.js";

export const positiveInt = z.int("must be a whole number of 1 or more").min(1, "must be a whole number of 1 or more");
export const positiveAmount = z.number("must be a number above 0").positive("must be a number above 0");
export const text = z.string("must be a string");
export const filledText = text.refine((value) => value.trim() !== "", "must not be blank");
export const label = text.refine(isLabel, "must be one line of text, not blank");
export const artifactName = label.refine(
  (name) => !/[/\\]/.test(name) && name !== "." && name !== "..",
  "must be a name, not a path",
);

/** A copy. Zod's own `json()` drops a key called `__proto__`, and does not say where a value fails. */
export const json = z
  .custom<z.core.util.JSONType>()
  .superRefine((value, context) => {
    const problem = notJson(value);
    if (problem) context.addIssue(`must be JSON, but ${problem}`);
  })
  .transform((value): typeof value => JSON.parse(JSON.stringify(value)));

/** Parses, or throws the caller's kind of error with a sentence about the first thing that is wrong. */
export function check<T>(schema: z.ZodType<T>, value: unknown, fail: (problem: string) => Error = Error): T {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  const [issue] = parsed.error.issues;
  const path = issue?.path.join(".");
  const problem = issue?.message ?? "is invalid";
  // Our own messages continue the sentence; zod's start a new one.
  throw fail(path ? `${path}${/^[a-z]/.test(problem) ? "" : ":"} ${problem}` : problem);
}
