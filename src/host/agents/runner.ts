// The seam between the host and whatever runs a child. Only plain JSON crosses it, so a test, a benchmark or a
// remote queue can stand behind it as well as Pi can.
import type { Usage } from "../../protocol/result.js";

export interface ChildRequest {
  callId: string;
  prompt: string;
  label?: string;
  /** A name for people, such as `review (calm-owls-sing)`. */
  displayName: string;
  cwd: string;
  /** Also render the transcript as HTML. */
  html: boolean;
}

export type ChildEvent =
  /** A model turn has ended; `tools` are the ones that it called. */
  | { type: "turn"; usage: Usage; tools: string[] }
  /** A tool is about to run. If the signal is aborted on return, it must not. */
  | { type: "tool"; name: string };

export interface ChildHost {
  emit(event: ChildEvent): void;
  /** Await this before each model turn. If the signal is aborted afterwards, take no turn. */
  beforeTurn(): Promise<void>;
}

export interface ChildResult {
  /** The child's last message, untrimmed. */
  text?: string;
  /** Set where the model failed or was cut short. */
  error?: string;
  sessionId?: string;
  /** A Pi session file. Without one, the host keeps the prompt and the answer in that format. */
  transcript?: string;
  html?: string;
  /** `provider/id`, as the session reports it. */
  model?: string;
  thinking?: string;
  tools?: string[];
  warnings?: string[];
}

export interface ChildRunner {
  /** `provider/id` of the model that a child gets by default. */
  readonly model?: string;
  readonly parentSessionId?: string;
  /** Settles soon after `signal` aborts. A rejection means that the child could not start. */
  run(request: ChildRequest, signal: AbortSignal, host: ChildHost): Promise<ChildResult>;
}
