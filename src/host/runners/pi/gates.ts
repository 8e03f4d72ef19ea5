// Puts work that no model asked for before the user's gates, as the equivalent call of one of Pi's tools.
import type { AgentSession, ToolCallEvent, ToolResultEvent } from "@mariozechner/pi-coding-agent";
import { type CommandHost, STREAMS } from "../../../protocol/runner.js";
import { textOf } from "./transcript.js";

/** A gate may rewrite `input` in place. */
interface ToolCall<Input = Record<string, unknown>> {
  toolName: string;
  toolCallId: string;
  input: Input;
}

/** Absent where the user has none. */
type Gates = AgentSession["extensionRunner"] | undefined;

/** Throws if a gate blocks the call, or fails. */
export async function askGates(gates: Gates, call: ToolCall): Promise<void> {
  const decision = await gates?.emitToolCall({ type: "tool_call", ...call } as ToolCallEvent);
  if (decision?.block) throw new Error(decision.reason ?? "A permission gate blocked it.");
}

/** A result as the gates leave it. Throws if they make an error of it. */
export async function screened(gates: Gates, call: ToolCall, text: string, isError = false): Promise<string> {
  if (!gates?.hasHandlers("tool_result")) return text;
  const content = [{ type: "text", text }];
  const event = { type: "tool_result", ...call, content, details: undefined, isError } as ToolResultEvent;
  const changed = await gates.emitToolResult(event);
  const left = textOf(changed?.content ?? event.content);
  if (changed?.isError && !isError) throw new Error(left);
  return left;
}

/** Gates get a command's output as one result, unless it is longer than this. */
const PIECE_CHARS = 2 ** 20;
const DIVIDER = "\n--- stderr ---\n";

/** Holds a command's output back until the gates have seen it. */
export class ScreenedOutput {
  private readonly held = { stdout: "", stderr: "" };

  constructor(
    private readonly gates: Gates,
    private readonly call: ToolCall,
    private readonly output: CommandHost["output"],
  ) {}

  readonly add: CommandHost["output"] = async (stream, text) => {
    if (!this.gates?.hasHandlers("tool_result")) return this.output(stream, text);
    const all = this.held[stream] + text;
    this.held[stream] = all;
    if (all.length < PIECE_CHARS) return;
    // A secret that was cut in two would not be recognised.
    const end = all.lastIndexOf("\n") + 1 || all.lastIndexOf(" ") + 1 || all.length;
    this.held[stream] = all.slice(end);
    await this.output(stream, await screened(this.gates, this.call, all.slice(0, end)));
  };

  async end(failed: boolean): Promise<void> {
    const { stdout, stderr } = this.held;
    const text = await screened(this.gates, this.call, stderr ? stdout + DIVIDER + stderr : stdout, failed);
    const parts = text.split(DIVIDER);
    const ofStdout = stderr ? stdout.split(DIVIDER).length : parts.length;
    const left = { stdout: parts.slice(0, ofStdout).join(DIVIDER), stderr: parts.slice(ofStdout).join(DIVIDER) };
    const result = text === stdout + DIVIDER + stderr ? this.held : left;
    for (const stream of STREAMS) if (result[stream]) await this.output(stream, result[stream]);
  }
}
