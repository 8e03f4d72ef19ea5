// The runs of one Pi session, and what ends them from outside: a stop, an interrupt, Pi's shutdown.
import { setTimeout as sleep } from "node:timers/promises";
import type { ExtensionContext, SessionShutdownEvent } from "@mariozechner/pi-coding-agent";
import { attempted, invalidRequest, Refusal, type StopReason } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { carryOnSetting } from "../../host/limits/settings.js";
import { launch, type RunHandle } from "../../host/run/launch.js";
import type { Frontend } from "../../host/run/prepare.js";
import { addToTotals, modeOf, type Pi, parentSession } from "../../host/runners/pi/adapter.js";
import { operatorAt } from "../../host/runners/pi/operator.js";
import { connectToPi } from "../../host/runners/pi/runner.js";
import { meansLast, type RunFolder, requestStop, resolveRun, stopRequested } from "../../host/store/runs.js";
import { EXIT, wasDetached } from "../../model/outcome.js";
import type { RunEvent } from "../../protocol/control.js";
import { stopText } from "../../views/status.js";
import { CHECK_TOOL } from "../tools/definitions.js";
import { carryOn } from "./detach.js";
import type { CutOff } from "./messages.js";
import { type SamePi, samePi } from "./same-pi.js";

/** After an interrupt, how long Pi has to flush its output and leave by itself. */
const EXIT_GRACE_MS = 1000;
const IDLE_POLL_MS = 50;
/** Pi 1.x aborts its tool calls, and their runs, just before it announces a shutdown. */
const ABORT_LEAD_MS = 1000;
const SHUTDOWN_SIGNALS = ["SIGTERM", "SIGHUP"] as const;

export function isHeadless(ctx: ExtensionContext): boolean {
  return ["json", "print"].includes(modeOf(ctx));
}

export class Runs {
  /** Set once the session is on its way out. */
  closing: StopReason | undefined;
  readonly active = new Map<string, RunHandle>();
  /** The runs that the user wants to outlive the switch of session that is under way. */
  chosenToCarryOn: RunHandle[] = [];
  /** What to tell of the runs that were to outlive the session. */
  readonly partingWords: string[] = [];
  /** For each run that a person watches, Pi as it was at the launch: the user may change the model afterwards. */
  private readonly launchedIn = new WeakMap<RunHandle, SamePi>();
  private readonly closer = new AbortController();
  /** Takes down the dialogs that no run owns. */
  readonly closed = this.closer.signal;
  private lastSettled: { folder: RunFolder; moved: boolean } | undefined;
  private readonly cutOff: (CutOff & { at: number })[] = [];
  private readonly work = new Set<Promise<unknown>>();
  private readonly launches = new Set<Promise<unknown>>();
  private parting: Promise<unknown> | undefined;
  /** The runs that are to outlive the session. One may have to wait for a command before it moves. */
  private moving: RunHandle[] = [];
  private onInterrupt = () => {};
  /** A terminal that closes is a quit, but whoever sends SIGTERM wants the work to end. */
  private readonly onTerminate = (signal: NodeJS.Signals) =>
    void (signal === "SIGHUP" ? this.leave("quit") : this.close("session_shutdown"));
  private closingSince: number | undefined;
  private hearsDispose = false;

  constructor(
    readonly pi: Pi,
    private readonly onStart?: (ctx: ExtensionContext, run: RunHandle) => void,
  ) {}

  /** Keeps Pi from leaving before `work` is done: a launch, its run, and the telling of its result. */
  hold<T>(ctx: ExtensionContext, work: () => Promise<T>): Promise<T> {
    if (this.work.size === 0) {
      // Unhandled, SIGINT kills Pi at once and orphans whatever the children's tools are running.
      this.onInterrupt = () => void this.interrupt(ctx);
      process.on("SIGINT", this.onInterrupt);
      // Ahead of Pi, whose abort would pass for the user's. A signal that nobody handles is left to end the process.
      for (const signal of SHUTDOWN_SIGNALS)
        if (process.listenerCount(signal) > 0) process.prependListener(signal, this.onTerminate);
    }
    const held = work().finally(() => {
      this.work.delete(held);
      if (this.work.size > 0) return;
      for (const signal of SHUTDOWN_SIGNALS) process.off(signal, this.onTerminate);
      if (this.closing !== "aborted") process.off("SIGINT", this.onInterrupt);
    });
    this.work.add(held);
    return held;
  }

  async start(
    ctx: ExtensionContext,
    request: unknown,
    extra?: Pick<Frontend, "byModel" | "carried" | "outputInodes" | "onLine">,
  ): Promise<RunHandle> {
    if (this.closing)
      throw new Refusal("session_stale", "This Pi session is closing. Start the run from the next one.");
    const connect: Frontend["connect"] = (needs) => connectToPi(this.pi, ctx, needs, [CHECK_TOOL]);
    const operator = ctx.hasUI ? operatorAt(this.pi, ctx.ui) : undefined;
    const frontend = { cwd: ctx.cwd, headless: isHeadless(ctx), connect, operator, signal: this.closed, ...extra };
    const onEvent = (event: RunEvent) => this.pi.api.events.emit(`workflow:${event.event}`, event);
    const same = ctx.hasUI ? attempted(() => samePi(this.pi, ctx)) : undefined;
    const launching = launch(request, { ...frontend, onEvent }).then((run) => {
      if (same) this.launchedIn.set(run, same);
      return this.track(ctx, run);
    });
    this.launches.add(launching);
    return launching.finally(() => this.launches.delete(launching));
  }

  private track(ctx: ExtensionContext, run: RunHandle): RunHandle {
    const { runId } = run.folder;
    this.active.set(runId, run);
    if (this.closing) run.stop(this.closing);
    this.closeOnDispose();
    void run.done.then(({ disposition, workflow, replay, rehearsal, totals: { usage } }) => {
      // A session that has been disposed of takes nothing.
      if (!rehearsal && usage.totalTokens > 0) attempted(() => addToTotals(this.pi, workflow, runId, usage));
      if (disposition.status === "cancelled" && !["operator_stop", "detached"].includes(disposition.reason))
        this.cutOff.push({ runId, workflow, replay, at: Date.now() });
      this.active.delete(runId);
      this.lastSettled = { folder: run.folder, moved: wasDetached(disposition) };
    });
    this.onStart?.(ctx, run);
    return run;
  }

  /** An app that embeds Pi ends a session with `dispose()`, of which no extension is told. */
  private closeOnDispose(): void {
    if (this.hearsDispose || this.closing) return;
    this.hearsDispose = true;
    const session = parentSession(this.pi);
    const { dispose } = session;
    session.dispose = () => {
      if (!this.closing) void this.close("session_shutdown");
      dispose.call(session);
    };
  }

  /** False if the session closes first. */
  async untilIdle(ctx: ExtensionContext): Promise<boolean> {
    while (!ctx.isIdle()) {
      if (this.closing) return false;
      await sleep(IDLE_POLL_MS);
    }
    return true;
  }

  /** Also true once another process has asked. */
  isStopping(runId: string): boolean {
    const run = this.active.get(runId);
    return run !== undefined && stopRequested(run.folder);
  }

  /** Returns what to tell the user. An id also reaches the runs of other processes; `last` only one that moved from here. */
  async stop(typed: string, cwd: string): Promise<string> {
    // A stop right behind its run must not find nothing. Otherwise it acts at once, ahead of a resume behind it.
    if (this.launches.size > 0) await Promise.allSettled(this.launches);
    const suffix = typed
      .replace(/^"(.+)"$/, "$1")
      .replace(/^#(?=.)/, "")
      .toLowerCase();
    const last = typed === "" || meansLast(suffix);
    const ids = [...this.active.keys()];
    const found = last ? ids.slice(-1) : ids.filter((id) => id.endsWith(suffix));
    const [runId] = found;
    if (runId === undefined) {
      if (!last) return stopText(requestStop(resolveRun(findProject(cwd).root, suffix)));
      if (!this.lastSettled) return "No run is active in this session.";
      const { folder, moved } = this.lastSettled;
      return stopText(moved ? requestStop(folder) : { runId: folder.runId, outcome: "already_settled" });
    }
    if (found.length > 1) return `${found.length} runs match ${typed}: ${found.join(", ")}. Give the whole id.`;
    const outcome = this.isStopping(runId) ? "already_requested" : "requested";
    this.active.get(runId)?.stop("operator_stop");
    return stopText({ runId, outcome });
  }

  /** Moves a run, or every run if none is named, to a process of its own. Returns what to tell the user. */
  async detach(typed: string, cwd: string): Promise<string> {
    if (this.launches.size > 0) await Promise.allSettled(this.launches);
    const named = typed && resolveRun(findProject(cwd).root, typed).runId;
    const chosen = [...this.active.values()].filter(({ folder }) => !named || folder.runId === named);
    const told = await this.carryOn(chosen);
    if (told.length > 0) return told.join("\n");
    throw invalidRequest(named ? `Run ${named} is not active in this session.` : "No run is active in this session.");
  }

  private carryOn(runs: RunHandle[]): Promise<string[]> {
    return Promise.all(
      runs.flatMap((run) => {
        const same = this.launchedIn.get(run);
        return same ? carryOn(run, same) : [];
      }),
    );
  }

  /** Closes the session as its user has left it: the runs that they chose carry on. */
  leave(how: SessionShutdownEvent["reason"]): Promise<CutOff[]> {
    if (!this.closing) {
      const asked = how === "quit" || how === "reload" ? [] : this.chosenToCarryOn;
      this.moving = attempted(carryOnSetting) === "always" ? [...this.active.values()] : asked;
      this.parting = this.carryOn(this.moving).then((told) => {
        this.partingWords.push(...told);
        for (const run of this.active.values()) run.stop("session_shutdown");
      });
    }
    return this.close("session_shutdown", this.moving);
  }

  /** Resolves to the runs that ended with the session. */
  async close(reason: StopReason, spared: RunHandle[] = []): Promise<CutOff[]> {
    this.closingSince ??= Date.now();
    const since = this.closingSince - ABORT_LEAD_MS;
    this.closing ??= reason;
    this.closer.abort();
    for (const run of this.active.values()) if (!spared.includes(run)) run.stop(reason);
    await Promise.allSettled([...this.work, this.parting]);
    return this.cutOff.filter(({ at }) => at >= since);
  }

  private async interrupt(ctx: ExtensionContext): Promise<void> {
    if (this.closing) return;
    const closed = this.close("aborted");
    ctx.abort();
    await closed;
    process.exitCode = EXIT.cancelled;
    setTimeout(() => process.exit(EXIT.cancelled), EXIT_GRACE_MS).unref();
  }
}
