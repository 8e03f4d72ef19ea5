// A script's own commands and reads, under the parent's gates.
import type { AgentSession, Extension } from "@mariozechner/pi-coding-agent";
import type { ChildRunner } from "../../../protocol/runner.js";
import { askGates, screened } from "./gates.js";
import { type Borrowed, borrow, type Lender, standIns } from "./lend.js";
import { GATES } from "./resources.js";

/** A session is dear beside a short command, so it waits this long for the next step in its folder. */
const IDLE_MS = 100;

export function scriptTools(lender: Lender): Pick<ChildRunner, "exec" | "read"> {
  const { extensions, bash, showDialogs } = lender;
  const idle = new Map<string, Borrowed & { timer: NodeJS.Timeout }>();

  async function withSession<T>(
    tool: string,
    { cwd, mark = "" }: { cwd: string; mark?: string },
    signal: AbortSignal,
    body: (session: AgentSession | undefined) => Promise<T>,
    ofHost: (session: () => AgentSession) => Extension[] = () => [],
  ): Promise<T> {
    const toolset = extensions.toolsetFor({ only: [tool] });
    if (!toolset.tools.includes(tool)) throw new Error(`This Pi session has no ${tool} tool, so a script has none.`);
    const concerned = toolset.extensions.filter(
      ({ tools, handlers }) => tools.has("bash") || GATES.some((event) => handlers.has(event)),
    );
    concerned.push(...ofHost((): AgentSession => session));
    if (concerned.length === 0) return body(undefined);
    // The stand-ins for a host's gates, like the mark that comes with them, are for one step.
    const key = JSON.stringify([tool, cwd, mark]);
    const borrowed = takeIdle(key) ?? (await borrow(lender, concerned, toolset.tools, cwd, mark));
    const { session } = borrowed;
    try {
      showDialogs(session, signal);
      return await body(session);
    } finally {
      takeIdle(key)?.close();
      const timer = setTimeout(() => takeIdle(key)?.close(), IDLE_MS).unref();
      idle.set(key, { ...borrowed, timer });
    }
  }

  function takeIdle(key: string): Borrowed | undefined {
    const found = idle.get(key);
    idle.delete(key);
    clearTimeout(found?.timer);
    return found;
  }

  return {
    exec: (request, signal, host) =>
      withSession(
        "bash",
        request,
        signal,
        async (session) => {
          const run = await bash.allow(session, request);
          await host.started();
          return { exitCode: await run({ cwd: request.cwd, away: !!request.worktree }, signal, host.output) };
        },
        (session) => standIns(request.hooks, host, session),
      ),
    read: (request, signal, host) =>
      withSession(request.tool, request, signal, async (session) => {
        const call = { toolName: request.tool, toolCallId: request.attemptId, input: { ...request.input } };
        await askGates(session?.extensionRunner, call);
        return screened(session?.extensionRunner, call, await host.perform(call.input));
      }),
  };
}
