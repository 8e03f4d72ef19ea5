// Takes a child from its prompt to the turn that ends its work. Pi drops failed and compacted messages from a session,
// so the last one there may be an earlier remark: turns are watched as they end instead.
import type { AssistantMessage, ToolResultMessage } from "@mariozechner/pi-ai";
import type { AgentSession } from "@mariozechner/pi-coding-agent";
import { sha256 } from "../../../common/files.js";
import { count, nonBlank, oneLine } from "../../../common/text.js";
import type { ChildResult } from "../../../protocol/runner.js";
import { dropNextPrompt, promptToEnd, wrapStream } from "./child-session.js";
import type { ReturnTool } from "./return-tool.js";
import type { Steering } from "./steering.js";
import type { Unfinished } from "./stored.js";
import { textOf } from "./transcript.js";

/** How often in a row a child may go on after its output limit. */
const CONTINUATIONS = 3;

const GO_ON =
  "Your message was cut off at the output limit. Go on exactly where it stopped, and repeat nothing: the parts will be joined. If you use a tool first, give your whole answer afresh.";
const BE_BRIEF = "You reached the output limit before you had answered. Go on with the task, and think more briefly.";
const REMINDER = "You stopped without an answer. Finish the task, then give your whole answer as your last message.";
const CUT_SHORT = `The model reached its output limit ${count(CONTINUATIONS + 1, "time")} in a row, before it had finished.`;

type LastTurn = Pick<ChildResult, "text" | "error" | "looped" | "answeredBy">;

const callsTools = ({ content }: AssistantMessage) => content.some(({ type }) => type === "toolCall");
const wordsOf = (turn: AssistantMessage) => (callsTools(turn) ? "" : textOf(turn.content));

export class Conversation {
  private last: AssistantMessage | undefined;
  /** The turns since the last whole one, which the output limit cut. */
  private cut: AssistantMessage[] = [];
  /** The cut turns that `last` finishes. */
  private earlierParts: AssistantMessage[] = [];
  private compactionProblem: string | undefined;
  private reminded = false;
  /** How many of a person's texts the child had had at its last turn. */
  private heard: number;
  private readonly loops: Loops;

  constructor(
    private readonly session: AgentSession,
    private readonly returnTool: ReturnTool | undefined,
    private readonly sendEntries: () => Promise<void>,
    private readonly steering: Steering,
  ) {
    this.heard = steering.heard;
    this.loops = new Loops(session);
    session.agent.subscribe((event) => {
      // A request that throws in Pi 0.73 is reported only with the end of the loop.
      const message =
        event.type === "agent_end" ? event.messages.at(-1) : event.type === "message_end" && event.message;
      if (message && message.role === "assistant" && message !== this.last) this.saw(message);
    });
    session.subscribe((event) => {
      if (event.type === "compaction_end") this.compactionProblem = event.errorMessage;
    });
    // Pi goes on by itself after a turn with tool calls, so only a refused request can end such a child.
    wrapStream(session, (inner) => (...request) => {
      const problem = this.loops.problem ?? (this.cut.length > CONTINUATIONS && CUT_SHORT);
      if (problem) throw new Error(problem);
      return inner(...request);
    });
  }

  /** Pi would pay to summarise a session after its last answer, and would drop the part of one that was cut. */
  get mayCompact(): boolean {
    const { last, returnTool } = this;
    if (returnTool) return !returnTool.accepted;
    return !(last?.stopReason === "stop" || last?.stopReason === "length") || !nonBlank(wordsOf(last));
  }

  async run(prompt: string, signal: AbortSignal, unfinished?: Unfinished): Promise<LastTurn> {
    const first = unfinished ? await this.takeUp(unfinished, prompt, signal) : prompt;
    for (let next = first; next !== undefined && !signal.aborted; next = await this.next(signal)) {
      const before = this.last;
      await promptToEnd(this.session, next);
      await this.sendEntries();
      if (this.last === before && !signal.aborted)
        throw new Error("An extension's input handler took the child's prompt, so no model saw it.");
    }
    const { last } = this;
    if (!last) return {};
    const { error } = this;
    return {
      text: error === undefined ? this.answer : textOf(last.content),
      error: error && [error, this.compactionProblem].filter(Boolean).join(" "),
      looped: this.loops.problem !== undefined || undefined,
      answeredBy: `${last.provider}/${last.model}`,
    };
  }

  /** Gives the prompt with which an unfinished call goes on, unless its work was over. */
  private async takeUp({ turns, told, open, stopped }: Unfinished, prompt: string, signal: AbortSignal) {
    for (const turn of turns) this.saw(turn);
    this.reminded = told.includes(REMINDER);
    if (stopped || (this.returnTool?.accepted && !open)) return this.next(signal);
    dropNextPrompt(this.session, open !== undefined);
    return prompt;
  }

  private saw(turn: AssistantMessage): void {
    this.last = turn;
    // After an overflow, Pi compacts and makes the same request again.
    if (turn.stopReason === "error") return;
    this.compactionProblem = undefined;
    // A child that is steered gives its whole answer afresh.
    if (this.heard < this.steering.heard) this.cut = [];
    this.heard = this.steering.heard;
    this.earlierParts = this.cut.slice(this.cut.findLastIndex(callsTools) + 1);
    this.cut = turn.stopReason === "length" ? [...this.cut, turn] : [];
  }

  private get error(): string | undefined {
    const { stopReason, errorMessage } = this.last ?? {};
    if (stopReason === "stop" || stopReason === "toolUse") return undefined;
    return stopReason === "length" ? CUT_SHORT : errorMessage || `The model's request ended as ${stopReason}.`;
  }

  /** What a child says beside a tool call is a remark, even if the tool then ends its session. */
  private get answer(): string | undefined {
    const { last } = this;
    // A turn that claims a tool call and has none may have lost it. If the child ends so again, that is its server's habit.
    const ended = last?.stopReason === "stop" || (last?.stopReason === "toolUse" && this.reminded);
    if (!ended || !nonBlank(wordsOf(last))) return undefined;
    return [...this.earlierParts, last].map(wordsOf).join("");
  }

  /** What a child that has stopped is told, unless its work is over. */
  private async next(signal: AbortSignal): Promise<string | undefined> {
    const { last, returnTool } = this;
    if (!last || signal.aborted || returnTool?.accepted) return undefined;
    if (last.stopReason === "length" && this.cut.length <= CONTINUATIONS)
      return !returnTool && this.cut.some((turn) => nonBlank(wordsOf(turn))) ? GO_ON : BE_BRIEF;
    if (this.error !== undefined) return undefined;
    const told = await this.steering.nextPrompt();
    if (told !== undefined) return told;
    if (returnTool) return returnTool.missing(this.answer);
    if (this.answer !== undefined || this.reminded) return undefined;
    this.reminded = true;
    return REMINDER;
  }
}

/** The longest cycle that is noticed. */
const REMEMBERED_CALLS = 64;
/** A call that succeeds may be waiting for something to change, so it gets five times the patience. */
const POINTS = { failed: 5, succeeded: 1, told: 25, stopped: 50 };

const WARNING =
  "You are repeating tool calls and getting the same results. Do something else, or give your answer and say what is in the way. To wait for something, wait inside one command. If you go on like this, you will be stopped.";

/** Notices a child whose turns only repeat earlier tool calls and get the same results. It is told, then stopped. */
class Loops {
  /** Set once the child must be stopped. */
  problem: string | undefined;
  private readonly seen = new Set<string>();
  private points = 0;
  private turns = 0;

  constructor(private readonly session: AgentSession) {
    session.agent.subscribe((event) => {
      if (event.type === "turn_end" && event.message.role === "assistant" && event.toolResults[0])
        this.weigh(event.message, event.toolResults, event.toolResults[0]);
    });
  }

  private weigh({ content }: AssistantMessage, results: ToolResultMessage[], first: ToolResultMessage): void {
    const calls = content.filter((part) => part.type === "toolCall");
    const news = results.filter(({ toolCallId, toolName, content }) => {
      const sent = calls.find(({ id }) => id === toolCallId)?.arguments;
      // Long output names the new temporary file that holds all of it.
      return this.isNew(sha256(JSON.stringify([toolName, sent, content]).replace(/Full output: [^\]\s]+/g, "")));
    });
    const before = this.points;
    this.turns = news.length > 0 ? 0 : this.turns + 1;
    this.points =
      news.length > 0 ? 0 : before + POINTS[results.some(({ isError }) => isError) ? "failed" : "succeeded"];
    if (this.points >= POINTS.stopped) {
      const last = `${first.toolName}: ${oneLine(textOf(first.content), 200)}`;
      this.problem = `The child was stuck in a loop: it repeated its tool calls for ${count(this.turns, "turn")} with the same results, although it was told. The last was ${last}`;
    } else if (this.points >= POINTS.told && before < POINTS.told) {
      this.session.agent.steer({ role: "user", content: [{ type: "text", text: WARNING }], timestamp: Date.now() });
    }
  }

  private isNew(call: string): boolean {
    const known = this.seen.delete(call);
    const [oldest = ""] = this.seen.add(call);
    if (this.seen.size > REMEMBERED_CALLS) this.seen.delete(oldest);
    return !known;
  }
}
