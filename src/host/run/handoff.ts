// Putting a handoff's questions to a person, and making the next launch of their answers.
import { Problem } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { folded } from "../../common/text.js";
import { type Question, questionsOf } from "../../model/handoff.js";
import type { LaunchRequest } from "../../model/launch.js";
import { refuseAnswer, startOfDetail } from "../../model/questions.js";
import type { Handoff } from "../../model/result.js";
import type { Response } from "../../protocol/control.js";
import { openHandoff, verifyInput } from "../store/reader.js";
import { resolveRun } from "../store/runs.js";

/** The questions as a person sees them, each with the start of its detail artifact. */
export function detailedQuestions(projectRoot: string, handoff: Handoff): Promise<Question[]> {
  return Promise.all(
    questionsOf(handoff).map(async (question, n) => {
      const ref = handoff.questions[n]?.detailArtifactRef;
      if (!ref) return question;
      const { text } = await verifyInput(projectRoot, ref, true).catch((error) => {
        throw refuseAnswer(Problem.told("The question cannot be shown", error));
      });
      return { ...question, question: `${question.question}\n\n${startOfDetail(text)}` };
    }),
  );
}

/** Other values of a slash command take quotes, so people put them here too. Free text keeps its own. */
export const unquoted = (typed: string) => typed.replace(/^"(.*)"$/s, "$1");

/** One answer for one question; `id=answer` for each of several. */
export function typedResponses(questions: Question[], answers: string[]): Response[] {
  const several = questions.length > 1;
  const listed = questions.map(
    ({ id, options, question }) =>
      `\n  --answer ${several ? `${id}=` : ""}<${options.join(" | ") || "text"}>  ${question}`,
  );
  const refuse = (problem: string) => refuseAnswer(`${problem} The run asks:${listed.join("")}`);
  if (answers.length !== questions.length) throw refuse("Give one answer for each question.");
  return questions.map(({ id, question, options, closed }) => {
    const typed = (
      several
        ? answers
            .map(unquoted)
            .find((each) => each.startsWith(`${id}=`))
            ?.slice(id.length + 1)
        : answers[0]
    )?.trim();
    if (!typed) throw refuse(`The question "${id}" has no answer.`);
    const alike = options.filter((label) => [typed, unquoted(typed)].map(folded).includes(folded(label)));
    const option = options.includes(typed) ? typed : alike.length === 1 ? alike[0] : undefined;
    if (option === undefined && closed) throw refuse(`"${typed}" is not one of the options.`);
    return { id, question, status: "answered", answer: option ?? typed };
  });
}

export function continuationOf(
  { questions, originRunId, continuationArtifactRefs }: Handoff,
  responses: Response[],
): LaunchRequest {
  const declined = responses.some(({ answer }) => answer === undefined);
  const list = questions
    .map(
      ({ id, prompt }, n) =>
        `${n + 1}. ${prompt}\n   id: ${id}\n   answer: ${responses[n]?.answer ?? "none — the operator declined"}`,
    )
    .join("\n");
  const input = declined
    ? `The operator declined to answer.\n\n${list}`
    : questions.length === 1
      ? responses[0]?.answer
      : list;
  return { input, continuation: { originRunId, artifactRefs: continuationArtifactRefs } };
}

/** The launch that answers a run's questions with what was typed. */
export function answerHandoff(cwd: string, runId: string, answers: string[]): LaunchRequest {
  const handoff = openHandoff(resolveRun(findProject(cwd).root, runId));
  return continuationOf(handoff, typedResponses(questionsOf(handoff), answers));
}
