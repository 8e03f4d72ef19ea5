import { z } from "zod";
import { artifactName, label, positiveInt, text } from "./validate.js";

export const agentOptionsSchema = z.object(
  {
    label: text.optional(),
    title: label.optional(),
    phase: text.optional(),
    artifact: artifactName.optional(),
    timeoutMs: positiveInt.optional(),
    maxTurns: positiveInt.optional(),
    maxToolCalls: z.int("must be a whole number").min(0, "must be 0 or more").optional(),
  },
  "options must be an object",
);

export type AgentOptions = z.infer<typeof agentOptionsSchema>;
export const AGENT_OPTION_NAMES = Object.keys(agentOptionsSchema.shape);
