// What a rule is given, and how its reports become ordered diagnostics.
import type { AnyNode } from "acorn";
import { decodeText } from "../../common/files.js";
import { oneLine } from "../../common/text.js";
import type { CheckReport, CheckSummary, Code, Diagnostic, Span } from "../../model/diagnostics.js";
import type { Tree } from "./tree.js";
import type { Use } from "./uses.js";
import type { Values } from "./values.js";

interface Extent {
  start: number;
  end: number;
}

/** `message` says what is wrong and how to fix it. `first` is an earlier place that this one clashes with. */
export type Report = (code: Code, at: Extent, message: string, first?: Extent) => void;

/** The script under check, as a rule sees it. */
export interface Subject {
  tree: Tree;
  values: Values;
  /** Every expression that yields a value of its own, rather than passing on those of its parts. */
  sources: AnyNode[];
  useOf(node: AnyNode): Use;
  /** Whether the standard grammar applies. */
  strict: boolean;
  /** These three hold for all of the script's files. `commands` are the templates that a run would list. */
  commands: Set<AnyNode>;
  entryOnly: boolean;
  fullAccess: boolean;
  error: Report;
  warning: Report;
}

export type Rule = (subject: Subject) => void;

/** The list crosses to Pi's thread, so it must not grow with the script. */
const MAX_DIAGNOSTICS = 1000;

type Finding = Extent & Pick<Diagnostic, "code" | "severity" | "message"> & { file: number; first?: Extent };

const byText = (a: string, b: string) => Number(a > b) - Number(a < b);
const inOrder = (a: Finding, b: Finding) =>
  a.file - b.file ||
  a.start - b.start ||
  a.end - b.end ||
  byText(a.severity, b.severity) ||
  byText(a.code, b.code) ||
  byText(a.message, b.message);

/** The script's own text, fit for a message. */
export const quote = (text: string) => `"${oneLine(text, 80)}"`;

interface Text {
  shown: string;
  source: string;
  /** Of a TypeScript file, `source` has the types blanked. */
  bytes?: Uint8Array;
}

/** Makes a function that gives the lines and columns of a stretch of `source`. */
function spansIn(source: string): (extent: Extent) => Span {
  const lineStarts = [0, ...Array.from(source.matchAll(/\n/g), ({ index }) => index + 1)];
  function position(offset: number): [line: number, column: number] {
    let [low, high] = [0, lineStarts.length];
    while (high - low > 1) {
      const middle = (low + high) >> 1;
      if (Number(lineStarts[middle]) <= offset) low = middle;
      else high = middle;
    }
    return [low + 1, offset - Number(lineStarts[low]) + 1];
  }
  return ({ start, end }) => {
    const [line, column] = position(start);
    const [endLine, endColumn] = position(end);
    return { line, column, endLine, endColumn };
  };
}

export class Findings {
  private found: Finding[] = [];
  private readonly files: (Text & { spanOf(extent: Extent): Span })[] = [];

  /** `entry` is the script's own name. */
  constructor(
    private readonly entry: string,
    public kind: CheckSummary["kind"],
  ) {}

  /** Diagnostics are listed file by file, in the order of these calls. */
  reportersOf(text: Text): Pick<Subject, "error" | "warning"> {
    const known = this.files.findIndex(({ shown }) => shown === text.shown);
    const file = known >= 0 ? known : this.files.push({ ...text, spanOf: spansIn(text.source) }) - 1;
    const reporter = (severity: Diagnostic["severity"]): Report => {
      return (code, { start, end }, message, first) =>
        this.found.push({ file, code, severity, message, start, end, first });
    };
    return { error: reporter("error"), warning: reporter("warning") };
  }

  clear(): void {
    this.found = [];
  }

  summary(): CheckSummary & Pick<CheckReport, "importedSources"> {
    const all = this.found.sort(inOrder).filter((each, n, list) => n === 0 || inOrder(list[n - 1] as Finding, each));
    const errors = all.filter(({ severity }) => severity === "error");
    // A cut list must still show why the check failed.
    const kept = all.length > MAX_DIAGNOSTICS && errors.length > 0 ? errors : all;
    const imported: Record<string, string> = {};
    const diagnostics = kept
      .slice(0, MAX_DIAGNOSTICS)
      .map(({ file, code, severity, message, first, ...extent }): Diagnostic => {
        const { shown, source, bytes, spanOf } = this.files[file] as Findings["files"][number];
        if (shown !== this.entry) imported[shown] ??= bytes ? decodeText(bytes) : source;
        return {
          ...(shown !== this.entry && { path: shown }),
          code,
          severity,
          message: oneLine(message, 600),
          ...spanOf(extent),
          ...(first && { related: [{ message: "The first one is here.", ...spanOf(first) }] }),
        };
      });
    return {
      kind: this.kind,
      errorCount: new Set(errors.map(({ message }) => message)).size,
      warningCount: all.length - errors.length,
      diagnostics,
      omitted: all.length - diagnostics.length,
      ...(Object.keys(imported).length > 0 && { importedSources: imported }),
    };
  }
}
