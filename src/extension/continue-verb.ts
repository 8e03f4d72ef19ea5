// `/workflows continue`.
import { resolveRun } from "../host/evidence/stored.js";
import { operatorAt } from "../host/pi/operator.js";
import { continuationOf, openHandoff, questionsOf, typedResponses } from "../host/run/handoff.js";
import { findProject } from "../host/source/catalog.js";
import { Refusal } from "../protocol/errors.js";
import type { LaunchRequest } from "../protocol/launch.js";
import { shortId } from "../protocol/text.js";
import { parseRun } from "./parse.js";
import type { Invocation } from "./verbs.js";

const ANSWER = /\s--answer(?=\s|$)/;

export async function continueRequest(
  { runs, ctx, rest }: Invocation,
  onTarget: (target: string) => void,
): Promise<LaunchRequest> {
  const [head = "", ...typed] = rest.split(ANSWER);
  const { target, input, ...options } = parseRun(head, ctx.cwd, onTarget);
  if (target === undefined || input !== undefined) {
    throw new Refusal("invalid_request", "Name the run, then the answer: /workflows continue <run> --answer <text>.");
  }
  const { root } = findProject(ctx.cwd);
  const folder = resolveRun(root, target);
  const handoff = openHandoff(folder);
  if (typed.length > 0 || !ctx.hasUI) {
    // The answer to a single question is the rest of the line, whatever it holds.
    const answers = handoff.questions.length === 1 && typed.length > 0 ? [typed.join(" --answer")] : typed;
    return {
      ...options,
      ...continuationOf(
        handoff,
        typedResponses(
          handoff,
          answers.map((answer) => answer.trim()),
        ),
      ),
    };
  }
  const from = `${handoff.title} · ${handoff.target.ref} · run ${shortId(folder.runId)}`;
  const responses = await operatorAt(ctx.ui).ask(await questionsOf(root, handoff), from, runs.closed);
  return { ...options, ...continuationOf(handoff, responses) };
}
