import { runWorkflow } from "pi-workflow-host";
import { fakeRunner } from "../support/library.js";
import { until } from "../support/pi.js";
import { scratch } from "../support/scratch.js";

/** Saves `source` as main.js beside `files`, and runs it. */
export async function runClaude(source, { files, answer, runner = fakeRunner(answer), ...options } = {}) {
  const cwd = scratch({ "main.js": source, ...files });
  return { ...(await runWorkflow({ target: "main.js", cwd, runner, ...options })), cwd, runner };
}

/** A child dies if its prompt starts with "die". */
export const mortal = ({ prompt }) => (prompt.startsWith("die") ? { error: "it broke" } : `re: ${prompt}`);

/** Gives a Pi in RPC mode a prompt, and waits until `find` picks something from the events that follow. */
export function exchange(pi, prompt, find) {
  const from = pi.events.length;
  pi.prompt(prompt);
  return until(() => find(pi.events.slice(from)));
}
