// A script's source, with what can be done with it. Nothing here runs it: the choices only fill in the editor.
import { readFileSync, statSync } from "node:fs";
import { attempted, messageOf } from "../../common/errors.js";
import { decodeText, type Project } from "../../common/files.js";
import { oneLine, shortId } from "../../common/text.js";
import { copyWorkflow, modulesOf } from "../../host/catalog/copy.js";
import { identify, named } from "../../host/script/script.js";
import type { StoredRun } from "../../host/store/reader.js";
import { inputUsage, type Listed } from "../../model/workflow.js";
import { describe, infoText } from "../../views/catalog.js";
import { dotted, SLASH, word } from "../../views/layout.js";
import { boundedLines, plainPage, sideways, textPage } from "./pages.js";
import type { Page, Screen } from "./screen.js";

/** Colouring is done in one step on Pi's thread. */
const HIGHLIGHT_CHARS = 65_536;
const READ_BYTES = 8_388_608;

interface ShownSource {
  title: string;
  /** Throws to say why there is nothing to show. */
  read(): { path: string; text: string; identity: string };
  note: string;
  choices: Record<string, () => unknown>;
}

function sourcePage(screen: Screen, { title, read, note, choices }: ShownSource): Page {
  const { paint, runs } = screen;
  let lines: string[];
  let identity: string;
  try {
    const source = read();
    identity = source.identity;
    lines = boundedLines(source.text, source.path);
    if (source.text.length <= HIGHLIGHT_CHARS) lines = runs.pi.sdk.highlightCode(lines.join("\n"), "typescript");
  } catch (error) {
    identity = messageOf(error);
    lines = [paint("error", oneLine(identity, 1000))];
  }
  const all = Object.entries({ Back: screen.back, ...choices });
  let focus = 0;
  const turn = (by: number) => {
    focus = (focus + by + all.length) % all.length;
  };
  const button = ([name]: [string, unknown], n: number) =>
    paint(n === focus ? "warning" : "success", `${n === focus ? "›" : " "} ${name}`.replaceAll(" ", "\u00a0"));
  return textPage(screen, {
    title,
    head: () => [...(note ? [paint("muted", note)] : []), all.map(button).join("  ")],
    lines: () => lines,
    actions: () => [
      ...sideways("choose", turn),
      { keys: ["enter"], hint: `enter ${all[focus]?.[0]}`, run: () => all[focus]?.[1]() },
      { keys: ["i"], hint: "i identity", run: () => screen.push(plainPage(screen, "identity", identity)) },
    ],
  });
}

/** The entry, and then each file that it imports under a line with its name. */
function textOf(files: { path: string; bytes: Uint8Array }[]): string {
  const heading = ({ name }: { name: string }) => (files.length > 1 ? `// ── ${oneLine(name, 200)} ──\n` : "");
  return named(files)
    .map((file) => heading(file) + decodeText(file.bytes))
    .join("\n");
}

function prefill(screen: Screen, text: string): () => void {
  return () => screen.close(() => screen.ctx.ui.setEditorText(text));
}

function request(screen: Screen, task: string): () => void {
  return prefill(screen, `Request: ${oneLine(task, 1000)}\nSkill: locus-pi-workflow-create\nAdditional instructions: `);
}

export function workflowPage(screen: Screen, project: Project, workflow: Listed, onCopy: () => void): Page {
  const { name, path, locator, source, problem, shadowedBy } = workflow;
  const choices: ShownSource["choices"] = {};
  if (path && !problem && !shadowedBy) choices.Start = prefill(screen, `/workflows run ${word(name)} `);
  const where = source === "package" ? (path ?? locator) : locator;
  if (source !== "package") choices.Edit = request(screen, `Edit the workflow ${name} at ${where}`);
  choices.Review = request(screen, `Review the workflow ${name} at ${where}`);
  for (const to of ["project", "personal"] as const) {
    if (source === to || problem) continue;
    choices[`Copy to ${to === "project" ? "Project" : "User"}`] = () => {
      screen.tell(copyWorkflow(project, workflow, to));
      onCopy();
    };
  }
  const read = () => {
    if (!path) throw new Error(describe(workflow));
    if (statSync(path).size > READ_BYTES) throw new Error(`${path} is too large to show.`);
    const bytes = readFileSync(path);
    // A script that cannot run is shown all the same.
    const files = attempted(() => modulesOf(project, { source, path })) ?? [{ path, bytes, links: new Map() }];
    return {
      path,
      text: textOf(files),
      identity: `${infoText({ workflow, children: [] }, SLASH)}\nsha256 ${identify(files).sha256}`,
    };
  };
  const schema = workflow.meta?.inputSchema;
  const note = dotted(describe(workflow), schema !== undefined && `takes ${inputUsage(schema)}`);
  return sourcePage(screen, { title: name, note: path ? note : "", read, choices });
}

export function snapshotPage(screen: Screen, run: StoredRun): Page {
  const { runId, workflow } = run.summary;
  const read = () => {
    const { path, files, sha256: digest } = run.snapshot();
    return { path, text: textOf(files), identity: `${workflow}\nrun ${runId}\n${path}\nsha256 ${digest}` };
  };
  const Review = request(
    screen,
    `Review the workflow ${workflow} as run ${runId} ran it; the evidence is in ${run.folder.dir}`,
  );
  return sourcePage(screen, {
    title: `script of ${shortId(runId)}`,
    note: "The run's own snapshot, checked against its digest.",
    read,
    choices: { Review },
  });
}
