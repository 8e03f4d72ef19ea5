// The one place where a command is applied to a run, whoever sent it.
import { invalidRequest, Refusal } from "../../common/errors.js";
import { nonBlank } from "../../common/text.js";
import { check } from "../../common/validate.js";
import { type GivenBudget, givenAxes, givenBudgetSchema } from "../../model/launch.js";
import type { RunCommand } from "../../protocol/control.js";
import type { RunContext } from "../context/run.js";
import { unpricedProblem } from "../limits/budgets.js";
import { intervene, steer } from "./call-commands.js";

const BY_HAND = "by hand";

/** Steers a run from outside. Once the run is ending, nothing here has any effect. */
export interface Controls {
  /** Children stop before their next turn. Call timeouts, the run's clock and the script's timers stand still. */
  pause(): void;
  goOn(): void;
  /** Short for `set({ concurrency })`. */
  setConcurrency(concurrency: number): void;
  /** Aborts a call's child and starts a new one. False if it is not running. A call is an id, a label or `label@key`. */
  retry(call: string): boolean;
  /** Fails a call that is queued or running, and counts it as lost. False if it has ended. */
  skip(call: string): boolean;
  /** Gives a call's child the text before its next turn. False if it cannot; the journal's `command` line says why. */
  steer(call: string, text: string): boolean;
  /** Changes any budget, for later resumes too. False if the run cannot keep to it, or is stopping; the journal says why. */
  set(budget: GivenBudget): boolean;
}

export function controlsOf(send: (command: RunCommand) => boolean): Controls {
  const set = (given: GivenBudget) => send({ name: "set", budget: check(givenBudgetSchema, given, invalidRequest) });
  return {
    pause: () => void send({ name: "pause" }),
    goOn: () => void send({ name: "unpause" }),
    setConcurrency: (concurrency) => void set({ concurrency }),
    retry: (callId) => send({ name: "retry", callId }),
    skip: (callId) => send({ name: "skip", callId }),
    steer: (callId, text) => send({ name: "steer", callId, text }),
    set,
  };
}

/** Gives words for what it did. The command's line in the journal is what later resumes read. */
function setBudget({ launch, root, budgets, holds, admission }: RunContext, given: GivenBudget): string {
  const budget = givenAxes(given);
  const changes = Object.entries(budget).map((pair) => pair.join("="));
  if (changes.length === 0) throw invalidRequest("Give a budget to change, such as --max-cost 20.");
  const unpriced = unpricedProblem(launch.runner, budget) ?? (launch.remote && unpricedProblem(launch.remote, budget));
  if (unpriced) throw invalidRequest(unpriced);
  budgets.set(budget);
  holds.lift(budget);
  if (budget.concurrency) admission.setConcurrency(budget.concurrency);
  return `Run ${root.runId} now has ${changes.join(" ")}.`;
}

/** Gives whether it had an effect, or words for what it did. A `Refusal` tells its sender why not. */
function apply(run: RunContext, command: RunCommand): boolean | string {
  // A stop wins over any other ending that has not been written yet.
  if (command.name === "stop" ? run.outcome?.stopped : run.outcome) return false;
  switch (command.name) {
    case "answer":
      return run.questions.answer(command.replies);
    case "stop":
      run.end({ stopped: command.reason });
      return true;
    case "pause":
    case "unpause":
      run.admission.setPaused(BY_HAND, command.name === "pause");
      if (command.name === "pause" || !run.admission.paused) return true;
      return `The run still waits: ${run.root.evidence.state.paused}.`;
    case "steer":
      return steer(run, command.callId, command.text);
    case "retry":
    case "skip":
      return intervene(run, command.callId, command.name);
    case "set":
      return setBudget(run, command.budget);
  }
}

/** Acknowledges it in the journal, under `commandId` if it came through the inbox. False if it had no effect. */
export function applyCommand(run: RunContext, command: RunCommand, commandId?: string): boolean {
  let reply: { applied: boolean; message?: string };
  try {
    const done = apply(run, command);
    reply = { applied: done !== false, message: nonBlank(done) };
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    reply = { applied: false, message: error.message };
  }
  run.write({ kind: "command", command, commandId, ...reply });
  return reply.applied;
}
