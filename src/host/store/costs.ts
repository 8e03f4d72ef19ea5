// Adds up what stored runs have spent. A root's journal has each paid attempt once, its subworkflows' too, and outlasts a
// crash. Only its lines with a usage are parsed, since a project can have thousands of runs.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { yieldIfDue } from "../../common/async.js";
import { assertReal } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { nonBlank } from "../../common/text.js";
import type { Costs, Grouping, Spend } from "../../model/cost.js";
import type { JournalLine } from "../../model/journal.js";
import { putBack } from "./kept.js";
import { launchesOf, MEMBERS, pathOf, RunFolder, runsDir } from "./layout.js";
import { summaryOf } from "./runs.js";

const NEWLINE = 10;
const USAGE = Buffer.from('"usage":');
const START = Buffer.from('"kind":"agent_start"');
const NOTHING: Spend = { runs: 0, calls: 0, totalTokens: 0, costUsd: 0, unpricedTokens: 0 };

const parsed = (journal: Buffer, start: number, end: number): JournalLine | undefined =>
  attempted(() => JSON.parse(journal.toString("utf8", start, end))) ?? undefined;

/** In no order, which spares a look at each run's id. */
function* everyLaunch(projectRoot: string): Generator<RunFolder> {
  putBack(projectRoot);
  for (const entry of ifPresent(() => readdirSync(runsDir(projectRoot), { withFileTypes: true })) ?? []) {
    if (!entry.isDirectory() || entry.name.startsWith(".")) continue;
    const first = new RunFolder(projectRoot, entry.name);
    yield* existsSync(`${first.dir}/${MEMBERS.resumes}`) ? launchesOf(first) : [first];
  }
}

/** The last line of each attempt that has `word` in it. */
function lastLines(journal: Buffer, word: Buffer): Map<string, JournalLine> {
  const lines = new Map<string, JournalLine>();
  for (let at = journal.indexOf(word); at >= 0; ) {
    const end = journal.indexOf(NEWLINE, at);
    if (end < 0) break;
    const line = parsed(journal, journal.lastIndexOf(NEWLINE, at) + 1, end);
    if (line?.callId !== undefined && line.kind !== "log") lines.set(line.callId, line);
    at = journal.indexOf(word, end);
  }
  return lines;
}

/** One attempt's usage, by the name of its row. It is in several only if a virtual model sent its turns to several. */
type Paid = Record<string, JournalLine["usage"]>;

/** Each attempt that spent something after `sinceMs`. */
function paidIn(folder: RunFolder, by: Grouping, sinceMs: number): Paid[] {
  const path = assertReal(pathOf(folder, "journal"));
  if (sinceMs > 0 && statSync(path).mtimeMs < sinceMs) return [];
  const journal = readFileSync(path);
  const header = parsed(journal, 0, journal.indexOf(NEWLINE))?.run;
  if (header?.rehearsal) return [];
  const workflow = nonBlank(header?.workflow) ?? summaryOf(folder).workflow;
  let starts: Map<string, JournalLine> | undefined;
  const nameOf = (callId: string, last: JournalLine) => {
    if (by === "workflow") return workflow;
    // The line of a turn, which is all that a crash leaves, has neither model nor label.
    if (last.kind !== "agent_end") starts ??= lastLines(journal, START);
    const { label, model, executedModel } = last.kind === "agent_end" ? last : (starts?.get(callId) ?? last);
    return nonBlank(by === "label" ? label : (executedModel ?? model)) ?? `(no ${by})`;
  };
  return [...lastLines(journal, USAGE)]
    .filter(([, { usage, replayed, ts }]) => usage && !replayed && Date.parse(ts) >= sinceMs)
    .map(([callId, line]) => (by === "model" && line.usageByModel) || { [nameOf(callId, line)]: line.usage });
}

/** With `withinMs`, only the attempts that spent something that recently. */
export async function costsOf(projectRoot: string, by: Grouping, withinMs?: number): Promise<Costs> {
  const sinceMs = withinMs === undefined ? 0 : Math.max(0, Date.now() - withinMs);
  const rows = new Map<string, Costs["rows"][number]>();
  const total = { ...NOTHING };
  const unreadable: string[] = [];
  for (const folder of everyLaunch(projectRoot)) {
    const paid = attempted(() => paidIn(folder, by, sinceMs));
    if (!paid) unreadable.push(folder.runId);
    const touched = new Set<Spend>();
    total.calls += paid?.length ?? 0;
    for (const [name, usage] of paid?.flatMap((each) => Object.entries(each)) ?? []) {
      const row = rows.get(name) ?? { name, ...NOTHING };
      rows.set(name, row);
      row.calls++;
      const tokens = Number(usage?.totalTokens) || 0;
      const cached = Number(usage?.cachedTokens);
      for (const sum of [row, total]) {
        touched.add(sum);
        sum.totalTokens += tokens;
        if (cached) sum.cachedTokens = (sum.cachedTokens ?? 0) + cached;
        if (typeof usage?.costTotal === "number") sum.costUsd += usage.costTotal;
        else sum.unpricedTokens += tokens;
      }
    }
    for (const sum of touched) sum.runs++;
    await yieldIfDue();
  }
  const dearestFirst = [...rows.values()].sort((a, b) => b.costUsd - a.costUsd || b.totalTokens - a.totalTokens);
  const since = withinMs === undefined ? undefined : new Date(sinceMs).toISOString();
  return { by, since, rows: dearestFirst, total, unreadable };
}
