// Live progress on stderr, folded from the journal.
import { type JournalLine, WARNING } from "../host/evidence/journal.js";
import { JournalReader } from "../host/evidence/journal-reader.js";
import { RunState } from "../host/evidence/state.js";
import type { Start } from "../protocol/result.js";
import { cut, oneLine } from "../protocol/text.js";
import { banner, callRow, progressLine } from "../views/progress.js";
import type { Watcher } from "./through-pi.js";

/** A run can finish calls faster than anyone reads; the counts stay true. */
const ROWS_PER_POLL = 40;
const CLEAR_LINE = "\r\x1b[2K";

export class Progress implements Watcher {
  start: Start | undefined;
  private state = new RunState();
  private journal: JournalReader | undefined;

  constructor(private readonly out: NodeJS.WriteStream) {}

  started(start: Start, journalPath: string): void {
    this.start = start;
    this.journal = new JournalReader(journalPath);
    this.state = this.journal.state;
    this.out.write(`${banner(start)}\n`);
  }

  async poll(): Promise<void> {
    if (!this.journal) return;
    const rows: string[] = [];
    try {
      await this.journal.read((line) => {
        const row = rows.length < ROWS_PER_POLL && this.row(line);
        if (row) rows.push(`${row}\n`);
      });
    } catch {
      // The run finds out for itself that its folder is gone or damaged, and its result says so.
      this.journal = undefined;
    }
    const { out } = this;
    const status = cut(progressLine(this.state, Date.now()), (out.columns || 80) - 1);
    out.write(out.isTTY ? CLEAR_LINE + rows.join("") + status : rows.join(""));
  }

  clear(): void {
    if (this.out.isTTY) this.out.write(CLEAR_LINE);
  }

  private row({ kind, callId = "", phase = "", message = "", source, refused }: JournalLine): string | undefined {
    const call = this.state.calls.get(callId);
    if (kind === "agent_end" && call) return `  ${callRow(call)}`;
    if (kind === "agent_retry" && call) return `  … ${call.name} · trying again: ${oneLine(message, 200)}`;
    if (kind === "phase") return `▸ ${oneLine(phase, 160)}`;
    if (refused) return `  ✗ ${oneLine(message, 400)}`;
    const told = kind === "log" && (source === "script" || message.startsWith(WARNING));
    return told ? `  ${oneLine(message, 400)}` : undefined;
  }
}
