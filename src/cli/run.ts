import { Refusal } from "../protocol/errors.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { EXIT } from "../protocol/outcome.js";
import { inert } from "../protocol/text.js";
import { closingLines, firstLine } from "../views/digest.js";
import { printJson, printResult } from "./print.js";
import { Progress } from "./progress.js";
import { runThroughPi } from "./through-pi.js";

export interface RunOptions {
  json?: boolean;
  model?: string;
}

/** Progress goes to stderr and the result to stdout. Resolves to the exit code. */
export async function run(request: LaunchRequest, options: RunOptions): Promise<number> {
  const progress = new Progress(process.stderr);
  const piArgs = [...(options.model ? ["--model", options.model] : []), ...(request.rehearse ? ["--offline"] : [])];
  const { finished, signal, stderr } = await runThroughPi(request, piArgs, progress).finally(() => progress.clear());
  const signalled = signal && (signal === "SIGINT" ? EXIT.cancelled : EXIT.terminated);
  if (finished) {
    console.error([firstLine(finished), ...closingLines(finished, "pi-workflows")].join("\n"));
    if (options.json) printJson(finished);
    else if (!finished.error) printResult(finished.result);
    return signalled ?? finished.exitCode;
  }
  if (signalled) return signalled;
  const said = stderr.trim().slice(-2000);
  if (!progress.start) throw new Refusal("runner_prestart_failed", `Pi ended before the run started.\n${said}`);
  const { runId, runDir } = progress.start;
  const error = `Pi ended during the run. Go on with: pi-workflows resume ${runId}\n${said}`.trimEnd();
  console.error(inert(error));
  if (options.json) printJson({ ok: false, runId, runDir, error, exitCode: EXIT.failed });
  return EXIT.failed;
}
