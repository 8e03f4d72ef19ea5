// How runs and calls are coloured.
import type { ThemeColor } from "@mariozechner/pi-coding-agent";
import type { CallState, RunState, Tally } from "../../host/evidence/state.js";
import { oneLine } from "../../protocol/text.js";
import { callParts } from "../../views/progress.js";
import type { Paint } from "./screen.js";

const COLORS: Record<string, ThemeColor> = {
  completed: "success",
  failed: "error",
  blocked: "error",
  running: "accent",
  waiting: "warning",
  awaiting_operator: "warning",
  interrupted: "warning",
};

export function colorOf(status: string, lost = 0): ThemeColor {
  return lost > 0 && status === "completed" ? "warning" : (COLORS[status] ?? "muted");
}

export function callCells(paint: Paint, call: CallState, now: number | undefined): string[] {
  const { mark, name, details } = callParts(call, now);
  return [`${paint(colorOf(call.status), mark)} ${name}`, paint("muted", details)];
}

/** The phases that the script declared, then any others that it reached. */
export function phasesOf({ header, stages }: RunState): { name: string; stage: Tally | undefined }[] {
  const names = new Set([...(header.phases ?? []).map(({ title }) => title), ...stages.keys()]);
  return [...names].map((name) => ({ name: oneLine(name, 60), stage: stages.get(name) }));
}
