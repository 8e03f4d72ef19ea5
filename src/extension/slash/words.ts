// The words of a slash command's line.
import { invalidRequest } from "../../common/errors.js";
import { suggest } from "../../common/suggest.js";
import { oneLine } from "../../common/text.js";

/** A token is a run of non-whitespace, or a JSON string. `rest` keeps the whitespace that follows it. */
export function nextToken(line: string): { token: string; rest: string } {
  const text = line.trimStart();
  const quoted = text.match(/^"(?:[^"\\]|\\.)*"(?=\s|$)/)?.[0];
  const raw = quoted ?? text.match(/^\S*/)?.[0] ?? "";
  try {
    return { token: raw.startsWith('"') ? JSON.parse(raw) : raw, rest: text.slice(raw.length) };
  } catch {
    throw invalidRequest(`${raw} is not a whole JSON string. Close the quotes, and double each backslash.`);
  }
}

export function tokensOf(line: string): string[] {
  const tokens: string[] = [];
  for (let rest = line; /\S/.test(rest); ) {
    const next = nextToken(rest);
    tokens.push(next.token);
    rest = next.rest;
  }
  return tokens;
}

export function oneOf<T extends string>(typed: string | undefined, known: readonly T[], what: string): T {
  const found = known.find((each) => each === typed?.toLowerCase());
  if (found) return found;
  const wrong = typed === undefined ? "." : `, not "${oneLine(typed, 80)}".${suggest(typed, known)}`;
  throw new Error(`${what} one of ${known.join(", ")}${wrong}`);
}

type Given<Known> = { [Name in keyof Known]?: Known[Name] extends readonly (infer Value)[] ? Value : string };

/** An option's values; `"text"` if any will do, or `"switch"` if it takes none. */
type Takes = readonly string[] | "text" | "switch";

/** Takes the options out of a line. */
export function readWords<const Known extends Record<string, Takes>>(line: string, known: Known) {
  const flags = Object.keys(known).map((name) => `--${name}`);
  const options: Record<string, string> = {};
  const words: string[] = [];
  const tokens = tokensOf(line).values();
  for (const token of tokens) {
    if (!token.startsWith("--")) {
      words.push(token);
      continue;
    }
    const name = oneOf(token, flags, "An option is").slice(2);
    const values = known[name] ?? "text";
    const value = values === "switch" ? name : tokens.next().value;
    if (name in options) throw new Error(`Give ${token} only once.`);
    if (typeof values !== "string") options[name] = oneOf(value, values, `${token} takes`);
    else if (value && !value.startsWith("--")) options[name] = value;
    else throw new Error(`${token} needs a value.`);
  }
  return { words, options: options as Given<Known> };
}
