#!/usr/bin/env node
import { Command, CommanderError, Option } from "commander";
import { CHECK_MODES } from "../protocol/diagnostics.js";
import { codeOf, Refusal } from "../protocol/errors.js";
import { buildRequest, type Flag, RUN_FLAGS } from "../protocol/flags.js";
import { EXIT } from "../protocol/outcome.js";
import { inert } from "../protocol/text.js";
import { printJson } from "./print.js";
import { run } from "./run.js";

// A reader that has left, such as `head` or a closed terminal, must not end a run halfway.
process.stderr.on("error", () => {});
process.stdout.on("error", (error) => {
  if (codeOf(error) === "EPIPE") return;
  console.error(`The result could not be printed: ${error.message}`);
  process.exitCode = EXIT.failed;
});

const program = new Command("pi-workflows")
  .description("Run workflows that fan work out to Pi child agents.")
  .configureOutput({ outputError: (text, write) => write(inert(text)) })
  .exitOverride();

const runCommand = program
  .command("run")
  .description("run a workflow through your own pi")
  .argument("[workflow]", "a saved name, or a script's path from the project root")
  .argument("[input...]", "the script's input")
  .option("--model <model>", "the model for children, as pi takes it")
  .option("--json", "print the whole result as JSON");

const given: [Flag, string][] = [];
for (const flag of RUN_FLAGS) {
  runCommand.option(flag.value ? `${flag.name} <${flag.value}>` : flag.name, flag.help);
  runCommand.on(`option:${flag.name.slice(2)}`, (value = "") => given.push([flag, value]));
}
runCommand.action(async (target: string | undefined, input: string[], options) => {
  const code = await run(buildRequest(target, given, input.join(" "), process.cwd()), options);
  process.exitCode ||= code;
});

program
  .command("check")
  .description("check scripts without running them")
  .argument("<workflows...>", "saved names, or paths from the project root")
  .addOption(new Option("--mode <mode>", "apply the strict grammar").choices(CHECK_MODES))
  .option("--json", "print the diagnostics as JSON")
  .action(async (targets: string[], options) => {
    const { check } = await import("./check.js");
    const code = await check(targets, options);
    process.exitCode ||= code;
  });

try {
  await program.parseAsync();
} catch (error) {
  const told = error instanceof CommanderError;
  process.exitCode = told && error.exitCode === 0 ? 0 : EXIT.refused;
  const { code, message } = told ? new Refusal("invalid_request", error.message) : Refusal.from(error);
  if (!told) console.error(inert(message));
  if (process.exitCode && process.argv.includes("--json"))
    printJson({ ok: false, refused: true, code, error: message });
}
