// The person at Pi's screen, or at the other end of RPC.
import type { ExtensionUIContext } from "@mariozechner/pi-coding-agent";
import { cut, inert, oneLine } from "../../common/text.js";
import type { Operator, Question, Response } from "../agents/runner.js";
import { inTurn } from "./dialogs.js";

const CUSTOM = "Type another answer…";
const MAX_QUESTION_CHARS = 4000;

async function askOne(ui: ExtensionUIContext, question: Question, heading: string, signal: AbortSignal) {
  const title = `${heading}\n${cut(inert(question.question), MAX_QUESTION_CHARS)}`;
  // Numbered, so that no two read the same, whatever the labels are.
  const shown = question.options.map(
    (label, n) => `${n + 1}. ${oneLine(label, 200)}${n === question.recommended ? " (recommended)" : ""}`,
  );
  const picked =
    shown.length > 0 ? await ui.select(title, question.closed ? shown : [...shown, CUSTOM], { signal }) : CUSTOM;
  const option = question.options[shown.indexOf(picked ?? "")];
  if (option !== undefined) return { status: "answered", answer: option, kind: "option" } as const;
  const typed = picked === CUSTOM ? await ui.input(title, undefined, { signal }) : question.closed ? undefined : picked;
  if (typed === undefined) return { status: "declined" } as const;
  return typed.trim()
    ? ({ status: "answered", answer: typed.trim(), kind: "custom" } as const)
    : ({ status: "skipped" } as const);
}

export function operatorAt(ui: ExtensionUIContext): Operator {
  return {
    ask: (questions, from, signal) =>
      inTurn(async () => {
        const responses: Response[] = [];
        for (const [index, each] of questions.entries()) {
          const heading = oneLine(`Question ${index + 1} of ${questions.length} · ${from}`, 200);
          // Escape declines the rest too.
          const over = signal.aborted || responses.at(-1)?.status === "declined";
          const response = over ? ({ status: "declined" } as const) : await askOne(ui, each, heading, signal);
          responses.push({ id: each.id, question: each.question, ...response });
        }
        return responses;
      }, signal),
  };
}
