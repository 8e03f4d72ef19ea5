// The messages that we put in Pi's transcript, and how much of one a model sees. It is loaded with Pi.
import type { ContextEvent, ExtensionAPI, ExtensionContext } from "@mariozechner/pi-coding-agent";
import { cut, fieldsOf, oneLine } from "../../common/text.js";
import { modeOf } from "../../host/runners/pi/adapter.js";
import { repeatsText } from "../../model/outcome.js";
import type { FinishedRun } from "../../model/result.js";

export const RECEIPT = "locus-workflow-run";
export const RESULT_RECEIPT = "locus-workflow-result";
export const INFO = "locus-workflow-info";
export const FUSION_RESULT = "fusion-result";
/** How much of a result a model is shown. */
export const RESULT_CHARS = 8000;
/** How much of a message the TUI shows. */
export const CARD_CHARS = 65_536;

/** A message or an entry of the session, as a model is to see it. Outside the TUI a result's holds all of it, for programs. */
export function bounded<T extends object>(message: T, chars = RESULT_CHARS): T {
  const { customType, content, details } = fieldsOf(message);
  const isResult = customType === RESULT_RECEIPT || customType === FUSION_RESULT;
  if (!isResult || typeof content !== "string" || content.length <= chars) return message;
  const { resultTextPath, runDir } = fieldsOf(details);
  return { ...message, content: `${cut(content, chars)}\nThe whole result is in ${resultTextPath ?? runDir}` };
}

export function boundResults({ messages }: ContextEvent): Pick<ContextEvent, "messages"> | undefined {
  const shown = messages.map((message) => bounded(message));
  return shown.some((message, n) => message !== messages[n]) ? { messages: shown } : undefined;
}

/** Pi summarises these lists as they are, past the `context` hook. */
export function boundInPlace(...lists: object[][]): undefined {
  for (const list of lists) for (const [n, message] of list.entries()) list[n] = bounded(message);
}

/** A run that ended with its session. */
export type CutOff = Pick<FinishedRun, "runId" | "workflow" | "replay">;

/** A new session clears the screen, so its predecessor's last words wait here. Pi loads this module only once. */
let waiting: string | undefined;

/** `more` tells of the runs that were to carry on. */
export function tellOfStopped(ctx: ExtensionContext, quitting: boolean, runs: CutOff[], more: string[]) {
  if (runs.length + more.length === 0) return;
  const mode = modeOf(ctx);
  const text = runs
    .map(({ runId, workflow, replay }) => {
      const stopped = `Workflow ${oneLine(workflow, 80)} was stopped with the session, and its answers are kept.`;
      return `${stopped} Go on with: /workflows resume ${runId}\nA resume ${repeatsText(replay.mayRepeat)}.`;
    })
    .concat(more)
    .join("\n");
  if (mode === "rpc") ctx.ui.notify(text, "warning");
  else if (mode === "tui" && !quitting) waiting = text;
  else console.error(text);
}

export function tellOfEarlierStops(api: ExtensionAPI): void {
  const details = { eventKind: "workflow_info" };
  if (waiting)
    api.sendMessage({ customType: RECEIPT, content: waiting, display: true, details }, { triggerTurn: false });
  waiting = undefined;
}
