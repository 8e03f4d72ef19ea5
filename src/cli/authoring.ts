// `new`, `types` and `check`.
import { inert } from "../common/text.js";
import { writeStarter, writeTypes } from "../host/catalog/starter.js";
import { checkTargets } from "../host/check/file.js";
import type { CheckMode } from "../model/diagnostics.js";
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

/** Resolves to the exit code. */
export async function check(targets: string[], { mode, json }: { mode?: CheckMode; json?: boolean }): Promise<number> {
  const files: object[] = [];
  const exitCode = await checkTargets(project(), targets, mode, {
    report(report) {
      const { source: _, importedSources: __, ...facts } = report;
      if (json) files.push({ ok: report.errorCount === 0, ...facts });
      else console.log(diagnosticsWithSource(report));
    },
    refusal({ code, message }, path) {
      files.push({ ok: false, path, refused: true, code, error: message });
      console.error(inert(message));
    },
  });
  if (json) printJson({ ok: exitCode === 0, files });
  return exitCode;
}
