import { sample } from "openapi-sampler";

/** The JSON of a value that fits a schema, for rehearsals. */
export function sampleOf(json: string): string {
  const schema = JSON.parse(json);
  return JSON.stringify(sample(schema, { quiet: true, enablePatterns: true }, schema) ?? null);
}
