// What a run's children have started, so that it can be ended with the run, or after its crash. Such processes carry the
// run's mark, which the file `process-mark` keeps.
import { readFileSync, rmSync } from "node:fs";
import { assertReal, createFile } from "../../common/disk.js";
import { ifPresent } from "../../common/files.js";
import { endMarked, newMark } from "../../common/marks.js";
import { pathOf, type RunFolder } from "./layout.js";

export class StartedProcesses {
  readonly mark = newMark();
  private used = false;

  constructor(private readonly folder: RunFolder) {}

  /** Call it before a process starts. */
  starting(): void {
    if (this.used) return;
    this.used = true;
    createFile(pathOf(this.folder, "processMark"), this.mark);
  }

  /** The run's children must have stopped. Gives what a person should be told. */
  async end(): Promise<string[]> {
    return this.used ? end(this.folder, this.mark, "children") : [];
  }
}

/** For a run whose process has died. */
export async function endLeftovers(folder: RunFolder): Promise<string[]> {
  const mark = ifPresent(() => readFileSync(assertReal(pathOf(folder, "processMark")), "utf8")) ?? "";
  return /^\d{14}$/.test(mark) ? end(folder, mark, `run ${folder.runId}`) : [];
}

async function end(folder: RunFolder, mark: string, whose: string): Promise<string[]> {
  const told = await endMarked(mark, whose);
  rmSync(pathOf(folder, "processMark"), { force: true });
  return told;
}
