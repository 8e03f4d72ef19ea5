// Reading runs that are on disk.
import { existsSync, readdirSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { Refusal } from "../../protocol/errors.js";
import { ifPresent, isInside, sha256 } from "../../protocol/files.js";
import { fieldsOf, type RunStatus, statusOf } from "../../protocol/outcome.js";
import { addUsage, NO_USAGE, type RunResult, type Usage } from "../../protocol/result.js";
import type { Artifact } from "./artifacts.js";
import { assertReal, readJson } from "./disk.js";
import { JournalReader } from "./journal-reader.js";
import { allRunIds, findFolder, RunFolder } from "./layout.js";
import { liveOwner } from "./owner.js";
import { RunState } from "./state.js";
import { Tail } from "./tail.js";

export type StoredStatus = RunStatus | "running" | "interrupted";

/** Another version or host may have written it, so any field may be missing. A damaged one reads as empty. */
export function readResult(folder: RunFolder): Partial<RunResult> | undefined {
  try {
    const result = ifPresent(() => fieldsOf(readJson(folder.resultPath)));
    return result && (result.runId === folder.runId ? result : {});
  } catch {
    return {};
  }
}

export function readRun(folder: RunFolder): { status: StoredStatus; result?: Partial<RunResult> } {
  // The owner first: it leaves only after it has written the result.
  const owner = liveOwner(folder);
  const result = readResult(folder);
  if (result) return { status: statusOf(result), result };
  return { status: owner ? "running" : "interrupted" };
}

/** What a group's first launch and all its resumes have spent. One that crashed has only its journal to say. */
export async function groupUsage(member: RunFolder): Promise<Usage> {
  let total = NO_USAGE;
  for (const folder of [new RunFolder(member.projectRoot, member.groupId), ...foldersIn(member, "attempts")]) {
    const folded = () => new JournalReader(folder.journalPath).read().catch(() => new RunState());
    total = addUsage(total, readResult(folder)?.totals?.usage ?? (await folded()).totals.usage);
  }
  return total;
}

/** A group's resumes, or its saved children. */
export function foldersIn({ projectRoot, groupDir, groupId }: RunFolder, kind: "attempts" | "children"): RunFolder[] {
  const ids = ifPresent(() => readdirSync(join(groupDir, kind))) ?? [];
  return ids.map((id) => new RunFolder(projectRoot, `${groupId}/${kind}/${id}`));
}

/** An id tells only the second in which its run began. */
export function newestOf(folders: RunFolder[]): RunFolder | undefined {
  const second = ({ runId }: RunFolder) => runId.slice(0, 15);
  const made = (folder: RunFolder) =>
    ifPresent(() => statSync(folder.bindingPath).mtimeMs) ?? statSync(folder.dir).mtimeMs;
  return folders.toSorted((a, b) => second(a).localeCompare(second(b)) || made(a) - made(b)).at(-1);
}

function lastRun(projectRoot: string): RunFolder | undefined {
  const found: RunFolder[] = [];
  for (const id of allRunIds(projectRoot).sort().reverse()) {
    if (found[0] && !id.startsWith(found[0].runId.slice(0, 15))) break;
    const folder = findFolder(projectRoot, id);
    if (folder && !folder.isChild) found.push(folder);
  }
  return newestOf(found);
}

/** Takes a whole id, its end (`4be1` or `#4be1`), or `last`. */
export function resolveRun(projectRoot: string, typed: string): RunFolder {
  const id = typed.replace(/^#/, "");
  const last = /^(last|latest)$/i.test(id);
  const exact = last ? lastRun(projectRoot) : findFolder(projectRoot, id);
  if (exact) return exact;
  const matches = last || id === "" ? [] : allRunIds(projectRoot).filter((each) => each.endsWith(id.toLowerCase()));
  const [only, ...others] = matches.flatMap((each) => findFolder(projectRoot, each) ?? []);
  if (only && others.length === 0) return only;
  const problem = only
    ? `${others.length + 1} runs match ${typed}: ${matches.slice(-5).join(", ")}. Give the whole id.`
    : `There is no run ${last ? "yet" : typed} in ${projectRoot}.`;
  throw new Refusal("run_not_found", problem);
}

/** A run's artifact index, a slice at a time, whether it has ended or not. */
export async function* artifactsOf(folder: RunFolder): AsyncGenerator<Artifact[]> {
  const growing = folder.runtime("artifacts", "index.ndjson");
  const sealed = folder.runtime("artifacts", "index.json");
  let head = !existsSync(growing);
  for await (const lines of new Tail(head ? sealed : growing).read()) {
    // Ours has one artifact a line; another host's must be read whole.
    if (head && !lines.shift()?.endsWith('"artifacts":[')) {
      yield JSON.parse(await readFile(sealed, "utf8")).artifacts;
      return;
    }
    head = false;
    yield lines.map((line) => JSON.parse(line.replace(/(,|\]\})$/, "")));
  }
}

export async function findArtifact(folder: RunFolder, artifactId: string): Promise<Artifact | undefined> {
  for await (const artifacts of artifactsOf(folder)) {
    const found = artifacts.find((artifact) => artifact.artifactId === artifactId);
    if (found) return found;
  }
  return undefined;
}

/** Throws unless the bytes are the ones that were indexed. */
export async function readArtifact(folder: RunFolder, artifact: Artifact): Promise<Buffer> {
  const dir = folder.runtime("artifacts");
  const path = join(dir, artifact.relativePath);
  const stats = isInside(dir, path) ? statSync(assertReal(path)) : undefined;
  const bytes = stats?.isFile() && stats.size === artifact.size ? await readFile(path) : undefined;
  if (bytes && sha256(bytes) === artifact.sha256) return bytes;
  throw new Error(`the artifact "${artifact.name}" was changed after it was written`);
}
