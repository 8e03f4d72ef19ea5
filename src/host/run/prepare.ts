// Works out what a launch request means, and reads all that it needs, before anything is written.
import { join } from "node:path";
import { invalidRequest, Problem, Refusal, type RefusalCode } from "../../common/errors.js";
import { findProject, outputInodes, type Project, statOf } from "../../common/files.js";
import { sortedJson } from "../../common/json.js";
import type { Question } from "../../model/handoff.js";
import type { JournalLine } from "../../model/journal.js";
import { type LaunchRequest, withGiven } from "../../model/launch.js";
import { refuseAnswer } from "../../model/questions.js";
import type { RunHeader } from "../../model/result.js";
import { isEmpty } from "../../model/tool-arguments.js";
import { NO_QUEUE } from "../../model/worker.js";
import { isTyped, type Target } from "../../model/workflow.js";
import type { Carried } from "../../protocol/bridge.js";
import type { Operator, RunEvent } from "../../protocol/control.js";
import type { RemoteRunner } from "../../protocol/remote-runner.js";
import type { ChildRunner, Needs } from "../../protocol/runner.js";
import { loadTarget, resolveTarget } from "../catalog/resolve.js";
import { requireConsent } from "../context/consent.js";
import { gateImports } from "../context/imports.js";
import type { Launch, ScriptToRun } from "../context/launch.js";
import { unpricedProblem } from "../limits/budgets.js";
import { holdPoints, personalLimits, readSettings } from "../limits/settings.js";
import { loadScript, type Script } from "../script/script.js";
import { assertExactArgs, typedInput } from "../steps/typed-input.js";
import {
  assertUnchanged,
  copyPath,
  type Earlier,
  familyUsage,
  openOrigin,
  openResumable,
  verifyInput,
} from "../store/reader.js";
import { isInline, resolveRun } from "../store/runs.js";
import { chooseWorkspace, confineWorkspace } from "../store/writer.js";
import { openSource } from "./source.js";

/** What a front end brings to a launch. */
export interface Frontend {
  cwd: string;
  /** Nobody is watching. */
  headless: boolean;
  /** Throws a `Refusal` where children cannot run. */
  connect(needs: Needs): Promise<ChildRunner> | ChildRunner;
  operator?: Operator;
  /** A model made the request: its budget lifts no hold, and a name that no source owns leaves a failed run. */
  byModel?: boolean;
  /** The launch carries on a run that another process has just stopped. */
  carried?: Carried;
  /** The inodes of files that the front end's output is redirected to, beside this process's own. */
  outputInodes?: number[];
  /** Takes down a question that the launch is waiting on. */
  signal?: AbortSignal;
  onLine?(line: JournalLine): void;
  onEvent?(event: RunEvent): void;
}

/** Claude Code runs this many children at once, and its scripts are sized for that. */
const CLAUDE_WIDTH = 16;

export const outputsOf = (frontend: Frontend) => [...outputInodes(), ...(frontend.outputInodes ?? [])];

export const NO_RUNNER: ChildRunner = { run: () => Promise.reject(new Error("This launch starts no child.")) };

/** Takes the launch of an earlier run. Only budgets may differ, and whatever is not in `more`. */
function inherit(
  request: LaunchRequest,
  { binding, folder }: Earlier,
  more: LaunchRequest,
  code: RefusalCode,
): LaunchRequest {
  const fixed = { rehearse: binding.rehearse, workspaceDir: binding.workspace.path, ...more };
  for (const [name, stored] of Object.entries(fixed)) {
    const given = request[name as keyof LaunchRequest];
    if (given === undefined || JSON.stringify(given) === JSON.stringify(stored)) continue;
    const what = { workspaceDir: "workspace", rehearse: "rehearsal setting" }[name] ?? name;
    throw new Refusal(
      code,
      `Run ${folder.runId} had another ${what}. Leave it out, as it is restored, or start a fresh run.`,
    );
  }
  const { ref, kind } = binding.target;
  const named = (request.target ?? request.source) === undefined && { target: ref, targetKind: kind };
  return {
    ...request,
    ...named,
    ...fixed,
    waitForQuotaMs: request.waitForQuotaMs ?? binding.waitForQuotaMs,
    commandConcurrency: request.commandConcurrency ?? binding.commandConcurrency,
    remote: request.remote ?? binding.remote,
    // It was given for that queue's workers.
    sendIgnored: request.sendIgnored ?? ((request.remote ?? binding.remote) === binding.remote && binding.sendIgnored),
    answers: request.answers ?? binding.answers,
    budget: { ...binding.budget, ...request.budget },
  };
}

/** The request with all that it takes from the run that it resumes, and from the run that it continues. */
async function complete(given: LaunchRequest, project: Project) {
  let request: LaunchRequest = { ...given, workspaceDir: chooseWorkspace(project, given) };
  const { resumeFromRunId } = given;
  const earlier =
    resumeFromRunId === undefined ? undefined : await openResumable(resolveRun(project.root, resumeFromRunId));
  if (earlier) {
    const { input, inputValue, items, args, continuation } = earlier.binding;
    const isNew = given.inputValue !== undefined || given.args !== undefined;
    // A script reads only one of the three, so a new one replaces all. But text beside a value is a continuation's answer.
    const restored =
      input !== undefined && inputValue !== undefined
        ? { input: given.input ?? input, ...(!isNew && { inputValue }) }
        : !isNew && given.input === undefined && { ...(!given.namedArgs && { input }), inputValue, args };
    request = { ...request, ...restored, items: given.items ?? items };
    request = inherit(request, earlier, { continuation }, "resume_refused");
  }
  const { originRunId, artifactRefs = [] } = request.continuation ?? {};
  const cannotContinue = (error: unknown): never => {
    if (error instanceof Refusal) throw error;
    throw refuseAnswer(Problem.told(`Run ${originRunId} cannot be continued`, error));
  };
  const origin =
    originRunId === undefined ? undefined : await openOrigin(project.root, originRunId).catch(cannotContinue);
  if (origin) request = inherit(request, origin, {}, "continue_refused");
  const kept = earlier ? undefined : origin?.binding.inputValue;
  if (kept !== undefined) {
    const other = [given.inputValue, given.args].some(
      (each) => each !== undefined && sortedJson(each) !== sortedJson(kept),
    );
    if (other || given.namedArgs?.length) cannotContinue("it had another input. Leave that out, as it is restored");
    request = { ...request, inputValue: kept, args: undefined };
  }
  if ((request.target ?? request.source) === undefined)
    cannotContinue("it asked no question, so name the workflow to run");
  const inputs = await Promise.all(
    artifactRefs.map((ref) => verifyInput(project.root, ref, request.rehearse ?? false).catch(cannotContinue)),
  );
  const inherited = (earlier ?? origin)?.binding;
  // The folder may have become a link since the first launch.
  if (inherited) confineWorkspace(project.root, inherited.workspace.path);
  return { request, earlier, origin, inputs, inherited };
}

/** A run goes on in the folder that it began in, whichever terminal resumes or answers it. */
function placeOf(stored: Earlier | undefined, here: Project): Project {
  const { root } = here;
  if (stored?.binding.workingFolder === undefined) return here;
  const cwd = join(root, stored.binding.workingFolder);
  if (statOf(cwd)?.isDirectory()) return { root, cwd };
  throw invalidRequest(
    `Run ${stored.folder.runId} worked in ${cwd}, which is gone. Make it again, or start a fresh run.`,
  );
}

function assertReadable({ dialect }: Script, { items, args, input }: LaunchRequest): void {
  const unread = dialect === "claude" ? items?.length && "items" : !isEmpty(args) && "args";
  if (unread) {
    const fix = unread === "args" ? "Give it input or items" : "It is in Claude Code's dialect, so give it args";
    throw invalidRequest(`This script cannot read ${unread}. ${fix}.`);
  }
  if (args !== undefined && input)
    throw invalidRequest("This script would read args and never see the input. Give only one.");
}

/** Unless someone has chosen the run's concurrency, this sets it to the workers' slots. */
async function reachWorkers(
  queue: string,
  {
    project,
    request,
    settings,
    budget,
    runner,
    source,
  }: Pick<Launch, "project" | "request" | "settings" | "budget" | "runner" | "source">,
): Promise<RemoteRunner> {
  const { openRemote } = await import("../remote/host/runner.js");
  const { agentTools, limits } = settings;
  const remote = await openRemote({
    queue,
    family: source?.binding.lineageId,
    projectRoot: project.root,
    local: runner,
    agentTools,
    sendIgnored: request.sendIgnored ?? false,
    limits,
  }).catch((error) => {
    // Whoever did not type --remote may not know why workers are looked for.
    const { code, message } = Refusal.from(error);
    throw new Refusal(code, `${message}\nTo run on this machine instead, add --remote ${NO_QUEUE}.`);
  });
  const unpriced = unpricedProblem(remote, budget);
  if (unpriced) {
    await remote.close(false);
    throw new Refusal("launch_policy_refused", unpriced);
  }
  budget.concurrency = request.budget?.concurrency ?? settings.concurrencyFor(remote.slots);
  return remote;
}

export interface Prepared {
  launch: Launch;
  toRun: ScriptToRun;
  /** Things to tell the user at the start. */
  notices: string[];
  /** Why its script cannot run, if it cannot. */
  problem?: string;
}

/** `base` is where the evidence goes, if not in the project. Rejects where the launch is to leave no run. */
export async function prepare(given: LaunchRequest, frontend: Frontend, base?: string): Promise<Prepared> {
  const { headless, operator, carried, byModel = false, signal = new AbortController().signal } = frontend;
  const here = findProject(frontend.cwd);
  const settings = readSettings(here.root, headless);
  const { request, earlier, origin, inputs, inherited } = await complete(given, here);
  const project = placeOf(earlier ?? origin, here);
  const budget = withGiven(settings.budget, request.budget);
  request.remote ??= settings.remote;
  const queue = request.rehearse || request.plan || request.remote === NO_QUEUE ? undefined : request.remote;
  const notices: string[] = [];
  let target: Target | undefined;
  let script: Script | undefined;
  let problem: string | undefined;
  try {
    const resolved =
      request.target === undefined ? undefined : resolveTarget(project, request.target, request.targetKind);
    target = resolved?.target;
    if (resolved?.shadows)
      notices.push(`This project's "${request.target}" shadows the ${resolved.shadows} workflow of that name.`);
    const { scriptBytes } = settings.limits;
    script = target
      ? await loadTarget(project, target, scriptBytes)
      : await loadScript(Buffer.from(request.source ?? ""), "source", scriptBytes);
  } catch (error) {
    const { code, message } = Refusal.from(error);
    // A script that exists but cannot run is worth a stored, failed run: its diagnostic says what to repair.
    const stored = earlier ?? origin;
    const copy = stored && !target && copyPath(stored.folder, stored.binding.scriptSha256);
    // `git clean` takes a workflow that git does not track, while its run comes back.
    if (copy && given.target === undefined)
      throw new Refusal(code, `${message} The run has a copy of its script: ${copy}`);
    if (inherited || !(code === "script_refused" || (byModel && code.startsWith("workflow_")))) throw error;
    problem = message;
  }
  // There is no run yet in whose journal a question could be.
  const ask = (questions: Question[], from: string) => operator?.ask(questions, from, signal);
  let runner = NO_RUNNER;
  if (script) {
    if (origin && !earlier) assertUnchanged(origin.folder, origin.handoff, script.sha256);
    if (script.dialect === "claude") assertExactArgs(given.input ?? (byModel ? given.args : undefined));
    // Beside a typed value, a continuation's text is the operator's answer.
    const answer = origin && isTyped(script.meta) && { input: request.input };
    const typed = answer ? { ...request, input: undefined } : request;
    Object.assign(request, await typedInput(script, typed, (message) => notices.push(message)), answer);
    assertReadable(script, request);
    if (script.dialect === "claude") settings.budget.concurrency = settings.concurrencyFor(CLAUDE_WIDTH);
    budget.concurrency = request.budget?.concurrency ?? settings.budget.concurrency;
    if (request.plan && script.fullAccess) {
      const problem = "A plan runs the script, and one with full access would really do what it does between its calls";
      throw new Refusal("resume_refused", `${problem}. Resume it without --plan, and with --max-agents to bound it.`);
    }
    const { agentTools } = settings;
    runner = await frontend.connect({
      projectRoot: project.root,
      cwd: project.cwd,
      rehearse: request.rehearse ?? false,
      agentTools,
      modelOptional: !!queue,
    });
    const unpriced = !queue && unpricedProblem(runner, budget);
    if (unpriced) throw new Refusal("launch_policy_refused", unpriced);
    // A run that carries on has had its consent and passed the gates, with the script as it was.
    if (!carried) {
      await requireConsent(script, target, { project, request }, ask);
      await gateImports(script, target, { project, runner }, signal);
    } else if (script.sha256 !== earlier?.binding.scriptSha256)
      throw new Refusal("resume_refused", "Its script has changed since it started.");
  }
  const resuming = { request, target, notices, outputInodes: outputsOf(frontend), ask };
  const source = earlier && script && (await openSource(earlier, { ...resuming, code: script }));
  const earlierUsage = source && (await familyUsage(source.folder));
  // Last, since it must be closed.
  const remote =
    script && queue ? await reachWorkers(queue, { project, request, settings, budget, runner, source }) : undefined;
  notices.push(...(remote?.notices ?? []));
  const launch: Launch = {
    project,
    request,
    settings,
    budget,
    personalLimits: personalLimits(given, byModel, inherited?.personalLimits),
    carried,
    runner,
    remote,
    operator,
    noOperator: request.noOperator ?? (headless && !origin && (earlier?.binding.noOperator ?? true)),
    source,
    origin,
    inputs,
    workspace: request.workspaceDir,
    base: base ?? project.root,
  };
  const holds = script && !request.rehearse ? holdPoints(settings, budget, launch.personalLimits) : undefined;
  const header: RunHeader = {
    workflow:
      (target && isInline(project.root, target.path) ? undefined : request.target) ?? script?.meta.name ?? "inline",
    model: (remote ?? runner).model,
    rehearsal: request.rehearse || undefined,
    phases: script?.meta.phases,
    concurrency: budget.concurrency,
    holds: operator && holds,
    ceilingUsd: operator || carried?.mayCostMore ? undefined : holds?.costUsd,
    follows: (source ?? origin)?.folder.runId,
    earlierUsage,
  };
  return { launch, toRun: { header, target, script, given: request }, notices, problem };
}
