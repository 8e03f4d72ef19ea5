// The checker as its callers see it. The rules run in the compute thread, so that no script can stall Pi.
import { readFileSync, realpathSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { CheckMode, CheckReport, Verdict } from "../../../protocol/diagnostics.js";
import { messageOf, Refusal } from "../../../protocol/errors.js";
import { decodeText, displayPath, ifPresent, sha256 } from "../../../protocol/files.js";
import { count } from "../../../protocol/text.js";
import { compute } from "../../compute/pool.js";
import { type Project, resolveTarget } from "../catalog.js";
import type { Task } from "./main.js";

const MAX_BYTES = 2 * 2 ** 20;
const LIMIT_MS = 30_000;

async function checkBytes(size: number, read: () => Buffer, path: string, mode?: CheckMode): Promise<CheckReport> {
  try {
    if (size > MAX_BYTES) {
      const fix = "pass its data as items or input";
      throw new Error(`it has ${count(size, "byte")}, over the limit of ${count(MAX_BYTES, "byte")}; ${fix}`);
    }
    const bytes = read();
    const task: Task = { source: decodeText(bytes), path, mode };
    const verdict = await compute<Verdict>("check", "check", task, LIMIT_MS);
    return { path, ...verdict, sha256: sha256(bytes), source: task.source };
  } catch (error) {
    throw new Refusal("script_refused", `${path} cannot be checked: ${messageOf(error)}.`);
  }
}

function checkAt(projectRoot: string, path: string, mode?: CheckMode): Promise<CheckReport> {
  return checkBytes(statSync(path).size, () => readFileSync(path), displayPath(projectRoot, path), mode);
}

/** Checks a script's text without running it. `path` names it in the report and decides its dialect. */
export function checkSource(source: string, path = "script.workflow.mjs", mode?: CheckMode): Promise<CheckReport> {
  return checkBytes(Buffer.byteLength(source), () => Buffer.from(source), path, mode);
}

/** Checks a regular file inside the project. Any other path is a `Refusal`. */
export async function checkFile(projectRoot: string, path: string, mode?: CheckMode): Promise<CheckReport> {
  const root = realpathSync.native(projectRoot);
  return checkAt(root, resolveTarget({ root, cwd: root }, path, "scriptPath").target.path, mode);
}

/** Checks what a person typed: a file if there is one at that path, else a saved name. */
export async function checkTarget(project: Project, ref: string, mode?: CheckMode): Promise<CheckReport> {
  const isFile = ifPresent(() => statSync(resolve(project.root, ref)))?.isFile();
  return checkAt(project.root, resolveTarget(project, ref, isFile ? "scriptPath" : undefined).target.path, mode);
}
