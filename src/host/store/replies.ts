// The answers that people gave to a run's `ask()`s, while it ran or since. A resume reads them as the end of its record.
import { existsSync, readFileSync } from "node:fs";
import * as z from "zod";
import { appendFile, assertReal } from "../../common/disk.js";
import { attempted } from "../../common/errors.js";
import { ifPresent } from "../../common/files.js";
import { membersOf, pathOf, type RunFolder } from "./layout.js";
import { liveOwner, readResult } from "./owner.js";
import { readBinding, type StoredRecord } from "./record.js";

const keptSchema = z.object({ questionId: z.string(), key: z.string(), origin: z.string(), answer: z.string() });

type KeptReply = z.infer<typeof keptSchema>;

/** Only the holder of the workspace's lease may call it. */
export function keepReplies(folder: RunFolder, replies: KeptReply[]): void {
  // The first line break ends any line that a failed write has left unfinished.
  appendFile(pathOf(folder, "replies"), `\n${replies.map((reply) => JSON.stringify(reply)).join("\n")}\n`);
}

export function keptReplies(folder: RunFolder): KeptReply[] {
  const text = ifPresent(() => readFileSync(assertReal(pathOf(folder, "replies")), "utf8")) ?? "";
  return text.split("\n").flatMap((line) => (line && attempted(() => keptSchema.parse(JSON.parse(line)))) || []);
}

/** Adds the answers that the record lacks, so that the walk gives each to the very step that asked. */
export function addReplies(record: StoredRecord, replies: KeptReply[]): void {
  const placed = new Set(replies.length > 0 ? record.events.map(({ key }) => key) : []);
  for (const { key, origin, answer } of replies) {
    if (!record.asked.has(key)) continue;
    record.unfinished.delete(key);
    record.answers.set(key, { answer: key, reply: { value: answer }, origin, effects: {} });
    if (!placed.has(key)) record.events.push({ key });
  }
}

export const endedAsking = (folder: RunFolder) => readResult(folder)?.questions !== undefined && !successorOf(folder);

/** The resume that has taken a run's questions over, if one has. */
export function successorOf(folder: RunFolder): RunFolder | undefined {
  return membersOf(folder, "resumes").find(
    (resume) =>
      resume.runId !== folder.runId &&
      attempted(() => readBinding(resume))?.aliases.runIds.includes(folder.runId) &&
      (existsSync(pathOf(resume, "record")) || liveOwner(resume)),
  );
}
