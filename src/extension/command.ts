// `/workflows` and `/workflow-stop`.
import type { ExtensionCommandContext, ExtensionContext } from "@mariozechner/pi-coding-agent";
import type { RunHandle } from "../host/run/launch.js";
import { Refusal } from "../protocol/errors.js";
import { RUN_FLAGS } from "../protocol/flags.js";
import { EXIT } from "../protocol/outcome.js";
import { inert } from "../protocol/text.js";
import { progressLine, title } from "../views/progress.js";
import { parseRun } from "./parse.js";
import { Receipts } from "./receipts.js";
import { isHeadless, type Runs } from "./runs.js";

const REDRAW_MS = 250;

const USAGE = [
  "/workflows run <name|path> [options] [--] [input]",
  "/workflows stop [run|last]",
  "",
  ...RUN_FLAGS.map(({ name, value, help }) => `  ${`${name}${value ? ` <${value}>` : ""}`.padEnd(24)}${help}`),
].join("\n");

function tell(ctx: ExtensionContext, text: string, level: "info" | "warning" = "info"): void {
  if (ctx.hasUI) ctx.ui.notify(inert(text), level);
  else console.error(inert(text));
}

function showProgress(runs: Runs, { ui }: ExtensionContext, run: RunHandle): void {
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
async function runToEnd(runs: Runs, ctx: ExtensionContext, line: string): Promise<number> {
  const receipts = new Receipts(runs, ctx);
  let target = "";
  let run: RunHandle;
  try {
    const request = parseRun(line, ctx.cwd, (typed) => {
      target = typed;
    });
    if (!ctx.isIdle()) {
      const busy = "Pi is still answering, so the workflow was not started. Run it again when Pi is idle.";
      tell(ctx, busy, "warning");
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

async function refuseVerb(runs: Runs, ctx: ExtensionContext, verb: string): Promise<number> {
  await new Receipts(runs, ctx).rejected(new Refusal("invalid_request", `Unknown command "${verb}".\n${USAGE}`), "");
  return EXIT.refused;
}

export async function runCommand(runs: Runs, args: string, ctx: ExtensionCommandContext): Promise<void> {
  const [, verb = "", rest = ""] = args.match(/^\s*(\S*)(.*)$/s) ?? [];
  const headless = isHeadless(ctx);
  if (verb === "stop") return tell(ctx, await runs.stop(rest.trim()));
  if (verb === "" || (verb !== "run" && !headless)) return tell(ctx, USAGE);
  const exitCode = runs.hold(ctx, () => (verb === "run" ? runToEnd(runs, ctx, rest) : refuseVerb(runs, ctx, verb)));
  // While a handler is awaited Pi takes no other command, `stop` included.
  if (!headless) return void exitCode.catch((error) => console.error(error));
  const code = await exitCode;
  // Pi takes several prompts; the first that went wrong decides.
  process.exitCode ||= code;
}
