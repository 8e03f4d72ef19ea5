#!/usr/bin/env node
import { readFileSync } from "node:fs";
import { CommanderError } from "commander";
import { codeOf, invalidRequest, Refusal } from "../common/errors.js";
import { hideRemoteVariable } from "../common/processes.js";
import { inert } from "../common/text.js";
import { EXIT } from "../model/outcome.js";
import { StrictCommand } from "./command.js";
import { printJson } from "./print.js";
import { addHelp, addVerbs } from "./verbs.js";

hideRemoteVariable();

// A reader that has left, such as `head` or a closed terminal, must not end a run halfway.
process.stderr.on("error", () => {});
process.stdout.on("error", (error) => {
  if (codeOf(error) === "EPIPE") return;
  console.error(`The result could not be printed: ${error.message}`);
  process.exitCode = EXIT.failed;
});

const program = new StrictCommand("pi-workflows")
  .description("Run workflows that fan work out to Pi child agents.")
  .configureOutput({ outputError: (text, write) => write(inert(text)) })
  .version(JSON.parse(readFileSync(new URL("../package.json", import.meta.url), "utf8")).version)
  // Otherwise `run x --version` would print a version, and exit with 0 as if the run had completed.
  .enablePositionalOptions()
  .showHelpAfterError("Add --help to see how it is used.")
  .exitOverride();

addVerbs(program);
addHelp(program);

try {
  await program.parseAsync();
} catch (error) {
  const told = error instanceof CommanderError;
  process.exitCode = told && error.exitCode === 0 ? 0 : EXIT.refused;
  const { code, message } = told ? invalidRequest(error.message) : Refusal.from(error);
  if (!told) console.error(inert(message));
  if (process.exitCode && process.argv.includes("--json"))
    printJson({ ok: false, refused: true, code, error: message });
}
