import { inert } from "../protocol/text.js";

/** JSON leaves some control and reordering characters as they are; escaped, they mean the same and steer nothing. */
export function printJson(value: unknown, indent?: number): void {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const json = JSON.stringify(value, null, indent);
  console.log(
    json.replace(/[^\n -~]/g, (character) => (inert(character) === character ? character : escaped(character))),
  );
}

export function printResult(result: unknown): void {
  if (typeof result === "string") {
    // A pipe gets the exact result; a terminal must not be steered by it.
    process.stdout.write((process.stdout.isTTY ? inert(result) : result) + (result.endsWith("\n") ? "" : "\n"));
  } else if (result !== undefined) printJson(result, 2);
}
