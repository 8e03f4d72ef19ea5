// A run's open questions. Each takes one answer: from its dialog or from a command, whichever comes first.
import { whenAborted } from "../../common/async.js";
import { messageOf } from "../../common/errors.js";
import { cut, numbered, oneLine } from "../../common/text.js";
import { MAX_QUESTION_CHARS } from "../../model/handoff.js";
import type { Entry } from "../../model/journal.js";
import { checkReplies, questionsLine, type Replies, WAITING, withDetail } from "../../model/questions.js";
import type { CallFailure } from "../../model/result.js";
import type { Operator, Response } from "../../protocol/control.js";
import type { Outcome } from "./outcome.js";
import type { ScriptContext } from "./script.js";

export type Asked = Omit<Entry<"question">, "kind" | "questionId">;

/** What the step behind an `ask()` brings. Its question stays open without a dialog, and outlasts its run. */
interface Lasting {
  key: string;
  /** Puts an answer on disk, before anybody is told that it was taken. */
  keep(questionId: string, answer: string): void;
  abort(failure: CallFailure): void;
}

interface Open {
  asked: Asked;
  lasting: Lasting | undefined;
  /** A dialog shows it, or is waiting to. */
  shown: boolean;
  settle(responses: Response[], status: string): void;
}

interface Run {
  root: ScriptContext;
  launch: { operator: Operator | undefined };
  outcome: Outcome | undefined;
  write(entry: Entry): void;
  end(outcome: Outcome): void;
  guard(body: () => void): void;
}

export class Questions {
  private readonly open = new Map<string, Open>();
  private count = 0;

  /** `onWaiting` hears of an `ask()` whose question has opened, and again if its dialog closes with no answer. */
  constructor(
    private readonly run: Run,
    private readonly onWaiting: (key: string) => void,
  ) {}

  private get listed() {
    return this.run.root.evidence.state.questions;
  }

  /** Puts questions in the journal, where they are open until their `question_end`. Gives the id of that line. */
  announce(asked: Asked): string {
    const questionId = numbered("question", ++this.count);
    const taken = new Set(this.listed.map(({ id }) => id));
    const questions = asked.questions.map((each) => {
      const name = oneLine(each.id, 200);
      let id = name;
      for (let n = 2; taken.has(id); n++) id = `${name}#${n}`;
      taken.add(id);
      return { ...each, id, question: cut(each.question, MAX_QUESTION_CHARS) };
    });
    this.run.write({ kind: "question", questionId, ...asked, questions });
    this.run.root.onQuestion?.();
    return questionId;
  }

  /** Once `signal` aborts, there are no responses. */
  ask(asked: Asked, from: string, signal: AbortSignal, lasting?: Lasting): Promise<Response[]> {
    const { run } = this;
    const { operator } = run.launch;
    if (signal.aborted || !(operator || lasting)) return Promise.resolve([]);
    const questionId = this.announce(asked);
    const dialog = new AbortController();
    return new Promise((resolve, reject) => {
      let unlisten = () => {};
      const settle: Open["settle"] = (responses, status) => {
        if (!this.open.has(questionId)) return;
        const answer = responses[0]?.answer;
        if (answer !== undefined) lasting?.keep(questionId, answer);
        this.open.delete(questionId);
        unlisten();
        dialog.abort();
        const outlasts = lasting && (run.outcome?.awaiting ?? run.outcome?.stopped);
        if (!outlasts) run.write({ kind: "question_end", questionId, status });
        resolve(responses);
      };
      const open: Open = { asked, lasting, shown: operator !== undefined, settle };
      this.open.set(questionId, open);
      unlisten = whenAborted(signal, () => settle([], "withdrawn"));
      if (lasting) this.onWaiting(lasting.key);
      const failed = (error: unknown) => {
        if (!this.open.has(questionId)) return;
        if (lasting) run.root.evidence.note("warning", `A question could not be shown: ${messageOf(error)}`);
        else reject(error);
        if (lasting) this.dialogClosed(open, []);
        else settle([], "withdrawn");
      };
      (async () =>
        operator?.ask(
          asked.questions.map((each) => withDetail(each, asked)),
          from,
          dialog.signal,
        ))().then(
        (responses) => responses && run.guard(() => this.dialogClosed(open, responses)),
        (error) => run.guard(() => failed(error)),
      );
    });
  }

  private dialogClosed(open: Open, responses: Response[]): void {
    const { lasting, asked } = open;
    const [{ answer } = {}] = responses;
    const fits = answer && asked.questions.every(({ closed, options }) => !closed || options.includes(answer));
    open.shown = false;
    if (lasting && !fits) this.onWaiting(lasting.key);
    else open.settle(responses, responses.some(({ status }) => status === "declined") ? "declined" : "answered");
  }

  /** Takes all of the replies, or throws a `Refusal` and takes none. */
  answer(replies: Replies): string {
    checkReplies(this.listed, replies);
    for (const questionId of new Set(replies.map((reply) => reply.questionId))) {
      const open = this.open.get(questionId);
      const named = this.listed.filter((each) => each.questionId === questionId);
      const responses = open?.asked.questions.map(({ id, question, options }, n): Response => {
        const { answer = "" } = replies.find((reply) => reply.id === named[n]?.id) ?? {};
        return { id, question, status: "answered", answer, kind: options.includes(answer) ? "option" : "custom" };
      });
      open?.settle(responses ?? [], "answered");
    }
    return `Answered: ${replies.map(({ id }) => id).join(", ")}.`;
  }

  /** The script can do nothing more until one of these steps is answered. With no dialog for any, the run ends. */
  stalled(keys: string[]): void {
    const unattended = new Set([...this.open.values()].map(({ shown, lasting }) => !shown && lasting?.key));
    if (keys.every((key) => unattended.has(key))) this.run.end({ awaiting: questionsLine(this.listed) || WAITING });
  }

  /** A run that is winding down must not wait for a person. */
  abortLasting(failure: CallFailure): void {
    for (const { lasting } of this.open.values()) lasting?.abort(failure);
  }
}
