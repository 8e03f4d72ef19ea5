// Putting plain text together from parts, some of which may be absent.
import stringWidth from "fast-string-width";

type Part = string | false | 0 | undefined | Part[];

const present = (part: Part): string[] => (Array.isArray(part) ? part.flatMap(present) : part ? [part] : []);

export const lines = (...parts: Part[]): string => present(parts).join("\n");
export const dotted = (...parts: Part[]): string => present(parts).join(" · ");

/** Nothing, if it has no rows. */
export function section(heading: string, ...parts: Part[]): string {
  const rows = present(parts).map((row) => `  ${row}`);
  return rows.length > 0 ? lines(heading, rows) : "";
}

/** Rows with their columns lined up. */
export function table(rows: string[][]): string[] {
  const widths: number[] = [];
  for (const row of rows)
    for (const [n, cell] of row.entries()) widths[n] = Math.max(widths[n] ?? 0, stringWidth(cell));
  const pad = (cell: string, n: number) => cell + " ".repeat((widths[n] ?? 0) - stringWidth(cell));
  return rows.map((row) => row.map(pad).join("  ").trimEnd());
}
