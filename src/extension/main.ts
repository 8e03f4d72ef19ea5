// Registers the commands and tools. Everything behind them loads on first use, to keep Pi's start quick.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ToolDefinition } from "@mariozechner/pi-coding-agent";
import type { Pi } from "../host/pi/adapter.js";
import { ancestors } from "../protocol/files.js";
import { fieldsOf } from "../protocol/outcome.js";
import { removedFromLaunch } from "../protocol/removed.js";
import { cut } from "../protocol/text.js";
import { setToolActive } from "./active-tools.js";
import { tellOfEarlierParting, tellOfParting } from "./session/parting.js";
import { CHECK_TOOL } from "./tools/check.js";
import {
  FUSION_CONFIG,
  FUSION_RESULT,
  FUSION_TOOL,
  RECEIPT,
  RESULT_CHARS,
  RESULT_RECEIPT,
  WORKFLOW_TOOL,
} from "./tools/definitions.js";
import { card, receiptCard } from "./tui/cards.js";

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
  const open = async (launching: boolean) => {
    // A run's thread takes as long to start as our code does to load, so the two overlap.
    const seat = launching ? new (await import("../host/run/pool.js")).Seat() : undefined;
    const session = await import("./lazy.js").finally(() => seat?.release());
    return { ...session, runs: new session.WatchedRuns(pi) };
  };
  let opened: ReturnType<typeof open> | undefined;
  let cwd = process.cwd();
  const load = (launching = false) => (opened ??= open(launching));

  for (const [name, command, prefix, description] of [
    ["workflows", "WORKFLOWS", "", "Run and manage workflows"],
    ["workflow-stop", "WORKFLOWS", "stop ", "Stop a running workflow"],
    ["fusion", "FUSION", "", "Ask a panel of models, or set one up"],
  ] as const) {
    api.registerCommand(name, {
      description,
      async getArgumentCompletions(typed) {
        const session = await load();
        const items = await session.complete(session[command], cwd, prefix + typed).catch(() => null);
        return items?.map((item) => ({ ...item, value: item.value.slice(prefix.length) })) ?? null;
      },
      async handler(args, ctx) {
        const session = await load(/^\s*(run|resume|continue)\s/.test(args));
        await session.dispatch(session[command], session.runs, prefix + args, ctx);
      },
    });
  }

  api.registerTool({
    ...WORKFLOW_TOOL,
    ...card(pi),
    prepareArguments: refuseCoercion,
    async execute(_id, params, signal, onUpdate, ctx) {
      const { runTool, runs } = await load(true);
      return runTool(runs, runs.background, { params: fieldsOf(params), signal, onUpdate, ctx });
    },
  } as ToolDefinition);

  api.registerTool({
    ...FUSION_TOOL,
    async execute(_id, params, signal, onUpdate, ctx) {
      const { fusionTool, runs } = await load();
      return fusionTool(runs, { params: fieldsOf(params), signal, onUpdate, ctx });
    },
  } as ToolDefinition);

  api.registerTool(CHECK_TOOL);

  // Pi activates every registered tool. Only a project with a panel pays for loading the code that checks it.
  api.on("session_start", async (_event, ctx) => {
    ({ cwd } = ctx);
    tellOfEarlierParting(api);
    setToolActive(api, FUSION_TOOL.name, false);
    if (ancestors(ctx.cwd).some((dir) => existsSync(join(dir, FUSION_CONFIG)))) (await load()).syncFusionTool(api, ctx);
  });

  // A tool that throws loses its details, and Pi 0.73 ignores a returned `isError`.
  api.on("tool_result", ({ details }) => {
    const { owner, isError } = fieldsOf(details);
    return (owner === "workflows" || owner === "fusion") && isError === true ? { isError } : undefined;
  });

  // A result's message holds all of it, for people and programs.
  api.on("context", ({ messages }) => {
    const bounded = messages.map((message) => {
      if (message.role !== "custom" || ![RESULT_RECEIPT, FUSION_RESULT].includes(message.customType)) return message;
      const { content, details } = message;
      if (typeof content !== "string" || content.length <= RESULT_CHARS) return message;
      const { resultTextPath, runDir } = fieldsOf(details);
      return {
        ...message,
        content: `${cut(content, RESULT_CHARS)}\nThe whole result is in ${resultTextPath ?? runDir}`,
      };
    });
    return bounded.some((message, n) => message !== messages[n]) ? { messages: bounded } : undefined;
  });

  for (const type of [RECEIPT, RESULT_RECEIPT, FUSION_RESULT]) {
    api.registerMessageRenderer(type, (message) => receiptCard(pi, message));
  }

  api.on("session_shutdown", async ({ reason }, ctx) => {
    const stopped = await (await opened)?.runs.close("session_shutdown");
    tellOfParting(ctx, reason === "quit", stopped ?? []);
  });
}
