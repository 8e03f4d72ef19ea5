/** Why a call failed. Scripts read it as `error.result.failureCause`. */
export type FailureCause =
  | "call-timeout"
  | "host-turn-timeout"
  | "tool-call-budget"
  | "assistant-turn-budget"
  | "run-budget"
  | "cancelled"
  | "provider-error"
  | "empty-answer"
  | "tool-loop"
  | "prompt-not-dispatched"
  | "unknown-agent"
  | "workspace-allocation"
  | "ask-unavailable"
  | "ask-evidence-persistence"
  | "output-contract-exhausted"
  | "output-contract-conflict"
  | "output-contract-unavailable"
  | "command-failed"
  | "worker-lost"
  | "unclassified";

export const STOP_REASONS = ["operator_stop", "session_shutdown", "aborted", "detached"] as const;
export type StopReason = (typeof STOP_REASONS)[number];

/** An error as it crosses a thread. Scripts test `name` and `code`, so every field is plain data. */
export interface PlainError {
  name: string;
  message: string;
  [field: string]: unknown;
}

export type RefusalCode =
  | "launch_policy_refused"
  | "missing_resume_id"
  | "missing_workspace_dir"
  | "missing_run_name"
  | "invalid_request"
  | "invalid_settings"
  | "workflow_not_found"
  | "workflow_group_only"
  | "script_refused"
  | "resume_refused"
  | "continue_refused"
  | "run_not_found"
  | "workspace_busy"
  | "consent_required"
  | "no_model"
  | "session_busy"
  | "session_stale"
  | "too_many_runs"
  | "remote_unavailable"
  | "runner_prestart_failed";

/** A launch that was turned down before its script started. The message names the cause and the fix. */
export class Refusal extends Error {
  override readonly name = "Refusal";

  constructor(
    readonly code: RefusalCode,
    message: string,
  ) {
    super(message);
  }

  static from(error: unknown): Refusal {
    return error instanceof Refusal ? error : new Refusal("runner_prestart_failed", messageOf(error));
  }
}

/** The worker that had a step has died, or cannot be heard any more. */
export class WorkerLost extends Error {}

/** Its worker was told to stop, and has handed the child back between two turns. */
export class WorkerLeft extends WorkerLost {}

export const invalidRequest = (message: string) => new Refusal("invalid_request", message);

/** What is wrong, as the end of a sentence that its catcher begins, and what to do about it, as a sentence of its own. */
export class Problem extends Error {
  constructor(
    readonly problem: string,
    readonly fix?: string,
  ) {
    super(problem);
  }

  /** `lead` is what could not be done. `usualFix` is for an error that names none. */
  static told(lead: string, error: unknown, usualFix?: string): string {
    const fix = (error instanceof Problem && error.fix) || usualFix;
    return `${lead}: ${messageOf(error)}.${fix ? ` ${fix}.` : ""}`;
  }
}

/** An error that belongs to the script: it is thrown there, and the run goes on. */
export class DslError extends Error {
  constructor(
    message: string,
    private readonly fields: { name?: string; [field: string]: unknown } = {},
  ) {
    super(message);
  }

  /** Makes the errors of one method of the DSL. */
  static of(method: string): (problem: string) => DslError {
    return (problem) => new DslError(`${method}(): ${problem}.`);
  }

  toPlain(): PlainError {
    return { name: "Error", message: this.message, ...this.fields };
  }
}

/** These end the whole run, so a group passes them on unwrapped. */
export const BUDGET_ERRORS = {
  totalAgents: "WorkflowInvocationCapError",
  runtimeMs: "WorkflowRunDeadlineError",
  totalTokens: "WorkflowSpendingCapError",
  costUsd: "WorkflowSpendingCapError",
  providerLimit: "WorkflowProviderError",
  providerAccess: "WorkflowProviderError",
} as const;

export const GROUP_FAILURE = "WORKFLOW_GROUP_FAILURE";

export function isBudgetError(error: unknown): boolean {
  return Object.values<unknown>(BUDGET_ERRORS).includes((error as PlainError | undefined)?.name);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  return (error as { code?: string } | undefined)?.code;
}

const ADVICE: Record<string, string> = {
  ENOSPC: "Free some disk space",
  EDQUOT: "Free some disk space",
  EFBIG: "Raise the limit on file size",
  EACCES: "Make the folder writable",
  EPERM: "Make the folder writable",
  EROFS: "Run in a project on a writable disk",
  ECHANGED: "Leave a run's files alone while it runs",
  ENOTDIR: "Leave a run's folder in place while it runs",
  ENOENT: "Leave a run's folder in place while it runs",
};

export function isStorageError(error: unknown): boolean {
  return /^E[A-Z]+$/.test(codeOf(error) ?? "");
}

export function storageProblem(error: unknown): string {
  const advice = ADVICE[codeOf(error) ?? ""];
  return `Evidence cannot be written: ${messageOf(error)}.${advice ? ` ${advice}.` : ""}`;
}

/** `undefined` where `work` throws: for what is only tried. */
export function attempted<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
