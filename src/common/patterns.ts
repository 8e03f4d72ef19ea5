// Patterns for paths: `*`, `**`, `?`, `[abc]` and `{a,b}`.
import picomatch from "picomatch";

/** Brackets of the round kind are common in names, and picomatch would read them as a regular expression's. */
const plain = (pattern: string) => pattern.replace(/\\.|[()|"]/gs, (mark) => (mark.length > 1 ? mark : `\\${mark}`));

export function matcherOf(patterns: string[]): (path: string) => boolean {
  // Without `posix`, `[!a]` matches `a`.
  const matches = picomatch(patterns.map(plain), {
    dot: true,
    nonegate: true,
    noextglob: true,
    posix: true,
    flags: "s",
  });
  return (path) => matches(path);
}

/** The pattern that matches only this path. */
export const literally = (path: string) => path.replace(/[\\*?[\]{}]/g, "\\$&");

/** What every path that matches begins with. `a/**` also matches `a`. */
export const literalStart = (pattern: string) => pattern.replace(/\/?([\\*?[{].*)?$/s, "");
