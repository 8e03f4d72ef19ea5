// What the run state forgets and a report needs: when each thing happened.
import { excerptOf } from "../../common/excerpt.js";
import { displayPath } from "../../common/files.js";
import { cut, duration, oneLine, pick } from "../../common/text.js";
import type { StoredRun } from "../../host/store/reader.js";
import type { JournalLine } from "../../model/journal.js";
import { dollars, spending, verdictLine } from "../../model/outcome.js";
import type { Usage } from "../../model/result.js";
import { type CallState, nameIn, type RunState } from "../../model/state.js";
import { rerunLine } from "../digest.js";
import { SHELL } from "../layout.js";
import { callParts } from "../progress.js";
import { resultText, statusText, statusWord } from "../status.js";
import { bothEnds, type Head, MOST_CHARS, type Published, type Row, type RowStatus, WHOLE_CHARS } from "./data.js";

const SLICES = 1000;
/** More than a terminal shows, since paths differ at their ends. */
const NAME_CHARS = 500;

function outcomeOf({ status, replayed, retried }: CallState, skipped: boolean): RowStatus {
  if (status === "completed") return replayed ? "replayed" : status;
  if (status === "setback") return status;
  if (retried) return "retried";
  return status === "cancelled" && !skipped ? status : "failed";
}

/** What an attempt's last line says. The run state keeps only the start of its message. */
function endingIn({ message, prompt, failureCause: cause, providerError, turns, toolCalls }: JournalLine) {
  return {
    message: message && excerptOf(message, MOST_CHARS),
    prompt: prompt === undefined ? undefined : { text: prompt },
    cause,
    providerError,
    turns,
    toolCalls,
  };
}

interface Trace extends Pick<Row, "name" | "steps" | "backOff" | "model"> {
  end?: number;
  ending?: ReturnType<typeof endingIn>;
  skipped?: boolean;
  attempt?: number;
}

export class Timeline {
  private readonly traces = new Map<CallState, Trace>();
  /** What was lost without an id: refused calls, and groups that were not awaited. */
  private readonly idless: { at: number; line: JournalLine }[] = [];
  private readonly samples: { at: number; running: number; usage: Usage }[] = [];
  private readonly state: RunState;

  constructor(
    private readonly run: StoredRun,
    private readonly now: number,
  ) {
    this.state = run.state;
  }

  /** Give it each line once the state has it. */
  see(line: JournalLine): void {
    const { calls, lastAt, startedAt, totals } = this.state;
    const at = lastAt - startedAt || 0;
    if (line.refused || (line.kind === "error" && line.unawaited)) this.idless.push({ at, line });
    const call = calls.get(line.callId ?? line.stepId ?? "");
    if (!call) return;
    const trace: Trace = this.traces.get(call) ?? {
      name: call.name.endsWith("…") ? nameIn(line, call.callId, NAME_CHARS) : call.name,
      steps: [],
      attempt: line.attempt,
    };
    if (trace.end !== undefined) return;
    this.traces.set(call, trace);
    this.samples.push({ at, running: totals.running, usage: totals.usage });
    trace.model = line.executedModel ?? call.model;
    if (call.status === "waiting") trace.backOff = line.kind === "agent_retry" ? line.message : trace.backOff;
    if (line.kind === "agent_end" || line.kind === "step_end" || line.kind === "error")
      Object.assign(trace, { end: at, ending: endingIn(line), skipped: line.skipped || line.unawaited });
    else if (trace.steps.at(-1)?.[0] !== call.status) trace.steps.push([call.status, at]);
  }

  private get live(): boolean {
    return this.run.summary.status === "running";
  }

  private get length(): number {
    const { lastAt, startedAt } = this.state;
    return Math.max(1, (this.live && startedAt ? Math.max(this.now, lastAt) : lastAt) - startedAt || 0);
  }

  *rows(): Generator<{ row: Row; call?: CallState }> {
    const { stages } = this.state;
    const phases = new Map([...stages.keys()].map((title, index) => [title, index]));
    for (const [call, { name: whole, steps, end, ending, skipped, backOff, model, attempt = 1 }] of this.traces) {
      const named = whole === call.name ? call : { ...call, name: whole };
      const { mark, name } = callParts(named, this.live ? this.now : undefined);
      const { callId: id, usage } = call;
      const row: Row = {
        id,
        mark,
        backOff,
        model,
        ...pick(call, "step", "subject", "durationMs", "retries", "replayOf", "rerunReason"),
        ...ending,
        message: ending?.message ?? call.message,
        name: attempt > 1 ? `${name} (attempt ${attempt})` : name,
        phase: phases.get(call.phase ?? "") ?? 0,
        outcome: end === undefined ? "unfinished" : outcomeOf(call, !!skipped),
        steps: steps.length > 0 ? steps : [["running", end ?? 0]],
        end: end ?? this.length,
        tokens: usage?.totalTokens,
        cost: usage?.costTotal ?? undefined,
      };
      yield { row, call };
    }
    for (const { at, line } of this.idless) {
      const name = nameIn(line, line.refused ? "refused call" : "work not awaited", NAME_CHARS);
      const named = { id: "", name, mark: "✗", phase: phases.get(line.phase ?? "") ?? stages.size };
      yield { row: { ...named, ...endingIn(line), outcome: "failed", steps: [["running", at]], end: at } };
    }
  }

  /** The highest value in each slice, so that no peak is lost. */
  private series(value: (sample: (typeof this.samples)[number]) => number): number[] {
    const { samples, length } = this;
    let next = 0;
    let level = 0;
    return Array.from({ length: SLICES }, (_, slice) => {
      let highest = level;
      for (let each = samples[next]; each && each.at <= (length * (slice + 1)) / SLICES; each = samples[++next]) {
        level = value(each);
        highest = Math.max(highest, level);
      }
      return highest;
    });
  }

  head(documents: Published[]): Head {
    const { summary, finished, problem, folder } = this.run;
    const { totals, stages, header, warnings, rerunReasons, startedAt } = this.state;
    const { status, rehearsal, resumeFromRunId, foreign } = summary;
    const { usage, fresh, replayed, continued, lost, retries, peakConcurrency } = totals;
    const unmeasured = fresh > 0 && usage.totalTokens === 0 && !rehearsal;
    const priced = usage.costTotal !== undefined && !unmeasured;
    const result = finished?.result;
    const notes = [
      rehearsal && "This was a rehearsal: its answers are placeholders, and nothing was spent.",
      this.live && "The run was still going when this report was made. Make it again to see more.",
      status === "interrupted" && "Its process ended without a result.",
      resumeFromRunId && `It resumes ${resumeFromRunId}.`,
      finished?.allAttempts && `With the earlier attempts: ${spending(finished.allAttempts)}.`,
      ...[...rerunReasons].slice(0, 5).map(rerunLine),
      foreign && "locus-pi wrote this run.",
      problem,
      ...[...warnings].map((warning) => `Warning: ${warning}`),
    ];
    const number = (n: number) => n.toLocaleString("en-US");
    return {
      workflow: summary.workflow,
      runId: folder.runId,
      dir: displayPath(folder.projectRoot, folder.dir),
      startedAt,
      length: this.length,
      live: this.live,
      verdict: verdictLine(statusWord({ ...summary, totals: undefined }), finished?.totals ?? totals, rehearsal),
      tone:
        lost > 0 || ["failed", "interrupted"].includes(status) ? "bad" : status === "completed" ? "good" : "neutral",
      summary: finished?.summary === "completed" ? undefined : finished && cut(finished.summary, 2000),
      notes: notes.flatMap((note) => (note ? oneLine(note, 500) : [])),
      // A report is sent to others, who have no use for the path of this checkout.
      status: statusText(this.run, SHELL, this.now, "none").replaceAll(`${folder.projectRoot}/`, ""),
      facts: Object.entries({
        Lost: number(lost),
        Answered: number(totals.completed),
        ...(replayed > 0 && { Replayed: number(replayed) }),
        ...(continued > 0 && { Continued: number(continued) }),
        "Back-offs": number(retries),
        "Most at once": number(peakConcurrency),
        Time: duration(finished?.durationMs ?? this.length),
        Tokens: unmeasured ? "unknown" : number(usage.totalTokens),
        ...(usage.cachedTokens && { "Cached tokens": number(usage.cachedTokens) }),
        Cost: priced ? dollars(usage.costTotal) : "unknown",
        ...(header.model && { Model: oneLine(header.model, 80) }),
      }),
      result:
        result !== undefined
          ? bothEnds(resultText(result), WHOLE_CHARS, () => displayPath(folder.dir, folder.path("result")))
          : undefined,
      documents,
      phases: [...stages.values()].map((stage) => stage.title),
      running: this.series(({ running }) => running),
      spent: this.series(({ usage }) => (priced ? (usage.costTotal ?? 0) : usage.totalTokens)),
      priced,
    };
  }
}
