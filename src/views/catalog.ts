// The catalog as plain text.
import { cut, inert, oneLine } from "../common/text.js";
import type { RunSummary } from "../model/result.js";
import { inputUsage, type Listed } from "../model/workflow.js";
import { type Command, lines, section, table, word } from "./layout.js";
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
  const none = query ? `Nothing matches "${oneLine(query, 80)}".` : "None yet.";
  const part = (heading: string, rows: string[]) => section(heading, rows.length > 0 ? rows : none);
  const rows = table(workflows.map((each) => [indented(each), BADGES[each.source], describe(each)]));
  return `${part("Workflows", rows)}\n\n${part("Recent runs", runRows(runs))}`;
}

const block = (text: string) => inert(cut(text, 20_000)).split("\n");

export function infoText({ workflow, children }: { workflow: Listed; children: Listed[] }, command: Command): string {
  const { name, source, locator, meta, path, problem } = workflow;
  const runnable = path && !problem;
  const phases = (meta?.phases ?? []).slice(0, 50);
  const notes = (meta?.info ?? []).slice(0, 50);
  const schema = meta?.inputSchema;
  const input = schema === undefined ? "" : ` ${inputUsage(schema)}`;
  return lines(
    `${oneLine(name, 200)} ${BADGES[source]}`,
    runnable ? oneLine(meta?.description ?? "", 1000) : describe(workflow),
    `From ${SOURCES[source]}: ${oneLine(locator, 1000)}`,
    meta?.profile && `Profile: ${oneLine(meta.profile, 80)}`,
    notes.map(({ title, detail }) => (detail ? section(oneLine(title, 200), block(detail)) : oneLine(title, 200))),
    section("Input schema", schema === undefined ? [] : block(JSON.stringify(schema, null, 2))),
    section("Phases", table(phases.map(({ title, detail = "" }) => [oneLine(title, 60), oneLine(detail, 96)]))),
    section("Children", table(children.map((child) => [oneLine(child.name, 200), describe(child)]))),
    runnable && `Try it for free: ${command} run ${word(name, command)} --rehearse${input}`,
  );
}

export function overview(command: Command): string {
  return `Workflows are JavaScript that fans work out to child agents.

Where they are found (the first to have a name wins)
  [P]    .locus-pi/workflows/ in this folder, or above it in the project
  [U]    ~/.locus-pi/workflows/
         then .claude/workflows/ in the project and in your home
  [PKG]  the ones that come with pi-workflow-host
  A path runs any script in the project.
  NAME.workflow.mjs or .ts is a workflow. A folder NAME/ also holds its children, run as NAME/CHILD.

Trust
  A script runs in a sandbox, with no files, network or process. Importing Node needs your consent.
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
