// A run in progress, as plain text.
import { count, duration, oneLine, shortId } from "../common/text.js";
import type { BudgetAxis } from "../model/launch.js";
import { dollars, spending } from "../model/outcome.js";
import { waitingOn } from "../model/questions.js";
import { NEW_WORK } from "../model/record.js";
import type { Start } from "../model/result.js";
import type { CallState, RunState, Tally } from "../model/state.js";
import { dotted, lines } from "./layout.js";

const MARKS: Record<string, string> = { completed: "✓", setback: "!", failed: "✗", blocked: "✗", cancelled: "⊘" };
const OPEN_MARKS: Record<string, string> = { queued: "○", running: "●", waiting: "◐" };

export function title({ header, runId }: Pick<RunState, "header" | "runId">): string {
  return `workflow ${oneLine(header.workflow, 80)} · run ${shortId(runId)}`;
}

/** What a child that has not ended is doing. */
function activity({ status, startedAt, retryAt = 0, tools }: CallState, now: number): string {
  if (startedAt === undefined) return "queued";
  const backOff = retryAt > now ? `retry in ${duration(retryAt - now)}` : "waiting its turn";
  const doing = status === "waiting" ? backOff : tools?.join(", ");
  return dotted(duration(Math.max(0, now - startedAt)), doing);
}

/** Give `now` for a live run. Without it, a call that has not ended has no end on record. */
export function callParts(call: CallState, now?: number): { mark: string; name: string; details: string } {
  const open = now !== undefined && OPEN_MARKS[call.status];
  const mark = open || (call.replayed && call.status === "completed" ? "↻" : (MARKS[call.status] ?? "■"));
  const took = call.durationMs !== undefined && duration(call.durationMs);
  const details = dotted(
    open ? activity(call, now) : call.replayed ? "[replayed]" : took,
    open && call.usage && `${call.usage.totalTokens.toLocaleString("en-US")} tok`,
    call.worker && `on ${call.worker}`,
    call.retries && count(call.retries, "retry", "retries"),
    call.corrected && "corrected",
    call.afterTurn && `continued after turn ${call.afterTurn}`,
    call.rerunReason && `${NEW_WORK.includes(call.rerunReason) ? "new" : "run again"}: ${call.rerunReason}`,
    // A provider's fault often comes as its JSON body.
    call.message?.replace(/^(\d{3}:? )\{.*?"message": ?"([^"\\]+)".*/, "$1$2"),
  );
  const name = (call.round ?? 1) > 1 ? `${call.name} r${call.round}` : call.name;
  return { mark, name, details: oneLine(details, 400) };
}

export function callRow(call: CallState, now?: number): string {
  const { mark, name, details } = callParts(call, now);
  return oneLine(dotted(`${mark} ${name}`, call.phase, details), 160);
}

export function stageLine({ title, total, completed, lost }: Tally): string {
  return `${title || "(no phase)"}${total > 0 ? ` ${completed}/${total}` : ""}${lost > 0 ? ` ✗${lost}` : ""}`;
}

/** How many of a group's branches have ended, well or not. */
export function itemsText({ total, completed, lost }: Tally): string {
  return `${(completed + lost).toLocaleString("en-US")} of ${count(total, "item")}`;
}

/** The outermost group that is open. One of a single branch says nothing of how far a run is. */
function itemsOf({ groups }: RunState): string | undefined {
  for (const group of groups.values()) if (group.total > 1) return itemsText(group);
  return undefined;
}

export function progressLine(state: RunState, now: number, withPhase = true): string {
  const { completed, running, queued, waiting, retries, lost, replayed, continued, stepsAnswered, usage } =
    state.totals;
  const counts = Object.entries({
    lost,
    running,
    queued,
    "backing off": waiting,
    retried: retries,
    replayed,
    continued,
  });
  return dotted(
    waitingOn(state),
    withPhase && state.phase && oneLine(state.phase, 40),
    itemsOf(state),
    `${completed} done`,
    stepsAnswered && count(stepsAnswered, "other step"),
    counts.map(([name, n]) => n > 0 && `${n} ${name}`),
    duration(now - state.startedAt),
    usage.totalTokens > 0 && spending(usage),
    state.header.rehearsal && "rehearsal",
  );
}

const AXES: Record<BudgetAxis, string> = {
  concurrency: "concurrency",
  totalAgents: "agents",
  runtimeMs: "time",
  timeoutMs: "call time",
  toolCalls: "tool calls",
  turns: "turns",
  totalTokens: "tokens",
  costUsd: "cost",
};

function budgetLine(budget: Start["budget"]): string {
  const axes = Object.keys(budget) as BudgetAxis[];
  const free = axes.filter((axis) => budget[axis] === "unbounded");
  const set = axes.filter((axis) => !free.includes(axis)).map((axis) => `${axis}=${budget[axis]}`);
  return `budget: ${set.join(" ")}${free.length > 0 ? ` · unbounded: ${free.map((axis) => AXES[axis]).join(", ")}` : ""}`;
}

export function banner(start: Start): string {
  const { header, runDir, budget, notices } = start;
  const { agents, costUsd } = header.holds ?? {};
  const holds = [
    agents && `${agents} agents (lift with --max-agents)`,
    costUsd && `${dollars(costUsd)} (lift with --max-cost)`,
  ].filter(Boolean);
  const model = header.rehearsal ? "rehearsal (placeholder answers, nothing is spent)" : header.model;
  const rows = [
    `${title(start)} · started`,
    model && `model: ${model}`,
    budgetLine(budget),
    holds.length > 0 && `asks before going past: ${holds.join(", ")}`,
    header.ceilingUsd !== undefined && `stops past: ${dollars(header.ceilingUsd)} (lift with --max-cost)`,
    `runDir: ${runDir}`,
    ...notices,
  ];
  return lines(rows.map((row) => row && oneLine(row, 1000)));
}
