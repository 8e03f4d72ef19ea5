// Registers the commands and tools. Everything behind them loads on first use, to keep Pi's start quick.
import { existsSync } from "node:fs";
import { join } from "node:path";
import type { ExtensionContext, ToolDefinition } from "@mariozechner/pi-coding-agent";
import { ancestors, findProject } from "../common/files.js";
import { fieldsOf } from "../common/text.js";
import type { Pi } from "../host/runners/pi/adapter.js";
import { markedLive } from "../host/store/live.js";
import {
  boundInPlace,
  boundResults,
  FUSION_RESULT,
  RECEIPT,
  RESULT_RECEIPT,
  tellOfEarlierStops,
  tellOfStopped,
} from "./session/messages.js";
import { CHECK_TOOL, FUSION_CONFIG, FUSION_TOOL, setToolActive, workflowDefinition } from "./tools/definitions.js";
import { receiptCard, toolCard } from "./tui/cards.js";

const LOOK_MS = 1000;

export function activate(pi: Pi): void {
  const { api } = pi;
  const open = async (launching: boolean) => {
    // A run's thread takes as long to start as our code does to load, so the two overlap.
    const reservation = launching ? new (await import("../host/run/thread-homes.js")).Reservation() : undefined;
    return (await import("./lazy.js").finally(() => reservation?.release())).openSession(pi);
  };
  let opened: ReturnType<typeof open> | undefined;
  let looking: NodeJS.Timeout | undefined;
  let cwd = process.cwd();
  const load = (launching = false) => (opened ??= open(launching));

  for (const [name, command, prefix, description] of [
    ["workflows", "workflows", "", "Run and manage workflows"],
    ["workflow-stop", "workflows", "stop ", "Stop a running workflow"],
    ["fusion", "fusion", "", "Ask a panel of models, or set one up"],
  ] as const) {
    api.registerCommand(name, {
      description,
      async getArgumentCompletions(typed) {
        const session = await load();
        const items = await session.complete(session.commands[command], cwd, prefix + typed).catch(() => null);
        return items?.map((item) => ({ ...item, value: item.value.slice(prefix.length) })) ?? null;
      },
      async handler(args, ctx) {
        const session = await load(/^\s*(run|resume|continue)\s/.test(args));
        await session.dispatch(session.commands[command], session.runs, prefix + args, ctx);
      },
    });
  }

  const register = (owner: "workflows" | "fusion", definition: object) =>
    api.registerTool({
      ...definition,
      async execute(_id, params, signal, onUpdate, ctx) {
        const { tools } = await load(owner === "workflows");
        return tools[owner]({ params: fieldsOf(params), signal, onUpdate, ctx });
      },
    } as ToolDefinition);
  register("workflows", { ...workflowDefinition(pi), ...toolCard(pi) });
  register("fusion", FUSION_TOOL);
  api.registerTool(CHECK_TOOL);

  // Pi activates every registered tool. Only a project with a panel pays for loading the code that checks it.
  api.on("session_start", async (_event, ctx) => {
    ({ cwd } = ctx);
    tellOfEarlierStops(api);
    clearInterval(looking);
    // Only a project with a live run pays for loading the panel, and only once Pi has started.
    const look = async () => {
      const { root } = findProject(cwd);
      if (opened || markedLive(root).length > 0) await (await load()).panel.lookElsewhere(ctx, root);
    };
    if (ctx.hasUI) looking = setInterval(() => look().catch(() => {}), LOOK_MS).unref();
    setToolActive(api, FUSION_TOOL.name, false);
    if (ancestors(ctx.cwd).some((dir) => existsSync(join(dir, FUSION_CONFIG)))) (await load()).syncFusionTool(api, ctx);
  });

  // A tool that throws loses its details, and Pi 0.73 ignores a returned `isError`.
  api.on("tool_result", ({ details }) => {
    const { owner, isError } = fieldsOf(details);
    return (owner === "workflows" || owner === "fusion") && isError === true ? { isError } : undefined;
  });

  api.on("context", boundResults);
  api.on("session_before_compact", ({ preparation }) =>
    boundInPlace(preparation.messagesToSummarize, preparation.turnPrefixMessages),
  );
  api.on("session_before_tree", ({ preparation }) => boundInPlace(preparation.entriesToSummarize));

  // A model takes seconds to write its call, and our code can load meanwhile.
  api.on("message_update", ({ assistantMessageEvent: event }) => {
    const part = !opened && event.type === "toolcall_start" && event.partial.content[event.contentIndex];
    if (fieldsOf(part).name === "workflow") load(true).catch(() => "the call will say what is wrong");
  });

  for (const type of [RECEIPT, RESULT_RECEIPT, FUSION_RESULT]) {
    api.registerMessageRenderer(type, (message) => receiptCard(pi, message));
  }

  const beforeLeaving = async (_event: unknown, ctx: ExtensionContext) => {
    const session = await opened;
    return { cancel: await session?.askBeforeLeaving(session.runs, ctx) };
  };
  api.on("session_before_switch", beforeLeaving);
  api.on("session_before_fork", beforeLeaving);

  api.on("session_shutdown", async ({ reason }, ctx) => {
    clearInterval(looking);
    const session = await opened;
    if (!session) return;
    const stopped = await session.runs.leave(reason);
    session.panel.update(ctx);
    tellOfStopped(ctx, reason === "quit", stopped, session.runs.partingWords);
  });
}
