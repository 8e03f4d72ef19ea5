// The checker's report as text.
import type { CheckReport, Diagnostic, Span } from "../protocol/diagnostics.js";
import { count, inert, oneLine } from "../protocol/text.js";

/** How much of a long line is shown on each side of a diagnostic's start. */
const CONTEXT_CHARS = 80;

function heading({ path, kind, errorCount, warningCount }: CheckReport): string {
  const verdict = errorCount > 0 ? "failed:" : warningCount > 0 ? `passed with ${warningCount} warning(s):` : "passed";
  return `${path}: ${kind} workflow source shape ${verdict}`;
}

function render(
  report: CheckReport,
  limit: number,
  lines: (place: (at: Span) => string, each: Diagnostic) => string[],
) {
  const path = oneLine(report.path, 1000);
  const shown = report.diagnostics.slice(0, limit);
  const left = report.omitted + report.diagnostics.length - shown.length;
  return inert(
    [
      heading({ ...report, path }),
      ...shown.flatMap((each) => lines(({ line, column }) => `${path}:${line}:${column}`, each)),
      ...(left > 0 ? [`… and ${count(left, "more diagnostic")}. Fix these and check again.`] : []),
    ].join("\n"),
  );
}

/** A heading, then one line for each of the first `limit` diagnostics. */
export function diagnosticsText(report: CheckReport, limit = Number.POSITIVE_INFINITY): string {
  return render(report, limit, (place, each) => [`${place(each)} [${each.code}] ${each.message}`]);
}

function excerpt(text: string, { line, column, endLine, endColumn }: Span): string[] {
  const start = column - 1;
  const before = (start > CONTEXT_CHARS ? "…" : "") + text.slice(Math.max(0, start - CONTEXT_CHARS), start);
  const rest = text.slice(start, start + CONTEXT_CHARS);
  const width = Math.max(1, Math.min(rest.length, endLine === line ? endColumn - column : rest.length));
  // Tabs are kept, so that the caret lines up however wide they are.
  const indent = before.replace(/[^\t]/gu, " ");
  return [`  ${line} | ${before}${rest}`, `  ${" ".repeat(String(line).length)} | ${indent}${"^".repeat(width)}`];
}

/** For a person: each diagnostic with its line of source and a caret. */
export function diagnosticsWithSource(report: CheckReport): string {
  const source = report.diagnostics.length > 0 ? report.source.split("\n") : [];
  return render(report, Number.POSITIVE_INFINITY, (place, each) => [
    `${place(each)} [${each.code}] ${each.severity === "warning" ? "warning: " : ""}${each.message}`,
    ...excerpt(source[each.line - 1] ?? "", each),
    ...(each.related ?? []).map((other) => `  ${place(other)} ${other.message}`),
  ]);
}
