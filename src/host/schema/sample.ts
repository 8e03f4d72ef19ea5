// Values that fit a schema, for rehearsals.
import { type GenerateOptions, generateSync, type JsonSchema } from "json-schema-faker";
import { sample } from "openapi-sampler";
import { checkValues } from "./schema.js";

const SEEDS = 50;

/**
 * The plainest value comes first: each enum's first member, and one item in each list. That sampler misses many rules, such
 * as `uniqueItems` and `if`. The faker meets most, but gives noise, such as a count of -995 or an empty name.
 */
function* makers(schema: JsonSchema & Parameters<typeof sample>[0]): Generator<() => unknown> {
  yield () => sample(schema, { quiet: true, enablePatterns: true }, schema);
  for (let seed = 1; seed <= SEEDS; seed++) {
    const options: GenerateOptions = { seed, alwaysFakeOptionals: seed <= SEEDS / 2 };
    yield () => generateSync(schema, options);
  }
}

/** The JSON of a value that fits, and always the same one. If none is found, the call fails with what is wrong. */
export function sampleOf(schema: string): string {
  let first: string | undefined;
  for (const make of makers(JSON.parse(schema))) {
    try {
      const value = JSON.stringify(make() ?? null);
      if (checkValues([{ schema, value }]).flat().length === 0) return value;
      first ??= value;
    } catch {
      // Each generator gives up on some valid schemas.
    }
  }
  return first ?? "null";
}
