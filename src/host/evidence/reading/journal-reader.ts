import { Tail } from "../disk/tail.js";
import { type JournalLine, WARNING } from "../journal.js";
import { RunState } from "../state.js";
import { readableLine } from "./readable.js";

/** Whether its message is for a person: a script's log, a warning, or a refused call. */
export function isTold({ kind, source, message = "", refused }: JournalLine): boolean {
  return !!refused || (kind === "log" && (source === "script" || message.startsWith(WARNING)));
}

/** Follows a journal, live or stored. */
export class JournalReader {
  readonly state = new RunState();
  /** Lines that could not be read, and were skipped. */
  damaged = 0;
  private readonly tail: Tail;

  constructor(journalPath: string) {
    this.tail = new Tail(journalPath);
  }

  /** Folds what was written since the last read. `onLine` sees each line once the state has. */
  async read(onLine?: (line: JournalLine) => void): Promise<RunState> {
    for await (const lines of this.tail.read()) {
      for (const text of lines) {
        let line: JournalLine;
        try {
          line = readableLine(text);
          this.state.apply(line);
        } catch {
          this.damaged++;
          continue;
        }
        onLine?.(line);
      }
    }
    return this.state;
  }
}
