// Runs that outlive this Pi: one that starts in a process of its own, and one that moves there.
import { attempted, messageOf, Refusal } from "../../common/errors.js";
import { oneLine } from "../../common/text.js";
import type { RunHandle } from "../../host/run/launch.js";
import { runThroughPi } from "../../host/run/through-pi.js";
import { liveRootOf, requestStop } from "../../host/store/runs.js";
import { dollars } from "../../model/outcome.js";
import type { Start } from "../../model/result.js";
import type { BridgeRequest } from "../../protocol/bridge.js";
import { lines, SHELL } from "../../views/layout.js";
import { followText } from "../../views/status.js";
import { assertNoKeyGiven, type SamePi } from "./same-pi.js";

/** Resolves once its script has started. */
export async function startDetached(
  { cwd, args, inherited }: SamePi,
  launch: Pick<BridgeRequest, "request" | "carried">,
): Promise<Start> {
  assertNoKeyGiven();
  const exit = await runThroughPi({ ...launch, inherited, detach: true }, args, { cwd });
  if (exit.start && exit.detached) return exit.start;
  if (exit.finished) throw new Refusal("script_refused", exit.finished.summary);
  throw new Refusal("runner_prestart_failed", `Pi ended before the run started.\n${exit.stderr.trim().slice(-2000)}`);
}

/** Stops the run, at once unless a command must end first, and gives what to tell the user. It never rejects. */
export async function carryOn(run: RunHandle, pi: SamePi): Promise<string> {
  const { runId } = run.folder;
  const workflow = `Workflow ${oneLine(run.start.header.workflow, 80)}`;
  let stopped = false;
  try {
    assertNoKeyGiven();
    const told = await run.handOver(async (handover) => {
      stopped = true;
      const start = await startDetached(pi, handover);
      const { ceilingUsd } = start.header;
      return lines(
        `${workflow} carries on as run ${start.runId}, in a process of its own.`,
        handover.carried.paused && `It is still paused. Go on with: ${SHELL} unpause ${start.runId}`,
        ceilingUsd !== undefined &&
          `It stops past ${dollars(ceilingUsd)}. Lift that with: ${SHELL} set ${start.runId} --max-cost <usd|none>`,
        followText(start.runId),
      );
    });
    return told ?? `${workflow} is already ending, so it does not carry on.`;
  } catch (error) {
    // The stop tells those who follow the run that no other will carry it on. It must not reach a user's own resume.
    if (stopped) attempted(() => liveRootOf(run.folder) ?? requestStop(run.folder));
    const kept = stopped && `It has stopped, and its answers are kept. Go on with: /workflows resume ${runId}`;
    return lines(`${workflow} cannot carry on. ${messageOf(error)}`, kept);
  }
}
