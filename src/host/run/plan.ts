// Works out what a launch request means, before anything is written.
import { Refusal } from "../../protocol/errors.js";
import type { Budget, LaunchRequest } from "../../protocol/launch.js";
import type { Binding } from "../evidence/binding.js";
import { chooseWorkspace, confineWorkspace } from "../evidence/workspace.js";
import { findProject, type Project } from "../source/catalog.js";
import { openSource, type Source } from "./resume.js";
import { readSettings, type Settings } from "./settings.js";

export interface Plan {
  project: Project;
  request: LaunchRequest;
  settings: Settings;
  budget: Budget;
  noOperator: boolean;
  source: Source | undefined;
  /** Absent where the run gets a new one. */
  workspace: Binding["workspace"] | undefined;
}

/** A resume runs the same launch again; only its budgets may change. */
function restore(request: LaunchRequest, { binding, folder }: Source, workspace: string | undefined): LaunchRequest {
  const same = (given: unknown, stored: unknown) =>
    given === undefined || JSON.stringify(given) === JSON.stringify(stored);
  const changed = Object.entries({
    input: same(request.input, binding.input),
    items: same(request.items, binding.items),
    workspace: same(workspace, binding.workspace.path),
    "rehearsal setting": same(request.rehearse, binding.rehearse),
  }).find(([, unchanged]) => !unchanged);
  if (changed) {
    const fix = "Leave it out, as a resume restores it, or start a fresh run.";
    throw new Refusal("resume_refused", `Run ${folder.runId} had another ${changed[0]}. ${fix}`);
  }
  const { target, input, items, rehearse } = binding;
  const named = (request.target ?? request.source) === undefined && { target: target.ref, targetKind: target.kind };
  return { ...request, ...named, input, items, rehearse, budget: { ...binding.budget, ...request.budget } };
}

export async function makePlan(given: LaunchRequest, cwd: string, headless: boolean): Promise<Plan> {
  const project = findProject(cwd);
  const settings = readSettings(project.root, headless);
  const chosen = chooseWorkspace(project, given);
  const source =
    given.resumeFromRunId === undefined ? undefined : await openSource(project.root, given.resumeFromRunId);
  const request = source ? restore(given, source, chosen) : given;
  const workspace = source?.binding.workspace ?? (chosen === undefined ? undefined : { path: chosen, explicit: true });
  // The folder may have become a link since the first launch.
  if (source) confineWorkspace(project.root, source.binding.workspace.path);
  const budget = { ...settings.budget, ...request.budget };
  return { project, request, settings, budget, noOperator: request.noOperator ?? headless, source, workspace };
}
