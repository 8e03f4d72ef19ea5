// A run's artifacts, and their index with each one's digest.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createFile, readIndexed, removeFile, replaceFile, tellMade, untilWritten } from "../../common/disk.js";
import { codeOf } from "../../common/errors.js";
import { sha256 } from "../../common/files.js";
import { numbered, slug } from "../../common/text.js";
import { type Ref, refOf, sameRef } from "../../model/handoff.js";
import { timestamp } from "../../model/journal.js";
import type { Consumed } from "../../model/result.js";
import { withoutPath } from "../../model/workflow.js";
import { findFolder } from "./ids.js";
import { makePart, pathOf, type RunFolder } from "./layout.js";
import { AppendLog, Tail } from "./log.js";
import { readRun } from "./owner.js";
import { type NewFile, writeArtifact } from "./write-files.js";
import type { WriteQueue } from "./write-queue.js";

export const MARKDOWN = "text/markdown; charset=utf-8";

export interface Artifact extends Ref {
  kind: "answer" | "output" | "transcript" | "result" | "published" | "primary" | "input" | "operator-ask" | "patch";
  mediaType: string;
  size: number;
  relativePath: string;
  provenance: "fresh" | "replay" | "published" | "consumed";
  createdAt: string;
  stage?: string;
  callId?: string;
  childSessionId?: string;
  replaySourceRunId?: string;
  /** The artifact that an input is a copy of. */
  source?: Ref;
  toolCallId?: string;
  sequence?: number;
}

/** An artifact that is yet to be written. */
export type Draft = Omit<Artifact, "runId" | "sha256" | "size" | "createdAt"> & { content?: string | Buffer };

export function markdownName(name: string): string {
  return `${(slug(name, 120) || "artifact").replace(/\.md$/, "")}.md`;
}

export function indexHead({ runId }: RunFolder): string {
  return `{"version":"locus.workflow.artifacts.v1","runId":"${runId}","artifacts":[`;
}

/** A draft's file, and its entry in the index. The draft itself becomes the entry: copying it shows in a profile. */
export function split(folder: RunFolder, draft: Draft): [NewFile, Artifact] {
  const { content = "", relativePath } = draft;
  const artifact = draft as Draft & Artifact;
  artifact.content = undefined;
  artifact.runId = folder.runId;
  artifact.sha256 = sha256(content);
  artifact.size = Buffer.byteLength(content);
  artifact.createdAt = timestamp();
  return [{ dir: pathOf(folder, "artifacts"), relativePath, content }, artifact];
}

export class Artifacts {
  /** What the script published, oldest first. */
  readonly published: Artifact[] = [];
  private inputs = 0;
  private readonly index: AppendLog;

  constructor(
    private readonly folder: RunFolder,
    private readonly queue: WriteQueue,
  ) {
    makePart(folder, "artifacts");
    createFile(pathOf(folder, "index"), `${indexHead(folder)}]}\n`);
    this.index = new AppendLog(pathOf(folder, "growingIndex"));
  }

  pathOf({ relativePath }: Pick<Artifact, "relativePath">): string {
    return `${pathOf(this.folder, "artifacts")}/${relativePath}`;
  }

  /** The file is on disk when this returns. */
  add(draft: Draft): Artifact {
    const [file, artifact] = split(this.folder, draft);
    untilWritten(() => {
      writeArtifact(file);
      tellMade(this.pathOf(artifact));
    });
    this.index.append(JSON.stringify(artifact));
    return artifact;
  }

  /** The file is on disk before any later line of the journal is. */
  addBehind(draft: Draft): Artifact {
    const [file, artifact] = split(this.folder, draft);
    this.queue.write(file, () => this.index.append(JSON.stringify(artifact)));
    return artifact;
  }

  /** For a file that was written as it grew. */
  addWritten(artifact: Artifact): void {
    this.index.append(JSON.stringify(artifact));
  }

  publish(kind: "published" | "primary", name: string, content: string, stage: string | undefined): Ref {
    const artifactId = numbered("published", this.published.length + 1);
    const relativePath = `published/${artifactId}-${markdownName(name)}`;
    const artifact = this.add({
      artifactId,
      name,
      kind,
      mediaType: MARKDOWN,
      relativePath,
      provenance: "published",
      stage,
      content,
    });
    this.published.push(artifact);
    return refOf(artifact);
  }

  /** Copies an earlier run's artifact into this one. */
  consume({ sourceRef, mediaType, text, source }: VerifiedInput, stage?: string): Consumed {
    const { name } = sourceRef;
    const artifactId = numbered("input", ++this.inputs);
    const relativePath = `inputs/${artifactId}-${markdownName(name)}`;
    const facts = { artifactId, name, mediaType, relativePath, stage, source: sourceRef };
    return { ref: refOf(this.add({ ...facts, kind: "input", provenance: "consumed", content: text })), text, source };
  }

  addPatch(worktreeId: string, content: Buffer): Artifact {
    const name = `${worktreeId}.patch`;
    const facts = {
      artifactId: `${worktreeId}-patch`,
      name,
      mediaType: "text/x-diff",
      relativePath: `patches/${name}`,
    };
    return this.add({ ...facts, kind: "patch", provenance: "fresh", content });
  }

  flush(): void {
    this.index.flush();
  }

  close(): Promise<void> {
    return this.index.close();
  }

  /** `index.json` is written once: rewriting it for each artifact would make every call dearer than the last. */
  async seal(): Promise<void> {
    try {
      this.index.flush(true);
    } finally {
      await this.close();
    }
    await replaceFile(pathOf(this.folder, "index"), () => this.wholeIndex());
    removeFile(pathOf(this.folder, "growingIndex"));
  }

  private async *wholeIndex(): AsyncGenerator<string> {
    yield indexHead(this.folder);
    let separator = "\n";
    for await (const lines of new Tail(pathOf(this.folder, "growingIndex")).read()) {
      yield separator + lines.join(",\n");
      separator = ",\n";
    }
    yield "]}\n";
  }
}

/** A run's index, a slice at a time, whether it has ended or not. Lines without `hint` may be left out. */
export async function* artifactsOf(folder: RunFolder, hint: string | RegExp = ""): AsyncGenerator<Artifact[]> {
  const growing = pathOf(folder, "growingIndex");
  try {
    if (existsSync(growing)) return yield* listedIn(growing, hint, false);
  } catch (error) {
    // The run has sealed its index since.
    if (codeOf(error) !== "ENOENT") throw error;
  }
  yield* listedIn(pathOf(folder, "index"), hint, true);
}

async function* listedIn(path: string, hint: string | RegExp, sealed: boolean): AsyncGenerator<Artifact[]> {
  let head = sealed;
  for await (const lines of new Tail(path).read()) {
    // Ours has one artifact a line; another host's must be read whole.
    if (head && !lines.shift()?.endsWith('"artifacts":[')) {
      yield JSON.parse(await readFile(path, "utf8")).artifacts;
      return;
    }
    head = false;
    const likely = lines.filter((line) => (typeof hint === "string" ? line.includes(hint) : hint.test(line)));
    yield likely.map((line) =>
      JSON.parse(line.slice(0, line.endsWith(",") ? -1 : line.endsWith("]}") ? -2 : undefined)),
    );
  }
}

export function readArtifact(folder: RunFolder, artifact: Artifact): Promise<Buffer> {
  return readIndexed(pathOf(folder, "artifacts"), artifact);
}

/** An artifact of an earlier run, read and checked against its reference. */
export type VerifiedInput = Omit<Consumed, "ref"> & { sourceRef: Ref; mediaType: string };

/** Throws the end of a sentence that says why the artifact cannot be used. */
export async function verifyInput(projectRoot: string, ref: Ref, rehearsal: boolean): Promise<VerifiedInput> {
  const { runId, artifactId } = ref;
  const folder = findFolder(projectRoot, runId);
  if (!folder) throw new Error(`there is no run ${runId} in this project`);
  const { status, result } = readRun(folder);
  if (!result || (status !== "completed" && status !== "awaiting_operator")) {
    throw new Error(`run ${runId} is ${status}, and only a successful run's artifacts can be used`);
  }
  if (result.rehearsal && !rehearsal)
    throw new Error(`run ${runId} was a rehearsal, whose answers never feed a real run`);
  let artifact: Artifact | undefined;
  for await (const artifacts of artifactsOf(folder, artifactId))
    artifact ??= artifacts.find((each) => each.artifactId === artifactId);
  if (!artifact || !sameRef(artifact, ref))
    throw new Error(`run ${runId} has no artifact ${artifactId} with that name and digest`);
  if (!artifact.mediaType.startsWith("text/")) throw new Error(`the artifact "${ref.name}" is not text`);
  const { target, artifactRefs = [] } = result;
  return {
    sourceRef: ref,
    mediaType: artifact.mediaType,
    text: (await readArtifact(folder, artifact)).toString(),
    source: {
      runId,
      target: target && withoutPath(target),
      artifact: { kind: artifact.kind, stage: artifact.stage },
      terminal: { result: result.result, artifactRefs },
    },
  };
}
