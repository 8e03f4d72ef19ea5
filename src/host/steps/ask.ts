// ask(): a script's question for a person.
import { DslError, storageProblem } from "../../common/errors.js";
import { fieldsOf, nonBlank, oneLine, shortId } from "../../common/text.js";
import { check } from "../../common/validate.js";
import { askSchema, type Detail, NOT_USED, refuseAnswer, startOfDetail } from "../../model/questions.js";
import type { RunContext } from "../context/run.js";
import type { Answers } from "../runners/rehearsal.js";
import { keepReplies } from "../store/writer.js";
import type { Attempt, Kind, Step } from "./kind.js";

type Args = ReturnType<typeof askSchema.parse>;

const refuse = DslError.of("ask");

function rehearsed({ question, label, choice }: Args, scripted: Answers, { branch }: Attempt): string {
  const placeholder = choice?.[0] ?? `[rehearsal] An answer to: ${oneLine(question, 100)}`;
  const { value = placeholder, error } = scripted.next(label, branch) ?? {};
  if (error !== undefined) throw new DslError(error);
  if (typeof value === "string" && (choice?.includes(value) ?? true)) return value;
  throw refuse(`its scripted answer must be ${choice ? `one of: ${choice.join(", ")}` : "text"}`);
}

function savedDetail({ script }: Step, detail: string): Detail {
  const bytes = Buffer.from(detail);
  script.spend(bytes.length);
  return { detail: startOfDetail(detail), detailPath: script.evidence.saveResource("detail.txt", bytes).snapshotPath };
}

async function askPerson(run: RunContext, attempt: Attempt, args: Args): Promise<string | undefined> {
  const { question, label = "ask", choice = [], detail } = args;
  const { step, origin, fields, signal } = attempt;
  const { key, script } = step;
  const id = fields.itemPath?.length ? `${label}@${fields.itemPath.join("/")}` : label;
  const questions = [{ id, question, options: choice, closed: choice.length > 0 }];
  const from = `${id} · workflow ${script.evidence.state.header.workflow} · run ${shortId(run.root.runId)}`;
  // An answer is of use only if a resume can come to its question.
  run.record.flush();
  const asked = { about: "script" as const, questions, key, origin, ...(detail && savedDetail(step, detail)) };
  const [response] = await run.questions.ask(asked, from, signal, {
    key,
    keep(questionId, answer) {
      try {
        keepReplies(run.root.evidence.folder, [{ questionId, key, origin, answer }]);
      } catch (error) {
        throw refuseAnswer(`${storageProblem(error)} ${NOT_USED}`);
      }
    },
    abort: (failure) => attempt.abort(failure),
  });
  return response?.answer;
}

export function askKind(run: RunContext, scripted: Answers): Kind {
  const { request } = run.launch;
  const subjectOf = ({ args }: Step) => oneLine(nonBlank(fieldsOf(args).question) ?? "", 200);
  return {
    walkOnly: true,
    subjectOf,
    replay: (step) => ({ fields: { subject: subjectOf(step) } }),
    prepare(step) {
      const args = check(askSchema, step.args, refuse);
      if (request.noOperator) throw refuse("nobody can be asked in this run. Start it without --no-operator");
      return {
        fields: { subject: subjectOf(step) },
        async run(attempt) {
          if (run.budgets.stop) attempt.abort(run.budgets.stop.failure);
          if (!attempt.failure) attempt.start(undefined, true);
          const value =
            !attempt.failure &&
            (request.rehearse ? rehearsed(args, scripted, attempt) : await askPerson(run, attempt, args));
          if (typeof value === "string" && !attempt.failure) return { reply: { value } };
          throw run.budgets.stop?.error ?? new DslError(attempt.failure?.message ?? "");
        },
      };
    },
  };
}
