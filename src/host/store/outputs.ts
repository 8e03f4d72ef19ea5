// `outputs/` and the family's README: the part of a run's folder that is meant for people.
import { readFileSync } from "node:fs";
import { basename, extname, join, relative } from "node:path";
import { paced } from "../../common/async.js";
import { createFile, replaceFile, SLICE_CHARS, slices } from "../../common/disk.js";
import { ifPresent } from "../../common/files.js";
import { count, duration, fenced, folded, nonBlank, oneLine } from "../../common/text.js";
import type { BudgetAxis } from "../../model/launch.js";
import { dollars, headline, spent } from "../../model/outcome.js";
import type { RunResult } from "../../model/result.js";
import { type Artifact, readArtifact } from "./artifacts.js";
import { pathOf, type RunFolder } from "./layout.js";

const FAMILY_MARKER = "<!-- locus-pi:workflow-run-group:v1 -->";

/** Room for a suffix within the 255 bytes of a file name, at four bytes a character. */
const MAX_STEM_CHARS = 56;

function markdown(text: string): string {
  return oneLine(text, 1000).replace(/[\\`*_[\]<>|&#]/g, "\\$&");
}

export function link(text: string, path: string): string {
  const encoded = path.split("/").map((part) => encodeURIComponent(part).replace(/[()]/g, escape));
  return `[${markdown(text)}](${encoded.join("/")})`;
}

export async function writeFamilyReadme(folder: RunFolder, workflow: string, workspaceDir: string | undefined) {
  const lines = [
    FAMILY_MARKER,
    `# ${markdown(workflow)} · ${folder.familyId}`,
    "",
    "- First launch: [report](outputs/README.md), [result](runtime/result.json), [journal](runtime/journal.ndjson)",
    ...(workspaceDir ? [`- ${link("Workspace", relative(folder.familyDir, workspaceDir))}`] : []),
    "- Resumes, if any: [attempts](attempts/)",
    "- Saved children, if any: [children](children/)",
  ];
  const path = join(folder.familyDir, "README.md");
  const text = `${lines.join("\n")}\n`;
  if (ifPresent(() => readFileSync(path, "utf8")) !== text) await replaceFile(path, text);
}

function asDocument({ name }: Artifact, text: string): string {
  return extname(name).toLowerCase() === ".json" ? `${fenced(text.trimEnd(), "json")}\n` : text;
}

export interface Outputs {
  /** Their names in `outputs/`. */
  files: string[];
  resultTextPath?: string;
  primaryOutputPath?: string;
  /** Why they could not be written. */
  problem?: string;
}

/** Writes the last revision of each published name, and the result if it is text. */
export async function writeOutputs(folder: RunFolder, published: Artifact[], result: unknown): Promise<Outputs> {
  const resultTextPath = pathOf(folder, "resultText");
  const latest = new Map(published.map((artifact) => [artifact.name, artifact]));
  // A name keeps its primary document even if a later note reuses it.
  for (const artifact of published) if (artifact.kind === "primary") latest.set(artifact.name, artifact);
  const uses = new Map([basename(resultTextPath), "readme.md"].map((file) => [file, 1]));
  const outputs: Outputs = { files: [] };
  for (const [name, artifact] of latest) {
    const given = extname(name).match(/^\.\w{1,16}$/)?.[0] ?? "";
    const stem = [...name.slice(0, name.length - given.length)].slice(0, MAX_STEM_CHARS).join("");
    const extension = given === "" || given.toLowerCase() === ".json" ? ".md" : given;
    const fold = (file: string) => folded(Buffer.from(file).toString());
    const plain = stem + extension;
    let file = plain;
    while (uses.has(fold(file))) {
      const n = (uses.get(fold(plain)) ?? 1) + 1;
      uses.set(fold(plain), n);
      file = `${stem}-${n}${extension}`;
    }
    uses.set(fold(file), 1);
    const bytes = await readArtifact(folder, artifact);
    const path = join(pathOf(folder, "outputs"), file);
    await paced(() => createFile(path, asDocument(artifact, bytes.toString())));
    outputs.files.push(file);
    if (artifact.kind === "primary") outputs.primaryOutputPath = path;
  }
  const text = nonBlank(result);
  if (text === undefined) return outputs;
  const end = text.endsWith("\n") ? "" : "\n";
  if (text.length > SLICE_CHARS) await replaceFile(resultTextPath, () => slices(text, end));
  else createFile(resultTextPath, text + end);
  return { ...outputs, resultTextPath, files: [basename(resultTextPath), ...outputs.files] };
}

export function writeReport(folder: RunFolder, result: RunResult, files: string[]): void {
  const { totals, budget } = result;
  const seen: Partial<Record<BudgetAxis, string>> = {
    concurrency: `peak ${totals.peakConcurrency}`,
    totalAgents: `${count(totals.fresh, "fresh attempt")}, ${totals.replayed} replayed`,
    runtimeMs: `wall time ${duration(result.durationMs)}`,
    timeoutMs: totals.fresh > 0 ? `longest child ${duration(totals.longestChildMs)}` : "no child ran",
    toolCalls: `most in one child: ${totals.mostToolCalls}`,
    totalTokens: count(totals.usage.totalTokens, "token"),
    costUsd: dollars(totals.usage.costTotal),
    turns: `most in one child: ${totals.mostTurns}`,
  };
  const lines = [
    `# ${markdown(result.workflow)} · ${result.runId}`,
    "",
    `**${headline(result)}**: ${markdown(result.summary)}`,
    "",
    ...files.map((file) => `- ${link(file, file)}`),
    "- Evidence: [result](../runtime/result.json), [journal](../runtime/journal.ndjson), [artifacts](../runtime/artifacts/)",
    "",
    "| Budget | Limit | Observed |",
    "|---|---|---|",
    ...Object.entries(budget).map(([axis, limit]) => `| ${axis} | ${limit} | ${seen[axis as BudgetAxis]} |`),
    "",
    `Spent: ${spent(result)}.`,
  ];
  createFile(join(pathOf(folder, "outputs"), "README.md"), `${lines.join("\n")}\n`);
}
