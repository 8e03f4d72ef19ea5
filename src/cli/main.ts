#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { Command, CommanderError, Option } from "commander";
import { CHECK_MODES } from "../protocol/diagnostics.js";
import { codeOf, Refusal } from "../protocol/errors.js";
import { EXIT } from "../protocol/outcome.js";
import { inert } from "../protocol/text.js";
import { addHelp } from "./help.js";
import { addLaunchVerbs } from "./launch-verbs.js";
import { printJson } from "./print.js";
import { addStoredVerbs } from "./stored-verbs.js";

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
  .version(JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")).version)
  // Otherwise `run x --version` would print a version, and exit with 0 as if the run had completed.
  .enablePositionalOptions()
  .showHelpAfterError("Add --help to see how it is used.")
  .exitOverride();

addLaunchVerbs(program);
addStoredVerbs(program);

program
  .command("new")
  .description("write a starter workflow in this project")
  .argument("<name>")
  .option("--json", "print its path as JSON")
  .action(async (name: string, { json }) => {
    const [{ writeStarter }, { findProject }] = await Promise.all([
      import("../host/source/starter.js"),
      import("../host/source/catalog.js"),
    ]);
    const path = writeStarter(findProject(process.cwd()).root, name);
    if (json) return printJson({ name, path });
    console.log(inert(path));
    console.error(`Next: pi-workflows check ${name}, then pi-workflows run ${name} --rehearse`);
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

program
  .command("report")
  .description("write a run's timeline, prompts and answers as one HTML file")
  .argument("[run]", "an id, the end of one, or last", "last")
  .option("--out <file>", "where to write it (default: report.html in the run's folder)")
  .option("--json", "print its path as JSON")
  .action(async (id: string, options) => (await import("./report/write.js")).report(id, options));

addHelp(program);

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
