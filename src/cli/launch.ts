// `run`, `resume` and `continue`: from what was typed to a request.
import { Refusal } from "../common/errors.js";
import { buildRequest, type Flag, RUN_FLAGS } from "../protocol/flags.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { resumePlanText } from "../views/resume-plan.js";
import { show } from "./print.js";
import { type RunOptions, run } from "./run.js";
import { stdinFor, warnOfUnreadStdin } from "./stdin.js";

interface Options extends RunOptions {
  /** The flags of a run, in the order in which they were typed. */
  given: [Flag, string][];
  inputFile?: string;
  answer?: string[];
}

const INPUT_FILE = RUN_FLAGS.find(({ name }) => name === "--input-file") as Flag;

async function read({ given }: Options, target?: string, input?: string): Promise<LaunchRequest> {
  return buildRequest(target, given, input, process.cwd(), await stdinFor(given));
}

async function start(request: LaunchRequest, options: Options): Promise<number | undefined> {
  // Nobody can answer a child's question here, but a handoff can wait for a later command.
  if (!request.plan) return run({ noOperator: false, ...request }, options);
  const plan = await (await import("../host/run/launch/launch.js")).planResume(request);
  return show(options, plan, () => resumePlanText(plan));
}

export const VERBS = {
  async run(target: string | undefined, words: string[], options: Options) {
    const input = words.join(" ");
    if (input === "-" && options.inputFile)
      throw new Refusal("invalid_request", "Give the input once: as -, or with --input-file.");
    if (input === "-") options.given.push([INPUT_FILE, "-"]);
    const request = await read(options, target, input === "-" ? undefined : input);
    if (!(request.input ?? request.items ?? request.args ?? request.answers ?? request.resumeFromRunId))
      warnOfUnreadStdin();
    return start(request, options);
  },

  async resume(resumeFromRunId: string, options: Options) {
    return start({ ...(await read(options)), resumeFromRunId }, options);
  },

  async continue(runId: string, options: Options) {
    const { answerHandoff } = await import("../host/run/stored/handoff-answers.js");
    return start({ ...(await read(options)), ...answerHandoff(process.cwd(), runId, options.answer ?? []) }, options);
  },
};
