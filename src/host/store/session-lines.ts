// The lines that an attempt writes in the log of sessions. Each has a checksum that covers the attempt's lines before it,
// and no other attempt's, so damage stays with one child.
import { fieldsOf } from "../../common/text.js";
import type { Worktree } from "../../model/worktree.js";
import type { Exchange, Submission } from "../../protocol/runner.js";
import { nextSum } from "./log.js";

/** What an attempt starts from. It voids the attempt's lines before it, but for its worktree. */
export interface Base {
  /** Absent for a new conversation. */
  attemptId?: string;
  /** That attempt's last checksum, where it was read. */
  sum?: string;
  /** That attempt is an earlier call of the same session, and not an earlier try at this call. */
  follows: boolean;
  /** Its runner can take the session up again. */
  resumable: boolean;
}

/** A line that is not an entry of the Pi session. */
export type Mark =
  | { base: Base }
  /** The name of a tool that was counted. */
  | { tool: string }
  | { submitted: Submission }
  /** The tree that is the call's own. */
  | { worktree: Worktree }
  /** The earlier attempt by whose id workers know its child. */
  | { knownAs: string }
  /** The last line of a call that has answered in a named session. */
  | { said: Exchange }
  /** It has failed, and must not go on. */
  | { over: true };

export const ID = '{"attemptId":"';
export const ENTRY = '"entry":';

export const sumOf = (attemptId: string, before: string, body: string) => nextSum(before || attemptId, body);

/** `body` is a JSON object without its opening brace. */
export const lineOf = (attemptId: string, sum: string, body: string) => `${ID}${attemptId}","sum":"${sum}",${body}`;

/** Checks all the lines of one attempt. Gives nothing if one was changed, or one before the last is missing. */
export function verified(attemptId: string, lines: string[]): { bodies: string[]; sum: string } | undefined {
  const headChars = lineOf(attemptId, sumOf("", "", ""), "").length;
  const bodies = lines.map((line) => line.slice(headChars));
  let sum = "";
  for (const [n, body] of bodies.entries()) {
    sum = sumOf(attemptId, sum, body);
    if (!lines[n]?.startsWith(lineOf(attemptId, sum, ""))) return undefined;
  }
  return { bodies, sum };
}

export const isHeader = (entry: unknown) => fieldsOf(entry).type === "session";
