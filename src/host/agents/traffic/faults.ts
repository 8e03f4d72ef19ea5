// What a provider's error means. Pi gives only text, and sometimes the status, so the text has to be read.
import type { Fault } from "../runner.js";

export type FaultKind = "stall" | "rate" | "passing" | "quota" | "key" | "model" | "final";

/** A provider that asks for more patience than this has run out of something. */
const LONGEST_RETRY_AFTER_MS = 10 * 60_000;
const UNIT_MS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };

const QUOTA =
  /insufficient[_ ](quota|credits?|funds|balance)|exceeded your current quota|credit balance|usage.?limit|spend(ing)? limit|out of (budget|credits)|billing[_ ](error|hard)|(monthly|daily).{0,20}(limit|allowance|quota)/i;
const TOO_LARGE = /request too large|prompt is too long|context.(length|window)/i;
const RATE = /rate.?limit|too many (concurrent )?requests|overloaded|throttl|resource.?exhausted|at capacity/i;
const KEY =
  /(invalid|incorrect|no|missing)[ _](x-)?api[ _-]?key|authentication[_ ](error|failed)|permission_error|token (has )?expired|failed to refresh/i;
const MODEL =
  /model_not_found|model.{0,80}(does not exist|not found|not supported|decommissioned)|not have access to (the )?model/i;
const PASSING =
  /connection|network.?error|fetch failed|socket|timed? ?out|terminated|other side closed|E(CONN|PIPE|(NET|HOST)UNREACH|AI_AGAIN|NOTFOUND)|stream (ended|was interrupted|disconnected)|ended without|(server|internal|api)[_ ]error|server had an error|error occurred while processing|unavailable|upstream|provider returned (an )?error|retry your request/i;

/** From the header, else from words such as "try again in 1m30s". */
export function retryAfterOf({ retryAfterMs, message }: Fault): number | undefined {
  const said = message.match(/(?:try again|retry) (?:in|after) ~?((?:\d+(?:\.\d+)? ?(?:ms|[smh])[a-z]* ?)+)/i)?.[1];
  const parts = [...(said?.toLowerCase().matchAll(/([\d.]+) ?(ms|[smh])/g) ?? [])];
  const spoken = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return retryAfterMs ?? (spoken || undefined);
}

export function classify(fault: Fault): FaultKind {
  const message = fault.message.slice(0, 4000);
  // The number after a host's name is its port.
  const status = fault.status ?? Number(message.match(/^\D{0,40}(?<!\w:)\b([45]\d\d)\b/)?.[1] ?? 0);
  const waitMs = retryAfterOf(fault) ?? 0;
  if (fault.stalled) return "stall";
  if (TOO_LARGE.test(message)) return "final";
  // Some providers call a limit per minute a quota, and say when it lifts.
  const brief = status === 429 && /retry in|per.?minute/i.test(message);
  if (waitMs > LONGEST_RETRY_AFTER_MS || status === 402 || (QUOTA.test(message) && !brief)) return "quota";
  if (status === 429 || status === 529) return "rate";
  if (status >= 500 || status === 408 || status === 409) return "passing";
  if (status === 404 || MODEL.test(message)) return "model";
  if (status === 401 || KEY.test(message) || (status === 403 && !/flagged|moderation|policy/i.test(message)))
    return "key";
  if (status !== 0) return "final";
  return RATE.test(message) ? "rate" : PASSING.test(message) ? "passing" : "final";
}
