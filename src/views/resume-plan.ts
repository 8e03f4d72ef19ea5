import { count, oneLine } from "../common/text.js";
import type { ResumePlan } from "../protocol/result.js";
import { lines, section } from "./layout.js";

const MAX_ROWS = 50;

export function resumePlanText({ sourceRunId, recorded, reused, fresh, notices, error }: ResumePlan): string {
  const rest = fresh.length - MAX_ROWS;
  return lines(
    `A resume of ${sourceRunId} would reuse ${reused} of ${count(recorded, "recorded call")}.`,
    section(
      `It would start ${count(fresh.length, "call")}, and then whatever waits for ${fresh.length > 1 ? "them" : "it"}:`,
      fresh.slice(0, MAX_ROWS).map(({ name, reason }) => `${name}: ${reason}`),
      rest > 0 && `… and ${rest} more`,
    ),
    error && `The script would fail: ${oneLine(error, 1000)}`,
    notices.map((notice) => oneLine(notice, 2000)),
  );
}
