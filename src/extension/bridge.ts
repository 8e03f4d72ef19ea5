// What the CLI, or a Pi that detaches a run, loads into the user's Pi. It registers no tool,
// so it cannot clash with an installed copy.
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { Refusal, type StopReason } from "../common/errors.js";
import type { Pi } from "../host/runners/pi/adapter.js";
import { describeModel } from "../host/runners/pi/runner.js";
import type { RunningWorker } from "../model/worker.js";
import { BRIDGE, type BridgeEvent, type BridgeRequest, type WorkerRequest } from "../protocol/bridge.js";
import { Runs } from "./session/runs.js";
import { becomeSame } from "./session/same-pi.js";

const WATCH_MS = 500;

/** What a command's handler has of the process that started this Pi. */
interface Caller<Request> {
  request: Request;
  emit(event: BridgeEvent): void;
  /** From now on, the work outlives the caller. */
  detach(): void;
}

/** Pi has its own process group, so without `onOrphaned` it would go on spending unseen after the CLI was killed. */
async function serveCaller<Request>(
  dir: string,
  onOrphaned: () => unknown,
  work: (caller: Caller<Request>) => Promise<void>,
) {
  const emit = (event: BridgeEvent) => appendFileSync(join(dir, BRIDGE.events), `${JSON.stringify(event)}\n`);
  const cli = process.ppid;
  const watch = setInterval(() => process.ppid !== cli && onOrphaned(), WATCH_MS);
  try {
    const request = JSON.parse(readFileSync(join(dir, BRIDGE.request), "utf8"));
    rmSync(join(dir, BRIDGE.request));
    await work({ request, emit, detach: () => clearInterval(watch) });
  } catch (error) {
    const { code, message } = Refusal.from(error);
    emit({ refused: { code, message } });
  } finally {
    clearInterval(watch);
    // A CLI that was killed could not clean up.
    if (process.ppid !== cli) rmSync(dir, { recursive: true, force: true });
  }
}

export function activate(pi: Pi): void {
  const runs = new Runs(pi);
  let worker: RunningWorker | undefined;
  const end = (reason: StopReason) => Promise.all([runs.close(reason), worker?.stop(true)]);
  pi.api.registerCommand(BRIDGE.workerCommand, {
    handler: (dir, ctx) =>
      serveCaller<WorkerRequest>(
        dir,
        () => end("aborted"),
        async ({ request, emit }) => {
          const { serveInPi } = await import("./session/worker.js");
          const running = await serveInPi(pi, ctx, request, (said) => emit({ said }));
          worker = running;
          process.on("SIGINT", () => void running.stop());
          await running.done;
          emit({ stopped: true });
        },
      ),
  });
  pi.api.registerCommand(BRIDGE.command, {
    handler: (dir, ctx) =>
      runs.hold(ctx, () =>
        serveCaller<BridgeRequest>(
          dir,
          () => end("aborted"),
          async ({ emit, ...caller }) => {
            const { request, outputInodes, detach, inherited, carried, workersModel } = caller.request;
            // The Pi that hands a run over may be cut off with its terminal, and the run is to outlive that.
            if (carried) caller.detach();
            if (inherited) await becomeSame(pi, ctx, inherited, request.rehearse);
            const given = workersModel
              ? Object.create(ctx, { model: { value: describeModel(ctx, workersModel) } })
              : ctx;
            const run = await runs.start(given, request, { outputInodes, carried });
            if (carried?.paused) run.controls?.pause();
            // A script that was refused has no controls, and its caller should hear of that.
            const detached = detach && run.controls !== undefined;
            if (detached) caller.detach();
            emit({ started: run.start, journalPath: run.folder.path("journal"), detached });
            const finished = await run.done;
            if (!detached) emit({ finished });
          },
        ),
      ),
  });
  pi.api.on("session_shutdown", async () => void (await end("session_shutdown")));
}
