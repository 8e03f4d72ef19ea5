// What `--help` says after the options.
import type { Command } from "commander";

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
--help. Only run, resume and continue need Pi. NO_COLOR turns colour off.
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
