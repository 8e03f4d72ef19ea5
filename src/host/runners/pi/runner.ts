// Runs children as Pi sessions in this process, with the parent's models, tools and permission gates.
import { realpathSync } from "node:fs";
import type { Api, Model } from "@mariozechner/pi-ai";
import type { AgentSession, Extension, ExtensionContext, ToolDefinition } from "@mariozechner/pi-coding-agent";
import { messageOf, Refusal } from "../../../common/errors.js";
import { oneLine } from "../../../common/text.js";
import {
  type ChildHost,
  type ChildRequest,
  type ChildResult,
  type ChildRunner,
  type Fault,
  NEXT_CALL,
  type Needs,
  type ToolPolicy,
} from "../../../protocol/runner.js";
import { FILE_TOOLS, SEARCH_TOOLS } from "../tools.js";
import {
  awaitMcp,
  childSettings,
  isSubscribed,
  levelIn,
  modelOptions,
  modeOf,
  overridesFollowChild,
  type Pi,
  parentSession,
  promptOptions,
  trustsProject,
} from "./adapter.js";
import { askTool } from "./ask-tool.js";
import { Bash } from "./bash.js";
import { CacheKeys } from "./cache-keys.js";
import { keepDate, setUi, skipUnheard, wrapStream } from "./child-session.js";
import { addCodemodeWorker } from "./codemode-workers.js";
import { Conversation } from "./conversation.js";
import { queuedUi } from "./dialogs.js";
import { forceLastTry } from "./force-tool.js";
import { lender, standIns } from "./lend.js";
import { OnBehalf, steerByNotes } from "./on-behalf.js";
import { withoutStrayKeys } from "./operator.js";
import { probe, probeExtension } from "./probe.js";
import { REHEARSAL_MODEL, rehearsalStream } from "./rehearsal.js";
import { repositoryCheck } from "./repository-check.js";
import { childSkills, ParentExtensions, REQUEST_HOOKS, viewOf } from "./resources.js";
import { ReturnTool } from "./return-tool.js";
import { scriptTools } from "./script-tools.js";
import { Steering } from "./steering.js";
import { keepTools, openSession, rewind, shareId } from "./stored.js";
import { supervise } from "./supervise.js";
import { ToolCalls } from "./tool-calls.js";
import { entrySender, HtmlScratch } from "./transcript.js";
import { idOf, isPriced } from "./turn.js";
import { isVirtual, lastThinking } from "./virtual.js";

/** Of the model that Pi has when it has none. */
export const NO_PROVIDER = "unknown";

/** A model that only workers have is known here by its name alone. */
export function describeModel({ modelRegistry }: ExtensionContext, name: string): Model<Api> {
  const [provider = "", id = ""] = name.split(/\/(.*)/);
  return modelRegistry.find(provider, id) ?? { ...REHEARSAL_MODEL, provider, id, name };
}

const NO_MODEL =
  "Pi has no model to run agents with. Log in with /login and choose one with /model, or add --rehearse to try the workflow without one.";

/** `readingTools` are tools of ours that every child may have. */
export async function connectToPi(
  pi: Pi,
  ctx: ExtensionContext,
  needs: Needs,
  readingTools: ToolDefinition[],
): Promise<ChildRunner> {
  const { sdk } = pi;
  const { rehearse, projectRoot } = needs;
  if (needs.cwd !== undefined && needs.cwd !== realpathSync.native(ctx.cwd)) {
    const problem = `This run works in ${needs.cwd}, and this Pi does not have that folder's extensions and context files`;
    throw new Refusal("resume_refused", `${problem}. Go on from a Pi started there, or with pi-workflows in a shell.`);
  }
  const parent = parentSession(pi);
  const canRun = rehearse || (ctx.model && ctx.modelRegistry.hasConfiguredAuth(ctx.model));
  if (!canRun && !needs.modelOptional) throw new Refusal("no_model", NO_MODEL);
  // Without a login, a model that the user has named is still the one for workers.
  const chosen = !rehearse && ctx.model?.provider !== NO_PROVIDER && ctx.model;
  const usual = chosen || REHEARSAL_MODEL;
  const { thinkingLevel: usualThinking } = parent;
  const { modelRegistry } = ctx;
  const ui = ctx.hasUI ? withoutStrayKeys(pi, ctx.ui) : undefined;
  const mode = modeOf(ctx);
  const models = modelOptions(parent, rehearse);
  const agentDir = sdk.getAgentDir();
  const settings = childSettings(pi, ctx, ctx.cwd);
  // A worker's children work in another project than its Pi.
  const isParentsFolder = parent.sessionManager.getCwd() === ctx.cwd;
  // An app may keep its settings in memory, and its sandbox in these two.
  for (const name of isParentsFolder ? (["getShellPath", "getShellCommandPrefix"] as const) : [])
    settings[name] = () => parent.settingsManager[name]();
  const prompt = promptOptions(parent);
  const resources = new sdk.DefaultResourceLoader({
    cwd: ctx.cwd,
    agentDir,
    settingsManager: settings,
    ...prompt,
    skillsOverride(found) {
      const kept = prompt.skillsOverride?.(found) ?? found;
      return { ...kept, skills: childSkills(kept.skills, isParentsFolder ? parent : undefined) };
    },
    noExtensions: true,
    extensionFactories: [probeExtension],
    noPromptTemplates: true,
    noThemes: true,
  });
  await Promise.all([resources.reload(), rehearse || awaitMcp(pi, parent, ctx)]);
  // The host retries, once for the whole run. Loading has wiped any override, so this comes after it.
  settings.applyOverrides({ retry: { enabled: false, provider: { maxRetries: 0 } } });
  await probe(pi, resources, { ...modelOptions(parent, true), cwd: ctx.cwd, agentDir, settingsManager: settings });
  const extensions = new ParentExtensions(
    parent,
    needs.agentTools,
    readingTools.map(({ name }) => name),
    // A rehearsal sends nothing, and a hook may call a model of its own.
    rehearse ? [] : REQUEST_HOOKS,
  );
  steerByNotes(parent);
  const bash = new Bash(pi, settings);
  const cacheKeys = new CacheKeys();
  const checkTool = repositoryCheck(projectRoot, bash);
  let available: Map<string, Model<Api>> | undefined;
  const usable = () =>
    (available ??= new Map(
      [...(canRun ? [usual] : []), ...modelRegistry.getAvailable()].map((model) => [idOf(model), model]),
    ));
  const modelOf = (id?: string) => (id === undefined || id === idOf(usual) ? usual : (usable().get(id) ?? usual));
  /** By attempt, for the children that are running. */
  const plainRequests = new Map<string, () => Promise<Fault | undefined>>();

  async function run(request: ChildRequest, signal: AbortSignal, host: ChildHost): Promise<ChildResult> {
    const { cwd, displayName, shape, entries, goOn } = request;
    const model = request.model === undefined ? usual : (usable().get(request.model) ?? usual);
    if (model === usual && !canRun) throw new Error(NO_MODEL);
    const toolset = extensions.toolsetFor(request.tools);
    const returnTool = shape && new ReturnTool(shape, host, goOn?.verdict);
    const granted = [...(returnTool ? [returnTool.definition] : []), ...(request.ask ? [askTool(host)] : [])];
    const grantedNames = granted.map(({ name }) => name);
    const onBehalf = new OnBehalf(parent, host, request.mark, grantedNames, !!request.worktree);
    const scratch = request.html ? await HtmlScratch.create() : undefined;
    const sessionManager = await openSession(pi, request, scratch?.dir);
    const unfinished = goOn && rewind(sessionManager, goOn.from);
    if (entries && !goOn) sessionManager.appendCustomEntry(NEXT_CALL);
    sessionManager.appendSessionInfo(displayName);
    const settingsManager: typeof settings = Object.create(settings);
    const { session } = await sdk.createAgentSession({
      ...models,
      cwd,
      agentDir,
      settingsManager,
      sessionManager,
      model,
      resourceLoader: viewOf(pi, resources, projectRoot, request, [
        ...toolset.extensions.map((each) => onBehalf.borrow(each)),
        ...standIns(request.hooks, host, (): AgentSession => session),
      ]),
      thinkingLevel: levelIn(pi, request.thinking ?? usualThinking),
      tools: [...toolset.tools, ...grantedNames],
      customTools: [...readingTools, checkTool((): AgentSession => session, request, host), ...granted],
    });
    const abort = () => void session.abort();
    signal.addEventListener("abort", abort);
    const leaveId = shareId(sessionManager);
    const leaveKey = cacheKeys.hold(session, request);
    const leaveWorker = toolset.tools.includes("codemode") ? addCodemodeWorker() : undefined;
    try {
      skipUnheard(session, REQUEST_HOOKS, modelRegistry);
      extensions.declareTools(session);
      onBehalf.attach(session);
      const tools = session.getActiveToolNames();
      if (request.tools.bare && tools.length > 0) throw new Error(`A tool-free child was given ${tools.join(", ")}.`);
      showDialogs(session, signal);
      if (rehearse) wrapStream(session, () => rehearsalStream(pi, request));
      if (returnTool) forceLastTry(pi, session, returnTool);
      if (entries) keepDate(session);
      const [storeTools, send] = [keepTools(session), entrySender(session, host, entries?.length)];
      const sendEntries = () => {
        storeTools();
        return send();
      };
      const calls = new ToolCalls(session, signal, sendEntries, unfinished?.open);
      const steering = new Steering(session, host, sendEntries, unfinished?.told);
      plainRequests.set(
        request.attemptId,
        supervise(pi, session, request, signal, host, sendEntries, extensions.offer.readOnly, calls, steering),
      );
      returnTool?.attach(session, sendEntries, steering);
      const conversation = new Conversation(session, returnTool, sendEntries, steering);
      calls.attach(pi);
      settingsManager.getCompactionSettings = (...args) => ({
        ...settings.getCompactionSettings(...args),
        ...((!conversation.mayCompact || calls.open) && { enabled: false }),
      });
      const warnings = [...toolset.warnings];
      session.extensionRunner.onError(({ extensionPath, event, error }) => {
        const warning = `The ${event} handler of ${extensionPath} failed in a child: ${oneLine(error, 300)}`;
        if (!warnings.includes(warning)) warnings.push(warning);
      });
      const ending = await conversation.run(request.prompt, signal, unfinished);
      onBehalf.detach();
      await sendEntries();
      const html = await scratch?.render(session, displayName).catch((error) => {
        warnings.push(`The HTML transcript could not be rendered: ${messageOf(error)}`);
        return undefined;
      });
      return {
        ...ending,
        sessionId: session.sessionId,
        html,
        model: session.model && idOf(session.model),
        thinking: lastThinking(session),
        tools,
        warnings: warnings.length > 0 ? warnings : undefined,
      };
    } finally {
      signal.removeEventListener("abort", abort);
      plainRequests.delete(request.attemptId);
      onBehalf.detach();
      leaveId();
      leaveKey();
      leaveWorker?.();
      session.dispose();
      await scratch?.remove();
    }
  }

  async function open(cwd: string, tools: string[], borrowed: Extension[]): Promise<AgentSession> {
    const { session } = await sdk.createAgentSession({
      ...models,
      cwd,
      agentDir,
      settingsManager: settings,
      sessionManager: sdk.SessionManager.inMemory(cwd),
      model: usual,
      resourceLoader: viewOf(pi, resources, projectRoot, { tools: { bare: true } }, borrowed),
      tools,
    });
    return session;
  }

  function showDialogs(session: AgentSession, signal: AbortSignal): void {
    if (ui) setUi(session, queuedUi(pi, ui, mode, signal), mode);
  }

  const replacing = (policy: ToolPolicy) =>
    extensions.toolsetFor(policy).extensions.filter(({ tools }) => FILE_TOOLS.some((name) => tools.has(name)));

  function worktreeProblem(policy: ToolPolicy): string | undefined {
    const [culprit] = replacing(policy);
    if (!culprit || overridesFollowChild(pi)) return undefined;
    return `the extension ${culprit.path} replaces a file or shell tool, which in this Pi would act on the main checkout. Update Pi, or turn that extension off`;
  }

  const tools = [...extensions.offer.usual, ...extensions.offer.onRequest, ...extensions.offer.dormant];
  const lending = { parent, extensions, bash, open, showDialogs };
  return {
    model: canRun || chosen ? idOf(usual) : undefined,
    parentSessionId: parent.sessionId,
    rehearsal: rehearse,
    reportsTools: true,
    continues: true,
    steers: true,
    takesHooks: true,
    lends: {
      // Pi holds the level down to what its own model can do.
      thinking: usual.api !== REHEARSAL_MODEL.api ? usualThinking : undefined,
      lacks: FILE_TOOLS.filter((name) => !tools.includes(name)),
      also: SEARCH_TOOLS.filter((name) => extensions.offer.usual.includes(name)),
      trusted: trustsProject(ctx) ?? true,
      notices: replacing({ only: FILE_TOOLS }).map(
        ({ path }) =>
          `The extension ${path} replaces a file or shell tool here only. If it guards that tool, install it on the workers too.`,
      ),
    },
    lend: lender(lending, (id) => (id === undefined || id === idOf(usual) ? usual : describeModel(ctx, id))),
    tools,
    models: () => [...usable().keys()],
    // A virtual model's price is known turn by turn.
    isPriced: (id) => (!canRun && modelOf(id) === usual) || isVirtual(modelOf(id)) || isPriced(modelOf(id)),
    isSubscribed: (id) => !rehearse && isSubscribed(parent, modelOf(id)),
    worktreeProblem,
    tryPlain: async (attemptId) => plainRequests.get(attemptId)?.(),
    run,
    ...scriptTools(lending),
  };
}
