// A slash command as a table of verbs: finding the verb, its help, and where its output and refusals go.
import type { ExtensionContext } from "@mariozechner/pi-coding-agent";
import { invalidRequest, messageOf, Refusal } from "../../common/errors.js";
import { suggest } from "../../common/suggest.js";
import { oneLine } from "../../common/text.js";
import type { Follower } from "../../host/run/moves.js";
import type { Flag } from "../../model/flags.js";
import { EXIT } from "../../model/outcome.js";
import { Receipts } from "../session/receipts.js";
import { isHeadless, type Runs } from "../session/runs.js";

export interface Invocation {
  runs: Runs;
  ctx: ExtensionContext;
  receipts: Receipts;
  /** The line after the verb, untrimmed. */
  rest: string;
  /** Does another line of the same command. */
  perform(line: string): Promise<void>;
}

export interface Choice {
  value: string;
  description: string;
}

export type Choices = (cwd: string) => Choice[] | Promise<Choice[]>;

/** Text to show, an exit code, or nothing. */
export type Output = string | number | undefined;

export interface Verb {
  verb: string;
  /** What follows the verb. */
  usage: string;
  description: string;
  /** What its first argument can be. */
  choices?: Choices;
  flags?: Flag[];
  /** The menu lets the user `pick` a choice and acts on it, or only `prefill`s the editor. Other text is the argument. */
  fromMenu?: string;
  /** Throws to refuse. */
  handler(invocation: Invocation): Promise<Output> | Output;
}

export interface Command {
  name: string;
  verbs: Verb[];
  /** The end of its help. */
  notes?: string[];
  /** What it does without a verb. By default it shows its help. */
  bare?: Verb["handler"];
}

export function helpOf({ name, verbs, notes = [] }: Command): string {
  const entries = verbs.flatMap(({ verb, usage, description }) => [
    `/${name} ${verb} ${usage}`.trimEnd(),
    `  ${description}`,
  ]);
  return [...entries, ...notes].join("\n");
}

/** For work as long as a run. Only a headless Pi waits: while a handler is awaited, Pi takes no other command. */
export function inBackground({ runs, ctx }: Invocation, work: () => Promise<number>): Promise<number> | undefined {
  const exitCode = runs.hold(ctx, work);
  if (isHeadless(ctx)) return exitCode;
  exitCode.catch((error) => console.error(error));
  return undefined;
}

/** The session, as one who follows a run. */
export function followerOf({ runs, receipts }: Invocation): Follower {
  return { tell: (text) => receipts.tell(text), waits: () => !runs.closing };
}

function handle(command: Command, typed: string, invocation: Invocation): Promise<Output> | Output {
  if (typed === "") return command.bare ? command.bare(invocation) : helpOf(command);
  const found = command.verbs.find(({ verb }) => verb === typed);
  if (found) return found.handler(invocation);
  const known = command.verbs.map(({ verb }) => verb);
  throw new Error(`Unknown command "${oneLine(typed, 80)}".${suggest(typed, known)}\n${helpOf(command)}`);
}

export async function dispatch(command: Command, runs: Runs, args: string, ctx: ExtensionContext): Promise<void> {
  const [, typed = "", rest = ""] = args.match(/^\s*(\S*)(.*)$/s) ?? [];
  const receipts = new Receipts(runs, ctx);
  const headless = isHeadless(ctx);
  let output: Output;
  try {
    const perform = (line: string) => dispatch(command, runs, line, ctx);
    output = await handle(command, typed, { runs, ctx, receipts, rest, perform });
  } catch (error) {
    const refusal = error instanceof Refusal ? error : invalidRequest(messageOf(error));
    await (headless ? receipts.rejected(refusal, "") : receipts.tell(refusal.message, "warning"));
    output = EXIT.refused;
  }
  if (typeof output === "string") await receipts.tell(output);
  // Pi takes several prompts; the first that went wrong decides.
  else if (headless && output) process.exitCode ||= output;
}
