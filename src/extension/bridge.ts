// What the CLI loads into the user's Pi. It registers no tool, so it cannot clash with an installed copy.
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Pi } from "../host/pi/adapter.js";
import { BRIDGE, type BridgeEvent, type BridgeRequest } from "../protocol/bridge.js";
import { Refusal } from "../protocol/errors.js";
import { startOf } from "./receipts.js";
import { Runs } from "./runs.js";

const WATCH_MS = 500;

export function activate(pi: Pi): void {
  const runs = new Runs(pi);
  pi.api.registerCommand(BRIDGE.command, {
    handler: (dir, ctx) =>
      runs.hold(ctx, async () => {
        const emit = (event: BridgeEvent) => appendFileSync(join(dir, BRIDGE.events), `${JSON.stringify(event)}\n`);
        // Pi has its own process group, so it would go on spending unseen after the CLI was killed.
        const cli = process.ppid;
        const watch = setInterval(() => process.ppid !== cli && runs.close("aborted"), WATCH_MS);
        try {
          const { request, outputInodes }: BridgeRequest = JSON.parse(readFileSync(join(dir, BRIDGE.request), "utf8"));
          const run = await runs.start(ctx, request, { outputInodes });
          emit({ started: startOf(run), journalPath: run.folder.journalPath });
          emit({ finished: await run.done });
        } catch (error) {
          const { code, message } = Refusal.from(error);
          emit({ refused: { code, message } });
        } finally {
          clearInterval(watch);
        }
      }),
  });
  pi.api.on("session_shutdown", () => runs.close("session_shutdown"));
}
