// Users' JSON Schemas. This runs in the compute thread, because a pattern or a payload can take any time at all.
import { Ajv, type ErrorObject, type ValidateFunction } from "ajv";
import { Ajv2019 } from "ajv/dist/2019.js";
import { Ajv2020 } from "ajv/dist/2020.js";
import { attempted, messageOf } from "../../common/errors.js";
import { parseExactJson } from "../../common/files.js";
import { suggest } from "../../common/suggest.js";
import { fieldsOf, listed, oneLine } from "../../common/text.js";
import { type Shown, TOO_DEEP, tooDeep } from "../../model/tool-arguments.js";
import { JUDGED_BY_SCRIPT } from "../../protocol/worker.js";
import { Parts, portableOf } from "./portable.js";

const MAX_ERRORS = 10;
const MAX_CACHED = 200;
/** Standard, though ajv reads them apart from its keywords. */
const ANCHORS = ["$anchor", "$dynamicAnchor", "$recursiveAnchor"];

export interface SchemaReport {
  /** What is wrong with it, starting with the path to that. */
  problem?: string;
  /** One for each keyword that has no effect. `near` if a real one is spelt much like it. */
  ignored: { message: string; near: boolean }[];
}

type Compiled = SchemaReport & { validate: ValidateFunction; ajv: Ajv };

/** The unknown keywords of the schema being compiled. Ajv names them only in its log. */
const unknown = new Set<string>();
function noteUnknown(message: unknown): void {
  const name = /unknown keyword: "(.*)"$/s.exec(String(message))?.[1];
  if (name !== undefined && !name.startsWith("x-") && !ANCHORS.includes(name)) unknown.add(name);
}

/** The flag `u` is JSON Schema's, but it refuses patterns that people write every day, such as `[\w-.]`. */
const regExp = Object.assign(
  (pattern: string, flags: string) => attempted(() => new RegExp(pattern, flags)) ?? new RegExp(pattern),
  { code: "new RegExp" },
);

// No loader is given, so a remote `$ref` is an error and never a request.
const OPTIONS = {
  strict: false,
  strictSchema: "log",
  allowMatchingProperties: true,
  allErrors: true,
  validateFormats: false,
  ownProperties: true,
  code: { regExp },
  logger: { log() {}, warn: noteUnknown, error() {} },
} as const;

const engines = new Map<unknown, Ajv>();
const compiled = new Map<string, Compiled>();

function describe({ instancePath, message, params }: ErrorObject): string {
  const name = params.additionalProperty ?? params.unevaluatedProperty ?? params.propertyName;
  const detail = name ?? params.allowedValues ?? params.allowedValue;
  return oneLine(
    `${instancePath || "/"}: ${message}${detail === undefined ? "" : ` (${JSON.stringify(detail)})`}`,
    300,
  );
}

function ignoredBy(ajv: Ajv): SchemaReport["ignored"] {
  return [...unknown].slice(0, MAX_ERRORS).map((name) => {
    const near = suggest(name, Object.keys(ajv.RULES.keywords));
    return { message: `A schema has no keyword "${oneLine(name, 80)}", so it is ignored.${near}`, near: near !== "" };
  });
}

/** Keywords that say nothing of what a value may be. */
const ANNOTATION =
  /^(title|description|default|examples|format|deprecated|(read|write)Only|content\w+|id|definitions|\$(id|comment|defs))$/;
/** Keywords that not every draft has. */
const OTHER_DRAFT = /^((prefix|additional)Items|dependencies|(unevaluated|dependent)[A-Z]\w+|(min|max)Contains)$/;
const TYPE_NAME = /^(string|number|integer|boolean|array|object)$/;
/** Keywords whose value is a schema or a list of them, and those that have one for each name. */
const HOLDS_SCHEMAS =
  /^(items|prefixItems|(additional|unevaluated)(Items|Properties)|contains|(all|any|one)Of|then|else)$/;
const NAMES_SCHEMAS = /^(properties|patternProperties|dependentSchemas|definitions|\$defs)$/;

/** Every object is a JSON Schema by the letter. A list of fields, or an example of the answer, would allow any value. */
function refuseLookalike(schema: Record<string, unknown>, ajv: Ajv, path: string): void {
  const names = Object.keys(schema).filter((name) => !name.startsWith("x-") && !ANCHORS.includes(name));
  const isKeyword = (name: string) => Object.hasOwn(ajv.RULES.keywords, name) || OTHER_DRAFT.test(name);
  const isType = (value: unknown) => typeof value === "string" && TYPE_NAME.test(value);
  const limits = names.filter((name) => isKeyword(name) && !ANNOTATION.test(name));
  const stray = names.find((name) => {
    const [value, free] = [schema[name], limits.length === 0];
    if (isKeyword(name)) return free && isType(value);
    // Fields that stand beside `type`, and not in `properties`.
    return free || (limits.join() === "type" && schema.type === "object" && isType(fieldsOf(value).type ?? value));
  });
  if (stray === undefined) return;
  const near = isKeyword(stray) ? "" : suggest(stray, Object.keys(ajv.RULES.keywords));
  const fix = 'Fields go in { type: "object", properties: { … }, required: [ … ] }';
  throw new Error(
    `${oneLine(path, 200) || "/"}: this is not JSON Schema, as "${oneLine(stray, 80)}" would check nothing.${near} ${fix}`,
  );
}

/** A schema and each one written inside it, with its path. */
function* partsOf(schema: unknown, path = ""): Generator<[Record<string, unknown>, string]> {
  if (fieldsOf(schema) !== schema || Array.isArray(schema)) return;
  yield [fieldsOf(schema), path];
  for (const [keyword, value] of Object.entries(fieldsOf(schema))) {
    const holds = HOLDS_SCHEMAS.test(keyword);
    if (holds && !Array.isArray(value)) yield* partsOf(value, `${path}/${keyword}`);
    else if (holds || NAMES_SCHEMAS.test(keyword))
      for (const [name, part] of Object.entries(fieldsOf(value))) yield* partsOf(part, `${path}/${keyword}/${name}`);
  }
}

function compile(json: string): Compiled {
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
  // Zod's own schemas hold whatever meta() was given, and a reference may lead through an object that only groups others.
  for (const [part, path] of schema.$comment === JUDGED_BY_SCRIPT ? [] : partsOf(schema))
    if (!(/^\/(\$defs|definitions)\/[^/]+$/.test(path) && json.includes(`#${path}/`))) refuseLookalike(part, ajv, path);
  const [error] = ajv.validateSchema(schema) ? [] : (ajv.errors ?? []);
  if (error) throw new Error(describe(error));
  try {
    unknown.clear();
    // While it tracks evaluated fields, ajv throws on some valid values of a union beside `patternProperties`.
    ajv.opts.unevaluated = Engine !== Ajv && json.includes('"unevaluated');
    const made = { validate: ajv.compile(schema), ignored: ignoredBy(ajv), ajv };
    compiled.set(json, made);
    return made;
  } catch (cause) {
    throw new Error(`/: ${messageOf(cause)}`);
  } finally {
    // One call's `$id` must neither clash with another's nor be found by it.
    ajv.removeSchema();
  }
}

export function checkSchema(json: string): SchemaReport {
  try {
    return { ignored: compile(json).ignored };
  } catch (error) {
    return { problem: messageOf(error), ignored: [] };
  }
}

/** Checks a schema that a child is about to be shown. */
export function prepareSchema(json: string): SchemaReport & { shown?: Shown } {
  const report = checkSchema(json);
  if (report.problem) return report;
  const { ajv, validate } = compile(json);
  return { ...report, shown: portableOf(new Parts(ajv, validate.schemaEnv), json) };
}

/** Both as JSON. */
export interface Submitted {
  schema: string;
  value: string;
}

/** What is wrong with each value, as it was sent: nothing is coerced, defaulted or stripped. */
export function checkValues(submitted: Submitted[]): string[][] {
  return submitted.map(({ schema, value }) => {
    const { validate } = compile(schema);
    const errors = validate(JSON.parse(value)) ? [] : (validate.errors ?? []);
    const more = errors.length > MAX_ERRORS ? [`and ${errors.length - MAX_ERRORS} more`] : [];
    return [...errors.slice(0, MAX_ERRORS).map(describe), ...more];
  });
}

export type GivenInput = Submitted & { namedArgs: string[] };
export type CheckedInput = SchemaReport & { value: string; errors: string[] };

/** With none of these, a schema's `properties` are all the fields that it knows of. */
const MORE_FIELDS = ["additionalProperties", "patternProperties", "$ref", "allOf", "anyOf", "oneOf", "if"];

/** What the texts given for one field stand for: text where the schema allows it, else JSON, else a list of either. */
function fieldFrom(validate: ValidateFunction, others: object, name: string, texts: string[]): unknown {
  const allows = (value: unknown, below = "") => {
    const path = `/${name.replaceAll("~", "~0").replaceAll("/", "~1")}${below}`;
    const errors = validate({ ...others, [name]: value }) ? [] : (validate.errors ?? []);
    return !errors.some((each) => each.instancePath === path && ["type", "enum", "const"].includes(each.keyword));
  };
  const readings = (text: string) => [text, ...(attempted(() => [parseExactJson(text)]) ?? [])];
  const choose = (all: unknown[], fits: (value: unknown) => boolean, orElse: unknown) =>
    [...all.filter((each) => fits(each)), orElse][0];
  const list = texts.map((text) => choose(readings(text), (item) => allows([item], "/0"), text));
  const [text = "", second] = texts;
  if (second === undefined) return choose([...readings(text), list], allows, readings(text).at(-1));
  if (!allows(list) && !allows([])) throw new Error(`/${oneLine(name, 80)}: is no list, so give it once`);
  return list;
}

function withFields({ schema, value, namedArgs }: GivenInput): string {
  let fields: object = JSON.parse(value);
  if (fieldsOf(fields) !== fields || Array.isArray(fields))
    throw new Error("/: is no object, so --arg cannot add to it");
  const { validate } = compile(schema);
  const root = fieldsOf(validate.schema);
  const known = root.properties && !MORE_FIELDS.some((key) => root[key]) && Object.keys(root.properties);
  const texts = new Map<string, string[]>();
  for (const pair of namedArgs) {
    const name = pair.slice(0, pair.indexOf("="));
    texts.set(name, [...(texts.get(name) ?? []), pair.slice(name.length + 1)]);
  }
  for (const [name, given] of texts) {
    // Most schemas allow other fields, so a misspelt one would leave the script with its default.
    if (Array.isArray(known) && !known.includes(name))
      throw new Error(oneLine(`/${name}: is none of its fields (${listed(known)})`, 600));
    fields = { ...fields, [name]: fieldFrom(validate, fields, name, given) };
  }
  return JSON.stringify(fields);
}

/** Checks a script's input and its schema. */
export function checkInput(given: GivenInput): CheckedInput {
  const report = { ...checkSchema(given.schema), value: "", errors: [] };
  if (report.problem) return report;
  try {
    const value = given.namedArgs.length > 0 ? withFields(given) : given.value;
    return { ...report, value, errors: checkValues([{ schema: given.schema, value }]).flat() };
  } catch (error) {
    return { ...report, errors: [messageOf(error)] };
  }
}
