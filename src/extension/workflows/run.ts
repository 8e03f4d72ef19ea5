// The verbs that start a run.

import { Refusal } from "../../common/errors.js";
import type { RunHandle } from "../../host/run/launch/frontend.js";
import { planResume } from "../../host/run/launch/launch.js";
import type { LaunchRequest } from "../../protocol/launch.js";
import { EXIT } from "../../protocol/outcome.js";
import { resumePlanText } from "../../views/resume-plan.js";
import { type Invocation, inBackground, type Verb } from "../slash/dispatch.js";
import { parseRun } from "./run-line.js";

type Reader = (invocation: Invocation, onTarget: (target: string) => void) => LaunchRequest | Promise<LaunchRequest>;

export const runRequest: Reader = ({ rest, ctx }, onTarget) => parseRun(rest, ctx.cwd, onTarget);
export const resumeRequest: Reader = ({ rest, ctx }, onTarget) => {
  const { target, input, ...options } = parseRun(rest, ctx.cwd, onTarget);
  if (target === undefined || input !== undefined) {
    throw new Refusal("invalid_request", "Name the run, and no input: /workflows resume <run|last> [options].");
  }
  return { ...options, resumeFromRunId: target };
};

export async function refuseBusy({ ctx, receipts }: Invocation): Promise<never> {
  const busy = "Pi is still answering, so the workflow was not started. Run it again when Pi is idle.";
  if (ctx.hasUI) await receipts.tell(busy, "warning");
  throw new Refusal("session_busy", busy);
}

export function launching(read: Reader): Verb["handler"] {
  return (invocation) => inBackground(invocation, () => runToEnd(invocation, read));
}

/** Resolves to the exit code. */
async function runToEnd(invocation: Invocation, read: Reader): Promise<number> {
  const { runs, ctx, receipts } = invocation;
  let target = "";
  let run: RunHandle;
  try {
    const reading = read(invocation, (typed) => {
      target = typed;
    });
    // Without a wait where none is needed, so that a stop typed right behind it finds the launch.
    const request = reading instanceof Promise ? await reading : reading;
    if (request.plan) {
      await receipts.tell(resumePlanText(await planResume(request, ctx.cwd)));
      return EXIT.completed;
    }
    if (!ctx.isIdle()) await refuseBusy(invocation);
    run = await runs.start(ctx, request);
  } catch (error) {
    await receipts.rejected(Refusal.from(error), target);
    return EXIT.refused;
  }
  await receipts.started(run);
  const finished = await run.done;
  await receipts.ended(run, finished);
  return finished.exitCode;
}
