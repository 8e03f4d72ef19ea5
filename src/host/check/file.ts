// The checker as its callers see it. The rules run in the compute thread, so that no script can stall Pi.
import { existsSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { messageOf, Refusal } from "../../common/errors.js";
import { displayPath, type Project } from "../../common/files.js";
import { compute } from "../../common/threads.js";
import type { CheckMode, CheckReport } from "../../model/diagnostics.js";
import { EXIT } from "../../model/outcome.js";
import type { Target } from "../../model/workflow.js";
import { locationOf, resolveTarget } from "../catalog/resolve.js";
import type { Location } from "../script/modules.js";
import { ANALYSIS_LIMIT_MS, identify, readScript } from "../script/script.js";
import type { Checked, Task } from "./main.js";

const MAX_BYTES = 2 * 2 ** 20;

async function check(from: Location | Buffer, path: string, mode?: CheckMode): Promise<CheckReport> {
  try {
    const location = "path" in from ? from : undefined;
    const { bytes, source, sha256 } = readScript("path" in from ? from.path : from, MAX_BYTES);
    const task: Task = { bytes, shown: path, location, maxBytes: MAX_BYTES, mode };
    const { files, ...summary } = await compute<Checked>("check", "checkScript", task, ANALYSIS_LIMIT_MS);
    return { path, ...summary, sha256: files.length > 1 ? identify(files).sha256 : sha256, source };
  } catch (error) {
    throw new Refusal("script_refused", `${path} cannot be checked: ${messageOf(error)}.`);
  }
}

async function checkIn(project: Project, ref: string, kind?: Target["kind"], mode?: CheckMode): Promise<CheckReport> {
  const { target } = resolveTarget(project, ref, kind);
  return check(locationOf(project, target), displayPath(project.root, target.path), mode);
}

/** Checks a script's text without running it. `path` names it in the report and decides its dialect. It can import no file. */
export function checkSource(source: string, path = "script.workflow.mjs", mode?: CheckMode): Promise<CheckReport> {
  return check(Buffer.from(source), path, mode);
}

/** Checks a regular file inside the project. Any other path is a `Refusal`. */
export async function checkFile(projectRoot: string, path: string, mode?: CheckMode): Promise<CheckReport> {
  const root = realpathSync.native(projectRoot);
  return checkIn({ root, cwd: root }, path, "scriptPath", mode);
}

/** Checks what a person typed: a file if there is one at that path, else a saved name. */
function checkTarget(project: Project, ref: string, mode?: CheckMode): Promise<CheckReport> {
  const path = resolve(project.root, ref);
  return checkIn(project, ref, existsSync(path) && statSync(path).isFile() ? "scriptPath" : undefined, mode);
}

/** Checks every target, also after one that cannot be read. Resolves to the exit code. */
export async function checkTargets(
  project: Project,
  refs: string[],
  mode: CheckMode | undefined,
  on: { report(report: CheckReport): unknown; refusal(refusal: Refusal, ref: string): unknown },
): Promise<number> {
  let exitCode = 0;
  for (const ref of refs) {
    try {
      const report = await checkTarget(project, ref, mode);
      if (report.errorCount > 0) exitCode ||= EXIT.failed;
      on.report(report);
    } catch (error) {
      exitCode = EXIT.refused;
      on.refusal(Refusal.from(error), ref);
    }
  }
  return exitCode;
}
