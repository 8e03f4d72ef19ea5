import { JournalReader } from "../host/evidence/journal-reader.js";
import { Refusal } from "../protocol/errors.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { EXIT } from "../protocol/outcome.js";
import { closingLines, firstLine } from "../views/digest.js";
import { banner } from "../views/progress.js";
import { COMMAND, print, printJson, printResult, tell } from "./print.js";
import { Progress } from "./progress.js";
import { runThroughPi, type Watcher } from "./through-pi.js";

export interface RunOptions {
  json?: boolean;
  model?: string;
  detach?: boolean;
}

/** Progress goes to stderr and the result to stdout. Resolves to the exit code. */
export async function run(request: LaunchRequest, options: RunOptions): Promise<number> {
  let progress: Progress | undefined;
  const watcher: Watcher = {
    started(start, journalPath) {
      tell(banner(start));
      if (!options.detach) progress = new Progress(new JournalReader(journalPath));
    },
    poll: () => progress?.poll(),
  };
  const piArgs = [...(options.model ? ["--model", options.model] : []), ...(request.rehearse ? ["--offline"] : [])];
  const { start, detached, finished, signal, stderr } = await runThroughPi(
    { request, detach: options.detach },
    piArgs,
    watcher,
  ).finally(() => progress?.clear());
  const signalled = signal && (signal === "SIGINT" ? EXIT.cancelled : EXIT.terminated);
  if (finished) {
    tell([firstLine(finished), ...closingLines(finished, COMMAND)].join("\n"));
    if (options.json) printJson(finished);
    else if (!finished.error) printResult(finished.result);
    return signalled ?? finished.exitCode;
  }
  if (signalled) return signalled;
  const said = stderr.trim().slice(-2000);
  if (!start) throw new Refusal("runner_prestart_failed", `Pi ended before the run started.\n${said}`);
  const { runId, runDir } = start;
  if (detached) {
    tell(`follow: ${COMMAND} status ${runId} --follow\nstop: ${COMMAND} stop ${runId}`);
    if (options.json) printJson({ ok: true, detached, runId, runDir });
    else print(runId);
    return 0;
  }
  const error = `Pi ended during the run. Go on with: ${COMMAND} resume ${runId}\n${said}`.trimEnd();
  tell(error);
  if (options.json) printJson({ ok: false, runId, runDir, error, exitCode: EXIT.failed });
  return EXIT.failed;
}
