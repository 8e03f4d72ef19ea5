// `new`, `types` and `check`.
import { Refusal } from "../common/errors.js";
import { inert } from "../common/text.js";
import { writeStarter, writeTypes } from "../host/catalog/starter.js";
import { checkTarget } from "../host/check/file.js";
import type { CheckMode } from "../model/diagnostics.js";
import { EXIT } from "../model/outcome.js";
import { diagnosticsWithSource } from "../views/diagnostics.js";
import { project } from "./arguments.js";
import { printJson, show } from "./print.js";

export function create(name: string, { json, ts }: { json?: boolean; ts?: boolean }): void {
  const path = writeStarter(project().root, name, ts);
  show({ json }, { name, path }, () => path);
  if (json) return;
  console.error(
    `Next: pi-workflows check ${name}, then pi-workflows run ${name} --rehearse${ts ? " --arg topic=README.md" : ""}`,
  );
}

export function types({ json }: { json?: boolean }): void {
  const path = writeTypes(project().root);
  show({ json }, { path }, () => path);
}

/** Checks every target, also after one that cannot be read. Resolves to the exit code. */
export async function check(targets: string[], { mode, json }: { mode?: CheckMode; json?: boolean }): Promise<number> {
  const files: object[] = [];
  let exitCode = 0;
  for (const target of targets) {
    try {
      const report = await checkTarget(project(), target, mode);
      const { source: _, importedSources: __, ...facts } = report;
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
