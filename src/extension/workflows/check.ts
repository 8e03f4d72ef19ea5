// `/workflows check`.

import { checkTarget } from "../../host/source/check/file.js";
import { findProject } from "../../host/source/project.js";
import { CHECK_MODES } from "../../protocol/diagnostics.js";
import { EXIT } from "../../protocol/outcome.js";
import { diagnosticsText } from "../../views/diagnostics.js";
import type { Invocation } from "../slash/dispatch.js";
import { readWords } from "../slash/words.js";

export async function check({ ctx, receipts, rest }: Invocation): Promise<number> {
  const { words: targets, options } = readWords(rest, { mode: CHECK_MODES });
  if (targets.length === 0) throw new Error("Give names or paths, as in /workflows check review --mode compatibility.");
  const project = findProject(ctx.cwd);
  const reports = await Promise.all(targets.map((target) => checkTarget(project, target, options.mode)));
  const failed = reports.some(({ errorCount }) => errorCount > 0);
  await receipts.tell(reports.map(diagnosticsText).join("\n"), failed ? "warning" : "info");
  return failed ? EXIT.failed : 0;
}
