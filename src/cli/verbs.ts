// Each verb's arguments, options and help. What it does loads only when it is used.
import { type Command, Option } from "commander";
import { GROUPINGS } from "../model/cost.js";
import { CHECK_MODES } from "../model/diagnostics.js";
import { BUDGET_FLAGS, FLAGS_OF, type Flag, type LaunchVerb } from "../model/flags.js";

const RUN_ID = "its id, the end of its id, or last";
const CALL = "its id, its label, or label@key";
const TARGET = "a saved name, or a script's path from the project root";

/** Takes the verb's arguments, then its options. It gives an exit code, or nothing for 0. */
type Handler = (...args: never[]) => unknown;

/** The option `given` lists each use of these flags, in order. */
function withFlags(command: Command, flags: Flag[]): Command {
  const given: [Flag, string][] = [];
  for (const flag of flags) {
    command.option(flag.value ? `${flag.name} <${flag.value}>` : flag.name, flag.help);
    command.on(`option:${flag.name.slice(2)}`, (value = "") => given.push([flag, value]));
  }
  return command.setOptionValue("given", given);
}

export function addVerbs(program: Command): void {
  const verb = (name: string, description: string, load: () => Promise<Handler>) =>
    program
      .command(name)
      .description(description)
      .option("--json", "print JSON")
      .action(async (...args) => {
        const code = await (await load())(...(args as never[]));
        if (typeof code === "number") process.exitCode ||= code;
      });

  const launching = (name: LaunchVerb, description: string) => {
    const command = verb(name, description, async () => (await import("./run.js")).VERBS[name])
      .option("--model <model>", "the model for children, as pi takes it")
      .option("--detach", "print the run's id and return; the run goes on by itself");
    return withFlags(command, FLAGS_OF[name]);
  };

  const looking = (name: "stop" | "list" | "info" | "status" | "result" | "clean", description: string) =>
    verb(name, description, async () => (await import("./look.js"))[name]);

  const authoring = () => import("./authoring.js");
  const collect = (text: string, all: string[] = []) => [...all, text];

  launching("run", "run a workflow through your own pi")
    .argument("[workflow]", TARGET)
    .argument("[input...]", "the script's input, or - to read it from standard input");

  launching("resume", "go on with a run, reusing its answers")
    .argument("<run>", RUN_ID)
    .argument("[input...]", "a new input, or - to read it from standard input");

  launching("continue", "answer a run's questions, live or ended")
    .argument("<run>", RUN_ID)
    .option("--answer <text>", "the answer; for several questions, repeat it as id=answer", collect);

  looking("stop", "ask a run to stop, in whatever process it is").argument("<run>", RUN_ID);

  const controlling = (name: keyof typeof import("./control.js").VERBS, description: string) =>
    verb(name, description, async () => (await import("./control.js")).VERBS[name]);
  const onCall = (name: "retry" | "skip" | "steer" | "show", description: string) =>
    controlling(name, description).argument("<run>", RUN_ID).argument("<call>", CALL);

  controlling("pause", "hold a run's children before their next turn").argument("<run>", RUN_ID);
  controlling("unpause", "let a paused run go on").argument("<run>", RUN_ID);
  withFlags(controlling("set", "change a live run's limits"), BUDGET_FLAGS).argument("<run>", RUN_ID);
  onCall("retry", "start a running call again");
  onCall("skip", "give up a call");
  onCall("steer", "tell a child something before its next turn").argument("<text...>", "or - for standard input");
  onCall("show", "print a call's prompt, tool calls and answer").option("-f, --follow", "go on until the call ends");
  controlling("cost", "add up what the stored runs have spent")
    .option("--since <time>", "only this far back, such as 7d")
    .addOption(new Option("--by <what>", "what each row is (default: workflow)").choices(GROUPINGS));

  looking("list", "list the workflows, and the recent runs").argument("[query...]", "part of a name or a description");

  looking("info", "describe a workflow, or how workflows work").argument("[workflow]", TARGET);

  looking("status", "show a run, or list the recent ones")
    .argument("[run]", RUN_ID)
    .option("--all", "list every run, or every call of a run with its id")
    .option("--events", "print its journal as lines of JSON until it ends, and exit as it does")
    .option("-f, --follow", "show its progress until it ends, and exit as it does");

  looking("result", "print a run's result, and exit as it did").argument("[run]", RUN_ID, "last");

  looking("clean", "remove a run's worktrees, and keep their work under git refs").argument("<run>", RUN_ID);

  verb("prune", "remove old finished runs, after showing which", async () => (await import("./prune.js")).prune)
    .option("--older-than <time>", "how long ago a run must have ended, such as 12h", "30d")
    .option("-y, --yes", "remove without asking");

  verb("worker", "run other machines' children and commands here", async () => (await import("./worker.js")).worker)
    .requiredOption("--queue <name>", "the queue to serve, as runs name it with --remote")
    .option("--slots <n>", "steps at once (default: one for each core)")
    .option("--setup <command>", "install what a checkout needs, once for each state of its lock files")
    .option("--once", "take one step, and stop")
    .option("--name <name>", "what runs call it (default: the machine's name and the process's id)")
    .option("--keep <time>", "how long a child whose host has died waits for a resume (default: 24h)");

  verb("new", "write a starter workflow in this project", async () => (await authoring()).create)
    .argument("<name>")
    .option("--ts", "write it in TypeScript, with typed input and zod");

  verb("types", "write the types that an editor needs for TypeScript workflows", async () => (await authoring()).types);

  verb("check", "check scripts without running them", async () => (await authoring()).check)
    .argument("<workflows...>", "saved names, or paths from the project root")
    .addOption(new Option("--mode <mode>", "apply the strict grammar").choices(CHECK_MODES));

  const report = async () => (await import("./report/write.js")).report;
  verb("report", "write a run's timeline, prompts and answers as one HTML file", report)
    .argument("[run]", RUN_ID, "last")
    .option("--out <file>", "where to write it (default: report.html in the run's folder)");
}

const EXIT_CODES = `
Exit codes:
  0    completed                  4    completed, but some calls were lost
  1    failed                     75   a provider's limit: resume later
  2    refused before it started  130  cancelled
  3    waiting for your answer    143  ended by SIGTERM`;

const NOTES: Record<string, string> = {
  "pi-workflows": `
Start here:
  pi-workflows list                      what you can run
  pi-workflows run fan-out --rehearse    try one for free
  pi-workflows new review                write your own
  pi-workflows status last               how the last run went
  pi-workflows resume last               go on, paying only for what is left

Results go to stdout and progress to stderr. Every command takes --json and
--help. Only run, resume, continue and worker need Pi. NO_COLOR turns colour off.
${EXIT_CODES}`,
  run: `
Examples:
  pi-workflows run review src/ --rehearse
  pi-workflows run review src/ --max-cost 5 > review.md
  git diff | pi-workflows run review -
  git ls-files '*.ts' | pi-workflows run audit --items-file -
  id=$(pi-workflows run audit --detach)
  pi-workflows run triage -- --verbose is broken

Standard input is read only where - stands for the input or for a file.
${EXIT_CODES}`,
  resume: `
Examples:
  pi-workflows resume last --plan
  pi-workflows resume 4be1 --max-cost 20
  pi-workflows resume last --redo 'review@src/*' --redo summary
  pi-workflows resume last --items-file more.txt
${EXIT_CODES}`,
  continue: `
Examples:
  pi-workflows continue last --answer yes
  pi-workflows continue 4be1 --answer scope=all --answer owner=me
${EXIT_CODES}`,
  stop: `
It returns at once, and the run can be resumed. To wait until it has stopped:
  pi-workflows stop 4be1; pi-workflows status 4be1 --follow`,
  status: `
Examples:
  pi-workflows status
  pi-workflows status last --json | jq .totals
  pi-workflows status 4be1 --follow && pi-workflows result 4be1`,
  result: `
Text is printed as it is, and any other value as JSON. --json gives the whole run.`,
  clean: `
It prints the refs. The run can still be resumed. Files that git ignores are copied, and stay
until the run is pruned.`,
  worker: `
Example, on each machine:
  export PI_WORKFLOWS_REMOTE=rediss://user:password@queue.example
  pi-workflows worker --queue build --slots 4 --setup "npm ci"

Ctrl-C lets commands finish, and sends children on to other workers after
their turn. A second Ctrl-C stops at once.`,
  prune: `
A run goes together with its resumes and saved children. These always stay:
runs that are live, interrupted or unreadable, open questions, worktrees with
changes, and files in workspaces. Without a terminal or --yes, it only shows.`,
};

export function addHelp(program: Command): void {
  program.configureHelp({ subcommandTerm: (verb) => `${verb.name()} ${verb.usage().replace(/^\[options\] ?/, "")}` });
  for (const command of [program, ...program.commands]) {
    const notes = NOTES[command.name()];
    if (notes) command.addHelpText("after", notes);
  }
}
