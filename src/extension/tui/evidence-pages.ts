// The last two levels of the viewer: a call's files, and what is in one. Nothing is shown unless its digest holds.
import type { ThemeColor } from "@mariozechner/pi-coding-agent";
import type { CallState } from "../../host/evidence/state.js";
import { readArtifact } from "../../host/evidence/stored.js";
import type { Filed, StoredRun } from "../../host/evidence/stored-run.js";
import { messageOf } from "../../protocol/errors.js";
import { count, cut, oneLine, shortId } from "../../protocol/text.js";
import { spending } from "../../protocol/verdict.js";
import { readTranscript, type Said } from "../../views/transcript.js";
import { linesOf, listPage, textPage } from "./pages.js";
import { callCells } from "./rows.js";
import type { Page, Paint, Screen } from "./screen.js";

const CONTENT_CHARS = 524_288;
const TOOL_CHARS = 4000;

const VOICES: Record<Said["kind"], ThemeColor> = {
  prompt: "accent",
  thinking: "thinkingText",
  answer: "success",
  tool: "toolTitle",
  output: "toolOutput",
  error: "error",
  summary: "muted",
};

export function boundedLines(text: string, path: string): string[] {
  const rest = text.length > CONTENT_CHARS ? `\n\nThe rest is in ${path}` : "";
  return linesOf(cut(text, CONTENT_CHARS) + rest);
}

/** A long session keeps its end, which is where a child is or where it went wrong. */
function transcriptLines(paint: Paint, jsonl: string): string[] {
  const lines: string[][] = [];
  let room = CONTENT_CHARS;
  for (const { kind, name, text } of [...readTranscript(jsonl)].reverse()) {
    const shown = cut(text, name === undefined ? CONTENT_CHARS : TOOL_CHARS);
    const body = linesOf(shown).map((line) => (kind === "prompt" || kind === "answer" ? line : paint("muted", line)));
    lines.push([paint(VOICES[kind], oneLine(`▌${kind} ${name ?? ""}`, 80)), ...body, ""]);
    room -= shown.length;
    if (room <= 0 && lines.push([paint("muted", "Earlier messages are left out."), ""])) break;
  }
  return lines.reverse().flat();
}

function indented(json: string): string {
  try {
    // An envelope holds its body as text.
    const value = JSON.parse(json);
    return JSON.stringify(typeof value.content === "string" ? JSON.parse(value.content) : value, null, 2);
  } catch {
    return json;
  }
}

async function contentOf(paint: Paint, { folder, artifact }: Filed): Promise<{ head: string; lines: string[] }> {
  const { kind, mediaType, relativePath, sha256 } = artifact;
  try {
    const text = (await readArtifact(folder, artifact)).toString();
    const path = folder.runtime("artifacts", relativePath);
    const shown = mediaType === "application/json" && text.length <= CONTENT_CHARS ? indented(text) : text;
    return {
      head: `${paint("success", "✓ verified")} ${paint("dim", `sha256 ${sha256.slice(0, 12)}`)}`,
      lines: kind === "transcript" ? transcriptLines(paint, text) : boundedLines(shown, path),
    };
  } catch (error) {
    return { head: paint("error", oneLine(`✗ Not shown: ${messageOf(error)}.`, 400)), lines: [] };
  }
}

export function filesPage(
  screen: Screen,
  title: string,
  run: StoredRun,
  find: () => Promise<Filed[]>,
  head?: Page["head"],
): Page {
  const { paint } = screen;
  let files: Filed[] | undefined;
  return listPage(screen, {
    title,
    head,
    async refresh() {
      files ??= await find();
    },
    items: () => files ?? [],
    empty: () => (files ? "There are no files." : "Reading…"),
    cells: ({ folder, artifact: { kind, name, size } }) => [
      oneLine(String(kind), 20),
      oneLine(String(name), 120),
      paint("muted", count(size, "byte") + (folder === run.folder ? "" : ` · in run ${shortId(folder.runId)}`)),
    ],
    async open(file) {
      const { head, lines } = await contentOf(paint, file);
      screen.push(textPage(screen, { title: file.artifact.kind, head: () => [head], lines: () => lines }));
    },
  });
}

/** A call that has ended shows its files; one at work, its transcript as it grows. */
export function callPage(screen: Screen, run: StoredRun, call: CallState, actions: Page["actions"]): Page {
  const { paint, runs } = screen;
  const isOpen = () => run.summary.status === "running" && ["queued", "running", "waiting"].includes(call.status);
  const head = () => {
    const facts = [call.callId, call.model, call.usage && spending(call.usage)].filter(Boolean).join(" · ");
    return [callCells(paint, call, isOpen() ? Date.now() : undefined).join("  "), paint("dim", oneLine(facts, 200))];
  };
  if (!isOpen()) return filesPage(screen, call.name, run, () => run.filesOf(call), head);
  const handle = runs.active.get(run.folder.runId);
  const waiting = handle
    ? "The child has not started."
    : "Another process runs this child. Its transcript shows when it ends.";
  let lines = [paint("muted", waiting)];
  let last: string | undefined;
  let stored = false;
  return textPage(screen, {
    title: call.name,
    head,
    actions,
    follow: true,
    lines: () => lines,
    async refresh() {
      await run.refresh();
      const soFar = handle?.transcriptOf?.(call.callId);
      if (soFar !== undefined && soFar !== last) lines = transcriptLines(paint, soFar);
      last = soFar;
      if (stored || isOpen()) return;
      const file = (await run.filesOf(call)).find(({ artifact }) => artifact.kind === "transcript");
      if (file) ({ lines } = await contentOf(paint, file));
      stored = true;
    },
  });
}
