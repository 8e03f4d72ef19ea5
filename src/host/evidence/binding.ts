// `launch-binding.json`: how a run was launched, so that a resume needs only its id.
import { z } from "zod";
import { budgetSchema, runIdSchema } from "../../protocol/launch.js";
import { readJson, replaceFile } from "./disk.js";
import type { RunFolder } from "./layout.js";

const SCHEMA = "pi-workflow-host.launch-binding.v1";

const bindingSchema = z.object({
  target: z.object({ kind: z.enum(["name", "scriptPath"]), ref: z.string() }),
  input: z.string().optional(),
  items: z.array(z.string()),
  /** Only the axes that the caller set. */
  budget: budgetSchema,
  /** Relative to the project, so that the project can move. */
  workspace: z.object({ path: z.string(), explicit: z.boolean() }),
  rehearse: z.boolean(),
  resumeFromRunId: runIdSchema.optional(),
  aliases: z.object({ runIds: z.array(z.string()), roots: z.array(z.string()) }),
});

export type Binding = z.infer<typeof bindingSchema>;

export function writeBinding(folder: RunFolder, binding: Binding): Promise<void> {
  return replaceFile(folder.bindingPath, JSON.stringify({ schema: SCHEMA, runId: folder.runId, ...binding }));
}

export function readBinding(folder: RunFolder): Binding {
  const stored = bindingSchema.extend({ schema: z.literal(SCHEMA), runId: z.literal(folder.runId) });
  const parsed = stored.safeParse(readJson(folder.bindingPath));
  if (!parsed.success) throw new Error("its launch binding is damaged, or was written by another host or version");
  return parsed.data;
}
