/** `§` marks where an error must point. */
export function marked(source) {
  const lines = source.replace("\ufeff", "").split("§")[0].split("\n");
  return { source: source.replace("§", ""), line: lines.length, column: lines.at(-1).length + 1 };
}
