// The catalog as plain text.
import type { Listed } from "../protocol/catalog.js";
import type { RunSummary } from "../protocol/result.js";
import { oneLine } from "../protocol/text.js";
import { table } from "./layout.js";
import { runRows } from "./status.js";

export const BADGES = { project: "[P]", personal: "[U]", package: "[PKG]" };
const SOURCES = { project: "this project", personal: "your own workflows", package: "the package" };

export function describe({ problem, shadowedBy, meta, path }: Listed): string {
  if (problem) return oneLine(`broken: ${problem}`, 400);
  if (shadowedBy) return `shadowed by the one in ${SOURCES[shadowedBy]}`;
  return path ? oneLine(meta?.description ?? "", 96) : "a group of workflows";
}

export function indented({ name, parent }: Listed): string {
  return `${parent ? "  " : ""}${oneLine(name, 200)}`;
}

export function listText(workflows: Listed[], runs: RunSummary[], query: string): string {
  const none = query ? `  Nothing matches "${oneLine(query, 80)}".` : "  None yet.";
  const section = (name: string, rows: string[]) => [
    name,
    ...(rows.length > 0 ? rows.map((row) => `  ${row}`) : [none]),
  ];
  const rows = table(workflows.map((each) => [indented(each), BADGES[each.source], describe(each)]));
  return [...section("Workflows", rows), "", ...section("Recent runs", runRows(runs))].join("\n");
}

export function infoText(workflow: Listed, children: Listed[], command: string): string {
  const { name, source, locator, meta, path, problem } = workflow;
  const phases = meta?.phases ?? [];
  const section = (heading: string, rows: string[][]) =>
    rows.length > 0 ? [heading, ...table(rows).map((row) => `  ${row}`)] : [];
  return [
    `${oneLine(name, 200)} ${BADGES[source]}`,
    ...(problem || !path ? [describe(workflow)] : meta?.description ? [oneLine(meta.description, 1000)] : []),
    `From ${SOURCES[source]}: ${oneLine(locator, 1000)}`,
    ...(meta?.profile ? [`Profile: ${oneLine(meta.profile, 80)}`] : []),
    ...section(
      "Phases",
      phases.slice(0, 50).map(({ title, detail = "" }) => [oneLine(title, 60), oneLine(detail, 96)]),
    ),
    ...section(
      "Children",
      children.map((child) => [oneLine(child.name, 200), describe(child)]),
    ),
    ...(path && !problem
      ? [`Try it for free: ${command} run ${(command.startsWith("/") ? token : shellWord)(name)} --rehearse`]
      : []),
  ].join("\n");
}

/** A name as one word of a command. */
export function token(name: string): string {
  return /^[\p{L}\p{N}_./][\p{L}\p{N}_./-]*$/u.test(name) ? name : oneLine(JSON.stringify(name), 400);
}

/** A shell would still expand `$(…)` between double quotes. */
function shellWord(name: string): string {
  return token(name) === name ? name : `'${oneLine(name, 400).replaceAll("'", "'\\''")}'`;
}

export function overview(command: string): string {
  return `Workflows are JavaScript that fans work out to child agents.

Where they are found (the first to have a name wins)
  [P]    .locus-pi/workflows/ in this folder, or above it in the project
  [U]    ~/.locus-pi/workflows/
  [PKG]  the ones that come with pi-workflow-host
  Then .claude/workflows/ in the project and in your home. A path runs any script in the project.
  NAME.workflow.mjs is a workflow. A folder NAME/ also holds its children, run as NAME/CHILD.

Trust
  A script runs in a sandbox, with no files, network or process. One that imports needs your consent.
  Its agents are not sandboxed: they have your tools, under your permission gates.

The DSL
  export default async function ({ agent, parallel, pipeline, phase, log }, input) { … }
  agent(prompt, { label, choice, schema, readOnly, workspaceMode }) runs one child and returns its answer.

Models
  A call's model comes first, then its modelRole, then its persona's, then the model selected in Pi.
  /workflows roles shows and assigns roles.

Check, rehearse, run
  ${command} check NAME
  ${command} run NAME --rehearse
  ${command} run NAME your input`;
}
