// What passes between a run and the people who steer it: their commands, and its questions.
import * as z from "zod";
import { STOP_REASONS } from "../common/errors.js";
import type { Question } from "../model/handoff.js";
import { givenBudgetSchema } from "../model/launch.js";
import { type OpenQuestion, repliesSchema } from "../model/questions.js";
import type { RunStatus, Usage } from "../model/result.js";

/** A command reaches its run as one of these, from this process or through the run's inbox. */
export const commandSchema = z.discriminatedUnion("name", [
  z.object({ name: z.literal("answer"), replies: repliesSchema }),
  z.object({ name: z.literal("stop"), reason: z.enum(STOP_REASONS) }),
  z.object({ name: z.enum(["pause", "unpause"]) }),
  // Here and below, `callId` may also be a label, or `label@key`.
  z.object({ name: z.literal("steer"), callId: z.string(), text: z.string() }),
  z.object({ name: z.enum(["retry", "skip"]), callId: z.string() }),
  z.object({ name: z.literal("set"), budget: givenBudgetSchema }),
]);

export type RunCommand = z.infer<typeof commandSchema>;

export interface Response {
  id: string;
  question: string;
  status: "answered" | "skipped" | "declined";
  answer?: string;
  kind?: "option" | "custom";
}

/** A run's start, its need for a person, or its end. docs/notifications.md describes it for readers. */
export interface RunEvent {
  event: "start" | "question" | "end";
  ts: string;
  runId: string;
  /** The run that this one resumes, continues or carries on. */
  follows?: string;
  workflow: string;
  rehearsal?: true;
  projectRoot: string;
  runDir: string;
  questions?: OpenQuestion[];
  // The rest are only at the end.
  status?: RunStatus;
  summary?: string;
  exitCode?: number;
  durationMs?: number;
  lost?: number;
  usage?: Usage;
}

/** A person who can be asked. */
export interface Operator {
  /** One response for each question. `from` says who is asking. */
  ask(questions: Question[], from: string, signal: AbortSignal): Promise<Response[]>;
}
