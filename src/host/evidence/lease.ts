// One run at a time works in a workspace. The lease lapses by itself when that run ends or its process dies.
import { join } from "node:path";
import * as z from "zod";
import { Refusal } from "../../protocol/errors.js";
import { sha256 } from "../../protocol/files.js";
import { statusOf } from "../../protocol/outcome.js";
import { type Claim, claim } from "./claim.js";
import { makeFolder, readJson, replaceFile, stateFolder } from "./disk.js";
import { findFolder, type RunFolder, workspaceState } from "./layout.js";
import { describeOwner, liveOwner } from "./owner.js";
import { readResult } from "./stored.js";

export function takeLease(folder: RunFolder, workspace: string, force: boolean): Claim {
  const { projectRoot } = folder;
  const dir = makeFolder(makeFolder(stateFolder(projectRoot, "workflow-state"), "v1"), sha256(workspace));
  return claim(dir, folder.runId, (runId) => {
    const holder = findFolder(projectRoot, runId);
    const owner = holder && liveOwner(holder);
    if (!owner) return;
    const ended = statusOf(readResult(holder)) !== "unknown";
    if (ended && force) return;
    const hint = ended ? " Its result is written, so --force can take the workspace." : "";
    throw new Refusal(
      "workspace_busy",
      `The workspace ${workspace} is in use by ${describeOwner(runId, owner)}.${hint}`,
    );
  });
}

const checkpointSchema = z.object({
  v: z.literal(1),
  key: z.string(),
  groupId: z.string(),
  runId: z.string(),
  result: z.unknown(),
});
export type Checkpoint = Omit<z.infer<typeof checkpointSchema>, "v" | "key">;

/** Saved children that have completed, so that a continuation does not run them again. */
export class Checkpoints {
  private readonly dir: string;

  constructor(
    projectRoot: string,
    workspace: string,
    /** Absent where nothing may be written. */
    private readonly lease: Claim | undefined,
  ) {
    this.dir = workspaceState(projectRoot, workspace);
  }

  /** A damaged checkpoint is no checkpoint: the child runs again. */
  read(key: string): Checkpoint | undefined {
    try {
      return checkpointSchema
        .extend({ key: z.literal(key) })
        .parse(readJson(join(this.dir, "checkpoints", `${key}.json`)));
    } catch {
      return undefined;
    }
  }

  async write(key: string, checkpoint: Checkpoint): Promise<void> {
    if (!this.lease?.held()) return;
    await replaceFile(
      join(makeFolder(this.dir, "checkpoints"), `${key}.json`),
      JSON.stringify({ v: 1, key, ...checkpoint }),
    );
  }
}
