// What the host gives a script's thread, and says to it. The worker imports this file, so it stays free of zod.
import type { MessagePort } from "node:worker_threads";
import type { SandboxWasm } from "../common/wasm.js";
import type { Ref } from "../model/handoff.js";
import type { Reply, ScriptEvent } from "../model/record.js";
import type { Consumed } from "../model/result.js";
import type { Dialect } from "../model/workflow.js";

/** Slots of the shared Int32Array: all that reaches a thread whose event loop is not turning. */
export const Signal = {
  /** Set by the host; the script is interrupted. */
  stop: 0,
  /** Bumped by the host with every change here, so that one `Atomics.wait` serves all. */
  wake: 1,
  /** Batches that the host has worked through. */
  taken: 2,
  /** Bumped by the worker for each event. */
  event: 3,
  /** 1 while script code runs. */
  busy: 4,
  /** The system's id of the thread, where it has one. */
  thread: 5,
  length: 6,
} as const;

/** The code of the error with which Node ends a thread whose heap is full. */
export const OUT_OF_MEMORY = "ERR_WORKER_OUT_OF_MEMORY";
/** QuickJS must run out of its own stack before it runs out of the thread's. */
export const STACK_MB = 16;
/** The file name of the script in stack traces. */
export const SCRIPT_FILE = "workflow-script";
/** The name by which one of a script's modules is imported, and known in stack traces. The entry is the first. */
export const moduleFile = (index: number) => `./${SCRIPT_FILE}-${index}.mjs`;
/** The name of that library's module in the sandbox. */
export const ZOD = "zod";
/** Globals through which rewritten code saves and restores its branch, and shows what it awaits. */
export const CONTEXT = {
  get: "__workflowGet",
  set: "__workflowSet",
  saved: "__workflowBranch",
  awaits: "__workflowAwaits",
} as const;
/** The global through which rewritten code shows the sandbox each error before the script may catch it. */
export const SCREEN = "__workflowScreen";

/** The `$comment` of a call's schema that stands for a zod schema, which only the script can apply. */
export const JUDGED_BY_SCRIPT = "Judged by the script.";

export interface ScriptSetup {
  /** For the sandbox: the rewritten source of each module. */
  code: string[];
  /** The modules import each other, by the names of `moduleFile()`. */
  linked?: boolean;
  usesZod?: boolean;
  /** The module to import, for a script with full access. */
  url?: string;
  dialect: Dialect;
  args?: unknown;
  /** The run's limit on tokens. */
  totalTokens?: number;
  /** The kinds of step that the record's format has answered within the event that asks for them. */
  atOnce: string[];
  runId: string;
  continuation: { sourceRef: Ref; consumedArtifact: Consumed }[];
  input?: string;
  inputValue?: unknown;
  items: string[];
  projectRoot: string;
  workspaceDir: string;
}

export interface ThreadSetup {
  script: ScriptSetup;
  concurrency: number;
  memoryBytes: number;
  messageBytes: number;
  resuming: boolean;
  /** The kinds of step whose answers are not recorded: a resume does them again at their place in the record. */
  repeated: string[];
  /** Stop once the record is walked and every call that could start has been asked for. */
  planning?: boolean;
  /** Run ids and project roots that differ between the runs of a family; keys are blind to them. */
  aliases: { runIds: string[]; roots: string[] };
}

export interface ThreadTask {
  setup: ThreadSetup;
  /** Compiled once per process. A helper has no use for it unless it runs a sandboxed subworkflow. */
  wasm?: SandboxWasm;
  signals: Int32Array;
  /** Carries JSON arrays: of `WorkerMessage` to the host, and of `HostMessage` back. */
  port: MessagePort;
  /** Carries the replies that the thread blocks for. */
  syncPort: MessagePort;
}

/** Where an answer came from. `id` is its attempt's; `wrote` says that it may have changed something. */
export interface Origin {
  id: string;
  wrote?: true;
  failed?: true;
}

export type HostMessage =
  | { t: "reply"; key: string; reply: Reply; origin?: Origin }
  /** In a plan: the step would start, so it gets no reply. */
  | { t: "listed" }
  /** The step waits for a person. */
  | { t: "asking"; key: string }
  /** Asks the script what is wrong with a value, as JSON, that this step's child has submitted. */
  | { t: "judge"; key: string; ticket: number; value: string }
  | { t: "control"; paused: boolean; concurrency: number };

/** An event of the run that is being resumed. An answer that may not be reused has no `reply`. */
export type RecordedEvent = ScriptEvent & {
  reply?: Reply;
  origin?: Origin;
  /** It holds only if its worktree is as it found it, which the host can tell once the walk has come to it. */
  inTree?: true;
};

/** A full-access script runs in a helper process, which stands in for the shared memory and ports that cannot cross to it. */
export type ToHelper =
  { start: ThreadSetup } | { line: unknown } | { sync: unknown } | { stop: number; taken: number } | { hangUp: true };

export type FromHelper =
  { line: unknown } | { event: number; busy: number; cpuMs: number } | { died: "memory" | "crashed"; message: string };
