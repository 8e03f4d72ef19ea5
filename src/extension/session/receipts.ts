// The messages by which a command tells of its run. Headless callers parse them: docs/running.md has the protocol.
import { writeSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { codeOf, type Refusal } from "../../common/errors.js";
import { inert, nonBlank } from "../../common/text.js";
import type { RunHandle } from "../../host/run/launch.js";
import { type Mode, modeOf } from "../../host/runners/pi/adapter.js";
import type { FinishedRun, Start } from "../../model/result.js";
import { digest } from "../../views/digest.js";
import { banner } from "../../views/progress.js";
import { followText } from "../../views/status.js";
import { bounded, CARD_CHARS, INFO, RECEIPT, RESULT_RECEIPT } from "./messages.js";
import type { Runs } from "./runs.js";

/** Pi sends `process.stdout` to stderr, so this writes to the descriptor, which may be a full pipe. */
async function print(text: string): Promise<void> {
  const bytes = Buffer.from(`${text}\n`);
  for (let at = 0; at < bytes.length; ) {
    try {
      at += writeSync(1, bytes, at);
    } catch (error) {
      if (codeOf(error) !== "EAGAIN") return;
      await setTimeout(5);
    }
  }
}

export class Receipts {
  private readonly mode: Mode;

  constructor(
    private readonly runs: Runs,
    private readonly ctx: ExtensionContext,
  ) {
    this.mode = modeOf(ctx);
  }

  /** Says something that is not about a run's course. With a UI it stays out of the model's context. */
  async tell(text: string, level: "info" | "warning" = "info"): Promise<void> {
    if (this.ctx.hasUI) this.ctx.ui.notify(inert(text), level);
    else await this.send(INFO, inert(text), { eventKind: "workflow_info" });
  }

  rejected({ code, message }: Refusal, target: string): Promise<void> {
    return this.send(RECEIPT, inert(message), { eventKind: "workflow_rejected", code, target });
  }

  started(run: RunHandle): Promise<void> {
    return this.send(RECEIPT, banner(run.start), { eventKind: "workflow_start", ...this.paths(run) });
  }

  detached(start: Start): Promise<void> {
    const { runId, runDir } = start;
    return this.send(RECEIPT, `${banner(start)}\n${followText(runId)}`, {
      eventKind: "workflow_detached",
      runId,
      runDir,
    });
  }

  async ended(run: RunHandle, finished: FinishedRun): Promise<void> {
    const { runId, resultTextPath } = finished;
    const text = nonBlank(finished.result);
    const content = digest(finished, run.state);
    const result = async () =>
      text && this.send(RESULT_RECEIPT, text, { eventKind: "workflow_result", runId, resultTextPath });
    // A caller stops reading at the end receipt; a person wants the result at the bottom of the screen.
    if (this.mode !== "tui") await result();
    await this.send(RECEIPT, content, {
      eventKind: "workflow_end",
      ...this.paths(run),
      workflowStatus: finished.disposition.status,
      resultPersisted: finished.resultPersistence.ok,
      lineCount: content.split("\n").length,
      resultTextPath,
      exitCode: finished.exitCode,
    });
    if (this.mode === "tui") await result();
  }

  private paths({ folder }: RunHandle) {
    return {
      runId: folder.runId,
      runDir: folder.dir,
      journalPath: folder.path("journal"),
      resultPath: folder.path("result"),
    };
  }

  async send(customType: string, content: string, details: object): Promise<void> {
    const { runs, ctx, mode } = this;
    const message = { customType, content, display: true, details };
    // Plain `-p` shows no messages, and a Pi that was told to terminate has stopped forwarding them.
    if (mode === "print") return print(inert(content));
    if (mode === "json" && runs.closing === "session_shutdown") {
      return print(
        JSON.stringify({ type: "message_end", message: { role: "custom", ...message, timestamp: Date.now() } }),
      );
    }
    // Pi would count a whole result as context, and compact the conversation for it.
    const kept = mode === "tui" ? bounded(message, CARD_CHARS) : message;
    // A message sent while Pi is streaming would steer the model's turn.
    if (ctx.isIdle() || (await runs.untilIdle(ctx))) runs.pi.api.sendMessage(kept, { triggerTurn: false });
  }
}
