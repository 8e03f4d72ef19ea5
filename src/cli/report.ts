// `pi-workflows report`: a stored run as one HTML file.
import { lstatSync, readFileSync, realpathSync } from "node:fs";
import { open } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import type { Artifact } from "../host/evidence/artifacts.js";
import { replaceFile } from "../host/evidence/disk.js";
import { resolveRun } from "../host/evidence/history.js";
import type { RunFolder } from "../host/evidence/layout.js";
import type { CallState } from "../host/evidence/state.js";
import { artifactsOf, readArtifact } from "../host/evidence/stored.js";
import { StoredRun } from "../host/evidence/stored-run.js";
import { findProject } from "../host/source/catalog.js";
import { codeOf, messageOf, Refusal } from "../protocol/errors.js";
import { inert } from "../protocol/text.js";
import type { Excerpt, Row } from "../views/report/data.js";
import { html, OPENING } from "../views/report/html.js";
import { excerpt, MOST_CHARS, Timeline } from "../views/report/timeline.js";
import { readTranscript } from "../views/transcript.js";
import { printJson } from "./print.js";

/** Shared by all prompts and answers. Failures, which are what people read, have a share of their own. */
const TEXT_CHARS = { all: 16_000_000, failures: 4_000_000 };
const FEWEST_CHARS = 120;
/** Calls whose files are in memory at once. */
const BATCH = 32;

const WRITE_PROBLEMS: Record<string, string> = {
  ENOENT: "its folder does not exist",
  ENOTDIR: "a part of its path is not a folder",
  EACCES: "permission is denied",
  EROFS: "the disk is read-only",
  ENOSPC: "the disk is full",
};

/** Reads each run's index once, where `filesOf` would read it for each call. */
class Texts {
  private readonly indexes = new Map<string, Promise<Map<string, Artifact>>>();

  constructor(private readonly run: StoredRun) {}

  async of(call: CallState, kind: "transcript" | "answer", max: number): Promise<Excerpt | undefined> {
    let file: string | undefined;
    try {
      for (const { folder, callId } of this.run.holdersOf(call)) {
        if (!this.indexes.has(folder.runId)) this.indexes.set(folder.runId, indexOf(folder));
        const artifact = (await this.indexes.get(folder.runId))?.get(`${callId} ${kind}`);
        if (!artifact) continue;
        file = relative(this.run.folder.dir, folder.runtime("artifacts", artifact.relativePath));
        const stored = (await readArtifact(folder, artifact)).toString();
        const text = kind === "answer" ? stored : promptIn(stored);
        return text === undefined ? undefined : excerpt(text, max, file);
      }
      return undefined;
    } catch (error) {
      const gone = codeOf(error) === "ENOENT" && `${file ? "its file" : "the index of artifacts"} is missing`;
      return { problem: `Not shown: ${gone || messageOf(error)}.`, file };
    }
  }
}

async function indexOf(folder: RunFolder): Promise<Map<string, Artifact>> {
  const index = new Map<string, Artifact>();
  for await (const artifacts of artifactsOf(folder, /"kind":"(answer|transcript)"/))
    for (const artifact of artifacts) index.set(`${artifact.callId} ${artifact.kind}`, artifact);
  return index;
}

function promptIn(transcript: string): string | undefined {
  for (const { kind, text } of readTranscript(transcript)) if (kind === "prompt") return text;
  return undefined;
}

async function* batches(run: StoredRun, timeline: Timeline): AsyncGenerator<Row[]> {
  const texts = new Texts(run);
  const share = (chars: number, calls: number) =>
    Math.min(MOST_CHARS, Math.max(FEWEST_CHARS, Math.floor(chars / calls / 2)));
  const usual = share(TEXT_CHARS.all, run.state.calls.size);
  const ample = Math.max(usual, share(TEXT_CHARS.failures, run.state.totals.lost));
  const filled = async (row: Row, call: CallState): Promise<Row> => {
    const max = row.outcome === "failed" ? ample : usual;
    return { ...row, prompt: await texts.of(call, "transcript", max), answer: await texts.of(call, "answer", max) };
  };
  const batch: (Row | Promise<Row>)[] = [];
  for (const { row, call } of timeline.rows())
    if (batch.push(call ? filled(row, call) : row) === BATCH) yield Promise.all(batch.splice(0));
  yield Promise.all(batch);
}

/** An empty file may go too: it is what `mktemp` leaves. */
async function assertReplaceable(path: string): Promise<void> {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (!found) return;
  if (!found.isFile()) throw new Error(`it is ${found.isDirectory() ? "a folder" : "a link or a device"}`);
  const file = await open(path);
  const { buffer } = await file.read(Buffer.alloc(OPENING.length)).finally(() => file.close());
  if (found.size > 0 && buffer.toString() !== OPENING) throw new Error("a file that is not a report is there");
}

export async function report(id: string, options: { out?: string; json?: boolean }): Promise<void> {
  const run = new StoredRun(resolveRun(findProject(process.cwd()).root, id));
  // By default it stays with the evidence that it quotes, out of git.
  const path = resolve(options.out ?? join(run.folder.dir, "report.html"));
  const timeline = new Timeline(run, Date.now());
  await run.refresh((line) => timeline.see(line));
  const built = (name: string) => readFileSync(new URL(name, import.meta.url), "utf8");
  const page = { script: built("./report-page.js"), style: built("./report-style.css") };
  const content = html(page, timeline.head(), batches(run, timeline));
  try {
    await assertReplaceable(path);
    await replaceFile(join(realpathSync.native(dirname(path)), basename(path)), content);
  } catch (error) {
    const cause = WRITE_PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error);
    throw new Refusal("invalid_request", `The report cannot be written to ${path}: ${cause}. Give --out another file.`);
  }
  if (options.json) printJson({ runId: run.folder.runId, path });
  else console.log(inert(path));
}
