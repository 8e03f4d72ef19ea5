// The verbs that only look. Each opens a screen in the TUI, and gives plain text anywhere else.
import { listRuns, resolveRun } from "../../host/evidence/history.js";
import { StoredRun } from "../../host/evidence/stored-run.js";
import { modeOf } from "../../host/pi/adapter.js";
import { findProject } from "../../host/source/catalog.js";
import { findWorkflow, listWorkflows } from "../../host/source/listing.js";
import { Refusal } from "../../protocol/errors.js";
import { cut, shortId } from "../../protocol/text.js";
import { infoText, listText, overview } from "../../views/catalog.js";
import { firstLine } from "../../views/digest.js";
import { resultText, runRows, statusText, statusWord } from "../../views/status.js";
import type { Invocation, Outcome } from "../slash/dispatch.js";
import { nextToken } from "../slash/words.js";
import { catalogPage } from "../tui/catalog-page.js";
import { boundedLines } from "../tui/evidence-pages.js";
import { plainPage, textPage } from "../tui/pages.js";
import { runPage, runsPage } from "../tui/run-pages.js";
import { type Page, Screen } from "../tui/screen.js";

const COMMAND = "/workflows";
const RUNS_LISTED = 10;
const RESULT = { lines: 40, chars: 8000 };

function show(invocation: Invocation, page: (screen: Screen) => Page, text: () => Promise<string> | string) {
  if (modeOf(invocation.ctx) !== "tui") return text();
  const screen = new Screen(invocation);
  return screen.open(page(screen));
}

/** The one word after the verb, which may be quoted. */
function argument({ rest }: Invocation): string {
  return rest.trim().startsWith('"') ? nextToken(rest).token : rest.trim();
}

export function list(invocation: Invocation): Promise<Outcome> | Outcome {
  const project = findProject(invocation.ctx.cwd);
  const query = invocation.rest.trim();
  return show(
    invocation,
    (screen) => catalogPage(screen, project, query),
    () => listText(listWorkflows(project, query), listRuns(project.root, RUNS_LISTED, query), query),
  );
}

export function info(invocation: Invocation): Promise<Outcome> | Outcome {
  const name = argument(invocation);
  const found = name && findWorkflow(findProject(invocation.ctx.cwd), name);
  const text = found ? infoText(found.workflow, found.children, COMMAND) : overview(COMMAND);
  return show(
    invocation,
    (screen) => plainPage(screen, name || "About workflows", text),
    () => text,
  );
}

export function status(invocation: Invocation): Promise<Outcome> | Outcome {
  const { root } = findProject(invocation.ctx.cwd);
  const typed = argument(invocation);
  const folder = typed && resolveRun(root, typed);
  return show(
    invocation,
    (screen) => {
      if (!folder) return runsPage(screen, root);
      screen.push(runsPage(screen, root));
      return runPage(screen, folder);
    },
    async () =>
      folder
        ? statusText(await new StoredRun(folder).refresh(), COMMAND, Date.now())
        : runRows(listRuns(root, RUNS_LISTED)).join("\n") || "No run yet.",
  );
}

export async function result(invocation: Invocation): Promise<Outcome> {
  const folder = resolveRun(findProject(invocation.ctx.cwd).root, argument(invocation) || "last");
  const { finished, summary } = await new StoredRun(folder).refresh();
  if (finished?.result === undefined) {
    const see = `See ${COMMAND} status ${folder.runId}`;
    throw new Refusal(
      "invalid_request",
      `Run ${shortId(folder.runId)} has no result: it is ${statusWord(summary)}. ${see}`,
    );
  }
  const text = resultText(finished.result);
  const path = finished.resultTextPath ?? folder.resultPath;
  return show(
    invocation,
    (screen) => {
      const lines = boundedLines(text, path);
      return textPage(screen, {
        title: "result",
        head: () => [screen.paint("muted", firstLine(finished))],
        lines: () => lines,
      });
    },
    () => {
      const shown = cut(text, RESULT.chars).split("\n", RESULT.lines).join("\n");
      return [firstLine(finished), shown, `${shown === text ? "Saved in" : "The rest is in"} ${path}`].join("\n");
    },
  );
}
