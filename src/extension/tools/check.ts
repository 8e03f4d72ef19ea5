// The `workflow_check_source` tool, for the session and its children. The checker loads on first use.
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import { CHECK_MODES } from "../../protocol/diagnostics.js";

const DEFINITION = {
  name: "workflow_check_source",
  label: "Check workflow source",
  approval: "read",
  description:
    "Check a workflow script without running it. Each problem comes with its line and how to fix it. " +
    'With no mode, a script with profile "standard" gets the compatibility grammar, and any other is checked for mistakes.',
  parameters: {
    type: "object",
    additionalProperties: false,
    required: ["path"],
    properties: {
      path: { type: "string", minLength: 1, maxLength: 4096, description: "The script, relative to the project" },
      mode: { type: "string", enum: CHECK_MODES },
    },
  },
};

export const CHECK_TOOL: ToolDefinition = {
  ...DEFINITION,
  async execute(_id, params, _signal, _onUpdate, ctx) {
    const { runCheckTool } = await import("../workflows/check.js");
    return runCheckTool(params, ctx.cwd);
  },
};
