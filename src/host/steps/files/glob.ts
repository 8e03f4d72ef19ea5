// glob(): the files that match, among those that git tracks or would add.
import { join, posix, relative, resolve } from "node:path";
import * as z from "zod";
import type { Project } from "../../../common/files.js";
import { literally, literalStart } from "../../../common/patterns.js";
import { oneLine } from "../../../common/text.js";
import { compute } from "../../../common/threads.js";
import { filledText } from "../../../common/validate.js";
import { fileOptionsSchema } from "../../../model/commands.js";
import { listFiles, listWorkspace } from "./listing.js";
import type { Search } from "./match.js";
import { readingKind } from "./reading.js";

const MATCH_LIMIT_MS = 30_000;

function fromRoot({ root, cwd }: Project, pattern: string): string {
  const inRoot = pattern.startsWith(`${root}/`) && pattern.slice(root.length + 1);
  const rooted = inRoot ? posix.normalize(inRoot) : posix.join(literally(relative(root, cwd)), pattern);
  if ((!inRoot && pattern.startsWith("/")) || /^\.\.(\/|$)/.test(rooted))
    throw new Error(`"${oneLine(pattern, 200)}" leads outside ${root}.`);
  return rooted;
}

const patternsSchema = z.union([filledText, z.array(filledText)], "must be a pattern, or a list of them");

export const globKind = readingKind(
  "glob",
  fileOptionsSchema.extend({ patterns: patternsSchema }),
  ({ patterns }) => [patterns].flat().join(" "),
  async ({ patterns }, { place, saw, gated }) => {
    const { root, cwd } = place;
    const all = [patterns].flat();
    const without = all
      .filter((each) => each.startsWith("!"))
      .map((each) => fromRoot(place, each.slice(1)).replace(/\/$/, ""))
      // A folder that is named goes with all that is in it.
      .flatMap((each) => (each.endsWith("*") ? each : [each, `${each}/**`]));
    const found = new Set<string>();
    let listing: Promise<string[]> | undefined;
    const inCheckout = () => (listing ??= listFiles(root));
    for (const asked of all.filter((each) => !each.startsWith("!"))) {
      let matched: string[] = [];
      const shown = await gated("find", { pattern: asked, path: "." }, async (allowed) => {
        const pattern = fromRoot({ root, cwd: resolve(cwd, allowed.path ?? ".") }, String(allowed.pattern));
        saw({ lists: [pattern] });
        const start = literalStart(pattern);
        const likely = (await (listWorkspace(root, start) ?? inCheckout())).filter((path) => path.startsWith(start));
        const search: Search = { root, paths: likely, pattern, without };
        const paths = await compute<string[]>("glob", "matchFiles", search, MATCH_LIMIT_MS);
        matched = cwd === root ? paths : paths.map((path) => relative(cwd, join(root, path)));
        return matched.join("\n");
      });
      // A gate can take paths away. What else it writes is no path.
      const lines = new Set(shown.split("\n"));
      for (const path of matched) if (path.split("\n").every((line) => lines.has(line))) found.add(path);
    }
    return [...found].sort();
  },
);
