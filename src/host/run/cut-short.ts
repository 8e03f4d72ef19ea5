// A command that a stop, a skip or a crash cut short may have done half its work, or all of it. Only a person can have it run again.
import { Refusal } from "../../common/errors.js";
import { listed } from "../../common/text.js";
import type { LaunchRequest } from "../../model/launch.js";
import type { Ask } from "../context/consent.js";
import type { Resumed } from "../context/launch.js";

const AGAIN = "Run again and resume";

/** Throws unless `--redo` or an answer covers each such command. `namedRunId` is the run whose ids a pattern means. */
export async function checkCutShort(
  { record, redone }: Resumed,
  namedRunId: string,
  { request, notices, ask }: { request: LaunchRequest; notices: string[]; ask: Ask },
): Promise<void> {
  const commands = [...record.asked].flatMap(([key, { once }]) => {
    const answer = record.answers.get(key);
    const isKept = request.keepFailures && record.caught.has(key);
    const wasCut = (answer?.stopped && !answer.unstarted) || (answer?.skipped && !isKept);
    const { origin } = (answer ? wasCut && answer : record.unfinished.get(key)) || {};
    return once !== undefined && origin !== undefined && !redone.has(origin) ? { once, origin } : [];
  });
  if (commands.length === 0) return;
  const names = listed(commands.map(({ once }) => `\`${once}\``));
  const told = `Cut short, and may have taken effect in whole or in part: ${names}.`;
  const flags = commands.map(({ origin }) => `--redo ${origin.replace(`${namedRunId}/`, "")}`).join(" ");
  const fix = `Check what was done. To run ${commands.length > 1 ? "them" : "it"} again, add ${flags}.`;
  if (request.plan) return void notices.push(`${told} A resume will ask, or be refused. ${fix}`);
  const question = { id: "cut-short", question: told, options: ["Do not resume", AGAIN], closed: true };
  const responses = request.noOperator ? undefined : await ask([question], "resume");
  if (responses?.[0]?.answer !== AGAIN) throw new Refusal("resume_refused", `${told} ${fix}`);
}
