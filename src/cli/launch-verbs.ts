// `run`, `resume` and `continue`.
import type { Command } from "commander";
import { buildRequest, type Flag, RUN_FLAGS } from "../protocol/flags.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { printJson } from "./print.js";
import { type RunOptions, run } from "./run.js";

const RESUME_ONLY = ["--plan", "--keep-failures", "--allow-drift"];
/** A resume or a continuation takes these from the earlier run. */
const FIRST_LAUNCH_ONLY = ["--resume", "--rehearse", "--input-file", "--items-file", "--run-name", "--workspace-dir"];

/** Returns the flags as they were given, in order. */
function addFlags(command: Command, except: string[]): [Flag, string][] {
  const given: [Flag, string][] = [];
  command
    .option("--model <model>", "the model for children, as pi takes it")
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
    return options.json ? printJson(plan) : console.log(resumePlanText(plan));
  }
  // Nobody can answer a child's question here, but a handoff can wait for a later command.
  const code = await run({ noOperator: false, ...request }, options);
  process.exitCode ||= code;
}

export function addLaunchVerbs(program: Command): void {
  const cwd = process.cwd();
  const runVerb = program
    .command("run")
    .description("run a workflow through your own pi")
    .argument("[workflow]", "a saved name, or a script's path from the project root")
    .argument("[input...]", "the script's input");
  const runFlags = addFlags(runVerb, []);
  runVerb.action((target: string | undefined, input: string[], options) =>
    start(buildRequest(target, runFlags, input.join(" "), cwd), options),
  );

  const resume = program
    .command("resume")
    .description("go on with a run, reusing its answers")
    .argument("<run>", "its id, the end of its id, or last");
  const resumeFlags = addFlags(resume, FIRST_LAUNCH_ONLY);
  resume.action((resumeFromRunId: string, options) =>
    start({ ...buildRequest(undefined, resumeFlags, undefined, cwd), resumeFromRunId }, options),
  );

  const answer = program
    .command("continue")
    .description("answer the questions that a run ended with")
    .argument("<run>", "its id, the end of its id, or last")
    .option(
      "--answer <text>",
      "the answer; for several questions, repeat it as id=answer",
      (text, all: string[] = []) => [...all, text],
    );
  const answerFlags = addFlags(answer, [...FIRST_LAUNCH_ONLY, ...RESUME_ONLY]);
  answer.action(async (runId: string, options) => {
    const { answerHandoff } = await import("../host/run/handoff.js");
    await start(
      { ...buildRequest(undefined, answerFlags, undefined, cwd), ...answerHandoff(cwd, runId, options.answer ?? []) },
      options,
    );
  });
}
