// Opening an earlier run so that its answers can be reused.
import { existsSync } from "node:fs";
import { messageOf, Refusal } from "../../protocol/errors.js";
import { ifPresent } from "../../protocol/files.js";
import { fieldsOf } from "../../protocol/outcome.js";
import type { Step } from "../../protocol/thread.js";
import { type Binding, readBinding } from "../evidence/binding.js";
import { readJson } from "../evidence/disk.js";
import { findFolder, type RunFolder } from "../evidence/layout.js";
import { readRecord, type StoredRecord } from "../evidence/record.js";

const SLICE_CHARS = 2 ** 19;

export interface Source {
  folder: RunFolder;
  binding: Binding;
  record: StoredRecord;
}

/** `resumedBy` is the length of the lineage that led here. It must shrink, so that damaged bindings cannot loop. */
async function open(projectRoot: string, runId: string, resumedBy = Number.POSITIVE_INFINITY): Promise<Source> {
  const folder = findFolder(projectRoot, runId);
  if (!folder) throw new Error(`there is no such run in ${projectRoot}`);
  if (!existsSync(folder.bindingPath)) throw new Error("its script never started");
  const binding = readBinding(folder);
  const { recordSum } = fieldsOf(fieldsOf(ifPresent(() => readJson(folder.resultPath))).replay);
  // A resume that ended before it had a record of its own leaves its source's in force.
  if (recordSum === undefined && binding.resumeFromRunId !== undefined && !existsSync(folder.recordPath)) {
    if (binding.aliases.runIds.length >= resumedBy) throw new Error("its launch binding is damaged");
    return { ...(await open(projectRoot, binding.resumeFromRunId, binding.aliases.runIds.length)), binding };
  }
  const record = await readRecord(folder);
  if (recordSum !== undefined && recordSum !== record.sum) throw new Error("its record was cut short");
  return { folder, binding, record };
}

export async function openSource(projectRoot: string, runId: string): Promise<Source> {
  try {
    return await open(projectRoot, runId);
  } catch (error) {
    throw new Refusal(
      "resume_refused",
      `Run ${runId} cannot be resumed: ${messageOf(error)}. Start a fresh run instead.`,
    );
  }
}

/** The record for the worker, in slices that each take Pi's thread only a moment. Failures are left to run again. */
export function* slices({ steps, answers }: StoredRecord): Generator<string> {
  let parts: string[] = [];
  let chars = 0;
  for (const step of steps) {
    const { reply, failed } = answers.get(step.key) ?? {};
    const json = JSON.stringify(reply && !reply.error && !failed ? ({ ...step, reply } satisfies Step) : step);
    parts.push(json);
    chars += json.length;
    if (chars < SLICE_CHARS) continue;
    yield `[${parts.join()}]`;
    parts = [];
    chars = 0;
  }
  yield `[${parts.join()}]`;
}
