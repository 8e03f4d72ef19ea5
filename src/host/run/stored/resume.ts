// Which stored runs may be resumed or continued.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, Refusal } from "../../../common/errors.js";
import { ifPresent, sha256 } from "../../../common/files.js";
import { isTracked } from "../../../common/git.js";
import { type Binding, readBinding } from "../../evidence/binding.js";
import { assertReal } from "../../evidence/disk/disk.js";
import { RunFolder } from "../../evidence/layout.js";
import { awaitStop, describeOwner, liveOwner } from "../../evidence/owner.js";
import { summaryOf } from "../../evidence/reading/history.js";
import { foldersIn, newestFirst, readRun } from "../../evidence/reading/stored.js";

const FOREIGN = "locus-pi wrote it, and such a run can only be read here; use locus-pi, or start a fresh run";

/** A stored run that may be resumed or continued. */
export interface Earlier {
  folder: RunFolder;
  binding: Binding;
}

export function refusal(runId: string, problem: string): Refusal {
  return new Refusal("resume_refused", `Run ${runId} cannot be resumed: ${problem}.`);
}

/** It ended before it could ask anything, so it holds no answers. The manifest is the last thing written before that. */
export function neverBegan(folder: RunFolder): boolean {
  const { replay } = readRun(folder).result ?? {};
  return !existsSync(folder.manifestPath) && !replay?.manifest && replay?.recordSum === undefined;
}

/** Throws the end of a sentence. */
export async function openEarlier(folder: RunFolder): Promise<Earlier> {
  const { projectRoot } = folder;
  if (summaryOf(folder).foreign) throw new Error(FOREIGN);
  if (folder.isChild) throw new Error(`it is a saved child; use the run that invoked it, in group ${folder.groupId}`);
  if (!existsSync(folder.bindingPath))
    throw new Error(
      `${neverBegan(folder) ? "its script never started" : "its launch binding is missing"}; start a fresh run`,
    );
  // A run that came with a clone could hold any answers that its author liked.
  const tracked =
    existsSync(join(projectRoot, ".git")) && (await isTracked(projectRoot, folder.bindingPath, folder.recordPath));
  if (tracked) throw new Error("git tracks its folder, so it may not be your own; start a fresh run");
  const binding = readBinding(folder);
  const snapshot = ifPresent(() => readFileSync(assertReal(folder.snapshotPath(binding.scriptSha256))));
  if (!snapshot || sha256(snapshot) !== binding.scriptSha256)
    throw new Error(`its copy of the script ${snapshot ? "was changed" : "is missing"}; start a fresh run`);
  return { folder, binding };
}

export async function openResumable(folder: RunFolder): Promise<Earlier> {
  const { runId } = folder;
  if (summaryOf(folder).foreign) throw refusal(runId, FOREIGN);
  await awaitStop(folder);
  const { status } = readRun(folder);
  const owner = status === "running" && liveOwner(folder);
  if (owner) throw refusal(runId, `it is still ${describeOwner(runId, owner).replace(/^run \S+/, "running")}`);
  if (status === "awaiting_operator") throw refusal(runId, `it waits for an answer; use continue ${runId}`);
  if (status === "unknown")
    throw refusal(runId, "its result is damaged, or was written by a newer version; start a fresh run");
  // A resume that died before it had noted its source stands for the attempt before it.
  if (runId !== folder.groupId && !folder.isChild && !existsSync(folder.bindingPath) && neverBegan(folder)) {
    const bound = foldersIn(folder, "attempts").filter(({ bindingPath }) => existsSync(bindingPath));
    return openResumable(newestFirst(bound)[0] ?? new RunFolder(folder.projectRoot, folder.groupId));
  }
  return openEarlier(folder).catch((error) => {
    throw refusal(runId, messageOf(error));
  });
}

/** Resuming one id twice must not pay again for what the first resume got, so the same script takes up from there. */
export async function latestAttempt(earlier: Earlier, scriptSha256: string): Promise<Earlier> {
  const follows = (folder: RunFolder) => {
    try {
      const binding = readBinding(folder);
      return binding.aliases.runIds.includes(earlier.folder.runId) && binding.scriptSha256 === scriptSha256;
    } catch {
      if (neverBegan(folder)) return false;
      const problem = `the launch binding of its resume ${folder.runId} is missing or damaged`;
      throw refusal(earlier.folder.runId, `${problem}. Remove ${folder.dir} to go on without that resume's answers`);
    }
  };
  const [newest] = newestFirst(foldersIn(earlier.folder, "attempts").filter(follows));
  return newest && newest.runId !== earlier.folder.runId ? openResumable(newest) : earlier;
}
