// The store's front for finding runs, and for what a list says of each. The cost is that of the runs shown, not of all that are stored.
import { assertReal } from "../../common/disk.js";
import { attempted, codeOf, invalidRequest, Refusal } from "../../common/errors.js";
import { readPart } from "../../common/files.js";
import { fieldsOf, folded, nonBlank, oneLine, pick } from "../../common/text.js";
import { statusOf, wasDetached } from "../../model/outcome.js";
import { type RunSummary, readableResult } from "../../model/result.js";
import { findFolder, indexOfRuns } from "./ids.js";
import { postCommand, stopRequested } from "./inbox.js";
import { launchesOf, newestFirst, pathOf, type RunFolder } from "./layout.js";
import { markedLive, unmarkLive } from "./live.js";
import { mendIndex } from "./mend.js";
import { liveOwner, readResult } from "./owner.js";
import { successorOf } from "./replies.js";
import { readWaiting } from "./waiting.js";

export { stopRequested } from "./inbox.js";
export { isInline, RunFolder } from "./layout.js";

const HEAD_BYTES = 65_536;

/** The same list for as long as no run has come or gone. */
export const allRunIds = (projectRoot: string) => indexOfRuns(projectRoot).ids;

/** Launches, resumes and continuations, newest first. A subworkflow is part of its root. */
export function* recentRuns(projectRoot: string): Generator<RunFolder, undefined> {
  const { ids, folders } = indexOfRuns(projectRoot);
  let second: RunFolder[] = [];
  for (const id of ids) {
    if (second[0] && !id.startsWith(second[0].runId.slice(0, 15))) {
      yield* newestFirst(second);
      second = [];
    }
    const folder = folders.get(id) ?? findFolder(projectRoot, id);
    if (folder) folders.set(id, folder);
    if (folder && !folder.isSubworkflow) second.push(folder);
  }
  yield* newestFirst(second);
}

export const meansLast = (typed: string) => /^#?(last|latest)$/i.test(typed);

/** Takes a whole id, its end (`4be1` or `#4be1`), or `last`. */
export function resolveRun(projectRoot: string, typed: string): RunFolder {
  const id = typed.replace(/^#/, "");
  const last = meansLast(typed);
  const exact = last ? recentRuns(projectRoot).next().value : findFolder(projectRoot, id);
  if (exact) return exact;
  const matches = last || id === "" ? [] : allRunIds(projectRoot).filter((each) => each.endsWith(id.toLowerCase()));
  const [only, ...others] = matches.flatMap((each) => findFolder(projectRoot, each) ?? []);
  if (only && others.length === 0) return only;
  const problem = only
    ? `${others.length + 1} runs match ${typed}: ${matches.slice(0, 5).join(", ")}. Give the whole id.`
    : `There is no run ${last ? "yet" : typed} in ${projectRoot}.`;
  throw new Refusal("run_not_found", problem);
}

/** `undefined` if the file is missing; empty if it cannot be read. `cut` makes JSON of the start of a longer file. */
function peek(path: string, cut: (head: string, whole: boolean) => string): Record<string, unknown> | undefined {
  try {
    const head = readPart(assertReal(path), HEAD_BYTES + 1);
    return fieldsOf(JSON.parse(cut(head.toString(), head.length <= HEAD_BYTES)));
  } catch (error) {
    return codeOf(error) === "ENOENT" ? undefined : {};
  }
}

const firstLine = (head: string) => head.slice(0, head.indexOf("\n"));
/** A result is indented by two, and the script's own value, which can be huge, comes last. */
const wholeKeys = (head: string, whole: boolean) => (whole ? head : `${head.slice(0, head.lastIndexOf(',\n  "'))}}`);

export function summaryOf(folder: RunFolder): RunSummary {
  const { runId } = folder;
  // The owner first: it leaves only after it has written the result.
  const owner = liveOwner(folder);
  const head = peek(pathOf(folder, "result"), wholeKeys);
  // Another host may put a long value ahead of the verdict.
  const stored = head && head.ok === undefined ? fieldsOf(readResult(folder)) : head;
  const result = readableResult(stored?.runId === runId ? stored : {});
  const first = result.startedAt ? {} : (peek(pathOf(folder, "journal"), firstLine) ?? {});
  const header = fieldsOf(first.run);
  const foreign = !result.startedAt && first.ts !== undefined && first.run === undefined;
  const target =
    result.target ?? (foreign ? readableResult(peek(pathOf(folder, "binding"), wholeKeys)).target : undefined);
  // Another host leaves no sign of whether it is still at work.
  const unended = owner ? "running" : foreign ? "unknown" : "interrupted";
  if (!stored && unended === "interrupted") mendIndex(folder);
  const status = stored ? statusOf(stored.runId === runId && stored) : unended;
  const leftOff = status === "awaiting_operator" || wasDetached(stored?.disposition);
  return {
    runId,
    workflow: oneLine(result.workflow ?? nonBlank(header.workflow) ?? target?.ref ?? "?", 200),
    status,
    continuedBy: leftOff ? attempted(() => successorOf(folder))?.runId : undefined,
    stopping: (!stored && owner && stopRequested(folder)) || undefined,
    waitingOn: !stored && owner ? readWaiting(folder) : undefined,
    startedAt: result.startedAt ?? nonBlank(first.ts),
    summary: result.summary ?? result.error,
    source: target?.source,
    rehearsal: result.rehearsal ?? (header.rehearsal === true || undefined),
    ...pick(result, "durationMs", "totals", "refused", "resumeFromRunId"),
    foreign: foreign || undefined,
    runDir: folder.dir,
  };
}

export function hasEnded({ status }: RunSummary): boolean {
  return !["running", "interrupted", "unknown"].includes(status);
}

/** For lists, which ask again at every key and redraw. */
export function listedSummary(folder: RunFolder, { ended } = indexOfRuns(folder.projectRoot)): RunSummary {
  const run = ended.get(folder.runId) ?? summaryOf(folder);
  const mayYetGoOn = !run.continuedBy && ["awaiting_operator", "cancelled"].includes(run.status);
  if (hasEnded(run) && !mayYetGoOn) ended.set(run.runId, run);
  return run;
}

export function matchesQuery({ workflow, runId }: RunSummary, query: string): boolean {
  return folded(`${workflow} ${runId}`).includes(folded(query));
}

/** A query looks at no more than `SEARCHED` runs. */
const SEARCHED = 500;

export function listRuns(projectRoot: string, limit: number, query = ""): RunSummary[] {
  const index = indexOfRuns(projectRoot);
  const found: RunSummary[] = [];
  let seen = 0;
  for (const folder of recentRuns(projectRoot)) {
    const run = listedSummary(folder, index);
    if (!query || matchesQuery(run, query)) found.push(run);
    if (found.length >= limit || (query !== "" && ++seen >= SEARCHED)) break;
  }
  return found;
}

/** `more` says that the limit has left some out. */
export interface Listing {
  runs: RunSummary[];
  more?: true;
}

export function newestRuns(projectRoot: string, limit = Number.POSITIVE_INFINITY): Listing {
  const runs = listRuns(projectRoot, limit + 1);
  return { runs: runs.slice(0, limit), more: runs.length > limit || undefined };
}

/** The runs that any process is at work on. */
export function liveRuns(projectRoot: string): RunFolder[] {
  return markedLive(projectRoot).flatMap((runId) => {
    const folder = findFolder(projectRoot, runId);
    if (folder && liveOwner(folder)) return folder;
    unmarkLive(projectRoot, runId);
    return [];
  });
}

export interface Stop {
  /** The run that stops: for a subworkflow, its root. */
  runId: string;
  outcome: "requested" | "already_requested" | "already_settled";
}

/** The launch that is at work on a run, or carries it on. A family's launches share a workspace's lease, so there is only one. */
export function liveRootOf(folder: RunFolder): RunFolder | undefined {
  const { status } = summaryOf(folder);
  if (status === "cancelled" && wasDetached(readResult(folder)?.disposition))
    return launchesOf(folder).find((each) => summaryOf(each).status === "running");
  if (status !== "running") return undefined;
  return folder.isSubworkflow ? launchesOf(folder).find(liveOwner) : folder;
}

/** Only asks: the run's own process sees the request within a second, and ends the run as `cancelled`. */
export function requestStop(folder: RunFolder): Stop {
  const { runId, status, foreign, continuedBy } = summaryOf(folder);
  if (foreign && status === "unknown")
    throw invalidRequest(`locus-pi started run ${runId}. If it is still running, stop it there.`);
  // A run that is moving has no process for a moment. The one that is to carry it on reads its inbox first.
  const moving = !continuedBy && wasDetached(readResult(folder)?.disposition) && !stopRequested(folder);
  const root = liveRootOf(folder) ?? (moving ? folder : undefined);
  if (!root) return { runId, outcome: "already_settled" };
  if (stopRequested(root)) return { runId: root.runId, outcome: "already_requested" };
  postCommand(root, { name: "stop", reason: "operator_stop" });
  return { runId: root.runId, outcome: "requested" };
}
