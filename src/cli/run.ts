import { Refusal } from "../common/errors.js";
import { JournalReader } from "../host/evidence/reading/journal-reader.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { EXIT } from "../protocol/outcome.js";
import { SHELL } from "../views/commands.js";
import { closingLines, firstLine } from "../views/digest.js";
import { banner } from "../views/progress.js";
import { printJson, printResult, show, tell } from "./print.js";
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
  const exit = runThroughPi({ request, detach: options.detach }, piArgs, watcher);
  const { start, detached, finished, signal, stderr } = await exit.finally(() => progress?.clear());
  const signalled = signal && (signal === "SIGINT" ? EXIT.cancelled : EXIT.terminated);
  if (finished) {
    tell(`${firstLine(finished)}\n${closingLines(finished, SHELL)}`);
    printResult(finished, options.json);
    return signalled ?? finished.exitCode;
  }
  if (signalled) return signalled;
  const said = stderr.trim().slice(-2000);
  if (!start) throw new Refusal("runner_prestart_failed", `Pi ended before the run started.\n${said}`);
  const { runId, runDir } = start;
  if (detached) {
    tell(`follow: ${SHELL} status ${runId} --follow\nstop: ${SHELL} stop ${runId}`);
    show(options, { ok: true, detached, runId, runDir }, () => runId);
    return 0;
  }
  const error = `Pi ended during the run. Go on with: ${SHELL} resume ${runId}\n${said}`.trimEnd();
  tell(error);
  if (options.json) printJson({ ok: false, runId, runDir, error, exitCode: EXIT.failed });
  return EXIT.failed;
}
