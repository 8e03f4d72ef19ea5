// What can follow a verb. The editor's completion and the menu's pickers offer the same.

import { oneLine } from "../../common/text.js";
import { listRuns } from "../../host/evidence/reading/history.js";
import { openHandoffs } from "../../host/run/stored/handoff.js";
import { listWorkflows } from "../../host/source/listing.js";
import { findProject } from "../../host/source/project.js";
import type { RunSummary } from "../../protocol/result.js";
import { BADGES, describe } from "../../views/catalog.js";
import { word } from "../../views/commands.js";
import { statusWord } from "../../views/status.js";
import type { Choice, Choices } from "../slash/dispatch.js";

const RUNS_OFFERED = 20;

export const workflowNames: Choices = (cwd) =>
  listWorkflows(findProject(cwd))
    .filter(({ path, problem, shadowedBy }) => path && !problem && !shadowedBy)
    .map((each) => ({ value: word(each.name), description: `${BADGES[each.source]} ${describe(each)}` }));

export function runIds(wanted: (run: RunSummary) => unknown = () => true): Choices {
  return (cwd) => {
    const runs = listRuns(findProject(cwd).root, RUNS_OFFERED);
    const choice = (run: RunSummary, value = run.runId): Choice => ({
      value,
      description: `${run.workflow} · ${statusWord(run)}`,
    });
    const last = runs.slice(0, 1).filter(wanted);
    return [...last.map((run) => choice(run, "last")), ...runs.filter(wanted).map((run) => choice(run))];
  };
}

export const handoffIds: Choices = async (cwd) =>
  (await openHandoffs(findProject(cwd).root)).map(({ originRunId, title, target }) => ({
    value: originRunId,
    description: oneLine(`${target.ref} · ${title}`, 120),
  }));
