// Stopping a run that any process is working on.
import { Refusal } from "../../../common/errors.js";
import { shortId } from "../../../common/text.js";
import { RunFolder } from "../../evidence/layout.js";
import { liveOwner, requestStop } from "../../evidence/owner.js";
import { summaryOf } from "../../evidence/reading/history.js";
import { foldersIn } from "../../evidence/reading/stored.js";

export interface Stop {
  /** The run that stops: for a saved child, its root. */
  runId: string;
  outcome: "requested" | "already_requested" | "already_settled";
}

/** A group's launch and its resumes share a workspace's lease, so only one of them is at work. */
function liveRoot(child: RunFolder): RunFolder | undefined {
  return [new RunFolder(child.projectRoot, child.groupId), ...foldersIn(child, "attempts")].find(liveOwner);
}

/** Only asks: the run's own process sees the request within a second, and ends the run as `cancelled`. */
export function stopRun(folder: RunFolder): Stop {
  const { runId, status, foreign } = summaryOf(folder);
  if (foreign && status === "unknown")
    throw new Refusal("invalid_request", `locus-pi started run ${runId}. If it is still running, stop it there.`);
  const root = status === "running" && (folder.isChild ? liveRoot(folder) : folder);
  if (!root) return { runId, outcome: "already_settled" };
  return { runId: root.runId, outcome: requestStop(root) ? "requested" : "already_requested" };
}

export function stopText({ runId, outcome }: Stop): string {
  const run = shortId(runId);
  return {
    requested: `Stop requested: run ${run} is stopping.`,
    already_requested: `A stop of run ${run} was already requested.`,
    already_settled: `Run ${run} has already settled.`,
  }[outcome];
}
