// The options of `run`. The slash command and the CLI both read this table.
import { readFileSync } from "node:fs";
import { extname, resolve } from "node:path";
import { stripVTControlCharacters } from "node:util";
import parseDuration from "parse-duration";
import { codeOf, invalidRequest, messageOf, Refusal, type RefusalCode } from "../common/errors.js";
import { decodeContent, parseExactJson, parseTypedJson } from "../common/files.js";
import { oneLine } from "../common/text.js";
import type { BudgetAxis, LaunchRequest } from "./launch.js";

/** How an option of any verb is typed. */
export interface Spelling {
  name: string;
  /** What its value is called, if it takes one. */
  value?: string;
  missing?: RefusalCode;
}

export interface Flag extends Spelling {
  help: string;
  /** Each use adds to a list. Of any other flag, only the last use is read. */
  repeatable?: boolean;
  /** In a slash command, its value is the rest of the line. */
  takesRest?: boolean;
  /** The axis of the budget that it sets. */
  axis?: BudgetAxis;
  /** Throws a plain error that says what is wrong with the value. `load` gives the text of the file that it names. */
  read(value: string, load: () => string): LaunchRequest;
}

export function wholeNumber(value: string): number {
  const number = /^\d+(_\d{3})*$/.test(value) ? Number(value.replaceAll("_", "")) : 0;
  if (number < 1 || !Number.isSafeInteger(number)) throw new Error("give a whole number of 1 or more");
  return number;
}

export function milliseconds(value: string): number {
  if (/^[\d.]+M$/.test(value))
    throw new Error("M could be minutes or months. Write minutes as m, and months in days, as in 180d");
  const total = /^(\d+(\.\d+)?(ms|[smhd]))+$/i.test(value) ? Math.round(parseDuration(value) ?? 0) : 0;
  if (total < 1) throw new Error("give a time with its unit, such as 30s, 90m, 1h30m or 30d");
  return total;
}

/** `read` throws a plain error that says what is wrong with the value. */
export function numberIn(flag: string, typed: string, read: (typed: string) => number): number {
  try {
    return read(typed);
  } catch (error) {
    throw invalidRequest(`${flag} ${typed}: ${messageOf(error)}.`);
  }
}

function amount(value: string): number | "none" {
  if (value === "none") return value;
  const number = /^\$?(\d+(\.\d*)?|\.\d+)$/.test(value) ? Number(value.replace("$", "")) : 0;
  if (number <= 0) throw new Error("give an amount of US dollars, such as 20 or 0.50, or none");
  return number;
}

const READERS = { n: wholeNumber, time: milliseconds, usd: amount };

function budget(name: string, axis: BudgetAxis, value: keyof typeof READERS, help: string): Flag {
  return { name, value, help, axis, read: (given) => ({ budget: { [axis]: READERS[value](given) } }) };
}

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file; a path starts at the working directory",
  EISDIR: "it is a folder; give a file",
};

function typedText(bytes: Uint8Array): string {
  const text = decodeContent(bytes);
  // UTF-16 without its mark is valid UTF-8, with a NUL beside each letter.
  if (text.includes("\0")) throw new Error("it holds NUL bytes; save it as UTF-8 text");
  // Going on would run the script with its defaults, which is not what was asked for.
  if (text.trim() === "") throw new Error("it is empty; fill it, or leave the option out");
  return text;
}

/** Where line ends differ, the last line's is content too. */
function readInput(text: string): string {
  return text.includes("\r") ? text : text.replace(/^\s*\n/, "").trimEnd();
}

/** Lines such as "[bug] Crash" and "[ ] Fix login" are items: in JSON, no words follow a closing bracket. */
function isMeantAsJson(content: string): boolean {
  const [firstLine = ""] = content.split(/[\r\n]/, 1);
  const wordsFollow = /\]\s*[^\s\],/#]/.test(firstLine.replace(/"(?:[^"\\]|\\.)*"/g, '""'));
  return !wordsFollow && /^\[(\s*["{[]|\s*[\r\n]|[-\d\s,.]*\]$)/.test(content);
}

function readItems(text: string, path: string): string[] {
  // A list saved from grep or ls can keep its colours.
  const content = stripVTControlCharacters(text).trim();
  if (extname(path).toLowerCase() !== ".json" && !isMeantAsJson(content)) {
    return content
      .split(/[\r\n]/)
      .map((line) => line.trim())
      .filter(Boolean);
  }
  const items = parseTypedJson(content);
  if (Array.isArray(items) && items.every((item) => typeof item === "string")) return items;
  throw new Error("it must be a JSON array of strings, or have one item a line");
}

/** A flag without a value, which always means `part`. */
const plain = (name: string, part: LaunchRequest, help: string): Flag => ({ name, help, read: () => part });

/** A flag whose value is the request's `field`, as typed. */
function typed(name: string, value: string, field: keyof LaunchRequest, missing: RefusalCode, help: string): Flag {
  return { name, value, help, missing, read: (given) => ({ [field]: given }) };
}

function file(name: string, field: keyof LaunchRequest, read: (text: string, path: string) => unknown, help: string) {
  return { name, value: "file", help, read: (path, load) => ({ [field]: read(load(), path) }) } satisfies Flag;
}

export const RUN_FLAGS: Flag[] = [
  plain("--rehearse", { rehearse: true }, "use the free rehearsal model"),
  {
    name: "--answers",
    value: "file",
    help: "rehearse with answers scripted by label",
    read: (_file, load) => ({ rehearse: true, answers: parseTypedJson(load()) }),
  },
  typed("--resume", "id", "resumeFromRunId", "missing_resume_id", "reuse the answers of an earlier run"),
  plain("--plan", { plan: true }, "only show what a resume would reuse"),
  {
    name: "--redo",
    value: "pattern",
    help: "run these steps afresh: a label, label@key or call id; * is a wildcard",
    repeatable: true,
    read: (pattern) => ({ redo: [pattern] }),
  },
  plain("--keep-answers", { keepAnswers: true }, "reuse every answer whose own request is unchanged"),
  plain("--keep-failures", { keepFailures: true }, "replay failures that the script caught"),
  plain("--allow-drift", { allowDrift: true }, "resume although files have changed"),
  file("--input-file", "input", readInput, "read the input from a file"),
  file("--items-file", "items", readItems, "read items: one a line, or a JSON array of strings"),
  {
    name: "--input-json",
    value: "JSON",
    help: "give the value of a workflow that has an inputSchema",
    takesRest: true,
    read: (json) => ({ inputValue: parseExactJson(json.trim()) }),
  },
  file("--args-file", "args", parseExactJson, "read that value, or a Claude Code script's args, from a JSON file"),
  {
    name: "--arg",
    value: "name=value",
    help: "set one field of that value; repeat it for more, or for a list",
    repeatable: true,
    read(pair) {
      if (pair.indexOf("=") < 1) throw new Error("write it as name=value");
      return { namedArgs: [pair] };
    },
  },
  plain("--trust", { trust: true }, "allow a script its commands, or full access to Node"),
  budget("--concurrency", "concurrency", "n", "children running at once"),
  {
    name: "--command-concurrency",
    value: "n",
    help: "commands running at once",
    read: (n) => ({ commandConcurrency: wholeNumber(n) }),
  },
  typed("--remote", "queue", "remote", "invalid_request", "run the steps in worktrees on this queue's workers, or off"),
  plain("--send-ignored", { sendIgnored: true }, "send workers the files that .worktreeinclude names"),
  budget("--max-agents", "totalAgents", "n", "children in all"),
  budget("--max-time", "runtimeMs", "time", "time for the whole run, such as 90m"),
  budget("--call-timeout", "timeoutMs", "time", "time for one child, such as 20m"),
  budget("--max-tokens", "totalTokens", "n", "tokens in all"),
  budget("--max-cost", "costUsd", "usd", "US dollars in all, or none"),
  {
    name: "--wait-for-quota",
    value: "time",
    help: "keep trying an exhausted provider this long, such as 6h",
    read: (time) => ({ waitForQuotaMs: milliseconds(time) }),
  },
  typed("--run-name", "name", "runName", "missing_run_name", "work in .locus-pi/workspaces/<name>"),
  typed("--workspace-dir", "dir", "workspaceDir", "missing_workspace_dir", "work in this folder of the project"),
  typed("--notify", "command", "notify", "invalid_request", "run this at the start, the end and each question"),
  plain("--force", { force: true }, "take a workspace from a run that has ended"),
  plain("--no-operator", { noOperator: true }, "fail where the workflow needs a person"),
  plain("--operator", { noOperator: false }, "let the workflow hand over to a person"),
];

/** Those that `set` takes. */
export const BUDGET_FLAGS = RUN_FLAGS.filter(({ axis }) => axis);

const except = (flags: Flag[], ...names: string[]) => flags.filter(({ name }) => !names.includes(name));

/** A resume or a continuation takes these from the earlier run. */
const LATER_FLAGS = except(RUN_FLAGS, "--resume", "--rehearse", "--run-name", "--workspace-dir");
const RESUME_ONLY = ["--plan", "--redo", "--keep-answers", "--keep-failures"];
const INPUTS = ["--input-file", "--items-file", "--input-json", "--args-file", "--arg"];

/** The flags of each verb that launches a run. */
export const FLAGS_OF = {
  run: RUN_FLAGS,
  resume: LATER_FLAGS,
  continue: except(LATER_FLAGS, ...RESUME_ONLY, ...INPUTS),
};

export type LaunchVerb = keyof typeof FLAGS_OF;

/** None of the verb's `options` is ever a value: `--run-name --rehearse` must not start a paid run. */
export function requireValue(flag: Spelling, given: string, options: Spelling[]): void {
  const isGiven = ({ name, value }: Spelling) => given === name || (value && given.startsWith(`${name}=`));
  if (flag.value && (given === "" || given === "--" || options.some(isGiven)))
    throw new Refusal(flag.missing ?? "invalid_request", `${flag.name} needs a value: ${flag.name} <${flag.value}>.`);
}

/** `stdin` is the file called `-`. */
export function buildRequest(
  target: string | undefined,
  given: [Flag, string][],
  input: string | undefined,
  cwd: string,
  stdin?: Uint8Array,
): LaunchRequest {
  let request: LaunchRequest = { target };
  for (const [flag, value] of given) requireValue(flag, value, RUN_FLAGS);
  const counts = (flag: Flag, at: number) => flag.repeatable || given.findLastIndex(([other]) => other === flag) === at;
  for (const [flag, value] of given.filter(([flag], at) => counts(flag, at))) {
    const piped = flag.value === "file" && value === "-" && stdin;
    try {
      const part = flag.read(value, () => typedText(piped || readFileSync(resolve(cwd, value))));
      for (const list of ["redo", "namedArgs"] as const) part[list]?.unshift(...(request[list] ?? []));
      request = { ...request, ...part, budget: { ...request.budget, ...part.budget } };
    } catch (error) {
      const problem = FILE_PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error);
      throw invalidRequest(
        `${piped ? "Standard input" : `${flag.name} ${oneLine(value, flag.takesRest ? 60 : 1000)}`}: ${problem}.`,
      );
    }
  }
  if (input && request.input !== undefined) throw invalidRequest("Give the input once: as text, or with --input-file.");
  return { ...request, input: input || request.input || undefined };
}
