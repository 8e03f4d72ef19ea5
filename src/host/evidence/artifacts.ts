// A run's artifacts and their digest index.
import { mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { sha256 } from "../../protocol/files.js";
import type { Ref } from "../../protocol/result.js";
import { numbered, slug } from "../../protocol/text.js";
import { AppendLog } from "./append-log.js";
import { createFile, createInCheckedFolder, makeFolder, replaceFile } from "./disk.js";
import { timestamp } from "./journal.js";
import type { RunFolder } from "./layout.js";
import { Tail } from "./tail.js";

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
  private readonly checked = new Set<string>();

  constructor(private readonly folder: RunFolder) {
    this.dir = makeFolder(folder.runtime(), "artifacts");
    createFile(this.path("index.json"), `${this.indexHead}]}\n`);
    this.index = new AppendLog(this.path("index.ndjson"));
  }

  path(relativePath: string): string {
    return `${this.dir}/${relativePath}`;
  }

  add(facts: Omit<Artifact, "runId" | "sha256" | "size" | "createdAt">, content: string | Buffer): Artifact {
    const bytes = typeof content === "string" ? Buffer.from(content) : content;
    const path = this.path(facts.relativePath);
    const [kindFolder = "", callFolder, inner] = facts.relativePath.split("/");
    this.checkFolder(kindFolder);
    // A plain `mkdir` fails on anything that is already there, a link included, so it needs no check of its own.
    if (inner && (facts.sequence ?? 1) === 1) mkdirSync(this.path(`${kindFolder}/${callFolder}`), 0o700);
    (facts.sequence ? createFile : createInCheckedFolder)(path, bytes);
    const artifact = {
      runId: this.folder.runId,
      sha256: sha256(bytes),
      size: bytes.length,
      createdAt: timestamp(),
      ...facts,
    };
    this.index.append(JSON.stringify(artifact));
    return artifact;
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

  /** Once per turn of the event loop: looking for links costs as much as writing a file. */
  private checkFolder(name: string): void {
    if (this.checked.has(name)) return;
    makeFolder(this.dir, name);
    if (this.checked.size === 0) process.nextTick(() => this.checked.clear());
    this.checked.add(name);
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
