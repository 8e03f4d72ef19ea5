// Children whose every turn and tool call can be counted, for the tests that take a host, a worker or the server away.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./scratch.js";

export const OWN = `{ workspaceMode: "temporary-worktree" }`;
/** Shorter than the usual, and long enough for a busy machine. */
export const SILENCE_MS = 5000;

export const numbers = (below) => Array.from({ length: below }, (_, n) => n);

/** What a child of `steps` answers if each of them has left its line in its tree, once. */
export const counted = (steps) => numbers(steps).join(",");

/**
 * Plays children whose prompts are `<name> <steps>`. Each turn adds its number to a file in the tree, and the answer is
 * what that file then holds. `before(name, turn)` is awaited first, and may give a reply of its own.
 */
export function counting(model, before = () => {}) {
  const effects = join(scratch({ effects: "" }), "effects");
  const paid = [];
  model.requests.length = 0;
  model.script = async ({ prompt, turn, toolResults, tools }) => {
    const [name, steps] = prompt.split(/\s/);
    paid.push(`${name}-${turn}`);
    const own = await before(name, turn);
    if (own) return own;
    const command = `echo ${name}-${turn} >> ${effects}; echo ${turn} >> ${name}.txt; paste -sd, ${name}.txt`;
    if (turn < Number(steps)) return { calls: [["bash", { command }]] };
    const value = toolResults.at(-1).trim();
    return JSON.stringify(tools).includes("workflow_return") ? { calls: [["workflow_return", { value }]] } : value;
  };
  const twice = (all) => all.filter((each, n) => all.indexOf(each) !== n);
  const ran = () => readFileSync(effects, "utf8").split("\n").filter(Boolean);
  return { paid, ran, repeats: () => ({ turns: twice(paid), tools: twice(ran()) }) };
}

export const NO_REPEATS = { turns: [], tools: [] };
