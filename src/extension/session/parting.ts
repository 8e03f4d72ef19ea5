// Telling the user which runs ended with the session, and how to go on with them.
import type { ExtensionAPI, ExtensionContext } from "@mariozechner/pi-coding-agent";
import { oneLine } from "../../common/text.js";
import { modeOf } from "../../host/pi/adapter.js";
import type { FinishedRun } from "../../protocol/result.js";
import { RECEIPT } from "./messages.js";

/** A new session clears the screen, so its predecessor's last words wait here. Pi loads this module only once. */
let waiting: string | undefined;

export function tellOfParting(
  ctx: ExtensionContext,
  quitting: boolean,
  runs: Pick<FinishedRun, "runId" | "workflow">[],
) {
  if (runs.length === 0) return;
  const mode = modeOf(ctx);
  const text = runs
    .map(({ runId, workflow }) => {
      const stopped = `Workflow ${oneLine(workflow, 80)} was stopped with the session, and its answers are kept.`;
      return `${stopped} Go on with: /workflows resume ${runId}`;
    })
    .join("\n");
  if (mode === "rpc") ctx.ui.notify(text, "warning");
  else if (mode === "tui" && !quitting) waiting = text;
  else console.error(text);
}

export function tellOfEarlierParting(api: ExtensionAPI): void {
  const details = { eventKind: "workflow_info" };
  if (waiting)
    api.sendMessage({ customType: RECEIPT, content: waiting, display: true, details }, { triggerTurn: false });
  waiting = undefined;
}
