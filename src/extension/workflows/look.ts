// The verbs that only look. Each opens a screen in the TUI, and gives plain text anywhere else.

import { Refusal } from "../../common/errors.js";
import { cut } from "../../common/text.js";
import { listRuns, resolveRun } from "../../host/evidence/reading/history.js";
import { StoredRun } from "../../host/evidence/reading/stored-run.js";
import { modeOf } from "../../host/pi/adapter.js";
import { findWorkflow, listWorkflows } from "../../host/source/listing.js";
import { findProject } from "../../host/source/project.js";
import { infoText, listText, overview } from "../../views/catalog.js";
import { SLASH } from "../../views/commands.js";
import { firstLine } from "../../views/digest.js";
import { noResultText, resultFile, resultText, runsText, statusText } from "../../views/status.js";
import type { Invocation, Outcome } from "../slash/dispatch.js";
import { nextToken } from "../slash/words.js";
import { catalogPage } from "../tui/catalog-page.js";
import { plainPage } from "../tui/pages.js";
import { resultPage, runPage, runsPage } from "../tui/run-pages.js";
import { Screen } from "../tui/screen.js";

const RUNS_LISTED = 10;
const RESULT = { lines: 40, chars: 8000 };

/** Only the TUI has one. */
function screenFor(invocation: Invocation): Screen | undefined {
  return modeOf(invocation.ctx) === "tui" ? new Screen(invocation) : undefined;
}

/** The one word after the verb, which may be quoted. */
function argument({ rest }: Invocation): string {
  return rest.trim().startsWith('"') ? nextToken(rest).token : rest.trim();
}

export function list(invocation: Invocation): Outcome {
  const project = findProject(invocation.ctx.cwd);
  const query = invocation.rest.trim();
  const screen = screenFor(invocation);
  if (screen) return screen.open(catalogPage(screen, project, query));
  return listText(listWorkflows(project, query), listRuns(project.root, RUNS_LISTED, query), query);
}

export function info(invocation: Invocation): Outcome {
  const name = argument(invocation);
  const text = name ? infoText(findWorkflow(findProject(invocation.ctx.cwd), name), SLASH) : overview(SLASH);
  const screen = screenFor(invocation);
  return screen ? screen.open(plainPage(screen, name || "About workflows", text)) : text;
}

export async function status(invocation: Invocation): Promise<Outcome> {
  const { root } = findProject(invocation.ctx.cwd);
  const typed = argument(invocation);
  const folder = typed && resolveRun(root, typed);
  const screen = screenFor(invocation);
  if (!folder) return screen ? screen.open(runsPage(screen, root)) : runsText(listRuns(root, RUNS_LISTED));
  if (!screen) return statusText(await new StoredRun(folder).refresh(), SLASH, Date.now());
  screen.push(runsPage(screen, root));
  return screen.open(runPage(screen, folder));
}

export async function result(invocation: Invocation): Promise<Outcome> {
  const folder = resolveRun(findProject(invocation.ctx.cwd).root, argument(invocation) || "last");
  const { finished, summary } = await new StoredRun(folder).refresh();
  if (finished?.result === undefined) throw new Refusal("invalid_request", noResultText(summary, SLASH));
  const screen = screenFor(invocation);
  if (screen) return screen.open(resultPage(screen, finished));
  const text = resultText(finished.result);
  const shown = cut(text, RESULT.chars).split("\n", RESULT.lines).join("\n");
  return [firstLine(finished), shown, `${shown === text ? "Saved in" : "The rest is in"} ${resultFile(finished)}`].join(
    "\n",
  );
}
