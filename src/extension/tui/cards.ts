// How a call of the `workflow` tool and a receipt look in the transcript. It is loaded with Pi, so it imports next to nothing.
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import { count, cut, fieldsOf, inert, nonBlank, oneLine } from "../../common/text.js";
import type { Pi } from "../../host/runners/pi/adapter.js";
import { CARD_CHARS } from "../session/messages.js";

const COLLAPSED_LINES = 6;
/** Pi goes over every line of its transcript at each redraw. */
const RECEIPT = { lines: 1000, chars: CARD_CHARS };

export function receiptCard({ tui }: Pi, { content, details }: { content: unknown; details?: unknown }) {
  const whole = String(content);
  const shown = cut(whole, RECEIPT.chars).split("\n", RECEIPT.lines).join("\n");
  const { resultTextPath, runDir } = fieldsOf(details);
  const rest = shown === whole ? "" : `\nThe rest is in ${resultTextPath ?? runDir}`;
  return new tui.Text(inert(shown + rest), 1, 0);
}

export function toolCard({ tui }: Pi): Pick<ToolDefinition, "renderCall" | "renderResult"> {
  return {
    renderCall(args, theme) {
      const { action, runId, name, scriptPath, script, source, resumeFromRunId, input } = fieldsOf(args);
      const what = [
        action,
        runId,
        name || scriptPath || script || (source && "inline script"),
        resumeFromRunId && `resume ${resumeFromRunId}`,
      ];
      const target = theme.fg("accent", oneLine(what.filter(nonBlank).join(" "), 80));
      return new tui.Text(
        `${theme.fg("toolTitle", theme.bold("workflow"))} ${target} ${theme.fg("muted", oneLine(nonBlank(input) ?? "", 120))}`,
        0,
        0,
      );
    },
    renderResult({ content, details }, { expanded, isPartial }, theme) {
      const { isError, summary } = fieldsOf(details);
      const [first = "", ...rest] = inert(
        content.map((part) => (part.type === "text" ? part.text : "")).join("\n"),
      ).split("\n");
      const short = nonBlank(summary) ? [oneLine(String(summary), 400)] : rest.slice(0, COLLAPSED_LINES);
      const more =
        !expanded && rest.length > short.length && `… ${count(rest.length, "line")} in all; expand to see them`;
      const lines = [
        theme.fg(isPartial ? "muted" : isError ? "error" : /lost call/.test(first) ? "warning" : "success", first),
        ...(expanded ? rest : short).map((line) => theme.fg("toolOutput", line)),
        ...(more ? [theme.fg("dim", more)] : []),
      ];
      return new tui.Text(lines.join("\n"), 0, 0);
    },
  };
}
