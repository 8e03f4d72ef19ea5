// Runs a command as a session's own `bash` call would run: the user's gates may block or rewrite it and redact its output,
// and an extension's sandboxed `bash` is the one used. Both `sh` and `repository_check` come through here.
import { delimiter, join } from "node:path";
import type { AgentSession, SettingsManager } from "@mariozechner/pi-coding-agent";
import { UNSET } from "../../../common/git.js";
import { quoted, withInput } from "../../../model/shell.js";
import type { CommandHost, CommandRequest } from "../../../protocol/runner.js";
import { runInShell, type ShellRequest } from "../shell.js";
import type { Pi } from "./adapter.js";
import { askGates, ScreenedOutput } from "./gates.js";
import { runInReplacedBash } from "./replaced-bash.js";

type Command = Pick<CommandRequest, "attemptId" | "command" | "stdin" | "timeoutMs" | "mark">;

/** Where an allowed command runs. With `away`, that is not the folder in which an extension's `bash` was made. */
interface Place {
  cwd: string;
  away: boolean;
  /** Lines to run first. */
  prefix?: string;
}

/** Gives the exit code. */
type Allowed = (place: Place, signal: AbortSignal, output: CommandHost["output"]) => Promise<number>;

export function asBashCall({ attemptId, command, stdin, timeoutMs }: Command) {
  const input = { command: withInput(command, stdin), timeout: Math.ceil(timeoutMs / 1000) };
  return { toolName: "bash", toolCallId: attemptId, input };
}

export class Bash {
  constructor(
    private readonly pi: Pi,
    private readonly settings: SettingsManager,
  ) {}

  /** Throws unless the gates allow the command. There need be no `session` where no extension has a say. */
  async allow(session: AgentSession | undefined, request: Command): Promise<Allowed> {
    const { mark } = request;
    const gates = session?.extensionRunner;
    const call = asBashCall(request);
    const { toolCallId, input } = call;
    const asked = input.command;
    await askGates(gates, call);
    const isReplaced = session?.resourceLoader.getExtensions().extensions.some(({ tools }) => tools.has("bash"));
    const replaced = isReplaced && session?.agent.state.tools.find(({ name }) => name === "bash");
    if (isReplaced && !replaced) throw new Error("An extension has switched the bash tool off.");

    return async ({ cwd, away, prefix: given = "" }, signal, output) => {
      const prefix = (away ? `unset ${Object.keys(UNSET).join(" ")}\n` : "") + given;
      const screen = new ScreenedOutput(gates, call, output);
      let exitCode: number | undefined;
      try {
        if (replaced) {
          const command = (away ? `cd ${quoted(cwd)} || exit\n` : "") + prefix + input.command;
          exitCode = await runInReplacedBash(replaced, toolCallId, { ...input, command }, signal, screen.add);
        } else {
          // A pipe takes more input than a command line can.
          const { command, stdin } = input.command === asked ? request : { command: input.command, stdin: undefined };
          exitCode = await this.inOwnShell({ command: prefix + command, cwd, stdin, mark }, signal, screen.add);
        }
        return exitCode;
      } finally {
        await screen.end(exitCode !== 0);
      }
    };
  }

  /** Pi's own tool merges stdout with stderr, so its shell is started here, with the same settings. */
  private inOwnShell(request: ShellRequest, signal: AbortSignal, output: CommandHost["output"]): Promise<number> {
    const { sdk } = this.pi;
    const { shell: file, args } = sdk.getShellConfig(this.settings.getShellPath());
    const env = { ...process.env, PATH: `${join(sdk.getAgentDir(), "bin")}${delimiter}${process.env.PATH}` };
    const command = [this.settings.getShellCommandPrefix(), request.command].filter(Boolean).join("\n");
    return runInShell({ file, args, env }, { ...request, command }, signal, output);
  }
}
