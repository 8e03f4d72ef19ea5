// Standard input is read only where `-` asks for it: cron, CI and agents leave a pipe open that nobody ever writes to.
import { fstatSync } from "node:fs";
import { buffer } from "node:stream/consumers";
import { Refusal } from "../common/errors.js";
import type { Flag } from "../protocol/flags.js";
import { tell } from "./print.js";

export async function stdinFor(given: [Flag, string][]): Promise<Uint8Array | undefined> {
  const readers = new Set(given.flatMap(([flag, value]) => (flag.value === "file" && value === "-" ? flag.name : [])));
  if (readers.size === 0) return undefined;
  if (readers.size > 1) {
    const problem = `Standard input can be read once, but ${[...readers].join(" and ")} each ask for it.`;
    throw new Refusal("invalid_request", `${problem} Give a file for the others.`);
  }
  if (process.stdin.isTTY) tell("Reading from the terminal. End with Ctrl-D.");
  return buffer(process.stdin);
}

/** `git diff | pi-workflows run review` would otherwise review nothing, and say nothing of it. */
export function warnOfUnreadStdin(): void {
  const stats = fstatSync(0);
  if (stats.isFIFO() || (stats.isFile() && stats.size > 0))
    tell("warning: standard input is not read. To make it the input, put - after the workflow's name.");
}
