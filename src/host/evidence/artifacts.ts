// A run's artifacts and their digest index.
import { rm } from "node:fs/promises";
import { sha256 } from "../../protocol/files.js";
import type { Ref } from "../../protocol/result.js";
import { numbered, slug } from "../../protocol/text.js";
import { AppendLog } from "./append-log.js";
import { type NewFile, writeArtifact } from "./artifact-files.js";
import { createFile, makeFolder, replaceFile } from "./disk.js";
import { timestamp } from "./journal.js";
import type { RunFolder } from "./layout.js";
import { Tail } from "./tail.js";
import { writeInThread, writerIsReady } from "./writer.js";

export const MARKDOWN = "text/markdown; charset=utf-8";

export interface Artifact extends Ref {
  kind: "answer" | "transcript" | "result" | "published" | "primary" | "input" | "operator-ask" | "patch";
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
  /** Its place among the files of its kind for one call, from 1. */
  sequence?: number;
}

export function refOf({ runId, artifactId, name, sha256 }: Ref): Ref {
  return { runId, artifactId, name, sha256 };
}

export function markdownName(name: string): string {
  return `${(slug(name, 120) || "artifact").replace(/\.md$/, "")}.md`;
}

export class Artifacts {
  readonly dir: string;
  /** What the script published, oldest first. */
  readonly published: Artifact[] = [];
  private inputs = 0;
  private readonly index: AppendLog;
  private held: Map<Artifact, NewFile> | undefined;

  constructor(private readonly folder: RunFolder) {
    this.dir = makeFolder(folder.runtime(), "artifacts");
    createFile(this.path("index.json"), `${this.indexHead}]}\n`);
    this.index = new AppendLog(this.path("index.ndjson"));
  }

  path(relativePath: string): string {
    return `${this.dir}/${relativePath}`;
  }

  /** `facts` is filled in and returned: copying it shows in a profile. */
  add(facts: Omit<Artifact, "runId" | "sha256" | "size" | "createdAt">, content: string | Buffer): Artifact {
    const { relativePath, sequence } = facts;
    const artifact = facts as Artifact;
    artifact.runId = this.folder.runId;
    artifact.sha256 = sha256(content);
    artifact.size = Buffer.byteLength(content);
    artifact.createdAt = timestamp();
    const file = { dir: this.dir, relativePath, content, sequence };
    if (this.held) {
      this.held.set(artifact, file);
    } else {
      writeArtifact(file);
      this.index.append(JSON.stringify(artifact));
    }
    return artifact;
  }

  /** The files that `fill` adds are written by another thread, if there is one. They are indexed once they exist. */
  async inBackground(fill: () => void): Promise<void> {
    if (!writerIsReady()) return fill();
    const held = new Map<Artifact, NewFile>();
    this.held = held;
    try {
      fill();
    } finally {
      this.held = undefined;
    }
    await writeInThread([...held.values()]);
    for (const artifact of held.keys()) this.index.append(JSON.stringify(artifact));
  }

  publish(kind: "published" | "primary", name: string, text: string, stage: string | undefined): Artifact {
    const artifactId = numbered("published", this.published.length + 1);
    const relativePath = `published/${artifactId}-${markdownName(name)}`;
    const artifact = this.add(
      { artifactId, name, kind, mediaType: MARKDOWN, relativePath, provenance: "published", stage },
      text,
    );
    this.published.push(artifact);
    return artifact;
  }

  addInput(source: Ref, mediaType: string, text: string, stage: string | undefined): Artifact {
    const { name } = source;
    const artifactId = numbered("input", ++this.inputs);
    const relativePath = `inputs/${artifactId}-${markdownName(name)}`;
    return this.add(
      { artifactId, name, kind: "input", mediaType, relativePath, provenance: "consumed", stage, source },
      text,
    );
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
      this.flush();
    } finally {
      await this.close();
    }
    await replaceFile(this.path("index.json"), this.wholeIndex());
    await rm(this.path("index.ndjson"));
  }

  private get indexHead(): string {
    return `{"version":"locus.workflow.artifacts.v1","runId":"${this.folder.runId}","artifacts":[`;
  }

  private async *wholeIndex(): AsyncGenerator<string> {
    yield this.indexHead;
    let separator = "\n";
    for await (const lines of new Tail(this.path("index.ndjson")).read()) {
      yield separator + lines.join(",\n");
      separator = ",\n";
    }
    yield "]}\n";
  }
}
