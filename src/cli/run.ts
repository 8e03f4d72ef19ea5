import { Refusal } from "../protocol/errors.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { EXIT } from "../protocol/outcome.js";
import { inert } from "../protocol/text.js";
import { closingLines, firstLine } from "../views/digest.js";
import { Progress } from "./progress.js";
import { runThroughPi } from "./through-pi.js";

const RESUME = "pi-workflows run --resume";

function printResult(result: unknown): void {
  if (result === undefined) return;
  const text = typeof result === "string" ? result : JSON.stringify(result, null, 2);
  // A pipe gets the exact result; a terminal must not be steered by it.
  process.stdout.write((process.stdout.isTTY ? inert(text) : text) + (text.endsWith("\n") ? "" : "\n"));
}

/** Progress goes to stderr and the result to stdout. Resolves to the exit code. */
export async function run(request: LaunchRequest, options: { json?: boolean; model?: string }): Promise<number> {
  const progress = new Progress(process.stderr);
  const piArgs = [...(options.model ? ["--model", options.model] : []), ...(request.rehearse ? ["--offline"] : [])];
  const { finished, signal, stderr } = await runThroughPi(request, piArgs, progress).finally(() => progress.clear());
  const signalled = signal && (signal === "SIGINT" ? EXIT.cancelled : EXIT.terminated);
  if (finished) {
    console.error([firstLine(finished), ...closingLines(finished, RESUME)].join("\n"));
    if (options.json) console.log(JSON.stringify(finished));
    else if (!finished.error) printResult(finished.result);
    return signalled ?? finished.exitCode;
  }
  if (signalled) return signalled;
  const said = stderr.trim().slice(-2000);
  if (!progress.start) throw new Refusal("runner_prestart_failed", `Pi ended before the run started.\n${said}`);
  console.error(inert(`Pi ended during the run. Go on with: ${RESUME} ${progress.start.runId}\n${said}`));
  return EXIT.failed;
}
