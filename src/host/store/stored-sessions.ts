// Reads conversations back from the logs of sessions of a family's runs. Each log is passed over once, to learn where each
// attempt's lines are; after that, a conversation costs only its own bytes.
import { closeSync, openSync, readSync } from "node:fs";
import { Gate, yieldIfDue } from "../../common/async.js";
import { assertReal } from "../../common/disk.js";
import { ifPresent } from "../../common/files.js";
import { fieldsOf } from "../../common/text.js";
import type { Worktree } from "../../model/worktree.js";
import { type Exchange, isTurn, type Submission } from "../../protocol/runner.js";
import type { CallFacts } from "./call-files.js";
import { findFolder } from "./ids.js";
import { launchesOf, newestFirst, pathOf, type RunFolder } from "./layout.js";
import { chunksOf, Tail } from "./log.js";
import { type Base, ENTRY, ID, isHeader, type Mark, verified } from "./session-lines.js";

/** An attempt's conversation, with all that it builds on. */
export interface StoredSession {
  attemptId: string;
  sum: string;
  /** As JSON. */
  entries: string[];
  /** How many of the entries are of the calls before it in its session; what those said; and the last one's attempt. */
  inherited: number;
  history: Exchange[];
  follows?: string;
  // The rest is of its own call.
  turns: number;
  costUsd: number;
  tools: string[];
  submissions: Submission[];
  /** The last of the submissions is of the last turn. */
  judged: boolean;
  worktree?: Worktree;
  knownAs?: string;
  said?: Exchange;
  resumable: boolean;
}

/** Enough of a line to hold its attempt's id. */
const HEAD_BYTES = 128;
const NEWLINE = 10;
const REMEMBERED_CALLS = 64;

/** Where each attempt's lines are in one log, which may still grow. */
class LogIndex {
  private readonly spans = new Map<string, [start: number, end: number][]>();
  /** The end of the last whole line. What follows it is torn, or is still being written. */
  private indexed = 0;
  private readonly oneAtATime = new Gate(1);

  constructor(private readonly path: string) {}

  /** Takes in what was written since the last time, and tells whether any of the log is this attempt's. */
  async has(attemptId: string): Promise<boolean> {
    if (!ifPresent(() => assertReal(this.path))) return false;
    await this.oneAtATime.within(() => this.catchUp());
    return this.spans.has(attemptId);
  }

  endOf(attemptId: string): number | undefined {
    return this.spans.get(attemptId)?.at(-1)?.[1];
  }

  async linesOf(attemptId: string): Promise<string[]> {
    const spans = this.spans.get(attemptId) ?? [];
    const texts: string[] = [];
    const fd = openSync(assertReal(this.path), "r");
    try {
      for (const [start, end] of spans) {
        const bytes = Buffer.allocUnsafe(end - start - 1);
        texts.push(bytes.toString("utf8", 0, readSync(fd, bytes, 0, bytes.length, start)));
        await yieldIfDue();
      }
    } finally {
      closeSync(fd);
    }
    return texts.flatMap((text) => text.split("\n"));
  }

  private async catchUp(): Promise<void> {
    let head = "";
    let position = this.indexed;
    for await (const chunk of chunksOf(this.path, position)) {
      for (let from = 0; from < chunk.length; ) {
        const end = chunk.indexOf(NEWLINE, from) + 1;
        head += chunk.toString("latin1", from, Math.min(from + HEAD_BYTES - head.length, end || chunk.length));
        if (end === 0) break;
        this.add(head, position + end);
        [head, from] = ["", end];
      }
      position += chunk.length;
    }
  }

  private add(head: string, end: number): void {
    const start = this.indexed;
    this.indexed = end;
    if (!head.startsWith(ID)) return;
    const attemptId = head.slice(ID.length, head.indexOf('"', ID.length));
    const spans = this.spans.get(attemptId) ?? [];
    const last = spans.at(-1);
    if (last?.[1] === start) last[1] = end;
    else spans.push([start, end]);
    this.spans.set(attemptId, spans);
  }
}

const UNUSED = { turns: 0, costUsd: 0, judged: false, worktree: undefined, knownAs: undefined, said: undefined };

const costOf = (entry: object) => Number(fieldsOf(fieldsOf(fieldsOf(fieldsOf(entry).message).usage).cost).total) || 0;

function apply(session: StoredSession, body: string): void {
  const line: Mark | { entry: object } = JSON.parse(`{${body}`);
  if ("entry" in line) {
    if (isHeader(line.entry)) Object.assign(session, { entries: [], inherited: 0 });
    if (isTurn(line.entry)) Object.assign(session, { turns: session.turns + 1, judged: false });
    session.costUsd += costOf(line.entry);
    session.entries.push(body.slice(ENTRY.length, -1));
  } else if ("submitted" in line) {
    session.submissions.push(line.submitted);
    session.judged = true;
  } else if ("tool" in line) session.tools.push(line.tool);
  else if ("over" in line) session.resumable = false;
  else Object.assign(session, line);
}

export class StoredSessions {
  /** By the id of a root run. */
  private readonly indexes = new Map<string, LogIndex>();
  /** By the id of any run: the root runs that may have logged its attempts. */
  private readonly roots = new Map<string, RunFolder[]>();
  /** The latest that were read, or each call of a session would read all those before it again. Nobody may change them. */
  private readonly answered = new Map<string, Promise<StoredSession>>();

  constructor(private readonly root: RunFolder) {
    this.roots.set(root.runId, [root]);
  }

  /** Throws, with the reason, unless every line that it rests on is as it was written. */
  async load(attemptId: string): Promise<StoredSession> {
    const lines = await this.linesOf(attemptId);
    if (lines.length === 0) throw new Error(`the log of sessions has nothing of ${attemptId}`);
    const { bodies, sum } = verified(attemptId, lines) ?? {};
    if (!bodies || !sum) throw new Error(`the log of sessions is damaged in the lines of ${attemptId}`);
    const at = bodies.findLastIndex((body) => body.startsWith('"base":'));
    const base: Base = at < 0 ? { follows: false, resumable: false } : JSON.parse(`{${bodies[at]}`).base;
    const session = { ...(await this.startOf(base)), attemptId, sum };
    for (const [n, body] of bodies.entries()) if (n > at || body.startsWith('"worktree":')) apply(session, body);
    return session;
  }

  /** What a call's transcript is made from, unless that is damaged. */
  async entriesOf(attemptId: string, { plain }: CallFacts): Promise<string[] | undefined> {
    return plain ? [] : (await this.load(attemptId).catch(() => undefined))?.entries;
  }

  /** As `load`, for a call that has answered. It gives what the next call of its session starts from, to all who ask. */
  loadAnswered(attemptId: string): Promise<StoredSession> {
    const { answered } = this;
    const known = answered.get(attemptId);
    if (known) return known;
    const reading = this.readAnswered(attemptId);
    reading.catch(() => answered.delete(attemptId));
    const [oldest = ""] = answered.set(attemptId, reading).keys();
    if (answered.size > REMEMBERED_CALLS) answered.delete(oldest);
    return reading;
  }

  private async readAnswered(attemptId: string): Promise<StoredSession> {
    const { said, history, ...session } = await this.load(attemptId);
    if (!said) throw new Error(`the log of sessions lacks the end of ${attemptId}`);
    const inherited = { inherited: session.entries.length, history: [...history, said], follows: attemptId };
    return { ...session, ...inherited, ...UNUSED, tools: [], submissions: [] };
  }

  private async startOf({
    attemptId,
    sum,
    follows,
    resumable,
  }: Base): Promise<Omit<StoredSession, "attemptId" | "sum">> {
    if (!attemptId) return { ...UNUSED, entries: [], inherited: 0, history: [], tools: [], submissions: [], resumable };
    const base = await (follows ? this.loadAnswered(attemptId) : this.load(attemptId));
    if (sum && sum !== base.sum) throw new Error(`the log of sessions lacks the end of ${attemptId}`);
    const own = { entries: [...base.entries], tools: [...base.tools], submissions: [...base.submissions] };
    return { ...base, ...own, said: undefined, resumable: resumable && (follows || base.resumable) };
  }

  /** Where an attempt's lines end so far, or 0. It tells cheaply whether `load` would give more. */
  async endOf(attemptId: string): Promise<number> {
    return (await this.indexOf(attemptId))?.endOf(attemptId) ?? 0;
  }

  private async linesOf(attemptId: string): Promise<string[]> {
    return (await this.indexOf(attemptId))?.linesOf(attemptId) ?? [];
  }

  private async indexOf(attemptId: string): Promise<LogIndex | undefined> {
    const [runId = ""] = attemptId.split("/");
    for (const root of this.rootsOf(runId)) {
      const index = this.indexes.get(root.runId) ?? new LogIndex(pathOf(root, "sessions"));
      this.indexes.set(root.runId, index);
      if (!(await index.has(attemptId))) continue;
      this.roots.set(runId, [root]);
      return index;
    }
    return undefined;
  }

  /** A subworkflow's folder does not say which of its family's launches ran it. */
  private rootsOf(runId: string): RunFolder[] {
    const known = this.roots.get(runId);
    if (known) return known;
    const folder = findFolder(this.root.projectRoot, runId);
    if (!folder) return [];
    return folder.isSubworkflow ? newestFirst(launchesOf(folder)) : [folder];
  }
}

/** The facts of the attempts that have answered and that `wanted` picks. */
export async function readAnswered(folder: RunFolder, wanted: (attemptId: string) => Promise<boolean>) {
  const found = new Map<string, CallFacts>();
  for await (const lines of new Tail(pathOf(folder, "sessions")).read()) {
    for (const line of lines.filter((text) => text.startsWith('{"answered"'))) {
      const { attemptId, answered }: { attemptId: string; answered: CallFacts } = JSON.parse(line);
      if (await wanted(attemptId)) found.set(attemptId, answered);
    }
  }
  return found;
}
