// `run`, `resume` and `continue`.
import type { Command } from "commander";
import { Refusal } from "../protocol/errors.js";
import { buildRequest, type Flag, RUN_FLAGS } from "../protocol/flags.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { print, printJson } from "./print.js";
import type { RunOptions } from "./run.js";
import { stdinFor, warnOfUnreadStdin } from "./stdin.js";
import { RUN_ID } from "./stored-verbs.js";

const RESUME_ONLY = ["--plan", "--keep-failures", "--allow-drift"];
/** A resume or a continuation takes these from the earlier run. */
const FIRST_LAUNCH_ONLY = ["--resume", "--rehearse", "--input-file", "--items-file", "--run-name", "--workspace-dir"];

const INPUT_FILE = RUN_FLAGS.find(({ name }) => name === "--input-file") as Flag;

/** Returns the flags as they were given, in order. */
function addFlags(command: Command, except: string[]): [Flag, string][] {
  const given: [Flag, string][] = [];
  command
    .option("--model <model>", "the model for children, as pi takes it")
    .option("--detach", "print the run's id and return; the run goes on by itself")
    .option("--json", "print the whole result as JSON");
  for (const flag of RUN_FLAGS.filter(({ name }) => !except.includes(name))) {
    command.option(flag.value ? `${flag.name} <${flag.value}>` : flag.name, flag.help);
    command.on(`option:${flag.name.slice(2)}`, (value = "") => given.push([flag, value]));
  }
  return given;
}

async function start(request: LaunchRequest, options: RunOptions): Promise<void> {
  if (request.plan) {
    const [{ planResume }, { resumePlanText }] = await Promise.all([
      import("../host/run/launch.js"),
      import("../views/resume-plan.js"),
    ]);
    const plan = await planResume(request, process.cwd());
    return options.json ? printJson(plan) : print(resumePlanText(plan));
  }
  const { run } = await import("./run.js");
  // Nobody can answer a child's question here, but a handoff can wait for a later command.
  const code = await run({ noOperator: false, ...request }, options);
  process.exitCode ||= code;
}

export function addLaunchVerbs(program: Command): void {
  const cwd = process.cwd();
  const read = async (target: string | undefined, given: [Flag, string][], input?: string) =>
    buildRequest(target, given, input, cwd, await stdinFor(given));
  const runVerb = program
    .command("run")
    .description("run a workflow through your own pi")
    .argument("[workflow]", "a saved name, or a script's path from the project root")
    .argument("[input...]", "the script's input, or - to read it from standard input");
  const runFlags = addFlags(runVerb, []);
  runVerb.action(async (target: string | undefined, words: string[], options) => {
    const input = words.join(" ");
    if (input === "-" && options.inputFile)
      throw new Refusal("invalid_request", "Give the input once: as -, or with --input-file.");
    if (input === "-") runFlags.push([INPUT_FILE, "-"]);
    const request = await read(target, runFlags, input === "-" ? undefined : input);
    if (!(request.input ?? request.items ?? request.args ?? request.answers ?? request.resumeFromRunId))
      warnOfUnreadStdin();
    await start(request, options);
  });

  const resume = program
    .command("resume")
    .description("go on with a run, reusing its answers")
    .argument("<run>", RUN_ID);
  const resumeFlags = addFlags(resume, FIRST_LAUNCH_ONLY);
  resume.action(async (resumeFromRunId: string, options) =>
    start({ ...(await read(undefined, resumeFlags)), resumeFromRunId }, options),
  );

  const answer = program
    .command("continue")
    .description("answer the questions that a run ended with")
    .argument("<run>", RUN_ID)
    .option(
      "--answer <text>",
      "the answer; for several questions, repeat it as id=answer",
      (text, all: string[] = []) => [...all, text],
    );
  const answerFlags = addFlags(answer, [...FIRST_LAUNCH_ONLY, ...RESUME_ONLY]);
  answer.action(async (runId: string, options) => {
    const { answerHandoff } = await import("../host/run/handoff-answers.js");
    await start(
      { ...(await read(undefined, answerFlags)), ...answerHandoff(cwd, runId, options.answer ?? []) },
      options,
    );
  });
}
