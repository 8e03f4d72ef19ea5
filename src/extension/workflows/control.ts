// The verbs that steer a live run of any process, and those that look into calls and spending.
import { invalidRequest } from "../../common/errors.js";
import { findProject } from "../../common/files.js";
import { command, costs, setCommand } from "../../host/run/control.js";
import { followCall } from "../../host/run/moves.js";
import { StoredRun } from "../../host/store/reader.js";
import { type RunFolder, resolveRun } from "../../host/store/runs.js";
import { findCall } from "../../model/call-names.js";
import { GROUPINGS } from "../../model/cost.js";
import { BUDGET_FLAGS, type Flag } from "../../model/flags.js";
import { shownOf } from "../../views/call.js";
import { costText } from "../../views/cost.js";
import { type Choices, followerOf, type Invocation, inBackground, type Output, type Verb } from "../slash/dispatch.js";
import { nextToken, readWords, tokensOf } from "../slash/words.js";
import { callPageOf } from "../tui/run-pages.js";
import { screenFor } from "./look.js";

/** `words` are a run, and then one for each of the `others`. */
function runOf({ ctx }: Invocation, words: string[], ...others: string[]): RunFolder {
  const [typed] = words;
  if (!typed || words.length !== others.length + 1 || words.includes(""))
    throw invalidRequest(`Give ${["a run's id or last", ...others].join(", then ")}.`);
  return resolveRun(findProject(ctx.cwd).root, typed);
}

const CALL = "a call's id or label";

const onRun = (name: "pause" | "unpause") => (invocation: Invocation) =>
  command(runOf(invocation, tokensOf(invocation.rest)), { name });

const onCall = (name: "retry" | "skip") => (invocation: Invocation) => {
  const words = tokensOf(invocation.rest);
  return command(runOf(invocation, words, CALL), { name, callId: words[1] ?? "" });
};

function set(invocation: Invocation): Promise<string> {
  const known = Object.fromEntries(BUDGET_FLAGS.map(({ name }) => [name.slice(2), "text" as const]));
  const { words, options } = readWords(invocation.rest, known);
  const given = BUDGET_FLAGS.flatMap((flag): [Flag, string][] => {
    const value = options[flag.name.slice(2)];
    return value === undefined ? [] : [[flag, value]];
  });
  return command(runOf(invocation, words), setCommand(given, invocation.ctx.cwd));
}

function steer(invocation: Invocation): Promise<string> {
  const run = nextToken(invocation.rest);
  const { token: callId, rest } = nextToken(run.rest);
  const text = rest.trim();
  return command(runOf(invocation, [run.token, callId, text], CALL, "the text"), { name: "steer", callId, text });
}

async function show(invocation: Invocation): Promise<Output> {
  const { receipts } = invocation;
  const { words, options } = readWords(invocation.rest, { follow: "switch" });
  const follow = "follow" in options;
  const run = await new StoredRun(runOf(invocation, words, CALL)).refresh();
  const call = findCall(run.state, words[1] ?? "");
  const screen = screenFor(invocation);
  if (screen) return screen.open(callPageOf(screen, run, call));
  return inBackground(invocation, async () => {
    const session = followerOf(invocation);
    const follower = { ...session, waits: () => follow && session.waits() };
    for await (const news of followCall(run.folder, call.callId, follower)) {
      const { text } = shownOf(news, follow, Date.now());
      if (text) await receipts.tell(text);
    }
    return 0;
  });
}

async function cost({ ctx, rest }: Invocation): Promise<string> {
  const { words, options } = readWords(rest, { by: GROUPINGS, since: "text" });
  if (words.length > 0) throw invalidRequest("Give only options, as in /workflows cost --since 7d --by model.");
  return costText(await costs(findProject(ctx.cwd).root, options));
}

export function controlVerbs(liveRuns: Choices, allRuns: Choices): Verb[] {
  const live = (verb: string, usage: string, description: string, handler: Verb["handler"]): Verb => ({
    verb,
    usage: `<run> ${usage}`,
    description,
    choices: liveRuns,
    fromMenu: usage ? "prefill" : "pick",
    handler,
  });
  return [
    live("pause", "", "Hold a run's children before their next turn", onRun("pause")),
    live("unpause", "", "Let a paused run go on", onRun("unpause")),
    {
      ...live("set", "[--concurrency <n>] [--max-cost <usd>] …", "Change a live run's limits", set),
      flags: BUDGET_FLAGS,
    },
    live("retry", "<call>", "Start a running call again", onCall("retry")),
    live("skip", "<call>", "Give up a call", onCall("skip")),
    live("steer", "<call> <text>", "Tell a child something before its next turn", steer),
    { ...live("show", "<call> [--follow]", "Read a call's prompt, tool calls and answer", show), choices: allRuns },
    {
      verb: "cost",
      usage: `[--since <time>] [--by ${GROUPINGS.join("|")}]`,
      description: "Add up what the stored runs have spent",
      handler: cost,
    },
  ];
}
