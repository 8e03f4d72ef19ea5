// Stops a run, and gives the resume by which another process goes on as if it had not stopped.
import { setTimeout as sleep } from "node:timers/promises";
import { invalidRequest } from "../../common/errors.js";
import { listed } from "../../common/text.js";
import type { LaunchRequest } from "../../model/launch.js";
import type { Carried } from "../../protocol/bridge.js";
import type { RunContext } from "../context/run.js";
import type { Run } from "./run.js";

export interface Handover {
  request: LaunchRequest;
  carried: Carried;
}

/** A resume restores these, or they were for the first launch alone. */
const NOT_REPEATED: (keyof LaunchRequest)[] = [
  "target",
  "targetKind",
  "source",
  "input",
  "inputValue",
  "args",
  "runName",
  "workspaceDir",
  "continuation",
  "redo",
  "replies",
];

const MOVING = "it moves once its commands have ended";
/** A Pi that is quitting waits this long too. */
const PATIENCE_MS = 15_000;
const POLL_MS = 50;

/** The running commands that, once cut short, only a person can have run again. */
function unrepeatable({ scripts }: RunContext): string[] {
  const attempts = [...scripts.values()].flatMap(({ attempts }) => [...attempts.values()]);
  return attempts.flatMap(({ started, step }) => (started && step.once ? `\`${step.once}\`` : []));
}

/** Leaves the run paused, so that no other command starts. If one outlasts the wait, the run goes on where it is. */
async function letCommandsEnd(context: RunContext): Promise<void> {
  context.admission.setPaused(MOVING, true);
  const deadline = performance.now() + PATIENCE_MS;
  while (!context.outcome && unrepeatable(context).length > 0) {
    if (performance.now() > deadline) {
      context.admission.setPaused(MOVING, false);
      const fix = "Pause the run, and detach it once that has ended.";
      throw invalidRequest(`A move would cut short ${listed(unrepeatable(context))}. ${fix}`);
    }
    await sleep(POLL_MS);
  }
}

/** `undefined` if the run was ending anyway. */
export async function handOver(run: Run): Promise<Handover | undefined> {
  if (!run.context.outcome && unrepeatable(run.context).length > 0) await letCommandsEnd(run.context);
  const { launch, root, budgets, admission, holds, outcome } = run.context;
  if (outcome) return undefined;
  // A run that a budget has stopped winds down by its clock, which a pause holds still.
  if (budgets.stop) return void admission.setPaused(MOVING, false);
  const paused = admission.isPausedBesides(MOVING);
  const { running, waiting } = root.evidence.state.totals;
  run.command({ name: "stop", reason: "detached" });
  await run.done;
  const request: LaunchRequest = {
    ...launch.request,
    ...Object.fromEntries(NOT_REPEATED.map((name) => [name, undefined])),
    resumeFromRunId: root.runId,
    // The rest comes from the stored run, which knows which limits a person set.
    budget: { concurrency: admission.concurrency },
    noOperator: launch.noOperator,
    // A run at work neither asks a failed call again nor looks for drift.
    keepFailures: true,
    allowDrift: true,
  };
  // A child that goes on is paid for once more.
  const used = { ...budgets.used, totalAgents: budgets.used.totalAgents - running - waiting };
  return { request, carried: { used, paused, mayCostMore: holds.mayCostMore } };
}
