// Runs a command in a shell on this machine, as a process group of its own.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { constants } from "node:os";
import type { Readable } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { whenAborted } from "../../common/async.js";
import { codeOf } from "../../common/errors.js";
import { UNSET } from "../../common/git.js";
import { markedCommand, signalProcess } from "../../common/processes.js";
import { type CommandHost, type CommandRequest, type Exec, STREAMS, type Stream } from "../../protocol/runner.js";

/** How long a command has to tidy up, as git does with its locks, before it is killed. */
const TIDY_MS = 1000;
/** Once the shell has gone, a process that it left behind may hold its pipes open. They are read until they are this quiet. */
const QUIET_MS = 100;

interface Shell {
  file: string;
  args: string[];
  env: NodeJS.ProcessEnv;
}

export type ShellRequest = Pick<CommandRequest, "command" | "cwd" | "stdin" | "mark">;

/** Gives the exit code, which for a signal is 128 plus its number. */
export async function runInShell(
  shell: Shell,
  { command, cwd, stdin, mark }: ShellRequest,
  signal: AbortSignal,
  output: CommandHost["output"],
): Promise<number> {
  signal.throwIfAborted();
  const marked = markedCommand(command, mark);
  const child = spawn(shell.file, [...shell.args, marked.command], {
    cwd,
    env: { ...shell.env, ...marked.env },
    detached: true,
    stdio: [stdin === undefined ? "ignore" : "pipe", "pipe", "pipe"],
  });
  // A command need not read its input.
  child.stdin?.on("error", () => {}).end(stdin);
  const signalGroup = (name: NodeJS.Signals) => child.pid !== undefined && signalProcess(-child.pid, name);
  let killing: NodeJS.Timeout | undefined;
  const unlisten = whenAborted(signal, () => {
    signalGroup("SIGTERM");
    killing = setTimeout(() => signalGroup("SIGKILL"), TIDY_MS);
  });

  let [pieces, delivering] = [0, 0];
  async function pump(stream: Stream, pipe: Readable | null): Promise<void> {
    try {
      for await (const text of pipe?.setEncoding("utf8") ?? []) {
        delivering++;
        await output(stream, text);
        delivering--;
        pieces++;
      }
    } catch (error) {
      if (codeOf(error) !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
    }
  }
  let watch: NodeJS.Timeout | undefined;
  const exited = once(child, "exit").then(([code, by]) => {
    let seen = pieces;
    watch = setInterval(async () => {
      // After a stall of this thread, timers come before the output that is waiting.
      await setImmediate();
      if (signal.aborted || (seen === pieces && delivering === 0)) for (const name of STREAMS) child[name]?.destroy();
      seen = pieces;
    }, QUIET_MS).unref();
    return (code as number | null) ?? 128 + constants.signals[by as NodeJS.Signals];
  });
  const pumps = Promise.all(STREAMS.map((name) => pump(name, child[name])));
  try {
    return (await Promise.all([exited, pumps]))[0];
  } catch (error) {
    signalGroup("SIGKILL");
    await exited.catch(() => {});
    throw error;
  } finally {
    if (signal.aborted) signalGroup("SIGKILL");
    unlisten();
    clearTimeout(killing);
    clearInterval(watch);
  }
}

/** For a runner that has no `exec` of its own. */
export const execLocally: Exec = async (request, signal, host) => {
  await host.started();
  const env = request.worktree ? { ...process.env, ...UNSET } : process.env;
  return { exitCode: await runInShell({ file: "bash", args: ["-c"], env }, request, signal, host.output) };
};
