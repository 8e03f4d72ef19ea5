// A command's output: its start and end for the script and for people, and the whole as evidence.
import { Excerpt, excerptOf } from "../../../common/excerpt.js";
import { fenced } from "../../../common/text.js";
import type { CommandResult } from "../../../model/commands.js";
import { STREAMS, type Stream } from "../../../protocol/runner.js";
import type { CallName, Evidence, OutputFile } from "../../store/writer.js";

/** Of each stream: what the script gets, and what the answer's file shows. A longer one has a file of its own. */
const GIVEN_CHARS = 2 ** 20;
const SHOWN_CHARS = 2 ** 14;

type Texts = Pick<CommandResult, Stream>;

export class Output {
  bytes = 0;
  private closed = false;
  private readonly excerpts = { stdout: new Excerpt(GIVEN_CHARS), stderr: new Excerpt(GIVEN_CHARS) };
  private readonly files: Partial<Record<Stream, OutputFile>> = {};

  constructor(
    private readonly evidence: Evidence,
    private readonly name: CallName,
  ) {}

  add(stream: Stream, text: string): void {
    // A runner that was abandoned may still send some.
    if (this.closed) return;
    const excerpt = this.excerpts[stream];
    this.bytes += Buffer.byteLength(text);
    if (!this.files[stream] && excerpt.chars + text.length > SHOWN_CHARS) {
      this.files[stream] = this.evidence.openOutput(this.name, stream);
      this.files[stream].add(String(excerpt));
    }
    this.files[stream]?.add(text);
    excerpt.add(text);
  }

  close(): [Texts, wholePaths: Partial<Texts>] {
    const { excerpts, files } = this;
    this.closed = true;
    for (const stream of STREAMS) files[stream]?.close();
    const texts = { stdout: String(excerpts.stdout), stderr: String(excerpts.stderr) };
    return [texts, { stdout: files.stdout?.path, stderr: files.stderr?.path }];
  }
}

/** What a person reads of a command. `ending` is a sentence on how it ended. */
export function summaryOf(command: string, ending: string, texts: Partial<Texts>, whole: Partial<Texts> = {}): string {
  const streams = STREAMS.flatMap((stream) => {
    const [text, path] = [texts[stream], whole[stream]];
    return text ? [`${stream}${path ? ` (the whole is in ${path})` : ""}:`, fenced(excerptOf(text, SHOWN_CHARS))] : [];
  });
  return `${[fenced(command, "sh"), ending, ...streams].join("\n\n")}\n`;
}
