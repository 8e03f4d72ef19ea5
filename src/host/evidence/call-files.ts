// The files that one attempt leaves: its answer, its transcript and its result envelope.
import { numbered, slug } from "../../protocol/text.js";
import { type Artifacts, MARKDOWN, markdownName, refOf } from "./artifacts.js";
import { createFile } from "./disk.js";
import { type Entry, timestamp } from "./journal.js";

export interface CallName {
  callId: string;
  /** The name of its artifacts. */
  name: string;
  stage?: string;
}

export interface ChildFiles {
  sessionId: string;
  displayName: string;
  transcript: string;
  html?: string;
  /** The body of the result envelope. */
  body: { status: string; executionMode: string; parentSessionId?: string; [field: string]: unknown };
}

/** Returns the fields of the attempt's `agent_end`, and the file's path. */
export function saveAnswer(artifacts: Artifacts, call: CallName, text: string, replaySourceRunId?: string) {
  const { callId, name, stage } = call;
  const relativePath = `answers/${callId}-${markdownName(name)}`;
  const provenance = replaySourceRunId ? "replay" : "fresh";
  const artifactId = `${callId}-answer`;
  const saved = artifacts.add(
    {
      artifactId,
      name,
      kind: "answer",
      mediaType: MARKDOWN,
      relativePath,
      provenance,
      stage,
      callId,
      replaySourceRunId,
    },
    text,
  );
  return { answerArtifact: refOf(saved), path: artifacts.path(relativePath) };
}

/** Returns the fields of the attempt's `agent_end`. */
export function saveChild(artifacts: Artifacts, { callId, name, stage }: CallName, child: ChildFiles): Partial<Entry> {
  const { sessionId: childSessionId, body } = child;
  const createdAt = timestamp();
  const add = (kind: "transcript" | "result", mediaType: string, relativePath: string, text: string) => {
    const artifactId = `${callId}-${kind}`;
    const facts = {
      artifactId,
      name: `${name}.${kind}`,
      kind,
      mediaType,
      relativePath,
      provenance: "fresh",
      stage,
      callId,
      childSessionId,
    } as const;
    return refOf(artifacts.add(facts, text));
  };

  const stem = `transcripts/${callId}/${slug(child.displayName, 120)}-${createdAt.replace(/[:.]/g, "-")}`;
  const transcriptArtifact = add("transcript", "application/x-ndjson", `${stem}.jsonl`, child.transcript);
  const childTrace: Entry["childTrace"] = {
    path: artifacts.path(`${stem}.jsonl`),
    format: "pi-session-jsonl",
    childSessionId,
  };
  if (child.html !== undefined) {
    childTrace.htmlPath = artifacts.path(`${stem}.html`);
    createFile(childTrace.htmlPath, child.html);
  }

  const id = `agent-run-${slug(childSessionId, 120)}`;
  const relativePath = `results/${callId}/${id}.json`;
  const envelope = {
    id,
    path: artifacts.path(relativePath),
    kind: "json",
    content: JSON.stringify(Object.assign(body, { version: "locus.agent.run-result.v2", childSessionId, childTrace })),
    createdAt,
    sessionId: body.parentSessionId,
    title: child.displayName,
    metadata: {
      source: "agent-runner",
      executionMode: body.executionMode,
      status: body.status,
      agentName: body.agentName,
      childSessionId,
    },
  };
  const resultEnvelopeArtifact = add("result", "application/json", relativePath, JSON.stringify(envelope));
  return { transcriptArtifact, resultEnvelopeArtifact, resultArtifact: envelope.path, childSessionId, childTrace };
}

export function saveAsk(
  artifacts: Artifacts,
  { callId, name, stage }: CallName,
  sequence: number,
  body: { toolCallId: string; declined: boolean; entries: object[] },
): void {
  const id = numbered("operator-ask", sequence);
  const relativePath = `operator-asks/${callId}/${id}.json`;
  const facts = {
    artifactId: `${callId}-${id}`,
    name: `${name}.${id}`,
    relativePath,
    stage,
    callId,
    sequence,
    toolCallId: body.toolCallId,
  };
  artifacts.add(
    { ...facts, kind: "operator-ask", mediaType: "application/json", provenance: "fresh" },
    JSON.stringify({ tool: "workflow_ask", ...body }),
  );
}
