// What a persona is, and what it expects. Its file is Markdown whose body joins a child's system prompt, under a YAML header.
import { createRequire } from "node:module";
import type * as Yaml from "yaml";
import * as z from "zod";
import { messageOf } from "../../../common/errors.js";
import { squashed } from "../../../common/suggest.js";
import { fieldsOf } from "../../../common/text.js";
import { check, filledText } from "../../../common/validate.js";
import type { EndFields } from "../../../model/journal.js";
import {
  BadRestriction,
  namesNestedRestriction,
  type Restrictions,
  readRestrictions,
} from "../../../model/restrictions.js";
import { commonTools } from "../../runners/tools.js";

const list = z
  .union([z.string().transform((names) => names.split(",")), z.array(z.string())], "must be a name or a list of names")
  .transform((names) => names.map((name) => name.trim()).filter(Boolean));
/** YAML 1.2 reads `yes` as text. */
const flag = z.union([z.boolean(), z.stringbool()], "must be true or false");

const evidenceSchema = z.object({
  mode: z.enum(["none", "warn", "require"]).default("warn"),
  requireAnyToolCall: flag.optional(),
  requireAnyOf: list.optional(),
  claimsWithoutEvidence: z.enum(["off", "warn"]).optional(),
});
const headerSchema = z.object({
  name: filledText,
  description: filledText,
  model: list.nullish(),
  evidence: evidenceSchema.nullish(),
});
/** People write a description as prose, in which YAML would take `: ` or a backtick for syntax. */
const PROSE = /^(description:)[ \t]+(?=[^\s"'|>])/im;
const KEY = /^([ \t]*)(?:- +)?["']?(\w[\w-]*(?: only| tools)?)["']?[ \t]*:(.*)/i;

export interface Persona extends Omit<Restrictions, "only" | "without"> {
  name: string;
  prompt: string;
  model?: string;
  tools?: string[];
  disallowedTools?: string[];
  evidence?: z.infer<typeof headerSchema>["evidence"];
}

/** YAML folds an indented line into the value above it, where no reader of keys would see it. */
function refuseIndented(keys: (RegExpMatchArray | null)[]): void {
  const margin = keys.find(Boolean)?.[1]?.length ?? 0;
  let outer = "";
  for (const [, indent = "", key = "", value = ""] of keys.filter((key) => key !== null)) {
    if (indent.length <= margin) outer = squashed(key);
    // A description may well have a line such as "Tools: it uses grep".
    const prose =
      outer === "description" &&
      /\b(?!read|bash|edit|write|grep|find|glob|ls)[a-z]+ \w/.test(value.replace(/#.*|\(.*\)/g, ""));
    if (indent.length > margin && outer !== "mcpservers" && !prose && namesNestedRestriction(key))
      throw new BadRestriction(
        key,
        "is indented, where it would restrict nothing. Write it as a key at the margin, or remove it",
      );
  }
}

export function parsePersona(text: string): Persona {
  const [, fence = "", header, body = ""] = text.match(/^(\s*---[ \t]*\n)(.*?)\n---[ \t]*(?:\n|$)(.*)$/s) ?? [];
  if (header === undefined) throw new Error("it does not start with frontmatter between --- lines");
  const keys = (fence + header).split("\n").map((line) => line.match(KEY));
  try {
    refuseIndented(keys);
    // Loaded here, because most runs have no persona and the parser is slow to load.
    const yaml: typeof Yaml = createRequire(import.meta.url)("yaml");
    const given = fieldsOf(yaml.parse(header.replace(PROSE, "$1 >-\n "), { logLevel: "error" }));
    const known = Object.keys(given).filter((key) => squashed(key) in headerSchema.shape);
    const [{ only, without, readOnly, ...others }] = readRestrictions(given, known);
    const lowered = Object.fromEntries(known.map((key) => [squashed(key), given[key]]));
    const fields = check(headerSchema, lowered);
    // A call's key covers its persona as JSON, so the order of these is part of the record's format.
    return {
      name: fields.name.trim().normalize(),
      prompt: body.trim(),
      model: fields.model?.[0],
      tools: only.length > 1 ? commonTools(only) : only[0],
      disallowedTools: without,
      readOnly,
      evidence: fields.evidence,
      ...others,
    };
  } catch (error) {
    if (fieldsOf(error).name === "YAMLParseError") {
      const said = messageOf(error).replace(/:\n.*/s, "");
      throw new Error(`${said}. If a value has several lines, as a description may, indent all but its first`);
    }
    const line = error instanceof BadRestriction ? keys.findLastIndex((key) => key?.[2] === error.key) + 1 : 0;
    throw line > 0 ? new Error(`on line ${line}, ${(error as Error).message}`) : error;
  }
}

const CLAIM = /\bI (?:have )?(?:ran|run|read|checked|verified|tested|inspected)\b|\btests? pass(?:ed|es)?\b/i;

/** Whether the tools that a child used back its answer, as its persona expects. */
export function weighEvidence({ evidence: rule }: Persona, observedTools: string[], text = ""): EndFields["evidence"] {
  if (!rule) return undefined;
  const wanted = rule.mode === "none" ? [] : (rule.requireAnyOf ?? []);
  const missingRequiredTools = wanted.some((tool) => observedTools.includes(tool)) ? [] : wanted;
  const idle = observedTools.length === 0;
  const weighed = (evidence: string, ...warnings: string[]) => ({
    evidence,
    warnings,
    missingRequiredTools,
    observedTools,
  });
  if (missingRequiredTools.length > 0 || (idle && rule.mode !== "none" && rule.requireAnyToolCall)) {
    return weighed("missing_expected_evidence", `The persona expects the use of ${wanted.join(" or ") || "a tool"}.`);
  }
  if (idle && rule.claimsWithoutEvidence === "warn" && CLAIM.test(text)) {
    return weighed("claims_without_evidence", "The answer claims work, but the child used no tool.");
  }
  return weighed(idle ? "reasoning_only" : "evidence_backed");
}
