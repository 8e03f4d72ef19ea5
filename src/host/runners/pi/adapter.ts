// What we read from Pi and from the parent's session, where Pi 0.73 and Pi 1.x differ or keep it private.
// What would fail silently if Pi changed is checked here, or tried out by probe.ts.
// It detects features, never versions. Pi's modules arrive from the shim: importing them would load a second copy.
import type { ThinkingLevel } from "@mariozechner/pi-agent-core";
import type * as Ai from "@mariozechner/pi-ai";
import type * as Sdk from "@mariozechner/pi-coding-agent";
import type * as Tui from "@mariozechner/pi-tui";
import { Refusal } from "../../../common/errors.js";
import { pick } from "../../../common/text.js";
import type { Thinking } from "../../../model/options.js";
import type { Usage } from "../../../model/result.js";

export interface Pi {
  api: Sdk.ExtensionAPI;
  sdk: typeof Sdk;
  ai: typeof Ai;
  tui: typeof Tui;
}

export type Mode = "tui" | "rpc" | "json" | "print";

/** Reads members that the types of 0.73 do not declare. */
export function newer<T>(value: object): Partial<T> {
  return value;
}

/** Refuses the launch unless this Pi still does what we rely on. `lost` says what children would do without it. */
export function relyOn(holds: unknown, lost: string): asserts holds {
  const fix = "Update pi-workflow-host, or use Pi 0.73 or 1.11, which it is tested with.";
  if (!holds) throw new Refusal("runner_prestart_failed", `In this version of Pi, children ${lost}. ${fix}`);
}

export const UNGATED = "cannot be put under your permission gates";
export const UNCOUNTED = "cannot be held to a budget";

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
  // Ours is among them, so there is at least one.
  const loaded = parent?.resourceLoader?.getExtensions?.().extensions;
  const usable = ({ handlers, tools }: Sdk.Extension) => handlers instanceof Map && tools instanceof Map;
  relyOn(parent && loaded?.length && loaded.every(usable), UNGATED);
  return parent;
}

/** The parent's models and logins. A rehearsal's model needs no login. */
export function modelOptions(parent: Sdk.AgentSession, rehearse: boolean): Sdk.CreateAgentSessionOptions {
  const withLogin = <T extends object>(models: T): T =>
    rehearse ? Object.create(models, { hasConfiguredAuth: { value: () => true } }) : models;
  const { modelRuntime } = newer<{ modelRuntime: object }>(parent);
  if (modelRuntime) return { modelRuntime: withLogin(modelRuntime) } as Sdk.CreateAgentSessionOptions;
  relyOn(parent.modelRegistry?.authStorage, "cannot use your models and logins");
  return { modelRegistry: withLogin(parent.modelRegistry), authStorage: parent.modelRegistry.authStorage };
}

/** Whether Pi's footer would say "(sub)". 1.x knows that some logins by OAuth are billed by use, and of one plan with a key. */
export function isSubscribed(parent: Sdk.AgentSession, model: Ai.Model<Ai.Api>): boolean {
  const { modelRuntime } = newer<{ modelRuntime: { isUsingSubscription?(provider: string): boolean } }>(parent);
  if (!modelRuntime) return parent.modelRegistry.isUsingOAuth(model);
  return model.provider === "kimi-coding" || (modelRuntime.isUsingSubscription?.(model.provider) ?? false);
}

/** The level to ask this Pi for. 0.73 has no `max`, and would take it for `off`. */
export function levelIn({ ai }: Pi, level: Thinking): ThinkingLevel {
  if (level !== "max") return level;
  const deepest = { reasoning: true, thinkingLevelMap: { max: level } };
  return Reflect.apply(ai.clampThinkingLevel, ai, [deepest, level]) === level ? (level as ThinkingLevel) : "xhigh";
}

type LoaderOptions = ConstructorParameters<typeof Sdk.DefaultResourceLoader>[0];

/** What the flags of the parent's Pi, or an app that embeds it, say about the system prompt. */
export function promptOptions({ resourceLoader }: Sdk.AgentSession): Partial<LoaderOptions> {
  const loader = newer<LoaderOptions & { systemPromptSource: string; appendSystemPromptSource: string[] }>(
    resourceLoader,
  );
  return {
    ...pick(loader, "noSkills", "noContextFiles", "skillsOverride", "agentsFilesOverride"),
    ...pick(loader, "systemPromptOverride", "appendSystemPromptOverride"),
    systemPrompt: loader.systemPromptSource,
    appendSystemPrompt: loader.appendSystemPromptSource,
  };
}

/** The tools that an app has given its session through the SDK, which may replace Pi's own, as an extension that children can borrow. */
export function appTools(parent: Sdk.AgentSession): Sdk.Extension[] {
  const { _customTools = [], _baseToolsOverride } = newer<{
    _customTools: Sdk.ToolDefinition[];
    _baseToolsOverride: object;
  }>(parent);
  relyOn(!_baseToolsOverride, "cannot have the app's baseToolsOverride, and would get Pi's own tools");
  const [other] = parent.resourceLoader.getExtensions().extensions;
  if (!other || _customTools.length === 0) return [];
  const tools = new Map(
    _customTools.map((definition) => [definition.name, { definition, sourceInfo: other.sourceInfo }]),
  );
  return [{ ...other, path: "<sdk>", resolvedPath: "<sdk>", tools, handlers: new Map() }];
}

/** Adds a run's spending to the session's own totals. 0.73 has no place for it. */
export function addToTotals({ api }: Pi, workflow: string, runId: string, usage: Usage): void {
  const { input, output, totalTokens, cachedTokens: cacheRead = 0, costTotal: total = 0 } = usage;
  const tokens = { input, output, cacheRead, cacheWrite: totalTokens - input - output - cacheRead, totalTokens };
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total };
  const record = { kind: "workflow", provider: "workflow", model: workflow, usage: { ...tokens, cost }, note: runId };
  newer<{ appendUsage(record: object): void }>(api).appendUsage?.(record);
}

/** A tool that the model must call itself. 1.x would also offer it to `codemode`, or only to that. */
export const MODEL_ONLY: object = { exposure: "model-only" };

/** `undefined` in 0.73, which trusts every project. */
export function trustsProject(ctx: Sdk.ExtensionContext): boolean | undefined {
  return newer<{ isProjectTrusted(): boolean }>(ctx).isProjectTrusted?.();
}

/** The parent's settings, read afresh so that overrides stay out of its session. */
export function childSettings({ sdk }: Pi, ctx: Sdk.ExtensionContext, cwd: string): Sdk.SettingsManager {
  const projectTrusted = trustsProject(ctx);
  const settings: Sdk.SettingsManager = Reflect.apply(sdk.SettingsManager.create, sdk.SettingsManager, [
    cwd,
    sdk.getAgentDir(),
    { projectTrusted },
  ]);
  // 0.73 trusts every project, and warms no cache.
  if ("ModelRuntime" in sdk) {
    const trusts = newer<{ isProjectTrusted(): boolean }>(settings).isProjectTrusted?.();
    relyOn(trusts !== undefined && trusts === projectTrusted, "could read settings of a project that you do not trust");
  }
  const warms = Object.getOwnPropertyNames(sdk.AgentSession.prototype).some((name) => /cacheWarm/i.test(name));
  relyOn(!warms || "getCacheWarmingMode" in settings, "could pay to keep caches warm");
  // Warming a cache costs money, and a child's session is over in minutes.
  return Object.assign(settings, { getCacheWarmingMode: () => "off" });
}

/** Whether Pi, left to itself, would make a failed request again. 0.73 keeps that test private. */
export function wouldRetry({ ai, sdk }: Pi, message: Ai.AssistantMessage): boolean {
  type Test = (message: Ai.AssistantMessage) => boolean;
  const exported = newer<{ isRetryableAssistantError: Test }>(ai).isRetryableAssistantError;
  const test = exported ?? newer<{ _isRetryableError: Test }>(sdk.AgentSession.prototype)._isRetryableError;
  return test?.call({}, message) ?? false;
}

/** Tools that the parent reaches through another, as it does MCP's by default. Without `codemode` or the like, it has none. */
export function callableTools(parent: Sdk.AgentSession): string[] {
  const active = parent.getActiveToolNames();
  const reaches = parent.getAllTools().some((tool) => "reachesTools" in tool && active.includes(tool.name));
  return (reaches && newer<{ getCallableToolNames(): string[] }>(parent).getCallableToolNames?.()) || [];
}

/**
 * Pi's own `codemode` is bound to the parent: it would describe the parent's tools and store values in its session.
 * A child gets one that is bound to `runtime`, its own. Any other extension is returned as it is.
 */
export function rebindCodemode(
  { api, sdk }: Pi,
  borrowed: Sdk.Extension,
  runtime: Sdk.ExtensionRuntime,
): Sdk.Extension {
  if (borrowed.path !== "builtin:codemode") return borrowed;
  const tools = new Map();
  const handlers = new Map();
  const childApi: object = {
    ...api,
    registerTool: (definition: Sdk.ToolDefinition) =>
      tools.set(definition.name, { ...borrowed.tools.get(definition.name), definition }),
    on: (event: string, handler: unknown) => handlers.set(event, [handler]),
    getAllTools: () => runtime.getAllTools(),
    getActiveTools: () => runtime.getActiveTools(),
    getPendingNamespaces: () => [],
    appendEntry: (type: string, data: unknown) => runtime.appendEntry(type, data),
  };
  const factory = newer<{ createCodemodeExtension(): (api: object) => void }>(sdk).createCodemodeExtension?.();
  relyOn(factory, "cannot have a codemode tool of their own");
  factory(childApi);
  return { ...borrowed, tools, handlers };
}

export function declaredReadOnly(tool: Sdk.ToolInfo): boolean {
  return newer<{ annotations: { readOnlyHint?: boolean } }>(tool).annotations?.readOnlyHint === true;
}

/** Whether an extension's replacement for a built-in tool works in the child's folder, and not the parent's. */
export function overridesFollowChild({ sdk }: Pi): boolean {
  return "ModelRuntime" in sdk;
}

/** A command can start before MCP servers have connected; Pi waits for them only before a model's turn. */
export async function awaitMcp({ api }: Pi, parent: Sdk.AgentSession, ctx: Sdk.ExtensionContext): Promise<void> {
  const pending = newer<{ getPendingNamespaces(): { ready: Promise<unknown> }[] }>(api).getPendingNamespaces?.() ?? [];
  await Promise.allSettled(pending.map(({ ready }) => ready));
  const mcp = parent.resourceLoader.getExtensions().extensions.find(({ path }) => path === "builtin:mcp");
  for (const handler of mcp?.handlers.get("before_agent_start") ?? [])
    await handler({ systemPromptOptions: { sections: {} } }, ctx);
}

/** What `ui.editor()` shows, as a screen for `ui.custom()`. 1.x has a setting for the external editor. */
export function editorDialog(pi: Pi, title: string, prefill?: string): Parameters<Sdk.ExtensionUIContext["custom"]>[0] {
  const { settingsManager } = parentSession(pi);
  const external = newer<{ getExternalEditorCommand(): string }>(settingsManager).getExternalEditorCommand?.();
  return (tui, _theme, keys, done) =>
    Reflect.construct(pi.sdk.ExtensionEditorComponent, [
      tui,
      keys,
      title,
      prefill,
      done,
      () => done(undefined),
      undefined,
      external,
    ]);
}
