// sh: the kind of step that is a command. It takes each attempt through the commands' gate, its folder and the runner.
import { relative } from "node:path";
import { attempted, codeOf, DslError, messageOf, WorkerLost } from "../../../common/errors.js";
import { count, duration, fieldsOf, oneLine, slug } from "../../../common/text.js";
import { check } from "../../../common/validate.js";
import { type CommandResult, commandResultSchema } from "../../../model/commands.js";
import { ANY_EFFECT } from "../../../model/effects.js";
import type { AttemptFields, EndFields } from "../../../model/journal.js";
import type { RecordedAnswer } from "../../../model/record.js";
import { failedWith } from "../../../model/result.js";
import { quoted } from "../../../model/shell.js";
import type { Worktree } from "../../../model/worktree.js";
import type { CommandHost, CommandRequest, Exec } from "../../../protocol/runner.js";
import type { RunContext } from "../../context/run.js";
import type { Answers } from "../../runners/rehearsal.js";
import { execLocally } from "../../runners/shell.js";
import { awaitTurn, lostTooMany, MAX_LOSSES, snapshotFor } from "../away.js";
import { confined, placeIn, treeOf } from "../folders.js";
import type { Attempt, Ended, Kind, Replayed, Step, Work } from "../kind.js";
import { type Command, readCommand } from "./command.js";
import { Output, summaryOf } from "./output.js";

const SUBJECT_CHARS = 300;
/** How much of the end of its output a failed command's message has. */
const SAID_CHARS = 600;

function fieldsFor({ text, phase }: Command, { at }: Step): AttemptFields {
  return { subject: oneLine(text, SUBJECT_CHARS), phase: phase ?? at.phase };
}

const nameOf = ({ label = "" }: Command) => slug(label, 96) || "command";

function lineOf(exitCode: number | undefined, lost: boolean): EndFields {
  return { exitCode, lost: lost || undefined, setback: exitCode && !lost ? `exit ${exitCode}` : undefined };
}

export class Commands implements Kind {
  constructor(
    private readonly run: RunContext,
    private readonly scripted: Answers,
  ) {}

  prepare(step: Step): Work {
    const command = readCommand(step);
    let tries = 0;
    const run = async (attempt: Attempt) => {
      const ended = await this.attempt(command, attempt, ++tries >= MAX_LOSSES);
      return { ...ended, moves: attempt.failure?.cause === "worker-lost" && tries < MAX_LOSSES };
    };
    return { fields: fieldsFor(command, step), run };
  }

  subjectOf(step: Step): string | undefined {
    return attempted(() => `sh ${readCommand(step).text}`);
  }

  once(step: Step): string | undefined {
    const command = this.isRehearsal ? undefined : attempted(() => readCommand(step));
    return command && !command.repeatable && !command.workspaceHandle ? oneLine(command.text, 120) : undefined;
  }

  replay(step: Step, { reply }: RecordedAnswer, callId: string): Replayed {
    // A failure that is kept may have been a refusal of this very command.
    const command = attempted(() => readCommand(step));
    if (!command) return {};
    const fields = fieldsFor(command, step);
    const result: Partial<CommandResult> = fieldsOf(reply.error ?? reply.value);
    const text = summaryOf(command.text, reply.error?.message ?? `Exit code ${result.exitCode}.`, result);
    const name = { callId, name: nameOf(command), stage: fields.phase };
    const [line, evidencePath] = step.script.evidence.addAnswer(name, text, this.run.launch.source?.recordedBy);
    return { fields, line: { ...line, ...lineOf(result.exitCode, !!reply.error) }, evidencePath };
  }

  private get isRehearsal(): boolean {
    const { request, runner } = this.run.launch;
    return !!(request.rehearse || runner.rehearsal);
  }

  private async attempt(command: Command, attempt: Attempt, isLast: boolean): Promise<Ended> {
    const { run } = this;
    const { id: callId, step, fields } = attempt;
    const { evidence } = step.script;
    const { runner, remote } = run.launch;
    const away = remote && command.workspaceHandle !== undefined;
    attempt.runner = away ? remote : runner;
    if (away) await awaitTurn(attempt);
    else if (remote) attempt.defer(() => remote.workedHere());
    const leave = await run.commands.enter(attempt, !!away);
    if (leave) attempt.defer(leave);
    const name = { callId, name: nameOf(command), stage: fields.phase };
    const output = new Output(evidence, name);
    let worktree: Worktree | undefined;
    let ran: { exitCode?: number; durationMs?: number } = {};
    try {
      if (!attempt.failure) worktree = await treeOf(step, command.workspaceHandle, "sh");
      if (!attempt.failure) ran = await this.execute(command, attempt, worktree, output);
    } catch (error) {
      const tooLong = codeOf(error) === "E2BIG" && "It is too long for the shell, stdin included. Use a file.";
      const problem = isLast && error instanceof WorkerLost ? lostTooMany(error) : tooLong || messageOf(error);
      const message = error instanceof DslError ? error.message : `sh(): ${problem}`;
      attempt.decide(failedWith(error instanceof WorkerLost ? "worker-lost" : "unclassified", message));
    }
    const [texts, wholePaths] = output.close();
    const exitCode = attempt.failure ? undefined : ran.exitCode;
    if (exitCode && command.check !== false) {
      const said = oneLine((texts.stderr.trim() || texts.stdout.trim()).slice(-SAID_CHARS), SAID_CHARS);
      const message = `\`${oneLine(command.text, 120)}\` exited with code ${exitCode}${said ? `: ${said}` : "."}`;
      attempt.decide(failedWith("command-failed", message));
    }
    attempt.decide();
    const { failure } = attempt;
    const cancelled = failure?.status === "cancelled";
    const line = { ...lineOf(exitCode, !!failure && !cancelled), durationMs: ran.durationMs };
    let evidencePath: string | undefined;
    if (attempt.started || !cancelled) {
      const ending = exitCode === undefined ? (failure?.message ?? "") : `Exit code ${exitCode}.`;
      const [saved, path] = evidence.addAnswer(name, summaryOf(command.text, ending, texts, wholePaths));
      Object.assign(line, saved);
      evidencePath = path;
    }
    if (!failure) return { reply: { value: { exitCode, ...texts } }, line, evidencePath, worktree };
    const result = { callId, status: failure.status, failureCause: failure.cause };
    const own = { name: "WorkflowCommandError", message: failure.message, exitCode, ...texts, result };
    const error = (failure.cause === "run-budget" && run.budgets.stop?.error.toPlain()) || own;
    return { reply: { error }, line, evidencePath, worktree };
  }

  private requestOf(command: Command, attempt: Attempt, tree: Worktree | undefined): CommandRequest {
    const { launch, processes } = this.run;
    const place = placeIn(launch.project, tree);
    // A rehearsal has not run the command that would have made the folder.
    const folder =
      command.cwd && !this.isRehearsal && relative(place.cwd, confined(place, command.cwd, "folder", "sh"));
    return {
      attemptId: attempt.origin,
      command: (folder ? `cd ${quoted(`./${folder}`)} || exit\n` : "") + command.exports + command.text,
      cwd: place.cwd,
      worktree: tree && place.root,
      snapshot: snapshotFor(attempt.step, tree),
      stdin: command.stdin,
      timeoutMs: command.timeoutMs ?? launch.settings.limits.toolIdleMs,
      mark: processes.mark,
    };
  }

  private async execute(command: Command, attempt: Attempt, tree: Worktree | undefined, output: Output) {
    const { run } = this;
    const { settings } = run.launch;
    const { runner } = attempt;
    const request = this.requestOf(command, attempt, tree);
    let startedAt: number | undefined;
    let disarm = () => {};
    const start = (worker: string | undefined) => {
      attempt.start({ worktreePath: request.worktree, worker });
      attempt.did(ANY_EFFECT);
      if (!this.isRehearsal && !worker) run.processes.starting();
      // After a crash, a resume must know that the command may have run, and what it is called.
      run.record.flush();
      run.root.evidence.flush();
      startedAt = performance.now();
      const late = `The command did not finish within ${duration(request.timeoutMs)}. Raise timeoutMs.`;
      disarm = run.clock.after(request.timeoutMs, () => attempt.abort(failedWith("call-timeout", late)));
    };
    const host: CommandHost = {
      async started(worker) {
        if (!attempt.failure) run.guard(() => start(worker));
        if (attempt.failure) throw new Error(attempt.failure.message);
      },
      async output(stream, text) {
        const { outputBytes } = settings.limits;
        if (output.bytes <= outputBytes) run.guard(() => output.add(stream, text));
        if (output.bytes <= outputBytes) return;
        const message = `The command printed over ${count(outputBytes, "byte")}. Send that to a file, or raise limits.outputBytes.`;
        attempt.abort(failedWith("command-failed", message));
      },
    };
    const exec = this.isRehearsal ? this.rehearsed(command, attempt) : (runner?.exec?.bind(runner) ?? execLocally);
    try {
      const { exitCode } = await attempt.unlessAbandoned(exec(request, attempt.signal, host)).catch((error) => {
        if (attempt.failure) return { exitCode: undefined };
        throw error;
      });
      return { exitCode, durationMs: startedAt && Math.round(performance.now() - startedAt) };
    } finally {
      disarm();
    }
  }

  private rehearsed({ label }: Command, { branch }: Attempt): Exec {
    return async (_request, _signal, host) => {
      const { value = {}, error } = this.scripted.next(label, branch) ?? {};
      await host.started();
      if (error !== undefined) throw new Error(error);
      const misfit = () => new Error("Its scripted answer must be text, or { exitCode, stdout, stderr }.");
      const result = check(commandResultSchema, typeof value === "string" ? { stdout: value } : value, misfit);
      await host.output("stdout", result.stdout);
      await host.output("stderr", result.stderr);
      return result;
    };
  }
}
