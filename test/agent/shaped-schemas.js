// Schemas of the kinds that people and schema libraries write.
const string = { type: "string" };
const object = (properties, required = Object.keys(properties)) => ({
  type: "object",
  properties,
  required,
  additionalProperties: false,
});
const matching = (pattern, more) => ({ type: "string", pattern, ...more });

export const SCHEMAS = {
  review: {
    ...object({ verdict: { enum: ["pass", "fail"] }, findings: { type: "array", items: { $ref: "#/$defs/finding" } } }),
    $defs: { finding: object({ line: { type: "integer", minimum: 1 }, note: string }, ["line"]) },
  },
  draft7: {
    $schema: "http://json-schema.org/draft-07/schema#",
    $ref: "#/definitions/pair",
    definitions: { pair: { type: "array", items: [string, { type: "integer" }], minItems: 2, additionalItems: false } },
  },
  patterns: object({
    sha: matching("^[0-9a-f]{7,40}$"),
    ticket: matching("^(BUG|FEAT)-\\d+$"),
    version: matching("^v?\\d+\\.\\d+\\.\\d+(?:-[a-z]+)?$"),
    path: matching("^[^/\\s]+(/[^/\\s]+)*\\.ts$"),
    slug: matching("^[a-z][a-z0-9-]*$", { minLength: 3, maxLength: 30 }),
  }),
  lengths: object({ long: { ...string, minLength: 200 }, short: { ...string, maxLength: 2 } }),
  bounds: object({
    share: { type: "number", exclusiveMinimum: 0, exclusiveMaximum: 1 },
    negative: { type: "integer", maximum: -3 },
    step: { type: "integer", minimum: 7, multipleOf: 5 },
  }),
  unique: object({
    names: { type: "array", items: string, minItems: 3, uniqueItems: true },
    tags: { type: "array", items: { enum: ["a", "b", "c"] }, minItems: 2, uniqueItems: true },
    none: { type: "array", items: string, maxItems: 0 },
  }),
  unions: object({
    maybe: { anyOf: [{ ...string, minLength: 1 }, { type: "null" }] },
    nullable: { type: ["integer", "null"], minimum: 1 },
    tagged: { oneOf: [object({ kind: { const: "a" }, a: string }), object({ kind: { const: "b" } })] },
    both: { allOf: [{ type: "integer", minimum: 3 }, { maximum: 4 }] },
  }),
  tree: object({ name: string, children: { type: "array", items: { $ref: "#" } } }),
  list: {
    $ref: "#/$defs/node",
    $defs: { node: object({ next: { anyOf: [{ $ref: "#/$defs/node" }, { type: "null" }] } }) },
  },
  tuple: { type: "array", prefixItems: [string, { type: "boolean" }], items: false, minItems: 2 },
  map: { type: "object", additionalProperties: { type: "number" }, minProperties: 1 },
  undeclared: { type: "object", required: ["id"] },
  wrongDefault: object({ name: { ...string, default: null } }),
  anything: {},
};
