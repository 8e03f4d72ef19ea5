// A workflow as the host finds it: where it is, and what it says of itself.
import * as z from "zod";
import { fieldsOf, oneLine } from "../common/text.js";

const text = z.string();

export const targetSchema = z.object({
  kind: z.enum(["name", "scriptPath"]).catch("name"),
  ref: text,
  source: z.enum(["project", "personal", "package"]),
  path: text.catch(""),
});

export type Target = z.infer<typeof targetSchema>;

/** A target as it is told to a later run or a model. */
export const withoutPath = ({ kind, ref, source }: Target) => ({ kind, ref, source });

/** An ES module with an entry, or the body of a function as Claude Code writes them. */
export type Dialect = "module" | "claude";

export interface Meta {
  name?: string;
  description?: string;
  profile?: string;
  identityCoverage?: string;
  phases: { title: string; detail?: string }[];
  info?: Meta["phases"];
  /** Absent too where it is not a literal. */
  inputSchema?: unknown;
  /** The path of a key that reads as a restriction on children. */
  restriction?: string;
  /** Every key, literal or not. */
  keys: string[];
}

export const isTyped = ({ keys }: Meta) => keys.includes("inputSchema");

export const SCHEMA_NOT_LITERAL =
  "meta.inputSchema is read without running the script. Write a literal JSON Schema, or the name of a top-level const that is one.";

/** The options that give a schema the least that it asks for. */
export function inputUsage(schema: unknown): string {
  const { type, required, properties } = fieldsOf(schema);
  const names: unknown[] = Array.isArray(required) ? required : [];
  if (names.length === 0) return type === "object" ? "--input-json {}" : "--input-json <JSON>";
  const usage = names.map((name) => {
    const { type = "value" } = fieldsOf(fieldsOf(properties)[`${name}`]);
    return `--arg ${name}=<${typeof type === "string" ? type : "value"}>`;
  });
  return oneLine(usage.join(" "), 400);
}

/** One row of the catalog. */
export interface Listed {
  name: string;
  source: Target["source"];
  /** Absent for a group with no root script, and for what is too broken to have one. */
  path?: string;
  /** Its file or folder, as a person would type it. */
  locator: string;
  /** The folder that it shares with the other scripts of its name, if it has one. */
  folder?: string;
  /** The root name, if this is a child. */
  parent?: string;
  meta?: Meta;
  /** Why it cannot run. */
  problem?: string;
  /** An earlier source has its name. */
  shadowedBy?: Target["source"];
}
