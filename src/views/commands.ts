// What a reader would type, in Pi or in a shell.
import { cut, inert } from "../common/text.js";

export const SLASH = "/workflows";
export const SHELL = "pi-workflows";
export type Command = typeof SLASH | typeof SHELL;

/** A name as one word of a command. A shell would still expand `$(…)` between double quotes. */
export function word(name: string, command: Command = SLASH): string {
  if (/^[\p{L}\p{N}_./][\p{L}\p{N}_./-]*$/u.test(name)) return name;
  const shown = cut(inert(name).replace(/[\n\t]/g, " "), 400);
  return command === SLASH ? JSON.stringify(shown) : `'${shown.replaceAll("'", "'\\''")}'`;
}
