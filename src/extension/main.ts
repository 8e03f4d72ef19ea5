// Registers the commands and tools. Everything behind them loads on first use, to keep Pi's start quick.
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import type { Pi } from "../host/pi/adapter.js";
import { fieldsOf } from "../protocol/outcome.js";
import { removedFromLaunch } from "../protocol/removed.js";
import { inert } from "../protocol/text.js";
import { RECEIPT, RESULT_RECEIPT, WORKFLOW_TOOL } from "./shapes.js";

/** Pi coerces arguments to fit their schema, and a workflow's input and items must arrive as they were sent. */
function refuseCoercion(args: unknown): unknown {
  const { input = "", items = [] } = fieldsOf(args);
  if (typeof input !== "string") throw new Error("input must be a string.");
  if (!Array.isArray(items) || items.some((item) => typeof item !== "string"))
    throw new Error("items must be a list of strings.");
  const removed = removedFromLaunch(args);
  if (removed) throw new Error(removed);
  return args;
}

export function activate(pi: Pi): void {
  const { api } = pi;
  const open = async () => {
    const session = await import("./session.js");
    return { ...session, runs: new session.Runs(pi) };
  };
  let opened: ReturnType<typeof open> | undefined;
  const load = () => (opened ??= open());

  for (const [name, prefix, description] of [
    ["workflows", "", "Run and manage workflows"],
    ["workflow-stop", "stop ", "Stop a running workflow"],
  ] as const) {
    api.registerCommand(name, {
      description,
      async handler(args, ctx) {
        const { runCommand, runs } = await load();
        await runCommand(runs, prefix + args, ctx);
      },
    });
  }

  api.registerTool({
    ...WORKFLOW_TOOL,
    prepareArguments: refuseCoercion,
    async execute(_id, params, signal, onUpdate, ctx) {
      const { runTool, runs } = await load();
      return runTool(runs, { params: fieldsOf(params), signal, onUpdate, ctx });
    },
  } as ToolDefinition);

  // A tool that throws loses its details, and Pi 0.73 ignores a returned `isError`.
  api.on("tool_result", ({ details }) => {
    const { owner, isError } = fieldsOf(details);
    return owner === "workflows" && isError === true ? { isError } : undefined;
  });

  for (const type of [RECEIPT, RESULT_RECEIPT]) {
    api.registerMessageRenderer(type, ({ content }) => new pi.tui.Text(inert(String(content)), 1, 0));
  }

  api.on("session_shutdown", async () => (await opened)?.runs.close("session_shutdown"));
}
