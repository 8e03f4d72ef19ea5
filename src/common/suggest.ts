import { closest, distance } from "fastest-levenshtein";

/** ` Did you mean "x"?`, or nothing when no known name is near. */
export function suggest(typed: string, known: readonly string[]): string {
  if (known.length === 0 || typed.length > 200) return "";
  const lower = known.map((name) => name.toLowerCase());
  const word = typed.toLowerCase();
  const best = lower.find((name) => word.length > 3 && name.startsWith(word)) ?? closest(word, lower);
  const near = best.startsWith(word) || distance(word, best) <= Math.max(2, word.length / 3);
  return near ? ` Did you mean "${known[lower.indexOf(best)]}"?` : "";
}
