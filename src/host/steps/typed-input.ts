// Holds what a script is given to its `meta.inputSchema`: at a launch, for a subworkflow, and for an inline workflow().
import { DslError, invalidRequest, messageOf, Refusal } from "../../common/errors.js";
import { parseExactJson } from "../../common/files.js";
import { cut, fieldsOf } from "../../common/text.js";
import { compute } from "../../common/threads.js";
import type { LaunchRequest } from "../../model/launch.js";
import { parsed } from "../../model/tool-arguments.js";
import { inputUsage, isTyped, SCHEMA_NOT_LITERAL } from "../../model/workflow.js";
import type { CheckedInput, GivenInput } from "../schema/schema.js";
import type { Script } from "../script/script.js";

const CHECK_LIMIT_MS = 10_000;
const SCHEMA_CHARS = 3000;
const MEANT_AS_OBJECT = /^["']?\{\s*["']?[\w-]+["']?\s*:.*\}["']?$/s;

type Given = Pick<LaunchRequest, "input" | "inputValue" | "args" | "namedArgs">;

/** Gives the value, with `namedArgs` set in it. No refusal quotes the value, since a script's are journalled. */
async function checked(schema: unknown, value: unknown, warn: (message: string) => void, namedArgs: string[] = []) {
  const task: GivenInput = { schema: JSON.stringify(schema), value: JSON.stringify(value), namedArgs };
  const report = await compute<CheckedInput>("schema", "checkInput", task, CHECK_LIMIT_MS).catch((error) => {
    throw invalidRequest(`The input could not be checked: ${messageOf(error)}.`);
  });
  if (report.problem) throw new Refusal("script_refused", `inputSchema is not a JSON Schema, at ${report.problem}.`);
  if (report.errors.length > 0)
    throw invalidRequest(`The input does not fit inputSchema: ${report.errors.join("; ")}.`);
  for (const { message } of report.ignored) warn(message);
  return JSON.parse(report.value) as Given["inputValue"];
}

/** What to lay over `given`, so that the value is where the script's dialect reads it, and nowhere else. */
export async function typedInput({ meta, dialect }: Script, given: Given, warn: (message: string) => void) {
  const { input, inputValue, args, namedArgs = [] } = given;
  const { inputSchema } = meta;
  if (!isTyped(meta)) {
    if (inputValue === undefined && namedArgs.length === 0) return {};
    const other = dialect === "claude" ? "args" : "text as its input";
    throw invalidRequest(`This script spells out no meta.inputSchema, so it takes no typed input. Give it ${other}.`);
  }
  if (inputSchema === undefined) throw new Refusal("script_refused", SCHEMA_NOT_LITERAL);
  const [whole, ...others] = [inputValue, args, parsed(input)].filter((each) => each !== undefined);
  const isText = input !== undefined && (dialect === "module" || others.length > 0);
  if (isText || (whole === undefined && namedArgs.length === 0)) {
    const ways = `Give ${inputUsage(inputSchema)}, or in a tool or a script, ${dialect === "claude" ? "args" : "inputValue"}`;
    const schema = cut(JSON.stringify(inputSchema), SCHEMA_CHARS);
    throw invalidRequest(`This script takes typed input${isText ? ", not text" : ""}. ${ways}. Its schema: ${schema}`);
  }
  const value = await checked(inputSchema, whole === undefined ? {} : whole, warn, namedArgs);
  const none = { input: undefined, inputValue: undefined, args: undefined, namedArgs: undefined };
  return { ...none, [dialect === "claude" ? "args" : "inputValue"]: value };
}

/** Text that only nearly is JSON would stay text, and a script in Claude Code's dialect would run on its defaults. */
export function assertExactArgs(text: unknown): void {
  if (typeof text !== "string") return;
  const isJson = parsed(text) !== text;
  if (!isJson && !MEANT_AS_OBJECT.test(text.trim())) return;
  try {
    parseExactJson(text);
  } catch (error) {
    const orElse = isJson ? "" : ", with no quotes around the whole. If it is meant as text, put a word before it";
    throw invalidRequest(`The input cannot be the script's args: ${messageOf(error)}${orElse}.`);
  }
}

/** For `workflow(fn, { inputValue, inputSchema })`. */
export async function checkInline(given: unknown, warn: (message: string) => void): Promise<void> {
  await checked(fieldsOf(given).inputSchema, fieldsOf(given).inputValue, warn).catch((error) => {
    throw new DslError(`workflow(): ${messageOf(error)}`);
  });
}
