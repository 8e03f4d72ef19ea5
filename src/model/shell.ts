// From an sh template and its values to a command line in which each value is one word.
// The text before a placeholder must consist of tokens whose end is certain. Anything else refuses the placeholder.
import { oneLine } from "../common/text.js";

/** A template's text around its placeholders, as JavaScript's `raw` has it. */
export type Template = string[];

/** The shell gets what was written, less the backslashes that only JavaScript needed. */
const unescaped = (raw: string) => raw.replace(/\\(`|\$\{)|\\./gs, (whole, meant) => meant ?? whole);

// biome-ignore lint/suspicious/noTemplateCurlyInString: this is how a placeholder is shown
export const showTemplate = (template: Template) => template.map(unescaped).join("${…}").trim();

const PARAMETER = String.raw`\$(?:[\w?@*#$!-]|\{[#!]?[\w@*?]+(?:[:%#/=+?-][\w .*/:%#=+-]*)?\})`;
const ARITHMETIC = String.raw`\(\([\w $+*/%<>=!;-]*\)\)`;
/** A `case` has a `)` that closes nothing. */
const SUBSTITUTION = String.raw`\$\((?![^)]*\bcase\b)[\w $./:=%@,+*|-]*\)`;
const DOUBLE_QUOTED = String.raw`"(?:[^"\\$\x60]|\\.|${PARAMETER}|${SUBSTITUTION}|\$${ARITHMETIC}|\$(?=[" ]))*"`;
const PIECE = [
  String.raw`[^ \t\n'"\\$\x60#;&|<>()[]+`,
  "'[^']*'",
  String.raw`\$'(?:[^'\\]|\\[^'])*'`,
  String.raw`\\[^\n]`,
  String.raw`\[[\w!^.-]*\]`,
  String.raw`\$${ARITHMETIC}`,
  DOUBLE_QUOTED,
  PARAMETER,
].join("|");

/** `between` words, in a `word`, before a redirection's `target`, or just after a `closed` bracket, which may be either. */
type State = "between" | "word" | "target" | "closed";

const token = (pattern: string, next: State, only?: State[]) => ({ pattern: new RegExp(pattern, "sy"), next, only });

const TOKENS = [
  token(String.raw`[ \t]+(?:\\\n)*`, "target", ["target"]),
  token(String.raw`[ \t\n]+(?:\\\n)*`, "between"),
  token(String.raw`#[^\n]*\n`, "between", ["between"]),
  token("#", "word", ["word"]),
  token(ARITHMETIC, "closed", ["between"]),
  token(String.raw`\[\[ (?:[\w !=./*-]|${PARAMETER}|"(?:[\w ./-]|\$\w)*")* \]\]`, "closed", ["between"]),
  token(String.raw`\[(?= )`, "word", ["between"]),
  token(String.raw`[$<>]\((?!\()`, "between"),
  token(String.raw`\((?!\()`, "between", ["between"]),
  token(String.raw`\(?\)`, "closed"),
  // Bash expands the word after `>&` twice.
  token(String.raw`[<>]&[\d-]+(?=[ \t\n;&|)])`, "word"),
  token(String.raw`<<<|(?:>>|>\||<>|>|<(?!<))(?!&)`, "target"),
  token("[;&|]", "between"),
  token(PIECE, "word"),
];

const OBSTACLES: [RegExp, string][] = [
  [/^\$?["']/, "inside quotes, or after quotes that are hard to follow. A value is quoted for you, so leave them out"],
  [/^<</, "in or after a here-document. Give the text as the option stdin"],
  [/^#/, "in a comment. Move it out"],
  [/^`/, "in or after backticks. Write $(…) instead"],
  [/^[\\$]$/, "straight after a backslash or a $. Remove that"],
];

interface Slot {
  /** No text is joined to it. */
  alone: boolean;
  /** It names a redirection's file. */
  target: boolean;
}

/** Its message continues a sentence. `index` counts the placeholders from 0. */
export class BadPlaceholder extends Error {
  constructor(
    readonly index: number,
    problem: string,
  ) {
    super(`value ${index + 1} ${problem}`);
  }
}

function scan(text: string, from: State, index: number): State {
  let state = from;
  for (let at = 0; at < text.length; ) {
    const found = TOKENS.find(({ pattern, only }) => {
      pattern.lastIndex = at;
      return (only?.includes(state) ?? true) && pattern.test(text);
    });
    if (!found) {
      const rest = text.slice(at);
      const usual = `in or after "${oneLine(rest, 20)}", where it might not stay one word. Set a variable first, as in x=\${value}; and use "$x"`;
      throw new BadPlaceholder(index, `is ${OBSTACLES.find(([start]) => start.test(rest))?.[1] ?? usual}`);
    }
    at = found.pattern.lastIndex;
    state = found.next;
  }
  return state;
}

/** Throws a `BadPlaceholder`. */
export function slotsOf(template: Template): Slot[] {
  const texts = template.map(unescaped);
  return texts.slice(0, -1).map((text, index) => {
    const state = scan(text, index === 0 ? "between" : "word", index);
    const next = texts[index + 1] ?? "";
    const ends = next === "" ? index === texts.length - 2 : /^[ \t\n;&|)]/.test(next);
    return { alone: ends && (state === "between" || state === "target"), target: state === "target" };
  });
}

/** Keywords and assignments, and a leading `=`, which zsh expands. */
const RESERVED = /^(if|then|elif|else|fi|case|esac|for|select|while|until|do|done|in|function|time|coproc)$|^\w*\+?=/;

const inQuotes = (text: string) => `'${text.replaceAll("'", "'\\''")}'`;

/** A plain word stays bare, so that a gate which looks for `git push` finds it. */
export const quoted = (text: string) => (/^[\w@%+=:,./-]+$/.test(text) && !RESERVED.test(text) ? text : inQuotes(text));

/** No program can be given a NUL, and half a surrogate pair has no UTF-8. */
export const canBeWord = (text: string) => !/[\0\p{Cs}]/u.test(text);

function wordOf(value: unknown, index: number): string {
  if (typeof value !== "string" && typeof value !== "number")
    throw new BadPlaceholder(
      index,
      "must be a string, a number or a list of those. If it is a promise, await it; of a command's result, give .stdout",
    );
  if (!canBeWord(String(value)))
    throw new BadPlaceholder(
      index,
      "holds a NUL or broken Unicode, which no argument can. Give it as the option stdin",
    );
  return String(value);
}

/** Throws a `BadPlaceholder`. */
export function fillTemplate(template: Template, values: unknown[]): string {
  const words = slotsOf(template).map(({ alone, target }, index) => {
    const value = values[index];
    if (!Array.isArray(value)) return (alone ? quoted : inQuotes)(wordOf(value, index));
    if (!alone || target)
      throw new BadPlaceholder(index, "is a list, so it needs a space on each side, and cannot follow < or >");
    // With nothing between them, the operators around an empty list would join.
    return value.map((each) => quoted(wordOf(each, index))).join(" ") || " ";
  });
  return template.map((raw, index) => unescaped(raw) + (words[index] ?? "")).join("");
}

/** One command that does the same as `command` with this standard input. */
export function withInput(command: string, stdin: string | undefined): string {
  if (stdin === undefined) return command;
  const parts = stdin.split("\0");
  return `printf '${parts.map(() => "%s").join("\\000")}' ${parts.map(quoted).join(" ")} | {\n${command}\n}`;
}
