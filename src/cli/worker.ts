// `worker`: serves a queue through the user's own pi, until it is told to stop.
import { invalidRequest } from "../common/errors.js";
import { REMOTE_VARIABLE } from "../common/processes.js";
import { check } from "../common/validate.js";
import { runThroughPi, type Watcher } from "../host/run/through-pi.js";
import { milliseconds, numberIn, wholeNumber } from "../model/flags.js";
import { EXIT } from "../model/outcome.js";
import { workerOptionsSchema } from "../model/worker.js";
import { printJson, tell } from "./print.js";

type Options = Partial<Record<"queue" | "slots" | "setup" | "name" | "keep", string>> & {
  once?: boolean;
  json?: boolean;
};

export async function worker({ json, slots, keep, ...given }: Options): Promise<number> {
  const numbers = {
    slots: slots === undefined ? undefined : numberIn("--slots", slots, wholeNumber),
    keepMs: keep === undefined ? undefined : numberIn("--keep", keep, milliseconds),
  };
  const options = check(workerOptionsSchema, { ...given, ...numbers }, (problem) => invalidRequest(`--${problem}.`));
  const watcher: Watcher = {
    signals: ["SIGINT", "SIGTERM", "SIGHUP"],
    said: (said) => (json ? printJson({ said }) : tell(said)),
  };
  const { stopped, signal, stderr } = await runThroughPi(
    { worker: options, address: process.env[REMOTE_VARIABLE] },
    [],
    watcher,
  );
  if (stopped || signal) return 0;
  tell(`Pi ended under the worker.\n${stderr.trim().slice(-2000)}`);
  return EXIT.failed;
}
