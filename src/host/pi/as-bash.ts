import type { AgentToolResult } from "@mariozechner/pi-agent-core";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { messageOf } from "../../common/errors.js";
import { textOf } from "./transcript.js";

type Result = AgentToolResult<unknown>;

/**
 * Runs a command as the session's own `bash` call: the user's gates may block or rewrite it and redact its output, and
 * an extension's sandboxed `bash` is the one used. `around` runs once the gates agree, and gives a prefix to the command.
 */
export async function runAsBash(
  session: AgentSession,
  toolCallId: string,
  input: { command: string; timeout: number },
  signal: AbortSignal | undefined,
  around: (execute: (prefix: string) => Promise<Result>) => Promise<Result>,
): Promise<Result> {
  const { extensionRunner, agent } = session;
  const bash = agent.state.tools.find(({ name }) => name === "bash");
  if (!bash) throw new Error("This needs the bash tool, which this child does not have.");
  const call = { toolName: "bash", toolCallId, input } as const;
  const verdict = await extensionRunner.emitToolCall({ type: "tool_call", ...call });
  if (verdict?.block) throw new Error(verdict.reason ?? "The command was blocked.");
  const ran: Result & { isError?: boolean } = await around((prefix) =>
    bash.execute(toolCallId, { ...input, command: prefix + input.command }, signal),
  ).catch((error) => ({ content: [{ type: "text", text: messageOf(error) }], details: undefined, isError: true }));
  const seen = { content: ran.content, details: undefined, isError: ran.isError ?? false };
  const changed = await extensionRunner.emitToolResult({ type: "tool_result", ...call, ...seen });
  const content = changed?.content ?? seen.content;
  if (changed?.isError ?? seen.isError) throw new Error(textOf(content));
  return { content, details: {} };
}
