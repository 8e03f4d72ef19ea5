// Every difference between Pi 0.73 and Pi 1.x, and every private part of Pi that we use, is in this file.
// It detects features, never versions. Pi's modules arrive from the shim: importing them would load a second copy.
import type { StreamFn } from "@mariozechner/pi-agent-core";
import type * as Ai from "@mariozechner/pi-ai";
import type * as Sdk from "@mariozechner/pi-coding-agent";
import type * as Tui from "@mariozechner/pi-tui";
import { Refusal } from "../../protocol/errors.js";

export interface Pi {
  api: Sdk.ExtensionAPI;
  sdk: typeof Sdk;
  ai: typeof Ai;
  tui: typeof Tui;
}

export type Mode = "tui" | "rpc" | "json" | "print";

/** Reads members that the types of 0.73 do not declare. */
function newer<T>(value: object): Partial<T> {
  return value;
}

export function modeOf(ctx: Sdk.ExtensionContext): Mode {
  const flag = process.argv[process.argv.indexOf("--mode") + 1];
  return newer<{ mode: Mode }>(ctx).mode ?? (flag === "rpc" || flag === "json" ? flag : ctx.hasUI ? "tui" : "print");
}

/** Pi gives an extension no handle on its session, so we watch which session answers a call. */
export function parentSession({ api, sdk }: Pi): Sdk.AgentSession {
  const { prototype } = sdk.AgentSession;
  const { getAllTools } = prototype;
  const seen: Sdk.AgentSession[] = [];
  prototype.getAllTools = function () {
    seen.push(this);
    return [];
  };
  try {
    api.getAllTools();
  } finally {
    prototype.getAllTools = getAllTools;
  }
  const [parent] = seen;
  if (parent?.resourceLoader?.getExtensions) return parent;
  const fix = "Update pi-workflow-host.";
  throw new Refusal("runner_prestart_failed", `Children cannot be put under your permission gates in this Pi. ${fix}`);
}

/** The parent's models and logins. A rehearsal's model needs no login. */
export function modelOptions(parent: Sdk.AgentSession, rehearse: boolean): Sdk.CreateAgentSessionOptions {
  const lend = <T extends object>(models: T): T =>
    rehearse ? Object.create(models, { hasConfiguredAuth: { value: () => true } }) : models;
  const { modelRuntime } = newer<{ modelRuntime: object }>(parent);
  if (modelRuntime) return { modelRuntime: lend(modelRuntime) } as Sdk.CreateAgentSessionOptions;
  return { modelRegistry: lend(parent.modelRegistry), authStorage: parent.modelRegistry.authStorage };
}

/** The parent's settings, read afresh so that overrides stay out of its session. */
export function childSettings({ sdk }: Pi, ctx: Sdk.ExtensionContext, cwd: string): Sdk.SettingsManager {
  const projectTrusted = newer<{ isProjectTrusted(): boolean }>(ctx).isProjectTrusted?.() ?? true;
  const settings = Reflect.apply(sdk.SettingsManager.create, sdk.SettingsManager, [
    cwd,
    sdk.getAgentDir(),
    { projectTrusted },
  ]);
  // Warming a cache costs money, and a child's session is over in minutes.
  return Object.assign(settings, { getCacheWarmingMode: () => "off" });
}

export function wrapStream({ agent }: Sdk.AgentSession, wrap: (inner: StreamFn) => StreamFn): void {
  const holder = newer<{ streamFunction: StreamFn }>(agent);
  if (holder.streamFunction) holder.streamFunction = wrap(holder.streamFunction);
  else agent.streamFn = wrap(agent.streamFn);
}

/** 0.73 records messages, and compacts after an overflow, in a queue that `prompt()` does not wait for. */
export async function settled(session: Sdk.AgentSession): Promise<void> {
  await newer<{ _agentEventQueue: Promise<void> }>(session)._agentEventQueue;
}

export function lendUi(session: Sdk.AgentSession, ui: Sdk.ExtensionUIContext, mode: Mode): void {
  Reflect.apply(session.extensionRunner.setUIContext, session.extensionRunner, [ui, mode]);
}
