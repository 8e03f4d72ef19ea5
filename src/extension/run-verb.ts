// `/workflows run`.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import type { RunHandle } from "../host/run/launch.js";
import { Refusal } from "../protocol/errors.js";
import { EXIT } from "../protocol/outcome.js";
import { progressLine, title } from "../views/progress.js";
import { parseRun } from "./parse.js";
import type { Runs } from "./runs.js";
import type { Invocation } from "./verbs.js";

const REDRAW_MS = 250;

export function showProgress(runs: Runs, { ui }: ExtensionContext, run: RunHandle): void {
  const { runId } = run.folder;
  const draw = () => {
    const line = runs.isStopping(runId) ? "stopping" : progressLine(run.state, Date.now());
    ui.setWidget(`workflow-${runId}`, [`${title(run.state)} · ${line}`], { placement: "belowEditor" });
  };
  const timer = setInterval(draw, REDRAW_MS);
  draw();
  void run.done.then(() => {
    clearInterval(timer);
    ui.setWidget(`workflow-${runId}`, undefined);
  });
}

/** Resolves to the exit code. */
export async function runToEnd({ runs, ctx, receipts, rest }: Invocation): Promise<number> {
  let target = "";
  let run: RunHandle;
  try {
    const request = parseRun(rest, ctx.cwd, (typed) => {
      target = typed;
    });
    if (!ctx.isIdle()) {
      const busy = "Pi is still answering, so the workflow was not started. Run it again when Pi is idle.";
      if (ctx.hasUI) await receipts.tell(busy, "warning");
      throw new Refusal("session_busy", busy);
    }
    run = await runs.start(ctx, request);
  } catch (error) {
    await receipts.rejected(Refusal.from(error), target);
    return EXIT.refused;
  }
  if (ctx.hasUI) showProgress(runs, ctx, run);
  await receipts.started(run);
  const finished = await run.done;
  await receipts.ended(run, finished);
  return finished.exitCode;
}
