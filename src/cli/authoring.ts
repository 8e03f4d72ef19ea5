// `new` and `check`.

import { Refusal } from "../common/errors.js";
import { inert } from "../common/text.js";
import { checkTarget } from "../host/source/check/file.js";
import { findProject } from "../host/source/project.js";
import { writeStarter } from "../host/source/starter.js";
import type { CheckMode } from "../protocol/diagnostics.js";
import { EXIT } from "../protocol/outcome.js";
import { diagnosticsWithSource } from "../views/diagnostics.js";
import { printJson } from "./print.js";

export function create(name: string, { json }: { json?: boolean }): void {
  const path = writeStarter(findProject(process.cwd()).root, name);
  if (json) return printJson({ name, path });
  console.log(inert(path));
  console.error(`Next: pi-workflows check ${name}, then pi-workflows run ${name} --rehearse`);
}

/** Checks every target, also after one that cannot be read. Resolves to the exit code. */
export async function check(targets: string[], { mode, json }: { mode?: CheckMode; json?: boolean }): Promise<number> {
  const project = findProject(process.cwd());
  const files: object[] = [];
  let exitCode = 0;
  for (const target of targets) {
    try {
      const report = await checkTarget(project, target, mode);
      const { source: _, ...facts } = report;
      if (report.errorCount > 0) exitCode ||= EXIT.failed;
      if (json) files.push({ ok: report.errorCount === 0, ...facts });
      else console.log(diagnosticsWithSource(report));
    } catch (error) {
      const { code, message } = Refusal.from(error);
      exitCode = EXIT.refused;
      files.push({ ok: false, path: target, refused: true, code, error: message });
      console.error(inert(message));
    }
  }
  if (json) printJson({ ok: exitCode === 0, files });
  return exitCode;
}
