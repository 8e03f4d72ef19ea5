// Runs that the model started and did not wait for. It is told of each once, and never in the middle of a turn.
import { setTimeout } from "node:timers/promises";
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { attempted } from "../../common/errors.js";
import type { RunHandle } from "../../host/run/launch.js";
import { throughMoves } from "../../host/run/moves.js";
import { parentSession } from "../../host/runners/pi/adapter.js";
import { FOLLOW_POLL_MS, type StoredRun } from "../../host/store/reader.js";
import { wasDetached } from "../../model/outcome.js";
import type { FinishedRun } from "../../model/result.js";
import type { RunState } from "../../model/state.js";
import { RECEIPT } from "./messages.js";
import { isHeadless, type Runs } from "./runs.js";

const POLL_MS = 50;

interface Ended {
  finished: FinishedRun;
  state: RunState;
}

type Describe = (ended: Ended) => string;

export class Background {
  /** The runs whose end the model has not seen. */
  private readonly untold = new Map<string, { ended?: Ended; describe: Describe }>();
  private holdsTurns = false;

  constructor(private readonly runs: Runs) {}

  add(ctx: ExtensionContext, run: RunHandle, describe: Describe): void {
    const { runs, untold } = this;
    const { runId } = run.folder;
    const session = parentSession(runs.pi);
    const headless = isHeadless(ctx);
    const launchedAt = ctx.sessionManager.getLeafId();
    untold.set(runId, { describe });
    if (headless) this.holdTurns();
    let turn: AbortSignal | undefined;
    const unwatchTurns = session.agent.subscribe((_event, latest) => {
      turn = latest;
    });
    const watch = async () => {
      const ended = await this.endOf(run);
      if (untold.has(runId)) untold.set(runId, { describe, ended });
      if (headless) return;
      // Pi 0.73 calls itself idle while it compacts, and between two tries.
      while (!runs.closing && (!ctx.isIdle() || session.isCompacting || session.isRetrying)) await setTimeout(POLL_MS);
      // The session may be opened again, and its model has been promised word.
      if (runs.closing) return void attempted(() => this.tell(runId, false));
      const { disposition, operatorHandoff } = ended.finished;
      const isOnBranch = ctx.sessionManager.getBranch().some(({ id }) => id === launchedAt);
      // After a stop, a question, Esc or a move in the session's tree, the next move is the user's.
      this.tell(runId, disposition.status !== "cancelled" && !operatorHandoff && !turn?.aborted && isOnBranch);
    };
    runs
      .hold(ctx, watch)
      .catch((error) => console.error(error))
      .finally(unwatchTurns);
  }

  /** A run that moves ends in its own process. If the session closes first, the move is all that there is to tell. */
  private async endOf({ done, state, folder }: RunHandle): Promise<Ended> {
    const here = { finished: await done, state };
    if (!wasDetached(here.finished.disposition)) return here;
    const waits = () => !this.runs.closing;
    const untilEnded = async (run: StoredRun) => {
      for (; waits() && run.summary.status === "running"; await run.refresh()) await setTimeout(FOLLOW_POLL_MS);
    };
    const last = await throughMoves(folder, { tell() {}, waits }, untilEnded).catch(() => undefined);
    return last?.finished ? { finished: last.finished, state: last.state } : here;
  }

  /** The model has asked for itself. */
  seen(runId: string): void {
    for (const [launchedAs, { ended }] of this.untold)
      if (runId === launchedAs || runId === ended?.finished.runId) this.untold.delete(launchedAs);
  }

  private tell(runId: string, triggerTurn: boolean): void {
    const { ended, describe } = this.untold.get(runId) ?? {};
    if (!ended || !describe) return;
    this.untold.delete(runId);
    const { runId: endedAs, runDir, disposition } = ended.finished;
    const details = {
      eventKind: "workflow_background_end",
      runId: endedAs,
      runDir,
      workflowStatus: disposition.status,
    };
    const content = wasDetached(disposition)
      ? `The background run ${runId} carries on in a process of its own. You will not be told of its end: ask with action "result".`
      : `A background run has ended.\n${describe(ended)}`;
    this.runs.pi.api.sendMessage(
      { customType: RECEIPT, content, display: true, details },
      { triggerTurn, deliverAs: "followUp" },
    );
  }

  /** A headless Pi leaves when its model has no more to say, so the end of that turn waits. Pi awaits only these listeners. */
  private holdTurns(): void {
    if (this.holdsTurns) return;
    this.holdsTurns = true;
    const { runs, untold } = this;
    parentSession(runs.pi).agent.subscribe(async (event, signal) => {
      if (event.type !== "turn_end" || event.message.role !== "assistant" || event.toolResults.length > 0) return;
      // After an error there may be no further turn to wait in.
      const all = event.message.stopReason === "error";
      const waits = () => {
        const open = [...untold.values()].filter(({ ended }) => !ended).length;
        return open > 0 && (all || open === untold.size);
      };
      const leaving = () => signal.aborted || runs.closing;
      while (waits() && !leaving()) await setTimeout(POLL_MS);
      if (!leaving()) for (const runId of untold.keys()) this.tell(runId, true);
    });
  }
}
