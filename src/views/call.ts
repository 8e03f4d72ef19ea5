// Calls as plain text, for those who name one in a command.
import { cut, inert, oneLine } from "../common/text.js";
import { spending } from "../model/outcome.js";
import type { CallNews, CallState } from "../model/state.js";
import { dotted, lines } from "./layout.js";
import { callParts } from "./progress.js";
import { type Said, saidOn } from "./transcript.js";

export const TOOL_CHARS = 4000;

/** With its id, which every command takes. Give `now` for a live run. */
export function callLine(call: CallState, now?: number): string {
  const { mark, name, details } = callParts(call, now);
  const ended = now === undefined || call.durationMs !== undefined;
  return oneLine(
    dotted(`${mark} ${call.callId} ${name}`, call.phase, details, ended && call.usage && spending(call.usage)),
    800,
  );
}

export const saidHeading = ({ kind, name }: Said) => oneLine(`▌${kind} ${name ?? ""}`, 80);

/** The text is indented, so that none of it can pass for a heading. */
function saidText(said: Said): string {
  const { name, text } = said;
  const body = inert(name === undefined ? text : cut(text, TOOL_CHARS)).trimEnd();
  return `${saidHeading(said)}\n${body.replace(/^(?=.)/gm, "  ")}\n`;
}

export function callFacts({ stage: _stage, group: _group, ...facts }: CallState): object {
  return facts;
}

/** What `show` prints of a piece of news, if anything. The last piece ends with the call's own line. */
export function shownOf({ call, entries, output, atWork }: CallNews, follow: boolean, now: number) {
  const said: Said[] = output === undefined ? entries.flatMap(saidOn) : [{ kind: "output", text: output }];
  const last = !follow || !atWork;
  return { said, text: lines(said.map(saidText), last && callLine(call, atWork ? now : undefined)) };
}
