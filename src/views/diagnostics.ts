// The checker's report as text.
import { count, inert, oneLine } from "../common/text.js";
import type { CheckReport, Span } from "../model/diagnostics.js";
import { lines } from "./layout.js";

/** How much of a long line is shown on each side of a diagnostic's start. */
const CONTEXT_CHARS = 80;
export const MAX_PRINTED = 100;

const place = (report: CheckReport, { path = report.path, line, column }: Span & { path?: string }) =>
  `${oneLine(path, 1000)}:${line}:${column}`;

function render({ path, kind, errorCount, warningCount }: CheckReport, rows: string[], left: number): string {
  const verdict = errorCount > 0 ? "failed:" : warningCount > 0 ? `passed with ${warningCount} warning(s):` : "passed";
  const more = left > 0 && `… and ${count(left, "more diagnostic")}. Fix these and check again.`;
  return inert(lines(`${oneLine(path, 1000)}: ${kind} workflow source shape ${verdict}`, rows, more));
}

/** For a model: a heading, then one line for each of the first few diagnostics. */
export function diagnosticsText(report: CheckReport): string {
  const { diagnostics, omitted } = report;
  const rows = diagnostics.slice(0, MAX_PRINTED).map((each) => `${place(report, each)} [${each.code}] ${each.message}`);
  return render(report, rows, omitted + diagnostics.length - rows.length);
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
  const texts = report.diagnostics.length > 0 ? { ...report.importedSources, [report.path]: report.source } : {};
  const sources = new Map(Object.entries(texts).map(([path, text]) => [path, text.split("\n")]));
  const rows = report.diagnostics.flatMap((each) => [
    `${place(report, each)} [${each.code}] ${each.severity === "warning" ? "warning: " : ""}${each.message}`,
    ...excerpt(sources.get(each.path ?? report.path)?.[each.line - 1] ?? "", each),
    ...(each.related ?? []).map((other) => `  ${place(report, { ...other, path: each.path })} ${other.message}`),
  ]);
  return render(report, rows, report.omitted);
}
