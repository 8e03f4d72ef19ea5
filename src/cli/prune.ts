import { createInterface } from "node:readline";
import { count, oneLine } from "../common/text.js";
import { planPrune, removeFamilies } from "../host/store/reader.js";
import { milliseconds, numberIn } from "../model/flags.js";
import { EXIT } from "../model/outcome.js";
import { lines, section } from "../views/layout.js";
import { runRows } from "../views/status.js";
import { project } from "./arguments.js";
import { print, printJson, tell } from "./print.js";

/** Anything but a yes is a no, Ctrl-C and Ctrl-D included. */
function confirm(question: string): Promise<boolean> {
  const terminal = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise<boolean>((resolve) => {
    terminal.once("close", () => resolve(false));
    terminal.question(`${question} [y/N] `, (answer) => resolve(/^y(es)?$/i.test(answer.trim())));
  }).finally(() => terminal.close());
}

const reasons = (runs: { runId: string; reason: string }[]) =>
  runs.map(({ runId, reason }) => `${runId}  ${oneLine(reason, 400)}`);

/** Resolves to the exit code. */
export async function prune({ olderThan, yes, json }: { olderThan: string; yes?: boolean; json?: boolean }) {
  const { root } = project();
  const before = Date.now() - numberIn("--older-than", olderThan, milliseconds);
  const { removable, kept } = await planPrune(root, before);
  const asks = !yes && removable.length > 0 && process.stdin.isTTY && process.stderr.isTTY;
  const plan = lines(section("Kept", reasons(kept)), section("To remove", runRows(removable)));
  // Whoever is asked must see the list, wherever stdout goes.
  if (plan && (asks || !json)) (asks ? tell : print)(plan);
  const agreed = yes || (asks && (await confirm(`Remove ${count(removable.length, "run")} for good?`)));
  const chosen = agreed ? removable.map(({ runId }) => runId) : [];
  const { removed, failed } = await removeFamilies(root, before, chosen);

  if (json) printJson({ ok: failed.length === 0, removable, kept, removed, failed });
  else if (removable.length === 0) tell(`Nothing to remove among the runs older than ${olderThan}.`);
  else if (!agreed) tell(`Nothing was removed.${asks ? "" : " Add --yes to remove them."}`);
  else tell(lines(section("Not removed", reasons(failed)), `Removed ${count(removed.length, "run")}.`));
  return failed.length > 0 ? EXIT.failed : 0;
}
