// The verbs that only look. Most open a screen in the TUI, and give plain text anywhere else.
import { invalidRequest, Refusal } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { cut } from "../../common/text.js";
import { findWorkflow, listWorkflows } from "../../host/catalog/listing.js";
import { checkTargets } from "../../host/check/file.js";
import { unquoted } from "../../host/run/handoff.js";
import { followEvents, throughMoves } from "../../host/run/moves.js";
import { modeOf } from "../../host/runners/pi/adapter.js";
import { cleanRun, StoredRun } from "../../host/store/reader.js";
import { listRuns, newestRuns, type RunFolder, resolveRun } from "../../host/store/runs.js";
import { CHECK_MODES } from "../../model/diagnostics.js";
import { EXIT } from "../../model/outcome.js";
import type { FinishedRun } from "../../model/result.js";
import { infoText, listText, overview } from "../../views/catalog.js";
import { diagnosticsText } from "../../views/diagnostics.js";
import { closingLines, firstLine } from "../../views/digest.js";
import { SLASH } from "../../views/layout.js";
import {
  cleanedText,
  commandFor,
  noResultText,
  resultFile,
  resultText,
  runsText,
  statusText,
} from "../../views/status.js";
import { followerOf, type Invocation, inBackground, type Output } from "../slash/dispatch.js";
import { nextToken, readWords } from "../slash/words.js";
import { catalogPage } from "../tui/catalog-page.js";
import { plainPage } from "../tui/pages.js";
import { resultPage, runPage, runsPage } from "../tui/run-pages.js";
import { Screen } from "../tui/screen.js";

const RUNS_LISTED = 10;
const RESULT = { lines: 40, chars: 8000 };

/** Only the TUI has one. */
export function screenFor(invocation: Invocation): Screen | undefined {
  return modeOf(invocation.ctx) === "tui" ? new Screen(invocation) : undefined;
}

/** The one word after the verb, which may be quoted. */
function argument({ rest }: Invocation): string {
  return rest.trim().startsWith('"') ? nextToken(rest).token : rest.trim();
}

export function list(invocation: Invocation): Output {
  const project = findProject(invocation.ctx.cwd);
  const query = unquoted(invocation.rest.trim());
  const screen = screenFor(invocation);
  if (screen) return screen.open(catalogPage(screen, project, query));
  return listText(listWorkflows(project, query), listRuns(project.root, RUNS_LISTED, query), query);
}

export function info(invocation: Invocation): Output {
  const name = argument(invocation);
  const text = name ? infoText(findWorkflow(findProject(invocation.ctx.cwd), name), SLASH) : overview(SLASH);
  const screen = screenFor(invocation);
  return screen ? screen.open(plainPage(screen, name || "About workflows", text)) : text;
}

export async function clean(invocation: Invocation): Promise<Output> {
  const typed = argument(invocation);
  if (!typed) throw invalidRequest("Name the run whose worktrees are to go, or last.");
  const cleaned = await cleanRun(resolveRun(findProject(invocation.ctx.cwd).root, typed));
  const failed = cleaned.failed.length > 0;
  await invocation.receipts.tell(cleanedText(cleaned), failed ? "warning" : "info");
  return failed ? EXIT.failed : 0;
}

function events(invocation: Invocation, folder: RunFolder): Promise<number> | undefined {
  const { tell, waits } = followerOf(invocation);
  // Headless, word of a move would land among the lines of JSON.
  const follower = { tell: (text: string) => invocation.ctx.hasUI && tell(text), waits };
  return inBackground(invocation, async () => {
    await followEvents(folder, follower, (lines) => tell(lines.map((line) => JSON.stringify(line)).join("\n")));
    return 0;
  });
}

export async function status(invocation: Invocation): Promise<Output> {
  const { root } = findProject(invocation.ctx.cwd);
  const { words, options } = readWords(invocation.rest, { all: "switch", events: "switch" });
  const { all, events: asEvents } = options;
  const typed = words.join(" ");
  if (asEvents) return events(invocation, resolveRun(root, typed || "last"));
  const folder = typed && resolveRun(root, typed);
  const screen = screenFor(invocation);
  if (!folder)
    return screen
      ? screen.open(runsPage(screen, root))
      : runsText(newestRuns(root, all ? undefined : RUNS_LISTED), SLASH);
  if (!screen || all) {
    const text = statusText(await new StoredRun(folder).refresh(), SLASH, Date.now(), all ? "all" : "some");
    return screen ? screen.open(plainPage(screen, "summary", text)) : text;
  }
  screen.push(runsPage(screen, root));
  return screen.open(runPage(screen, folder));
}

export async function result(invocation: Invocation): Promise<Output> {
  const folder = resolveRun(findProject(invocation.ctx.cwd).root, argument(invocation) || "last");
  const { finished, summary } = await throughMoves(folder, followerOf(invocation));
  if (!finished) throw invalidRequest(noResultText(summary, SLASH));
  const hasResult = finished.result !== undefined;
  const screen = hasResult && screenFor(invocation);
  if (screen) return screen.open(resultPage(screen, finished));
  const body = hasResult ? startOfResult(finished) : closingLines(finished, commandFor(summary, SLASH));
  await invocation.receipts.tell(`${firstLine(finished)}\n${body}`);
  return finished.exitCode;
}

function startOfResult(finished: FinishedRun): string {
  const text = resultText(finished.result);
  const shown = cut(text, RESULT.chars).split("\n", RESULT.lines).join("\n");
  return `${shown}\n${shown === text ? "Saved in" : "The rest is in"} ${resultFile(finished)}`;
}

export async function check({ ctx, receipts, rest }: Invocation): Promise<number> {
  const { words: targets, options } = readWords(rest, { mode: CHECK_MODES });
  if (targets.length === 0) throw new Error("Give names or paths, as in /workflows check review --mode compatibility.");
  const reports: string[] = [];
  const refusals: Refusal[] = [];
  const exitCode = await checkTargets(findProject(ctx.cwd), targets, options.mode, {
    report: (report) => reports.push(diagnosticsText(report)),
    refusal: (refusal) => refusals.push(refusal),
  });
  if (reports.length > 0) await receipts.tell(reports.join("\n"), exitCode ? "warning" : "info");
  if (refusals[0]) throw new Refusal(refusals[0].code, refusals.map(({ message }) => message).join("\n"));
  return exitCode;
}
