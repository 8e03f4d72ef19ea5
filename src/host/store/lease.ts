// Rights that one run holds at a time: a workspace's lease, and the answer to a handoff.
// Claims are numbered files, and the highest is the holder. Taking one means creating the next, which only one process
// can do. Nothing is ever unlocked, so nothing can be left locked: whether a holder still counts is read from its run.
import { randomUUID } from "node:crypto";
import { linkSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { assertReal, createFile, makeFolder, readJson } from "../../common/disk.js";
import { attempted, codeOf, Refusal } from "../../common/errors.js";
import { ifPresent, sha256 } from "../../common/files.js";
import { fieldsOf } from "../../common/text.js";
import { idSchema } from "../../model/handoff.js";
import { statusOf } from "../../model/outcome.js";
import { findFolder } from "./ids.js";
import { awaitStop } from "./inbox.js";
import { type RunFolder, stateFolder } from "./layout.js";
import { howToStop, liveOwner, readResult, whereIs } from "./owner.js";
import { endLeftovers } from "./processes.js";

const fileOf = (dir: string, token: number) => join(dir, `claim-${token}.json`);

function tokensIn(dir: string): number[] {
  const names = ifPresent(() => readdirSync(dir)) ?? [];
  return names.flatMap((name) => name.match(/^claim-(\d+)\.json$/)?.[1] ?? []).map(Number);
}

const highest = (dir: string) => Math.max(0, ...tokensIn(dir));

function holderOf(dir: string, token: number): string | undefined {
  // A claim appears whole, so one that cannot be read was torn by a power cut, which its holder did not survive.
  return attempted(() => idSchema.parse(fieldsOf(readJson(fileOf(dir, token))).runId));
}

/** The run that claimed last. */
export function claimant(dir: string): string | undefined {
  return holderOf(dir, highest(dir));
}

export interface Claim {
  /** The fence: false once another run has claimed. */
  held(): boolean;
}

/** `assertFree` throws if the last claimant still counts. */
export function claim(dir: string, runId: string, assertFree: (holder: string) => void): Claim {
  const draft = join(dir, `${randomUUID()}.tmp`);
  createFile(draft, JSON.stringify({ v: 1, runId }));
  try {
    for (;;) {
      const token = highest(dir) + 1;
      const holder = holderOf(dir, token - 1);
      if (holder !== undefined) assertFree(holder);
      try {
        linkSync(draft, fileOf(dir, token));
      } catch (error) {
        if (codeOf(error) === "EEXIST") continue;
        throw error;
      }
      // A slow process can re-create a number that was tidied away, and must notice that it is not the highest.
      const held = () => highest(dir) === token;
      if (!held()) continue;
      for (const old of tokensIn(dir)) if (old < token) rmSync(fileOf(dir, old), { force: true });
      // A claim that git has removed is put back by looking for it.
      return { held: () => !!attempted(() => assertReal(fileOf(dir, token))) && held() };
    }
  } finally {
    rmSync(draft, { force: true });
  }
}

/** One run at a time works in a workspace. The lease lapses by itself when that run ends or its process dies. */
export async function takeLease(
  folder: RunFolder,
  workspace: string,
  force: boolean,
  notices: string[],
): Promise<Claim> {
  const { projectRoot } = folder;
  const dir = makeFolder(makeFolder(stateFolder(projectRoot, "workflow-state"), "v1"), sha256(workspace));
  const lastId = claimant(dir);
  const last = lastId && findFolder(projectRoot, lastId);
  if (last) await awaitStop(last);
  if (last && !liveOwner(last)) notices.push(...(await endLeftovers(last)));
  return claim(dir, folder.runId, (runId) => {
    const holder = findFolder(projectRoot, runId);
    const owner = holder && liveOwner(holder);
    if (!owner) return;
    const ended = statusOf(readResult(holder)) !== "unknown";
    if (ended && force) return;
    const hint = ended ? " Its result is written, so --force can take the workspace." : "";
    throw new Refusal(
      "workspace_busy",
      `The workspace ${workspace} is in use by run ${runId} (${whereIs(owner)}). ${howToStop(runId, owner)}.${hint}`,
    );
  });
}
