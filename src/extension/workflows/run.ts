// The verbs that start a run, and the words that follow them.
import { invalidRequest, Refusal } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { suggest } from "../../common/suggest.js";
import { shortId } from "../../common/text.js";
import { loadTarget, resolveTarget } from "../../host/catalog/resolve.js";
import { readSettings } from "../../host/limits/settings.js";
import { answerOpen, runsThatAsk } from "../../host/run/answers.js";
import { continuationOf, detailedQuestions, typedResponses } from "../../host/run/handoff.js";
import { planResume, type RunHandle } from "../../host/run/launch.js";
import { operatorAt } from "../../host/runners/pi/operator.js";
import { assertUnchanged, handoffTaken, openHandoff, openHandoffs } from "../../host/store/reader.js";
import { resolveRun } from "../../host/store/runs.js";
import { removedName } from "../../model/dsl.js";
import { buildRequest, FLAGS_OF, type Flag, type LaunchVerb, requireValue } from "../../model/flags.js";
import { questionsOf } from "../../model/handoff.js";
import type { LaunchRequest } from "../../model/launch.js";
import { EXIT, wasDetached } from "../../model/outcome.js";
import { refuseAnswer } from "../../model/questions.js";
import { resumePlanText } from "../../views/status.js";
import { startDetached } from "../session/detach.js";
import { samePi } from "../session/same-pi.js";
import { type Invocation, inBackground, type Verb } from "../slash/dispatch.js";
import { nextToken } from "../slash/words.js";

type Typed = LaunchRequest & { detach?: boolean };
/** Text says what was done instead of a launch. */
type Read = Typed | string;
type Reader = (invocation: Invocation, onTarget: (target: string) => void) => Read | Promise<Read>;

/** It says where the run is to be, which is no part of a launch request. */
const DETACH: Flag = { name: "--detach", help: "run in a process of its own, which outlives Pi", read: () => ({}) };
/** `continueRequest` takes the answers off the line before the other options are read. */
const ANSWER_FLAG: Flag = {
  name: "--answer",
  value: "text",
  help: "the answer; for several questions, repeat it as id=answer",
  takesRest: true,
  read: () => ({}),
};

export const LAUNCH_FLAGS: Record<LaunchVerb, Flag[]> = {
  run: [...FLAGS_OF.run, DETACH],
  resume: [...FLAGS_OF.resume, DETACH],
  continue: [ANSWER_FLAG, ...FLAGS_OF.continue, DETACH],
};

export const runRequest: Reader = ({ rest, ctx }, onTarget) => parseRun("run", rest, ctx.cwd, onTarget);
export const resumeRequest: Reader = ({ rest, ctx }, onTarget) => {
  const { target, ...options } = parseRun("resume", rest, ctx.cwd, onTarget);
  if (target === undefined) throw invalidRequest("Name the run: /workflows resume <run|last> [options] [new input].");
  return { ...options, resumeFromRunId: target };
};

async function refuseBusy({ ctx, receipts }: Invocation): Promise<never> {
  const busy = "Pi is still answering, so the workflow was not started. Run it again when Pi is idle.";
  if (ctx.hasUI) await receipts.tell(busy, "warning");
  throw new Refusal("session_busy", busy);
}

export function launching(read: Reader): Verb["handler"] {
  return (invocation) => inBackground(invocation, () => runToEnd(invocation, read));
}

/** Resolves to the exit code. */
async function runToEnd(invocation: Invocation, read: Reader): Promise<number> {
  const { runs, ctx, receipts } = invocation;
  let target = "";
  let run: RunHandle;
  try {
    const reading = read(invocation, (typed) => {
      target = typed;
    });
    // Without a wait where none is needed, so that a stop typed right behind it finds the launch.
    const typed = reading instanceof Promise ? await reading : reading;
    if (typeof typed === "string") {
      await receipts.tell(typed);
      return EXIT.completed;
    }
    const { detach, ...request } = typed;
    if (request.plan) {
      await receipts.tell(resumePlanText(await planResume(request, ctx.cwd)));
      return EXIT.completed;
    }
    if (!ctx.isIdle()) await refuseBusy(invocation);
    if (detach) {
      // The other Pi is headless, but whoever launches from a session can answer a handoff later.
      if (ctx.hasUI) request.noOperator ??= false;
      await receipts.detached(await startDetached(samePi(runs.pi, ctx), { request }));
      return EXIT.completed;
    }
    run = await runs.start(ctx, request);
  } catch (error) {
    await receipts.rejected(Refusal.from(error), target);
    return EXIT.refused;
  }
  await receipts.started(run);
  const finished = await run.done;
  // Whoever detached it tells where it went.
  if (!wasDetached(finished.disposition)) await receipts.ended(run, finished);
  return finished.exitCode;
}

function flagNamed(verb: LaunchVerb, name: string): Flag {
  const isNamed = (known: Flag) => known.name === name;
  const flag = LAUNCH_FLAGS[verb].find(isNamed);
  if (flag) return flag;
  if (FLAGS_OF.run.some(isNamed)) throw invalidRequest(`${name} is an option of run, but not of ${verb}.`);
  const removed = removedName("launch", [name]);
  if (removed) throw new Refusal("launch_policy_refused", removed);
  const [stem = ""] = name.split("=");
  const names = LAUNCH_FLAGS[verb].map((known) => known.name);
  const hint = names.includes(stem) ? ` Write "${name.replace("=", " ")}".` : suggest(stem, names);
  throw invalidRequest(`Unknown option ${name}.${hint} Input that starts with dashes goes after " -- ".`);
}

/** It looks for all of `run`'s: someone who ends a resume with `--rehearse` does not mean to pay. */
function lateFlag(text: string): Flag | undefined {
  const [last, beforeLast] = text.slice(-400).split(/\s+/).reverse();
  return LAUNCH_FLAGS.run.find(({ name, value }) => name === (value ? beforeLast : last));
}

/** Taken as input, a `--rehearse` or a budget at the end of the line would start a paid, unbounded run. */
function plainInput(text: string): string {
  const input = text.trimEnd();
  const late = lateFlag(input);
  if (!late) return input;
  throw invalidRequest(`Put ${late.name} before the input. If it is part of the input, start that with " -- ".`);
}

function valueAfter(flag: Flag, rest: string): ReturnType<typeof nextToken> {
  if (!flag.value) return { token: "", rest };
  if (flag.takesRest) {
    const late = lateFlag(rest.trim());
    if (late && !/["\]}]$/.test(rest.trim()))
      throw invalidRequest(`Put ${late.name} before ${flag.name}, which takes the rest of the line.`);
    return { token: rest.trim(), rest: "" };
  }
  // As in a shell, the quotes of name="two words" are no part of the value.
  const [, name = "", quoted = rest] = (flag.value === "name=value" && rest.match(/^\s*([^\s"=]+=)(".*)$/s)) || [];
  const next = nextToken(quoted);
  return { ...next, token: name + next.token };
}

/** `onTarget` hears the target as soon as it is read, so that a later refusal can name it. */
function parseRun(verb: LaunchVerb, line: string, cwd: string, onTarget: (target: string) => void): Typed {
  let target: string | undefined;
  let rest = line;
  const flags: [Flag, string][] = [];
  const build = (input: string) => ({
    ...buildRequest(target, flags, input, cwd),
    detach: flags.some(([flag]) => flag === DETACH),
  });
  for (;;) {
    const text = rest.trimStart();
    if (/^--(\s|$)/.test(text)) return build(text.slice(3));
    const isFlag = text.startsWith("--");
    if (text === "" || (!isFlag && target !== undefined)) return build(plainInput(text));
    const word = nextToken(text);
    rest = word.rest;
    if (!isFlag) {
      target = word.token;
      onTarget(target);
      continue;
    }
    const flag = flagNamed(verb, word.token);
    const value = valueAfter(flag, rest);
    requireValue(flag, value.token, LAUNCH_FLAGS[verb]);
    flags.push([flag, value.token]);
    rest = value.rest;
  }
}

const ANSWER = /\s--answer(?=\s|$)/;
const RECHECK_MS = 500;

export async function continueRequest(invocation: Invocation, onTarget: (target: string) => void): Promise<Read> {
  const { runs, ctx, rest } = invocation;
  const [head = "", ...typed] = rest.split(ANSWER);
  const { target, input, ...options } = parseRun("continue", head, ctx.cwd, onTarget);
  const project = findProject(ctx.cwd);
  if (target === undefined && typed.length === 0 && ctx.hasUI) {
    const oldest = (await openHandoffs(project.root))[0]?.originRunId ?? runsThatAsk(project.root).at(-1)?.runId;
    if (!oldest) throw refuseAnswer("No run is waiting for an answer.");
    return continueRequest({ ...invocation, rest: `${oldest} ${rest}` }, onTarget);
  }
  if (target === undefined || input !== undefined) {
    throw invalidRequest("Name the run, then the answer: /workflows continue <run> --answer <text>.");
  }
  const folder = resolveRun(project.root, target);
  // The answer to a single question is the rest of the line, whatever follows its first word.
  const whole = typed.length > 0 ? rest.slice(head.length).replace(ANSWER, "") : undefined;
  const firstWord = whole?.match(/\S+/)?.[0];
  if (firstWord) requireValue(ANSWER_FLAG, firstWord, LAUNCH_FLAGS.continue);
  const dialogs = ctx.hasUI ? { operator: operatorAt(runs.pi, ctx.ui), closed: runs.closed } : undefined;
  const { detach, ...request } = options;
  const answered = await answerOpen(folder, { answers: typed, whole, request, dialogs, detach });
  if (answered) return answered.request ? { ...options, ...answered.request } : answered.told;
  const handoff = openHandoff(folder);
  if (typed.length > 0 || !ctx.hasUI) {
    const answers = handoff.questions.length === 1 && whole !== undefined ? [whole] : typed.map((each) => each.trim());
    return { ...options, ...continuationOf(handoff, typedResponses(questionsOf(handoff), answers)) };
  }
  // A refusal that comes after the questions would throw the answers away.
  if (!ctx.isIdle()) await refuseBusy(invocation);
  const saved = resolveTarget(project, handoff.target.ref, handoff.target.kind).target;
  const script = await loadTarget(project, saved, readSettings(project.root, false).limits.scriptBytes);
  assertUnchanged(folder, handoff, script.sha256);
  const from = `${handoff.title} · ${handoff.target.ref} · run ${shortId(folder.runId)}`;
  const questions = await detailedQuestions(project.root, handoff);
  // Any process can answer meanwhile, and a dialog that is left open holds up every later one.
  const gone = new AbortController();
  const watch = setInterval(() => {
    try {
      // The origin's result is not read again: it can be large.
      const taken = handoffTaken(folder);
      if (taken) gone.abort(refuseAnswer(taken));
    } catch (error) {
      gone.abort(error);
    }
  }, RECHECK_MS);
  // Pi's dialogs take Ctrl-C as Escape, but someone who is trying to quit has declined nothing.
  const { matchesKey } = runs.pi.tui;
  let quitting = false;
  const unlisten = ctx.ui.onTerminalInput((key) => {
    quitting = matchesKey(key, "ctrl+c") || (quitting && !matchesKey(key, "escape"));
    return undefined;
  });
  const responses = await operatorAt(runs.pi, ctx.ui)
    .ask(questions, from, AbortSignal.any([runs.closed, gone.signal]))
    .finally(() => {
      clearInterval(watch);
      unlisten();
    });
  gone.signal.throwIfAborted();
  // Closing the session dismisses the dialog, which is not the operator declining.
  if (runs.closed.aborted || (quitting && responses.some(({ status }) => status === "declined"))) {
    throw refuseAnswer(`The questions stay open. Answer them with: /workflows continue ${folder.runId}`);
  }
  return { ...options, ...continuationOf(handoff, responses) };
}
