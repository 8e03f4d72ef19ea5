// Writes calls' files behind their replies, on a thread: creating them is most of what a call costs. Whatever tells of a
// file, such as its `agent_end`, waits in the same queue, so it keeps its order and is never ahead of the disk.
import { mayComeBack } from "../../common/disk.js";
import { ThreadPool, whenIdle } from "../../common/threads.js";
import writeAll, { type NewFile, type WriteProblem, writeAgain, writeArtifact } from "./write-files.js";

/** A run with fewer files than this is over before the thread has started, so it writes its own. */
const WORTH_IT_AFTER = 100;
/** Few enough that the thread works on one batch while the next is filled. */
const BATCH_FILES = 36;
/** Waking the thread costs as much as writing a file, so a batch waits for those of other children. */
const BATCH_MS = 15;
const MAX_QUEUED_BYTES = 16 * 2 ** 20;

/** One for the process. */
let thread: { pool: ThreadPool; ready: boolean } | undefined;

/** The thread, once it has started. If it cannot start, files go on being written here. */
function readyThread(): ThreadPool | undefined {
  if (thread) return thread.ready ? thread.pool : undefined;
  const options = { minThreads: 1, maxThreads: 1, concurrentTasksPerWorker: Number.MAX_SAFE_INTEGER };
  const starting = { pool: new ThreadPool("writer", options), ready: false };
  thread = starting;
  starting.pool.run([]).then(
    () => Object.assign(starting, { ready: true }),
    () => {},
  );
  return undefined;
}

whenIdle(() => {
  void thread?.pool.destroy();
  thread = undefined;
});

interface Batch {
  pool: ThreadPool;
  files: NewFile[];
  /** What waits for the files, in order. One with a `file` is dropped if that could not be written. */
  waiting: { file?: number; next(): void }[];
  /** Set until the batch has been sent. */
  timer: NodeJS.Timeout | undefined;
}

export class WriteQueue {
  private readonly batches: Batch[] = [];
  private offered = 0;
  private queued = { files: 0, bytes: 0 };
  private written: Promise<void> = Promise.resolve();
  private maxFiles = 0;
  private onFault: (error: unknown) => void = () => {};

  /** Until this is called, every file is written at once. */
  open(maxFiles: number, onFault: (error: unknown) => void): void {
    this.maxFiles = maxFiles;
    this.onFault = onFault;
  }

  /** When the queue is full, the caller writes its file itself, and so cannot outrun the disk. That may throw. */
  write(file: NewFile, next: () => void): void {
    const { queued } = this;
    const pool = ++this.offered > WORTH_IT_AFTER && readyThread();
    if (!pool || queued.files >= this.maxFiles || queued.bytes + file.content.length > MAX_QUEUED_BYTES) {
      writeArtifact(file);
      return next();
    }
    queued.files++;
    queued.bytes += file.content.length;
    let batch = this.batches.at(-1);
    if (!batch?.timer) {
      batch = { pool, files: [], waiting: [], timer: setTimeout(() => this.send(), BATCH_MS) };
      this.batches.push(batch);
    }
    batch.waiting.push({ file: batch.files.push(file) - 1, next });
    if (batch.files.length >= Math.min(BATCH_FILES, this.maxFiles / 2)) this.send();
  }

  /** Calls `next` once every file so far is on disk: at once, if none is queued. */
  after(next: () => void): void {
    const batch = this.batches.at(-1);
    if (batch) batch.waiting.push({ next });
    else next();
  }

  caughtUp(): Promise<void> {
    this.send();
    return new Promise((resolve) => this.after(resolve));
  }

  private send(): void {
    const batch = this.batches.at(-1);
    if (!batch?.timer) return;
    clearTimeout(batch.timer);
    batch.timer = undefined;
    // The thread's death must not fail every run that had a file in it.
    const problems = batch.pool.run<WriteProblem[]>(batch.files).catch(() => writeAll(batch.files, writeAgain));
    this.written = this.written.then(async () => this.finish(batch, await problems));
  }

  private finish({ files, waiting }: Batch, problems: WriteProblem[]): void {
    this.queued.files -= files.length;
    for (const { content } of files) this.queued.bytes -= content.length;
    for (const { file, next } of waiting) {
      const problem = file === undefined ? undefined : problems[file];
      const again = file !== undefined && problem && mayComeBack(problem, 0) && files[file];
      try {
        // Only this thread can put a removed folder back.
        if (again) writeAgain(again);
        else if (problem) throw Object.assign(new Error(problem.message), problem);
        next();
      } catch (error) {
        this.onFault(error);
      }
    }
    this.batches.shift();
  }
}
