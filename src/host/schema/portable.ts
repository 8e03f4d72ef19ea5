// Turns a user's schema into one that every provider takes. It only ever loosens, and says in words what it left out.
import type { Ajv } from "ajv";
import { SchemaEnv } from "ajv/dist/compile/index.js";
import { resolveUrl } from "ajv/dist/compile/resolve.js";
import { fieldsOf, nonBlank } from "../../common/text.js";
import { fitsEnum, type Portable, type Shown } from "../../model/tool-arguments.js";

/** A schema inside the user's, and how it was reached. */
interface Part {
  schema: unknown;
  /** What its references are relative to. */
  base: string;
  /** The targets of the references that led here. */
  entered: unknown[];
  /** It was reached by recursion, so what it says of members must not be followed. */
  again: boolean;
}

/**
 * Follows `$ref` and `allOf`, to list the plain schemas that all hold for one value. References lead where they led the
 * validator, which has resolved them all.
 */
export class Parts {
  readonly root: Part;
  /** Before 2020-12, that keyword has no effect. */
  readonly hasPrefixItems: boolean;

  constructor(
    private readonly ajv: Ajv,
    private readonly env: SchemaEnv,
  ) {
    this.root = { schema: env.schema, base: env.baseId, entered: [env.schema], again: false };
    this.hasPrefixItems = ajv.getKeyword("prefixItems") !== false;
  }

  /** `schema` is written inside `outer`. */
  inside(outer: Part, schema: unknown): Part {
    const { $id } = fieldsOf(schema);
    return { ...outer, schema, base: typeof $id === "string" ? this.resolve(outer, $id) : outer.base };
  }

  /** The schemas that a keyword of `part` lists. */
  listed(part: Part, keyword: string): Part[] {
    const list = fieldsOf(part.schema)[keyword];
    return Array.isArray(list) ? list.map((schema) => this.inside(part, schema)) : [];
  }

  /** `part`, and all that it brings in. */
  *of(part: Part): Generator<Part> {
    yield part;
    const target = this.target(part);
    if (target) yield* this.of(target);
    for (const each of this.listed(part, "allOf")) yield* this.of(each);
  }

  private target(from: Part): Part | undefined {
    const { $ref } = fieldsOf(from.schema);
    if (typeof $ref !== "string") return undefined;
    const { env } = this;
    const url = this.resolve(from, $ref);
    const found = url === env.baseId ? env : env.refs[url];
    const { schema, baseId } = found instanceof SchemaEnv ? found : { schema: found, baseId: from.base };
    const visits = from.entered.filter((each) => each === schema).length;
    // The second visit gives the value's type. A third is a loop that never reaches a member.
    if (visits > 1) return undefined;
    return { schema, base: baseId, entered: [...from.entered, schema], again: from.again || visits > 0 };
  }

  private resolve({ base }: Part, id: string): string {
    return resolveUrl(this.ajv.opts.uriResolver, base, id);
  }
}

/** A little under the tightest limits of Moonshot's validator, which count the tool's own level too. */
const MAX = { bytes: 14_000, depth: 9, options: 100, members: 500 };
/** References and unions multiply, so a small schema can have no end. */
const MAX_STEPS = 6000;

const TYPES = ["object", "array", "string", "number", "boolean", "null"];
/** Moonshot refuses these as the names of properties, and ajv skips the last. */
const RESERVED = ["", "$defs", "$ref", "anyOf", "required", "additionalProperties", "__proto__"];
/** Keywords that the portable form expresses, or that say nothing of a value. */
const COVERED =
  /^(type|nullable|enum|const|description|properties|required|additionalProperties|items|(all|any|one)Of|definitions|\$(ref|defs|id|schema|comment|vocabulary|anchor|dynamicAnchor|recursiveAnchor))$/;
const SEE_WHOLE = "Its contents are as the whole schema says.";

/** OpenAI refuses a list without `items`, and llama.cpp reads an object without `additionalProperties` as closed. */
function bare(type: string, items: Portable): Portable {
  return type === "array" ? { type, items } : type === "object" ? { type, additionalProperties: true } : { type };
}
const ANY: Portable = { anyOf: TYPES.map((type) => bare(type, {})) };

const keywords = ({ schema }: Part) => fieldsOf(schema);
const typeOf = (value: unknown) => (value === null ? "null" : Array.isArray(value) ? "array" : typeof value);
const distinct = <T>(list: T[]) => [...new Map(list.map((each) => [JSON.stringify(each), each])).values()];

function described(form: Portable, ...notes: (string | false | undefined)[]): Portable {
  const description = [...new Set([...notes, form.description])].filter(Boolean).join("\n");
  return description ? { ...form, description } : form;
}

/** The types that every part allows. */
function typesOf(parts: Part[]): string[] {
  const lists = parts.map(keywords).flatMap(({ type, nullable }) => (type ? [[type, nullable && "null"].flat()] : []));
  const allowed = (type: string) =>
    lists.every((list) => list.includes(type) || (type === "integer" && list.includes("number")));
  return [...TYPES, ...(allowed("number") ? [] : ["integer"])].filter(allowed);
}

/** The values that every `enum` and `const` lists; undefined if there is none. */
function valuesOf(parts: Part[]): unknown[] | undefined {
  const [first, ...others] = parts
    .map(keywords)
    .flatMap((each) => [...("const" in each ? [[each.const]] : []), ...(Array.isArray(each.enum) ? [each.enum] : [])]);
  // Objects and lists are not told apart, which can only allow more.
  const key = (value: unknown) => (fieldsOf(value) === value ? typeOf(value) : JSON.stringify(value));
  const sets = others.map((list) => new Set(list.map(key)));
  return first?.filter((value) => sets.every((set) => set.has(key(value))));
}

class Draft {
  /** Something was left out that no description tells. */
  partial = false;
  private steps = 0;
  private members = 0;

  /** A `terse` draft has no descriptions. */
  constructor(
    private readonly parts: Parts,
    private readonly terse: boolean,
  ) {}

  /** For a value that must fit all of `given`; undefined if none can. `depth` more levels are shown. */
  form(given: Part[], depth: number): Portable | undefined {
    const parts = this.gather(given);
    let options = distinct(this.options(parts, this.unions(parts), depth));
    if (options.length > MAX.options) options = distinct(options.map(({ type = "" }) => this.cut(bare(type, ANY))));
    const form = options.length > 1 ? { anyOf: options } : options[0];
    return form && described(form, ...this.notes(parts));
  }

  private gather(given: Part[]): Part[] {
    const parts: Part[] = [];
    for (const each of given)
      for (const part of this.parts.of(each)) {
        this.spend(1);
        parts.push(part);
      }
    return parts;
  }

  private spend(steps: number): void {
    this.steps += steps;
    if (this.steps > MAX_STEPS) throw new RangeError("The schema is too large.");
  }

  private unions(parts: Part[]): Part[][] {
    const lists = parts.flatMap((part) => [this.parts.listed(part, "anyOf"), this.parts.listed(part, "oneOf")]);
    return lists.filter((branches) => branches.length > 0);
  }

  /** Nothing but a description may stand beside `anyOf`, so what holds for a union goes into each of its branches. */
  private options(parts: Part[], [union, ...later]: Part[][], depth: number): Portable[] {
    if (parts.some(({ schema }) => schema === false)) return [];
    if (!union) return this.typed(parts, depth);
    return union.flatMap((branch) => {
      const added = this.gather([branch]);
      const notes = this.notes(added);
      const options = this.options([...parts, ...added], [...later, ...this.unions(added)], depth);
      return options.map((option) => described(option, ...notes));
    });
  }

  private typed(parts: Part[], depth: number): Portable[] {
    const values = valuesOf(parts);
    this.spend(1 + parts.length + (values?.length ?? 0) / 100);
    const followed = parts.filter(({ again }) => !again && depth > 0);
    const types = typesOf(parts);
    // An author who gives only `properties` or `items` allows every other type too, and hardly wants one.
    const meant = (keyword: string) =>
      types.length === TYPES.length && followed.some((part) => keywords(part)[keyword]);
    return types.flatMap((type) => {
      if (values) return this.listing(type, values);
      if (type !== "object" && type !== "array") return { type };
      const form = type === "object" ? this.object(followed, depth - 1) : this.array(followed, depth - 1);
      const hint = meant(type === "object" ? "properties" : "items") && `Prefer an ${type}.`;
      return described(followed.length < parts.length ? this.cut(form) : form, hint);
    });
  }

  /** Gemini's gateways take only strings in an enum. */
  private listing(type: string, values: unknown[]): Portable[] {
    const fitting = values.filter((value) => (type === "integer" ? Number.isInteger(value) : typeOf(value) === type));
    if (fitting.length === 0) return [];
    if (type === "null") return [{ type }];
    const texts = fitting.filter((value) => typeof value === "string");
    if (type === "string" && fitsEnum(texts) && this.members + texts.length <= MAX.members) {
      this.members += texts.length;
      return [{ type, enum: texts }];
    }
    return [described(bare(type, ANY), !this.terse && `One of: ${this.quote(fitting)}`)];
  }

  private object(parts: Part[], depth: number): Portable {
    const declared = (part: Part) => fieldsOf(keywords(part).properties);
    const undeclared = (part: Part) => {
      const { additionalProperties: rest, patternProperties } = keywords(part);
      return rest === undefined || patternProperties ? [] : [this.parts.inside(part, rest)];
    };
    const needed = new Set(parts.flatMap((part) => (keywords(part).required ?? []) as string[]));
    const names = new Set([...parts.flatMap((part) => Object.keys(declared(part))), ...needed]);
    const properties: Record<string, Portable> = {};
    for (const name of names) {
      const given = parts.flatMap((part) =>
        Object.hasOwn(declared(part), name) ? [this.parts.inside(part, declared(part)[name])] : undeclared(part),
      );
      const form = RESERVED.includes(name) ? undefined : this.form(given, depth);
      if (form) properties[name] = form;
      else this.partial = true;
    }
    const required = [...needed].filter((name) => Object.hasOwn(properties, name));
    const rest = parts.flatMap(undeclared);
    const form: Portable = { type: "object" };
    if (Object.keys(properties).length > 0) form.properties = properties;
    if (required.length > 0) form.required = required;
    if (RESERVED.some((name) => names.has(name))) return this.cut(form, true);
    const others = rest.length > 0 ? (this.member(rest, depth) ?? false) : undefined;
    if (others !== undefined) form.additionalProperties = others === ANY || others;
    else if (!form.properties || parts.some((part) => this.leftOut(part).length > 0)) form.additionalProperties = true;
    return form;
  }

  /** Each item of a tuple may be any of its members. */
  private array(parts: Part[], depth: number): Portable {
    const given = parts.flatMap((part) => {
      const { items, prefixItems, additionalItems, maxItems } = keywords(part);
      const [tuple, rest = true] = Array.isArray(items)
        ? [items, additionalItems]
        : [this.parts.hasPrefixItems && prefixItems, items];
      if (!Array.isArray(tuple)) return this.parts.inside(part, rest);
      return this.parts.inside(part, { anyOf: [...tuple, Number(maxItems) <= tuple.length ? false : rest] });
    });
    const items = this.member(given, depth);
    return items ? { type: "array", items } : described(bare("array", ANY), "Must be empty.");
  }

  /** For a list's items, or an object's other fields. A free list would otherwise unfold without end. */
  private member(given: Part[], depth: number): Portable | undefined {
    const free = given.every(({ schema }) => schema !== false && Object.keys(fieldsOf(schema)).length === 0);
    return free ? ANY : this.form(given, depth);
  }

  private cut(form: Portable, open = form.additionalProperties === undefined): Portable {
    this.partial = true;
    const opened = open && form.type === "object" ? { ...form, additionalProperties: true } : form;
    return described(opened, !this.terse && SEE_WHOLE);
  }

  private leftOut(part: Part): [string, unknown][] {
    const { items, prefixItems, patternProperties } = keywords(part);
    const loosened = [(Array.isArray(items) || prefixItems) && "items", patternProperties && "additionalProperties"];
    return Object.entries(keywords(part)).filter(([name]) => !COVERED.test(name) || loosened.includes(name));
  }

  private notes(parts: Part[]): (string | false | undefined)[] {
    if (this.terse) return [];
    return parts.flatMap((part) => {
      const { description, oneOf } = keywords(part);
      const leftOut = part.again ? [] : this.leftOut(part);
      const rules = leftOut.length > 0 && this.quote(Object.fromEntries(leftOut));
      this.spend((nonBlank(description)?.length ?? 0) / 10);
      if (part.schema === undefined || (rules && /"\$(r|dynamicR|recursiveR)ef":/.test(rules))) this.partial = true;
      return [nonBlank(description), Boolean(oneOf) && "Must fit exactly one alternative.", rules && `Also: ${rules}`];
    });
  }

  private quote(value: unknown): string {
    const json = JSON.stringify(value);
    this.spend(json.length / 10);
    return json;
  }
}

/** Where the full form is too large, descriptions go first, and then the deepest levels. */
export function portableOf(parts: Parts, whole: string): Shown {
  for (let depth = MAX.depth + 1; depth >= 0; depth--) {
    const terse = depth <= MAX.depth;
    const draft = new Draft(parts, terse);
    try {
      const schema = draft.form([parts.root], Math.min(depth, MAX.depth));
      if (schema && Buffer.byteLength(JSON.stringify(schema)) <= MAX.bytes)
        return terse || draft.partial ? { schema, whole } : { schema };
    } catch (error) {
      if (!(error instanceof RangeError)) throw error;
    }
  }
  return { schema: ANY, whole };
}
