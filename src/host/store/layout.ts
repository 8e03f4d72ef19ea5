// Where evidence is. docs/evidence.md shows the same tree.
import { readdirSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { createOnce, makeFolder } from "../../common/disk.js";
import { ifPresent, isInside, STATE_DIR, sha256 } from "../../common/files.js";

/** The folders of `.locus-pi` that hold nothing but evidence. */
export const EVIDENCE_FOLDERS = ["runs", "logs", "workflow-state"];

/** In `runs/`: one file per run id, holding the run's folder. Creating it claims the id, with no lock to go stale. */
export const IDS = ".ids";

/** From a run's folder. */
const PARTS = {
  inlineScript: "script.js",
  report: "report.html",
  outputs: "outputs",
  resultText: "outputs/workflow-result.md",
  runtime: "runtime",
  journal: "runtime/journal.ndjson",
  result: "runtime/result.json",
  record: "runtime/replay.ndjson",
  /** Where a resume writes its record until it has walked its source. */
  draft: "runtime/replay.ndjson.draft",
  sessions: "runtime/sessions.ndjson",
  binding: "runtime/launch-binding.json",
  manifest: "runtime/manifest.json",
  owner: "runtime/owner.json",
  inbox: "runtime/inbox.ndjson",
  replies: "runtime/replies.ndjson",
  waiting: "runtime/waiting.json",
  processMark: "runtime/process-mark",
  processOutput: "runtime/output.log",
  claims: "runtime/claims",
  runnable: "runtime/runnable",
  resources: "runtime/resources",
  /** Only in the runs of older versions. */
  worktrees: "runtime/worktrees",
  artifacts: "runtime/artifacts",
  transcripts: "runtime/artifacts/transcripts",
  index: "runtime/artifacts/index.json",
  growingIndex: "runtime/artifacts/index.ndjson",
};

/** The folders of a family's first launch that hold its resumes, and its subworkflows. */
export const MEMBERS = { resumes: "attempts", subworkflows: "children" } as const;
export type Members = keyof typeof MEMBERS;

/** A run's place on disk. A family is a first launch with its resumes and their subworkflows. */
export class RunFolder {
  readonly dir: string;
  readonly familyDir: string;
  readonly familyId: string;
  readonly runId: string;
  readonly isSubworkflow: boolean;

  /** `place` is `<family>`, or `<family>/attempts/<id>`, or `<family>/children/<id>`. */
  constructor(
    readonly projectRoot: string,
    place: string,
    /** The folder that holds its `.locus-pi`: the project, unless the evidence is to be thrown away. */
    readonly base = projectRoot,
  ) {
    const [familyId = place, members, runId = familyId] = place.split("/");
    this.isSubworkflow = members === MEMBERS.subworkflows;
    this.familyId = familyId;
    this.runId = runId;
    this.familyDir = join(runsDir(base), familyId);
    this.dir = join(runsDir(base), place);
  }

  /** The paths that people are shown. */
  path(part: "outputs" | "resultText" | "journal" | "result" | "report" | "artifacts" | "transcripts"): string {
    return pathOf(this, part);
  }

  snapshotPath(
    scriptSha256: string,
    ending: ".workflow.mjs" | ".workflow.ts" | ".json" | "" = ".workflow.mjs",
  ): string {
    return join(pathOf(this, "runtime"), `script-${scriptSha256}${ending}`);
  }
}

export const pathOf = ({ dir }: RunFolder, part: keyof typeof PARTS) => `${dir}/${PARTS[part]}`;

export const runsDir = (projectRoot: string) => join(projectRoot, STATE_DIR, "runs");

/** Inline source is kept in its run's folder. */
export const isInline = (projectRoot: string, scriptPath: string) => isInside(runsDir(projectRoot), scriptPath);

export function makePart(folder: RunFolder, part: keyof typeof PARTS): string {
  const path = pathOf(folder, part);
  return makeFolder(dirname(path), basename(path));
}

/** A folder under `.locus-pi` that keeps itself out of git. */
export function stateFolder(projectRoot: string, name: string): string {
  const dir = makeFolder(makeFolder(projectRoot, STATE_DIR, 0o777), name);
  createOnce(join(dir, ".gitignore"), "*\n");
  return dir;
}

/** Where a workspace's lease and checkpoints are. */
export function workspaceState(projectRoot: string, workspace: string): string {
  return join(projectRoot, STATE_DIR, "workflow-state", "v1", sha256(workspace));
}

export function membersOf({ projectRoot, familyDir, familyId }: RunFolder, which: Members): RunFolder[] {
  const entries = ifPresent(() => readdirSync(join(familyDir, MEMBERS[which]), { withFileTypes: true })) ?? [];
  // A file manager leaves files of its own, such as `.DS_Store`.
  const runs = entries.filter((entry) => !entry.isFile());
  return runs.map(({ name }) => new RunFolder(projectRoot, `${familyId}/${MEMBERS[which]}/${name}`));
}

/** A family's first launch, and then its resumes. */
export function launchesOf(member: RunFolder): RunFolder[] {
  return [new RunFolder(member.projectRoot, member.familyId), ...membersOf(member, "resumes")];
}

/** The first launch, its resumes and its subworkflows. */
export function everyRunOf(family: RunFolder): RunFolder[] {
  return [...launchesOf(family), ...membersOf(family, "subworkflows")];
}

/** An id tells only the second in which its run began. */
export function newestFirst(folders: RunFolder[]): RunFolder[] {
  if (folders.length < 2) return folders;
  const made = (folder: RunFolder) =>
    ifPresent(() => statSync(pathOf(folder, "binding")).mtimeMs) ?? statSync(folder.dir).mtimeMs;
  return folders
    .map((folder) => ({ folder, second: folder.runId.slice(0, 15), ms: made(folder) }))
    .sort((a, b) => b.second.localeCompare(a.second) || b.ms - a.ms)
    .map(({ folder }) => folder);
}
