// `run`, `resume` and `continue`: from what was typed to a request, and from the run's end to an exit code.
import { fstatSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { invalidRequest, Refusal } from "../common/errors.js";
import { REMOTE_VARIABLE } from "../common/processes.js";
import { type Exit, runThroughPi, type Watcher } from "../host/run/through-pi.js";
import { JournalReader, workingFolderOf } from "../host/store/reader.js";
import { buildRequest, type Flag, RUN_FLAGS } from "../model/flags.js";
import type { LaunchRequest } from "../model/launch.js";
import { EXIT } from "../model/outcome.js";
import { closingLines, firstLine } from "../views/digest.js";
import { SHELL } from "../views/layout.js";
import { banner } from "../views/progress.js";
import { followText, resumePlanText } from "../views/status.js";
import { project } from "./arguments.js";
import { printJson, printResult, show, tell } from "./print.js";
import { Progress } from "./progress.js";

interface Options {
  json?: boolean;
  model?: string;
  detach?: boolean;
  /** The flags of a run, in the order in which they were typed. */
  given: [Flag, string][];
  inputFile?: string;
  answer?: string[];
}

const INPUT_FILE = RUN_FLAGS.find(({ name }) => name === "--input-file") as Flag;

async function read({ given, inputFile }: Options, target?: string, words: string[] = []): Promise<LaunchRequest> {
  const input = words.join(" ");
  if (input === "-" && inputFile) throw invalidRequest("Give the input once: as -, or with --input-file.");
  if (input === "-") given.push([INPUT_FILE, "-"]);
  return buildRequest(target, given, input === "-" ? undefined : input, process.cwd(), await stdinFor(given));
}

async function start(request: LaunchRequest, options: Options): Promise<number | undefined> {
  // Nobody can answer a child's question here, but a handoff can wait for a later command.
  if (!request.plan) return run({ noOperator: false, ...request }, options);
  const plan = await (await import("../host/run/launch.js")).planResume(request);
  return show(options, plan, () => resumePlanText(plan));
}

export const VERBS = {
  async run(target: string | undefined, words: string[], options: Options) {
    const request = await read(options, target, words);
    const { input, inputValue, namedArgs, items, args, answers, resumeFromRunId } = request;
    if ([input, inputValue, namedArgs, items, args, answers, resumeFromRunId].every((each) => each === undefined))
      warnOfUnreadStdin();
    return start(request, options);
  },

  async resume(resumeFromRunId: string, words: string[], options: Options) {
    return start({ ...(await read(options, undefined, words)), resumeFromRunId }, options);
  },

  async continue(runId: string, options: Options) {
    const { answerRun } = await import("../host/run/answers.js");
    const given = await read(options);
    const answered = await answerRun(process.cwd(), runId, options.answer ?? [], given);
    if (answered.request) return start({ ...given, ...answered.request }, options);
    return show(options, { ok: true, ...answered }, () => answered.told);
  },
};

/** Standard input is read only where `-` asks for it: cron, CI and agents leave a pipe open that nobody ever writes to. */
async function stdinFor(given: [Flag, string][]): Promise<Uint8Array | undefined> {
  const readers = new Set(given.flatMap(([flag, value]) => (flag.value === "file" && value === "-" ? flag.name : [])));
  if (readers.size === 0) return undefined;
  if (readers.size > 1) {
    const problem = `Standard input can be read once, but ${[...readers].join(" and ")} each ask for it.`;
    throw invalidRequest(`${problem} Give a file for the others.`);
  }
  if (process.stdin.isTTY) tell("Reading from the terminal. End with Ctrl-D.");
  return buffer(process.stdin);
}

/** `git diff | pi-workflows run review` would otherwise review nothing, and say nothing of it. */
function warnOfUnreadStdin(): void {
  const stats = fstatSync(0);
  if (stats.isFIFO() || (stats.isFile() && stats.size > 0))
    tell("warning: standard input is not read. To make it the input, put - after the workflow's name.");
}

/** Pi does not start with a model that it does not know, but a run's workers may know it. */
async function launchInPi(request: LaunchRequest, { model, detach }: Options, watcher: Watcher): Promise<Exit> {
  const piArgs = [...(model ? ["--model", model] : []), ...(request.rehearse ? ["--offline"] : [])];
  const exit = await runThroughPi({ request, detach }, piArgs, watcher);
  const isUnknown = !exit.start && !exit.signal && model?.includes("/") && exit.stderr.includes(`"${model}" not found`);
  if (!isUnknown || request.rehearse || request.answers || !process.env[REMOTE_VARIABLE]) return exit;
  return runThroughPi({ request, detach, workersModel: model }, [], watcher).catch((error) => {
    if (Refusal.from(error).code !== "no_model") throw error;
    return exit;
  });
}

/** Progress goes to stderr and the result to stdout. Resolves to the exit code. */
async function run(request: LaunchRequest, options: Options): Promise<number> {
  let progress: Progress | undefined;
  const watcher: Watcher = {
    cwd: workingFolderOf(project().root, request.resumeFromRunId ?? request.continuation?.originRunId),
    signals: ["SIGINT", "SIGTERM", "SIGHUP"],
    started(start, journalPath) {
      tell(banner(start));
      if (!options.detach) progress = new Progress(new JournalReader(journalPath));
    },
    poll: () => progress?.poll(),
  };
  const exit = launchInPi(request, options, watcher);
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
    tell(followText(runId));
    show(options, { ok: true, detached, runId, runDir }, () => runId);
    return 0;
  }
  const error = `Pi ended during the run. Go on with: ${SHELL} resume ${runId}\n${said}`.trimEnd();
  tell(error);
  if (options.json) printJson({ ok: false, runId, runDir, error, exitCode: EXIT.failed });
  return EXIT.failed;
}
