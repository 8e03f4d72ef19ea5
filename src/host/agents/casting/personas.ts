// Personas: Markdown files whose body joins a child's system prompt.
import { existsSync, readdirSync } from "node:fs";
import { createRequire } from "node:module";
import { homedir } from "node:os";
import { basename, join } from "node:path";
import type * as Yaml from "yaml";
import * as z from "zod";
import { messageOf } from "../../../common/errors.js";
import { ancestors, ifPresent, readText } from "../../../common/files.js";
import { suggest } from "../../../common/suggest.js";
import { folded } from "../../../common/text.js";
import { check, filledText } from "../../../common/validate.js";
import { fieldsOf } from "../../../protocol/outcome.js";
import type { Dialect } from "../../../protocol/result.js";
import { BUILT_IN_TYPES, translatePersona } from "./claude.js";

const list = z
  .union([z.string().transform((names) => names.split(",")), z.array(z.string())], "must be a name or a list of names")
  .transform((names) => names.map((name) => name.trim()).filter(Boolean));
/** YAML 1.2 reads `yes` as text. */
const flag = z.union([z.boolean(), z.stringbool()], "must be true or false");

// Keys are matched in lower case: a restriction must not be lost to `readonly` for `readOnly`.
const headerSchema = z.object({
  name: filledText,
  description: filledText,
  model: list.nullish(),
  tools: list.nullish(),
  disallowedtools: list.nullish(),
  readonly: flag.nullish(),
  evidence: z
    .object({
      mode: z.enum(["none", "warn", "require"]).default("warn"),
      requireAnyToolCall: flag.optional(),
      requireAnyOf: list.optional(),
      claimsWithoutEvidence: z.enum(["off", "warn"]).optional(),
    })
    .nullish(),
});
/** People write a description as prose, in which YAML would take `: ` or a backtick for syntax. */
const PROSE = /^(description:)[ \t]+(?=[^\s"'|>])/im;

export interface Persona {
  name: string;
  prompt: string;
  model?: string;
  tools?: string[];
  disallowedTools?: string[];
  readOnly?: boolean;
  evidence?: z.infer<typeof headerSchema>["evidence"];
}

function readPersona(path: string): Persona {
  const [, header, body = ""] = readText(path).match(/^\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$)(.*)$/s) ?? [];
  if (header === undefined) throw new Error("it does not start with frontmatter between --- lines");
  // Loaded here, because most runs have no persona and the parser is slow to load.
  const yaml: typeof Yaml = createRequire(import.meta.url)("yaml");
  const entries = Object.entries(fieldsOf(yaml.parse(header.replace(PROSE, "$1 >-\n "), { logLevel: "error" })));
  const lowered = Object.fromEntries(entries.map(([key, value]) => [key.toLowerCase().replace(/[-_]/g, ""), value]));
  const fields = check(headerSchema, lowered, (problem) => new Error(problem));
  return {
    name: fields.name.trim().normalize(),
    prompt: body.trim(),
    model: fields.model?.[0],
    tools: fields.tools ?? undefined,
    disallowedTools: fields.disallowedtools ?? undefined,
    readOnly: fields.readonly ?? undefined,
    evidence: fields.evidence,
  };
}

/** Claude Code names a plugin's agent `plugin:name`. */
const ownName = (name: string, dialect: Dialect) =>
  (dialect === "claude" ? name.replace(/^.*:/, "") : name).normalize();

interface Loaded {
  all: Persona[];
  skipped: { path: string; reason: string }[];
}

/** Read once a run, so that every call of a run, and its key in the record, sees the same text. */
export class Personas {
  private readonly loaded = new Map<Dialect, Loaded>();

  constructor(private readonly projectRoot: string) {}

  find(name: string, dialect: Dialect): Persona | undefined {
    const { all } = this.load(dialect);
    const wanted = ownName(name, dialect);
    return (
      all.find((each) => each.name === wanted) ?? all.find((each) => each.name.toLowerCase() === wanted.toLowerCase())
    );
  }

  /** Whether a file of that name was skipped. */
  isBroken(name: string, dialect: Dialect): boolean {
    return this.skippedAs(name, dialect).length > 0;
  }

  private skippedAs(name: string, dialect: Dialect): Loaded["skipped"] {
    const file = `${ownName(name, dialect)}.md`.toLowerCase();
    return this.load(dialect).skipped.filter(({ path }) => folded(basename(path)) === file);
  }

  explainMissing(name: string, dialect: Dialect): string {
    const { all, skipped } = this.load(dialect);
    const hint =
      suggest(
        name,
        all.map((persona) => persona.name),
      ) || ` Add .agents/agents/${ownName(name, dialect)}.md with a name and a description.`;
    const own = this.skippedAs(name, dialect);
    const notes = (own.length > 0 ? own : skipped.slice(0, 3)).map(
      ({ path, reason }) => ` ${path} was skipped: ${reason}.`,
    );
    return `No persona is named "${name}".${own.length > 0 ? "" : hint}${notes.join("")}`;
  }

  private load(dialect: Dialect): Loaded {
    const known = this.loaded.get(dialect);
    if (known) return known;
    const skipped: Loaded["skipped"] = [];
    const orSkip = <T>(path: string, read: () => T[]): T[] => {
      try {
        return ifPresent(read) ?? [];
      } catch (error) {
        skipped.push({ path, reason: messageOf(error).replace(/:?\n.*/s, "") });
        return [];
      }
    };
    const readAll = (owner: string): Persona[] => {
      const folder = (dir: string) => join(dir, owner, "agents");
      const nearest = ancestors(this.projectRoot).map(folder).find(existsSync);
      return [...new Set([nearest ?? [], folder(homedir())].flat())]
        .flatMap((dir) => orSkip(dir, () => readdirSync(dir).sort()).map((file) => join(dir, file)))
        .filter((path) => /\.md$/i.test(path))
        .flatMap((path) => orSkip(path, () => [readPersona(path)]));
    };
    const ours = readAll(".agents");
    const loaded = {
      all: dialect === "claude" ? [...ours, ...readAll(".claude").map(translatePersona), ...BUILT_IN_TYPES] : ours,
      skipped,
    };
    this.loaded.set(dialect, loaded);
    return loaded;
  }
}
