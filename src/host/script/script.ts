import { readFileSync, statSync } from "node:fs";
import { dirname, relative, sep } from "node:path";
import { messageOf, Refusal } from "../../common/errors.js";
import { ancestors, decodeText, isInside, sha256 } from "../../common/files.js";
import { count } from "../../common/text.js";
import { compute } from "../../common/threads.js";
import { type Analysis, analyze, type ScriptFile } from "./analyze.js";
import { refusedKey } from "./meta.js";
import { isShelved, type Location } from "./modules.js";

/** Parsing this much takes less time than starting a thread. */
const INLINE_BYTES = 32_768;
export const ANALYSIS_LIMIT_MS = 30_000;

interface ScriptText {
  bytes: Buffer;
  source: string;
  sha256: string;
}

export interface Script extends Omit<Analysis, "files"> {
  /** The entry is first. A `name` is a path from the nearest folder that holds them all. */
  files: (ScriptFile & { name: string })[];
  /** The entry's. */
  bytes: Buffer;
  /** Of its one file, or else of `list`. */
  sha256: string;
  /** Where there are several files: each one's name and hash, and what its imports lead to. */
  list?: string;
}

/** The imports whose code is not Node's own. */
export function unbound(imports: string[]): string[] {
  return imports.filter((name) => !name.startsWith("node:"));
}

/** The files whose edits are no drift. JSON from the project, such as `package.json`, is what answers may describe. */
export const authoredBy = (entry: { path: string }, { files }: Script) =>
  [entry, ...files.slice(1).filter((file) => isShelved(file) || !file.path.endsWith(".json"))].map(({ path }) => path);

/** `from` is a script's path or its bytes. */
export function readScript(from: string | Buffer, maxBytes: number, orElse = ""): ScriptText {
  const size = typeof from === "string" ? statSync(from).size : from.length;
  if (size > maxBytes) {
    const limit = count(maxBytes, "byte");
    throw new Error(
      `it has ${count(size, "byte")}, over the limit of ${limit}; pass its data as items or input${orElse}`,
    );
  }
  const bytes = typeof from === "string" ? readFileSync(from) : from;
  return { bytes, source: decodeText(bytes), sha256: sha256(bytes) };
}

/** The files with their names, which do not change when all of them move together. */
export function named<T extends { path: string }>(files: T[]): (T & { name: string })[] {
  const base = ancestors(dirname(files[0]?.path ?? "")).find((dir) => files.every(({ path }) => isInside(dir, path)));
  return files.map((file) => ({ ...file, name: relative(base ?? "", file.path).replaceAll(sep, "/") }));
}

export function identify(given: Pick<ScriptFile, "path" | "bytes" | "links">[]): Pick<Script, "sha256" | "list"> {
  const files = named(given);
  const rows = files.map(({ name, bytes, links }) => ({
    name,
    sha256: sha256(bytes),
    imports: Object.fromEntries([...links].map(([written, index]) => [written, files[index]?.name])),
  }));
  if (rows.length === 1 && rows[0]) return { sha256: rows[0].sha256 };
  const list = `${JSON.stringify(rows, null, 2)}\n`;
  return { sha256: sha256(list), list };
}

/** Reads and rewrites a script and its imports without running them. `shown` is its name in messages. */
export async function loadScript(from: Location | Buffer, shown: string, maxBytes: number): Promise<Script> {
  const refuse = (problem: string) => new Refusal("script_refused", `${shown}${problem}`);
  let text: ScriptText;
  try {
    text = readScript("path" in from ? from.path : from, maxBytes, ", or raise limits.scriptBytes");
  } catch (error) {
    throw refuse(` cannot be read: ${messageOf(error)}.`);
  }
  const { bytes } = text;
  const entry = { bytes, shown, location: "path" in from ? from : undefined, maxBytes };
  let analysis =
    bytes.length > INLINE_BYTES ? undefined : analyze({ ...entry, maxBytes: Math.min(maxBytes, INLINE_BYTES) });
  if (!analysis || ("problem" in analysis && analysis.tooLarge)) {
    analysis = await compute<ReturnType<typeof analyze>>("analyze", "analyze", entry, ANALYSIS_LIMIT_MS).catch(
      (error) => {
        throw refuse(` cannot be parsed: ${messageOf(error)}. Pass its data as items or input.`);
      },
    );
  }
  if ("problem" in analysis) throw new Refusal("script_refused", analysis.problem);
  const refused = refusedKey(analysis.meta);
  if (refused) throw refuse(`: ${refused.message}`);
  return { ...analysis, ...identify(analysis.files), files: named(analysis.files), bytes };
}
