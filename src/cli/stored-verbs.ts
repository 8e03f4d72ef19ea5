// `list`, `info`, `status`, `result`, `stop` and `prune`. What they do loads only when one is used.
import type { Command } from "commander";

export const RUN_ID = "its id, the end of its id, or last";

type Look = typeof import("./look.js");

function action<Argument>(pick: (look: Look) => (argument: Argument, options: object) => unknown) {
  return async (argument: Argument, options: object) => {
    const code = await pick(await import("./look.js"))(argument, options);
    if (typeof code === "number") process.exitCode ||= code;
  };
}

export function addStoredVerbs(program: Command): void {
  const verb = (name: string, description: string) =>
    program.command(name).description(description).option("--json", "print JSON");

  verb("stop", "ask a run to stop, in whatever process it is")
    .argument("<run>", RUN_ID)
    .action(action(({ stop }) => stop));

  verb("list", "list the workflows, and the recent runs")
    .argument("[query...]", "part of a name or a description")
    .action(action(({ list }) => list));

  verb("info", "describe a workflow, or how workflows work")
    .argument("[workflow]", "a saved name, or a script's path from the project root")
    .action(action(({ info }) => info));

  verb("status", "show a run, or list the recent ones")
    .argument("[run]", RUN_ID)
    .option("-f, --follow", "show its progress until it ends, and exit as it does")
    .action(action(({ status }) => status));

  verb("result", "print a run's result, and exit as it did")
    .argument("[run]", RUN_ID, "last")
    .action(action(({ result }) => result));

  verb("prune", "remove old finished runs, after showing which")
    .option("--older-than <time>", "how long ago a run must have ended, such as 12h", "30d")
    .option("-y, --yes", "remove without asking")
    .action(async (options) => {
      const code = await (await import("./prune.js")).prune(options);
      process.exitCode ||= code;
    });
}
