// `pi-workflows report`: a stored run as one HTML file, whose rows each have a share of their prompt and their answer.
import { lstatSync, readFileSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { Readable } from "node:stream";
import { type Indexed, replaceFile } from "../../common/disk.js";
import { codeOf, invalidRequest, messageOf } from "../../common/errors.js";
import { excerptOf } from "../../common/excerpt.js";
import { startsAsReport } from "../../common/files.js";
import type { ThreadPool } from "../../common/threads.js";
import { artifactsOf, keptReplies, launchesOf, StoredRun } from "../../host/store/reader.js";
import { type RunFolder, resolveRun } from "../../host/store/runs.js";
import type { CallState } from "../../model/state.js";
import type { Row } from "../../views/report/data.js";
import { html } from "../../views/report/html.js";
import { Timeline } from "../../views/report/timeline.js";
import { project } from "../arguments.js";
import { show } from "../print.js";
import { documentsOf } from "./documents.js";
import readExcerpts, { notShown, type Wanted } from "./excerpts.js";

const WRITE_PROBLEMS: Record<string, string> = {
  ENOENT: "its folder does not exist",
  ENOTDIR: "a part of its path is not a folder",
  EACCES: "permission is denied",
  EROFS: "the disk is read-only",
  ENOSPC: "the disk is full",
};

/** An empty file may go too: it is what `mktemp` leaves. */
function assertReplaceable(path: string): void {
  const found = lstatSync(path, { throwIfNoEntry: false });
  if (!found) return;
  if (!found.isFile()) throw new Error(`it is ${found.isDirectory() ? "a folder" : "a link or a device"}`);
  if (found.size > 0 && !startsAsReport(path)) throw new Error("a file that is not a report is there");
}

export async function report(id: string, options: { out?: string; json?: boolean }): Promise<void> {
  if (options.out === "-") throw invalidRequest("A report is not written to stdout. Give --out a file.");
  const run = new StoredRun(resolveRun(project().root, id));
  // By default it stays with the evidence that it quotes, out of git.
  const path = resolve(options.out ?? run.folder.path("report"));
  const timeline = new Timeline(run, Date.now());
  await run.refresh((line) => timeline.see(line));
  const built = (name: string) => readFileSync(new URL(name, import.meta.url), "utf8");
  const page = { script: built("./report-page.js"), style: built("./report-style.css") };
  const content = html(page, timeline.head(await documentsOf(run)), filledRows(run, timeline));
  try {
    assertReplaceable(path);
    await replaceFile(join(realpathSync.native(dirname(path)), basename(path)), content);
  } catch (error) {
    const cause = WRITE_PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error);
    throw invalidRequest(`The report cannot be written to ${path}: ${cause}. Give --out another file.`);
  }
  show(options, { runId: run.folder.runId, path }, () => path);
}

/** Shared by all prompts, tool calls and answers. Failures, which are what people read, have a share of their own. */
const TEXT_CHARS = { all: 16_000_000, failures: 4_000_000 };
const FEWEST_CHARS = 120;
const FEWEST_MESSAGE_CHARS = 400;
const BATCH_ROWS = 250;
/** Most of a large report's time goes in waiting for the disk, one small file after another. */
const THREADS = 4;
/** Below this, starting them can cost more than they save. */
const THREADS_FROM_CALLS = 10_000;

type Field = Wanted["field"];
type ReportedAttempt = { row: Row; call?: CallState };
/** Where a run keeps each call's texts, or why that is not known. */
type Index = Record<Field, Map<string | undefined, Indexed>> & { dir: string; problem?: string };

async function indexOf(folder: RunFolder): Promise<Index> {
  const index: Index = { dir: folder.path("artifacts"), prompt: new Map(), answer: new Map() };
  try {
    for await (const artifacts of artifactsOf(folder, /"kind":"(answer|transcript)"/))
      for (const { kind, callId, name, relativePath, size, sha256 } of artifacts)
        if (kind === "answer" || kind === "transcript")
          index[kind === "answer" ? kind : "prompt"].set(callId, { name, relativePath, size, sha256 });
  } catch (error) {
    index.problem = notShown(error, "the index of artifacts");
  }
  return index;
}

async function startThreads(): Promise<ThreadPool> {
  const { ThreadPool } = await import("../../common/threads.js");
  return new ThreadPool("report-excerpts", { minThreads: THREADS, maxThreads: THREADS });
}

function* inBatches(attempts: Iterable<ReportedAttempt>): Generator<ReportedAttempt[]> {
  const batch: ReportedAttempt[] = [];
  for (const attempt of attempts) if (batch.push(attempt) === BATCH_ROWS) yield batch.splice(0);
  yield batch;
}

async function* filledRows(run: StoredRun, timeline: Timeline): AsyncGenerator<Row[]> {
  const { calls, totals } = run.state;
  const share = (chars: number, among: number) => Math.max(FEWEST_CHARS, Math.floor(chars / among / 2));
  const usual = share(TEXT_CHARS.all, Math.max(calls.size, totals.lost));
  const ample = Math.max(usual, share(TEXT_CHARS.failures, totals.lost));
  const threads = calls.size >= THREADS_FROM_CALLS ? await startThreads() : undefined;
  const read: typeof readExcerpts = threads ? (task) => threads.run(task) : readExcerpts;
  const indexes = new Map<RunFolder, Promise<Index>>();
  let replies: Map<string, string> | undefined;

  /** What a person answered, in this run or the one whose answer it reuses. */
  function replyTo(call: CallState): string | undefined {
    replies ??= new Map(
      launchesOf(run.folder)
        .flatMap(keptReplies)
        .map(({ origin, answer }) => [origin, answer]),
    );
    return run
      .holdersOf(call)
      .map(({ folder, callId }) => replies?.get(`${folder.runId}/${callId}`))
      .find(Boolean);
  }

  async function fill(batch: ReportedAttempt[]): Promise<Row[]> {
    const files: Wanted[] = [];
    const owners: Row[] = [];
    for (const { row, call } of batch) {
      const room = row.outcome === "failed" ? ample : usual;
      for (const field of ["message", "providerError", "backOff"] as const)
        row[field] &&= excerptOf(row[field], Math.max(FEWEST_MESSAGE_CHARS, room));
      if (row.prompt?.text) row.prompt.text = excerptOf(row.prompt.text, room);
      const reply = call?.step === "ask" && replyTo(call);
      if (reply) row.answer = { text: excerptOf(reply, room) };
      const missing = new Set<Field>(["prompt", "answer"]);
      for (const { folder, callId } of call ? run.holdersOf(call) : []) {
        if (!indexes.has(folder)) indexes.set(folder, indexOf(folder));
        const index = (await indexes.get(folder)) as Index;
        for (const field of missing) {
          const file = index[field].get(callId);
          if (file) {
            files.push({ dir: index.dir, room, field, ...file });
            owners.push(row);
          } else if (index.problem) row[field] ??= { problem: index.problem };
          if (file || index.problem) missing.delete(field);
        }
      }
    }
    const texts = await read({ runDir: run.folder.dir, files });
    for (const [n, row] of owners.entries()) Object.assign(row, texts[n]);
    return batch.map(({ row }) => row);
  }

  try {
    yield* Readable.from(inBatches(timeline.rows())).map(fill, { concurrency: 2 * THREADS });
  } finally {
    await threads?.destroy();
  }
}
