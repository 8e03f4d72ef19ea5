// The options of a worker. The CLI and the library both give these.
import * as z from "zod";
import { filledText, label, positiveInt, text } from "../common/validate.js";

/** As a launch's `remote`, this keeps a run on its own machine. */
export const NO_QUEUE = "off";

export const queueName = text
  .regex(/^[\w.-]{1,64}$/, "must be a queue's name, of letters, digits, dots, dashes and underscores")
  .toLowerCase();

export const workerOptionsSchema = z
  .strictObject({
    queue: queueName.refine((name) => name !== NO_QUEUE, `must not be "${NO_QUEUE}", which stands for none`),
    /** Steps at once. By default, as many as there are cores. */
    slots: positiveInt.optional(),
    /** A shell command that installs what a checkout needs. */
    setup: filledText.optional(),
    /** Take one step, and stop. */
    once: z.boolean().optional(),
    /** What runs call it. By default, the machine's name and the process's id. */
    name: label.optional(),
    /** How long a child whose host has died waits for a resume. By default, a day. */
    keepMs: positiveInt.optional(),
  })
  .refine(({ once, slots = 1 }) => !once || slots === 1, {
    path: ["slots"],
    error: "must be 1 for a worker that takes one step",
  });

export type WorkerOptions = z.infer<typeof workerOptionsSchema>;

export interface RunningWorker {
  /** Resolves once it has stopped, and its folders are gone. */
  done: Promise<void>;
  /** Commands finish, and children go on elsewhere from their next turn. With `now`, all are cut short. */
  stop(now?: boolean): Promise<void>;
}
