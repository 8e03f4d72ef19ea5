// The seam between the host and whatever runs a child. Only plain JSON crosses it, so a test, a benchmark or a
// remote queue can stand behind it as well as Pi can.
import * as z from "zod";
import { fieldsOf } from "../common/text.js";
import { text } from "../common/validate.js";
import type { Question } from "../model/handoff.js";
import type { Thinking } from "../model/options.js";
import type { Usage } from "../model/result.js";
import type { Streamed } from "../model/state.js";
import type { Shown } from "../model/tool-arguments.js";
import type { Response } from "./control.js";

/** How long an aborted runner may take to settle before the run goes on without it. */
export const ABORT_GRACE_MS = 5000;

export const RETURN_TOOL = "workflow_return";
export const ASK_TOOL = "workflow_ask";
/** The type of the custom entry in a Pi session after which another call adds to it. */
export const NEXT_CALL = "workflow-next-call";

/** `shown` is what to declare as the `value` of `workflow_return`, in a form that every provider takes. */
export type Shape = ({ choice: string[] } | { schema: unknown }) & { shown: Shown };

/** Narrows the parent's tools. Names are in lower case; `*` is a wildcard, and `mcp__notes` stands for that server's tools. */
export interface ToolPolicy {
  only?: string[];
  without?: string[];
  /** For a remote child: the search tools that its host has switched on. */
  also?: string[];
  readOnly?: boolean;
  /** The child is in a worktree, so it has no tool that would act on the main checkout, unless `only` names it. */
  isolated?: boolean;
  /** No tools, skills or context files. */
  bare?: boolean;
}

/** What a rehearsal's author wants one child to answer, or to fail with. */
export interface Scripted {
  value?: unknown;
  error?: string;
}

/** One call of a session. A shaped answer is there as JSON. */
export interface Exchange {
  prompt: string;
  answer: string;
}

export interface ChildRequest {
  callId: string;
  /** Unique among all runs, and in the journal before the request is made: `<run id>/<call id>`. */
  attemptId: string;
  prompt: string;
  label?: string;
  /** A name for people, such as `review (calm-owls-sing)`. */
  displayName: string;
  cwd: string;
  /** The root of the worktree that `cwd` is in, if it is in one. */
  worktree?: string;
  /** For a remote step: the snapshot that its worktree is at, unless something other than a step has changed it. */
  snapshot?: string;
  /** For a remote child: the first attempt at this call, in a run that died. Its child may still be at work. */
  adopt?: string;
  /** For a runner that `takesHooks`: the event of each handler that the host has. Call each through `host.hook`. */
  hooks?: string[];
  /** `provider/id`; absent for the runner's own model. */
  model?: string;
  thinking?: Thinking;
  /** A persona's text, for the system prompt. */
  persona?: string;
  tools: ToolPolicy;
  /** The child must answer through `host.submit`. */
  shape?: Shape;
  scripted?: Scripted;
  /** The child may use `host.ask`. */
  ask?: boolean;
  /** How long a model's stream, and a tool, may stay silent. */
  idleMs: number;
  toolIdleMs: number;
  /** Processes that have `PI_WORKFLOW_<mark>=command` in their environment end with the run. */
  mark: string;
  /** Also render the transcript as HTML. */
  html: boolean;
  /** For a call with `session` or `fork`: the calls before it, oldest first. */
  history?: Exchange[];
  /** For a runner that `continues`: the Pi session to add to, its header first. The runner emits only the entries that are new. */
  entries?: object[];
  /**
   * The call was cut short, and its `entries` from index `from` on are its own, so its prompt is not sent again. `verdict` is that
   * of its last submission.
   */
  goOn?: { from: number; verdict?: Verdict };
}

/** Whether an entry of a Pi session is a turn that its model finished. */
export function isTurn(entry: object): boolean {
  const { role, stopReason } = fieldsOf(fieldsOf(entry).message);
  return role === "assistant" && stopReason !== "error" && stopReason !== "aborted";
}

export interface ToolUse {
  name: string;
  /** The absolute path of the file that it writes. */
  writes?: string;
  /** It writes nothing, and runs no command. */
  readOnly?: boolean;
  /** The absolute path of the only file or folder that it reads. */
  reads?: string;
  /** It was told of before the call was cut short, but had not started. */
  late?: boolean;
}

export type ChildEvent =
  /** A model turn has ended; `tools` are the ones that it called. `routedTo` is the model that a virtual one chose for it. */
  | { type: "turn"; usage: Usage; tools: string[]; routedTo?: string }
  /** Something other than a turn was paid for: a request that broke, or a plain request. */
  | { type: "spend"; usage: Usage; routedTo?: string }
  /** The next entry of the child's Pi session, its header first. The transcript is made of these. */
  | { type: "entry"; entry: object }
  /** More of one part of the message that is arriving, for those who watch. */
  | ({ type: "streaming"; part: number } & Streamed)
  /** As `beforeTool`, for a runner that does not wait for the answer. */
  | ({ type: "tool" } & ToolUse)
  /** A process with the request's `mark` is about to start. */
  | { type: "process" };

/** A model request that failed. */
export interface Fault {
  message: string;
  status?: number;
  retryAfterMs?: number;
  /** Its stream was silent for `idleMs`. */
  stalled?: boolean;
  /** Nothing of an answer had come, so it may have been waiting in the server's queue. */
  unheard?: boolean;
  /** Another request to its server was silent for as long. */
  crowded?: boolean;
  /** The server took the request, and its answer then broke off. */
  broke?: boolean;
  /** The runner's own client would make it again. */
  retryable?: boolean;
  /** The runner takes it for an overflow of the context, which it deals with itself. */
  overflowed?: boolean;
  /** The model that a virtual one chose for it. */
  routedTo?: string;
}

export interface Submission {
  /** The raw arguments, `{ value }`, of each `workflow_return` in one turn. Empty if the child stopped without one. */
  calls: unknown[];
  /** The turn called other tools too. */
  mixed?: boolean;
  /** Why the arguments are not JSON, if they are not. */
  unreadable?: string;
  /** What the child said in the same turn. With no calls, it is taken as the answer if it is a fitting value as JSON. */
  text?: string;
}

export interface Verdict {
  accepted: boolean;
  /** For the child. After a refusal it tries again, unless the signal is aborted. */
  message: string;
  /** One submission is left. */
  lastTry?: boolean;
}

/** What a handler on the host gave or threw, the fields of its event that it changed, and the tools that it switched off. */
export interface HookReply {
  result?: unknown;
  error?: string;
  changed: Record<string, unknown>;
  without?: string[];
  aborts?: boolean;
}

export interface HookHost {
  /** `n` is the handler's place in the request's `hooks`. */
  hook?(n: number, event: Record<string, unknown>): Promise<HookReply>;
}

export interface ChildHost extends HookHost {
  emit(event: ChildEvent): void;
  /** For a runner that `queues`: the child has begun, and its timeout with it. */
  started(worker?: string): void;
  /** Await this before each model turn. If the signal is aborted afterwards, take no turn. An `aside`, such as compaction, is not counted. */
  beforeTurn(aside?: boolean): Promise<void>;
  /**
   * For a runner that `steers`: what a person has told the call, after the first `heard` texts. Ask after `beforeTurn`, and
   * with `last` before an answer is given or submitted: if there is a text then, the child takes another turn instead.
   */
  steering(heard: number, last?: boolean): Promise<string[]>;
  /** Await this before each tool. If the signal is aborted afterwards, the tool must not run. */
  beforeTool(tool: ToolUse): Promise<void>;
  /** Await this after each tool. `usage` is what the tool itself spent on models. */
  afterTool(result: { usage?: Usage }): Promise<void>;
  /** Waits as long as the fault calls for. True means: make the same request again, unless the signal is aborted. */
  onFault(fault: Fault): Promise<boolean>;
  submit(submission: Submission): Promise<Verdict>;
  /** Rejects, and aborts the child, where nobody can answer. */
  ask(questions: Question[], toolCallId: string): Promise<Response[]>;
}

const texts = z.array(text);

export const childResultSchema = z
  .object(
    {
      /** What the child ended its work with, untrimmed. */
      text,
      /** Set where the model failed or was cut short. */
      error: text,
      /** The `error` is that the child kept repeating itself. */
      looped: z.boolean(),
      sessionId: text,
      /** A whole Pi session file, in place of `entry` events. With neither, the host keeps the prompt and the answer. */
      transcript: text,
      html: text,
      /** `provider/id`, as the session reports it. */
      model: text,
      /** The model that wrote the last message, where the session's model routes to others. */
      answeredBy: text,
      thinking: text,
      tools: texts,
      warnings: texts,
    },
    "it must be an object, such as { text }",
  )
  .partial();

export type ChildResult = z.infer<typeof childResultSchema>;

export const STREAMS = ["stdout", "stderr"] as const;
export type Stream = (typeof STREAMS)[number];

/** One command of a script's `sh`. */
export interface CommandRequest
  extends Pick<ChildRequest, "attemptId" | "cwd" | "worktree" | "snapshot" | "hooks" | "mark"> {
  /** For bash, with its values, its variables and its change of folder. */
  command: string;
  stdin?: string;
  /** The host aborts it after this long. */
  timeoutMs: number;
}

export interface CommandHost extends HookHost {
  /** Await this once the command is allowed, just before it starts. If it rejects, the command must not run. */
  started(worker?: string): Promise<void>;
  /** Await this for each piece of output, so that none piles up. */
  output(stream: Stream, text: string): Promise<void>;
}

/** An abort ends the command's whole process group. A rejection means that it was refused, or has no exit code. */
export type Exec = (request: CommandRequest, signal: AbortSignal, host: CommandHost) => Promise<{ exitCode: number }>;

/** A script's `readFile()` or `glob()`, as the equivalent call of a tool. */
export interface ReadRequest extends Pick<ChildRequest, "attemptId" | "cwd"> {
  tool: "read" | "find";
  input: { path?: string; pattern?: string };
}

export interface ReadHost {
  /** Does the reading, with the input as the gates have left it. */
  perform(input: ReadRequest["input"]): Promise<string>;
}

export interface Screen {
  add: CommandHost["output"];
  /** Rejects if a gate makes an error of the output. */
  end(failed: boolean): Promise<void>;
}

export interface Lent {
  hooks: string[];
  call: NonNullable<HookHost["hook"]>;
  /** The next entry of the child's session, which a handler may look back at. */
  see(entry: object): void;
  /** For a command, whose `hooks` are only those before it: holds its output back until the other gates have seen it. */
  screen(request: CommandRequest, output: CommandHost["output"]): Screen | undefined;
  close(): void;
}

/** `models`, `isPriced` and `isSubscribed` must answer at once, so a runner that is far away answers them from what it was last told. */
export interface ChildRunner {
  /** `provider/id` of the model that a child gets by default. */
  readonly model?: string;
  readonly parentSessionId?: string;
  /** Its one model stands in for every model and role. */
  readonly rehearsal?: boolean;
  /** A child may wait for a place of the runner's own, so its timeout starts only at `host.started()`. */
  readonly queues?: boolean;
  /** It awaits `host.beforeTool()` before every tool. Otherwise a child may have done anything that its `tools` allow. */
  readonly reportsTools?: boolean;
  /** It emits each entry before its next turn or tool, and takes up a request's `entries` and `goOn`. */
  readonly continues?: boolean;
  /** It gives its children the texts of `host.steering()`. */
  readonly steers?: boolean;
  /** It puts each step under the `hooks` of its request. */
  readonly takesHooks?: boolean;
  /** How long it may take to settle after an abort, if that is not five seconds. */
  readonly graceMs?: number;
  /** What remote children have from it: a level of thinking, the tools that it lacks or adds, and its trust in the project. */
  readonly lends?: { thinking?: Thinking; lacks: string[]; also: string[]; trusted: boolean; notices: string[] };
  /** Its gates and hooks, for a step on a worker. `tools` are absent for a command. */
  lend?(
    request: Pick<ChildRequest, "cwd" | "mark" | "model" | "entries">,
    tools: ToolPolicy | undefined,
    signal: AbortSignal,
  ): Lent;
  /** Every tool that a child could have, so that a misspelt one in `disallowedTools` is refused. */
  readonly tools?: string[];
  /** Every usable `provider/id`. Without this, any is accepted. */
  models?(): string[];
  /** Whether a model's price is known; by default the runner's own model. */
  isPriced?(model?: string): boolean;
  /** A subscription pays for the model, so its cost counts toward no hold and no ceiling. */
  isSubscribed?(model?: string): boolean;
  /** Why children cannot be kept inside a worktree, if they cannot. */
  worktreeProblem?(tools: ToolPolicy): string | undefined | Promise<string | undefined>;
  /** While a child awaits `onFault`: sends its model a request with nothing of the script's in it, and gives any fault. */
  tryPlain?(attemptId: string): Promise<Fault | undefined>;
  /** Runs a script's command. Without this, the host runs it in `bash` on its own machine. */
  exec?: Exec;
  /** Puts a script's read before the runner's gates. It gives the text that they let through, or rejects. */
  read?(request: ReadRequest, signal: AbortSignal, host: ReadHost): Promise<string>;
  /** Settles soon after `signal` aborts. A rejection means that the child could not start. */
  run(request: ChildRequest, signal: AbortSignal, host: ChildHost): Promise<ChildResult>;
}

/** What a launch needs of its runner. */
export interface Needs {
  projectRoot: string;
  /** The real path of the folder that a launch's steps start in. */
  cwd?: string;
  rehearse: boolean;
  /** The runner need have no model, since workers may run every child. */
  modelOptional?: boolean;
  /** Tools that children must not get. */
  agentTools: string[];
}
