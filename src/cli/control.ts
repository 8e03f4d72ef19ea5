// The verbs that steer a live run of any process, and those that look into calls and spending. They need no Pi.
import { text as readAll } from "node:stream/consumers";
import { command, costs, setCommand } from "../host/run/control.js";
import { followCall } from "../host/run/moves.js";
import { resolveRun } from "../host/store/runs.js";
import type { Grouping } from "../model/cost.js";
import type { Flag } from "../model/flags.js";
import type { RunCommand } from "../protocol/control.js";
import { callFacts, shownOf } from "../views/call.js";
import { costText } from "../views/cost.js";
import { project } from "./arguments.js";
import { show, tell } from "./print.js";

interface Options {
  json?: boolean;
  follow?: boolean;
}

async function send(typed: string, sent: RunCommand, options: Options): Promise<void> {
  const folder = resolveRun(project().root, typed);
  const message = await command(folder, sent);
  show(options, { ok: true, runId: folder.runId, message }, () => message);
}

async function showCall(typedRun: string, typedCall: string, { json, follow = false }: Options): Promise<void> {
  const folder = resolveRun(project().root, typedRun);
  for await (const news of followCall(folder, typedCall, { tell, waits: () => follow && process.stdout.writable })) {
    const { said, text } = shownOf(news, follow, Date.now());
    if (text) show({ json }, { ...callFacts(news.call), said }, () => text);
  }
}

export const VERBS = {
  pause: (run: string, options: Options) => send(run, { name: "pause" }, options),
  unpause: (run: string, options: Options) => send(run, { name: "unpause" }, options),
  set: (run: string, options: Options & { given: [Flag, string][] }) =>
    send(run, setCommand(options.given, process.cwd()), options),
  retry: (run: string, callId: string, options: Options) => send(run, { name: "retry", callId }, options),
  skip: (run: string, callId: string, options: Options) => send(run, { name: "skip", callId }, options),
  async steer(run: string, callId: string, words: string[], options: Options) {
    const typed = words.join(" ");
    const text = typed === "-" ? (await readAll(process.stdin)).trimEnd() : typed;
    return send(run, { name: "steer", callId, text }, options);
  },
  show: showCall,
  async cost(options: Options & { by?: Grouping; since?: string }) {
    const spent = await costs(project().root, options);
    show(options, spent, () => costText(spent));
  },
};
