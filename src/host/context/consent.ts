// Full access, and the commands of a project's script, are a person's to allow. Neither a model's tool call nor a file in the
// project can grant them.
import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join } from "node:path";
import { attempted, Refusal } from "../../common/errors.js";
import { displayPath, STATE_DIR, sha256 } from "../../common/files.js";
import { isTracked } from "../../common/git.js";
import { inert, listed, oneLine } from "../../common/text.js";
import type { Question } from "../../model/handoff.js";
import { showTemplate } from "../../model/shell.js";
import type { Target } from "../../model/workflow.js";
import type { Response } from "../../protocol/control.js";
import type { Commands } from "../script/commands.js";
import { type Script, unbound } from "../script/script.js";
import { isInline } from "../store/runs.js";
import type { Launch } from "./launch.js";

/** Up to 14 lines, of which a long one counts as several. */
const PAGE = /(?:[^\n]{1,120}\n?|\n){1,14}/gu;

function needsOf({ imports }: Script): string {
  return oneLine(listed(imports), 600) || 'identityCoverage: "entry-only"';
}

/** The home folder may itself be a cloned repository, and what came with a clone is nobody's yes. */
async function isRemembered(memory: string): Promise<boolean> {
  return existsSync(memory) && !(await isTracked(dirname(memory), basename(memory)));
}

export type Ask = (questions: Question[], from: string) => Promise<Response[]> | undefined;
type Asking = Pick<Launch, "project" | "request">;

/** What a script needs a yes for. */
interface Need {
  what: "full access" | "commands";
  /** Says what the yes allows. */
  told: string;
  /** What the yes is to, and until when it holds. Without this it holds for one launch. */
  lasting?: { to: string[]; until: string };
}

/** Every line of every template is shown, so that none can hide behind another. */
function listOf({ templates, variables }: Commands): string {
  const lines = templates.map((each) => `\n  $ ${inert(showTemplate(each)).replaceAll("\n", "\n    ")}`);
  const setting = variables.length > 0 ? `\nIt may set these variables: ${inert(variables.join(", "))}.` : "";
  return `${lines.join("")}${setting}\n`;
}

function fullAccessNeed(script: Script, path: string | undefined, { project }: Asking): Need {
  const real = path && realpathSync.native(path);
  if (!real || isInline(project.root, real)) {
    const fix = "Let an agent do that work, or save the script to a file of the project.";
    throw new Refusal(
      "consent_required",
      `Inline source never has full access, but this uses ${needsOf(script)}. ${fix}`,
    );
  }
  // The hash covers all the code only where everything else is Node's own, or our zod.
  const bound = unbound(script.imports).length === 0 && script.meta.identityCoverage !== "entry-only";
  const commands = script.commands.templates.length > 0 ? `Its commands:${listOf(script.commands)}` : "";
  return {
    what: "full access",
    told: `${oneLine(displayPath(project.root, real), 600)} uses ${needsOf(script)}, so it needs full access: it can do anything that you can, outside the sandbox and your permission gates. ${commands}`,
    lasting: bound
      ? { to: [real, script.sha256], until: script.list ? "any of its files changes" : "the file changes" }
      : undefined,
  };
}

/** Whether the script that was launched came with the project. Inline source is kept there too, for its resumes. */
async function isProjects(target: Target | undefined, { project, request }: Asking): Promise<boolean> {
  if (target?.source !== "project" || request.source !== undefined) return false;
  const goesOn = (request.resumeFromRunId ?? request.continuation) !== undefined;
  return !(goesOn && isInline(project.root, target.path)) || isTracked(project.root, target.path);
}

async function commandsNeed(
  { commands }: Script,
  target: Target | undefined,
  caller: Target | undefined,
  asking: Asking,
): Promise<Need | undefined> {
  const { project, request } = asking;
  if (!target || commands.templates.length === 0 || request.rehearse || request.plan) return undefined;
  const own = caller ? target.source === "project" : await isProjects(target, asking);
  if (!own && !(await isProjects(caller, asking))) return undefined;
  const paths = (caller && !own ? [caller, target] : [target]).map(({ path }) => realpathSync.native(path));
  const who = paths.map((path) => oneLine(displayPath(project.root, path), 600)).join(" invokes ");
  const list = JSON.stringify([commands.templates.map((each) => JSON.stringify(each)).sort(), commands.variables]);
  return {
    what: "commands",
    told: `${who}${paths.length > 1 ? ", which" : ""} runs these commands as you, with values of its own choice:${listOf(commands)}`,
    lasting: { to: [...paths, `commands ${sha256(list)}`], until: "this list changes" },
  };
}

/** A dialog cuts a long question short, and a screen shows only so many lines, so a long list is read in pages. */
async function isAllowed(text: string, what: Need["what"], ask: Ask): Promise<boolean> {
  const pages = text.match(PAGE) ?? [];
  for (const [n, question] of pages.entries()) {
    const yes = n + 1 < pages.length ? "Show more" : `Allow ${what}`;
    const responses = await ask([{ id: "trust", question, options: ["Do not run it", yes], closed: true }], what);
    if (responses?.[0]?.answer !== yes) return false;
  }
  return true;
}

/** Throws unless the script may run as it needs to. `target` is absent for inline source; `caller` is a subworkflow's root. */
export async function requireConsent(
  script: Script,
  target: Target | undefined,
  asking: Asking,
  ask: Ask,
  caller?: Target,
): Promise<void> {
  const { trust, noOperator } = asking.request;
  const need = script.fullAccess
    ? fullAccessNeed(script, target?.path, asking)
    : await commandsNeed(script, target, caller, asking);
  if (!need || trust) return;
  const { what, told, lasting } = need;
  const memory = lasting && join(homedir(), STATE_DIR, "trusted", sha256(lasting.to.join("\0")));
  if (memory && (await isRemembered(memory))) return;

  const scope = lasting ? `A yes holds until ${lasting.until}.` : "A yes holds for this launch only.";
  if (noOperator || !(await isAllowed(told + scope, what, ask)))
    throw new Refusal(
      "consent_required",
      `${told}Read it, then run it yourself with --trust, or say yes when Pi asks.`,
    );
  if (!memory) return;
  // If that fails, the yes still holds for this launch, and the next one asks again.
  attempted(() => {
    mkdirSync(dirname(memory), { recursive: true, mode: 0o700 });
    writeFileSync(memory, `${lasting.to.join("\n")}\n`);
  });
}
