// Users' JSON Schemas. This runs in the compute thread, because a pattern or a payload can take any time at all.
import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { TOO_DEEP, tooDeep } from "../../protocol/depth.js";
import { messageOf } from "../../protocol/errors.js";
import { fieldsOf } from "../../protocol/outcome.js";
import { oneLine } from "../../protocol/text.js";

const MAX_ERRORS = 10;
const MAX_CACHED = 200;
// No loader is given, so a remote `$ref` is an error and never a request.
const OPTIONS = {
  strict: false,
  allErrors: true,
  validateFormats: false,
  ownProperties: true,
  logger: false,
} as const;

const engines = new Map<unknown, Ajv>();
const compiled = new Map<string, ValidateFunction>();

function describe({ instancePath, message, params }: ErrorObject): string {
  const detail = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  return oneLine(
    `${instancePath || "/"}: ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`,
    300,
  );
}

function compile(json: string): ValidateFunction {
  const known = compiled.get(json);
  if (known) return known;
  const given: unknown = JSON.parse(json);
  if (typeof given !== "object" || given === null || Array.isArray(given)) throw new Error("/: must be an object");
  if (tooDeep(given)) throw new Error(TOO_DEEP);
  // `$async` is ajv's own keyword, and would turn every verdict into a truthy promise.
  const { $schema = "", $async: _, ...schema } = fieldsOf(given);
  const Engine = /draft-0\d/.test(String($schema)) ? Ajv : String($schema).includes("2019-09") ? Ajv2019 : Ajv2020;
  if (compiled.size === MAX_CACHED) for (const cache of [compiled, engines]) cache.clear();
  const ajv = engines.get(Engine) ?? new Engine(OPTIONS);
  engines.set(Engine, ajv);
  const [error] = ajv.validateSchema(schema) ? [] : (ajv.errors ?? []);
  if (error) throw new Error(describe(error));
  try {
    compiled.set(json, ajv.compile(schema));
  } catch (cause) {
    throw new Error(`/: ${messageOf(cause)}`);
  } finally {
    // One call's `$id` must neither clash with another's nor be found by it.
    ajv.removeSchema();
  }
  return compile(json);
}

/** What is wrong with a schema, starting with the path to it. */
export function checkSchema(json: string): string | undefined {
  try {
    compile(json);
    return undefined;
  } catch (error) {
    return messageOf(error);
  }
}

/** What is wrong with a value, as it was sent: nothing is coerced, defaulted or stripped. */
export function checkValue(json: { schema: string; value: string }): string[] {
  const value: unknown = JSON.parse(json.value);
  const validate = compile(json.schema);
  return validate(value) ? [] : (validate.errors ?? []).slice(0, MAX_ERRORS).map(describe);
}
