// The last two levels of the viewer: a call's files, and what is in one. Nothing is shown unless its digest holds.
import { join } from "node:path";
import type { ThemeColor } from "@mariozechner/pi-coding-agent";
import { attempted, messageOf } from "../../common/errors.js";
import { count, cut, oneLine, shortId } from "../../common/text.js";
import { CallReader, type Filed, readArtifact, type StoredRun } from "../../host/store/reader.js";
import { spending } from "../../model/outcome.js";
import type { CallState, SoFar } from "../../model/state.js";
import { saidHeading, TOOL_CHARS } from "../../views/call.js";
import { dotted } from "../../views/layout.js";
import { readBackwards, type Said, saidOn } from "../../views/transcript.js";
import { boundedLines, CONTENT_CHARS, linesOf, listPage, textPage } from "./pages.js";
import { callCells, type Paint } from "./paint.js";
import type { Page, Screen } from "./screen.js";

/** The end of a message that is still arriving, which is laid out again at every redraw. */
const STREAMING_CHARS = 16_384;

const VOICES: Record<Said["kind"], ThemeColor> = {
  prompt: "accent",
  thinking: "thinkingText",
  answer: "success",
  tool: "toolTitle",
  output: "toolOutput",
  error: "error",
  summary: "muted",
};

function saidLines(paint: Paint, said: Said): string[] {
  const { kind, text } = said;
  const body = linesOf(text).map((line) => (kind === "prompt" || kind === "answer" ? line : paint("muted", line)));
  return [paint(VOICES[kind], saidHeading(said)), ...body, ""];
}

/** A long session keeps its end, which is where a child is or where it went wrong. */
function transcriptLines(paint: Paint, newestFirst: Iterable<Said>): string[] {
  const lines: string[][] = [];
  let room = CONTENT_CHARS;
  for (const said of newestFirst) {
    if (room <= 0 && lines.push([paint("muted", "Earlier messages are left out."), ""])) break;
    const text = cut(said.text, said.name === undefined ? CONTENT_CHARS : TOOL_CHARS);
    lines.push(saidLines(paint, { ...said, text }));
    room -= Math.max(text.length, 100);
  }
  return lines.reverse().flat();
}

/** Lays out a live session. The messages that are whole are done again only when there is another. */
function liveLayout(paint: Paint): (soFar: SoFar) => string[] {
  let whole: string[] = [];
  let last: unknown;
  function* backwards(entries: SoFar["entries"]) {
    for (let n = entries.length; n-- > 0; ) yield* saidOn(entries[n] ?? "").reverse();
  }
  const end = (text: string) => (text.length > STREAMING_CHARS ? `…${text.slice(-STREAMING_CHARS)}` : text);
  return ({ entries, streaming }) => {
    if (entries.at(-1) !== last) whole = transcriptLines(paint, backwards(entries));
    last = entries.at(-1);
    return whole.concat(streaming.flatMap((said) => saidLines(paint, { ...said, text: end(said.text) })));
  };
}

function indented(json: string): string {
  const value = JSON.parse(json);
  // An envelope holds its body as text.
  return JSON.stringify(typeof value.content === "string" ? JSON.parse(value.content) : value, null, 2);
}

async function contentOf(paint: Paint, { folder, artifact }: Filed): Promise<{ head: string; lines: string[] }> {
  const { kind, mediaType, relativePath, sha256 } = artifact;
  try {
    const bytes = await readArtifact(folder, artifact);
    const head = `${paint("success", "✓ verified")} ${paint("dim", `sha256 ${sha256.slice(0, 12)}`)}`;
    if (kind === "transcript") return { head, lines: transcriptLines(paint, readBackwards(bytes)) };
    // A character takes four bytes at most.
    const text = bytes.toString("utf8", 0, 4 * CONTENT_CHARS);
    const shown =
      (mediaType === "application/json" && text.length <= CONTENT_CHARS && attempted(() => indented(text))) || text;
    return { head, lines: boundedLines(shown, join(folder.path("artifacts"), relativePath)) };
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
  const reader = new CallReader(run, call);
  const isOpen = () => reader.atWork;
  const head = () => {
    const facts = dotted(call.callId, call.subject, call.model, call.usage && spending(call.usage));
    return [callCells(paint, call, isOpen() ? Date.now() : undefined).join("  "), paint("dim", oneLine(facts, 200))];
  };
  if (!isOpen()) return filesPage(screen, call.name, run, () => run.filesOf(call), head);
  const handle = runs.active.get(run.folder.runId);
  let lines = [paint("muted", call.step ? "Its output shows when it ends." : "The child has said nothing yet.")];
  const layOut = liveLayout(paint);
  let stored = false;
  return textPage(screen, {
    title: call.name,
    head,
    actions,
    follow: true,
    lines: () => lines,
    async refresh() {
      await run.refresh();
      // Only the child's own process has the message that is still arriving.
      const soFar = handle
        ? handle.sessionOf(call.callId)
        : isOpen() && { entries: await reader.entries(), streaming: [] };
      if (soFar && soFar.entries.length + soFar.streaming.length > 0) lines = layOut(soFar);
      if (stored || isOpen()) return;
      const file = (await run.filesOf(call)).find(
        ({ artifact }) => artifact.kind === (call.step ? "answer" : "transcript"),
      );
      const content = file && (await contentOf(paint, file));
      if (content) lines = content.lines.length > 0 ? content.lines : [content.head];
      stored = true;
    },
  });
}
