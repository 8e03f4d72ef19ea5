// What a rehearsal answers: whatever its author scripted for a label, or else a placeholder.
import { suggest } from "../../common/suggest.js";
import { fieldsOf, oneLine } from "../../common/text.js";
import { compute } from "../../common/threads.js";
import { namesOf } from "../../model/call-names.js";
import type { ChildRequest, ChildRunner, Scripted } from "../../protocol/runner.js";

const SAMPLE_LIMIT_MS = 5000;

const REHEARSAL_MODEL_ID = "rehearsal/placeholder";

function scriptedOf(entry: unknown): Scripted {
  const [only, ...others] = Object.keys(fieldsOf(entry));
  if (others.length > 0 || (only !== "value" && only !== "error")) return { value: entry };
  return only === "error" ? { error: String(fieldsOf(entry).error) } : { value: fieldsOf(entry).value };
}

/** `--answers`: by label or `label@key`, one answer or a list of them in turn, of which the last repeats. */
export class Answers {
  private readonly uses = new Map<string, number>();
  private readonly labels = new Set<string>();
  private readonly entries: Map<string, unknown[]>;

  constructor(given: Record<string, unknown> = {}) {
    this.entries = new Map(
      Object.entries(given)
        // Of the patterns that cover a label, the longest must be found first.
        .sort(([a], [b]) => b.length - a.length)
        .map(([label, entry]) => [label.normalize(), Array.isArray(entry) ? entry : [entry]]),
    );
  }

  next(given: string | undefined, itemPath: string[]): Scripted | undefined {
    if (this.entries.size === 0) return undefined;
    const names = namesOf({ label: given, itemPath }).map((name) => name.normalize());
    for (const name of names) this.labels.add(name);
    const [label = "", ...branches] = names;
    const covers = (key: string) => key.endsWith("*") && names.some((name) => name.startsWith(key.slice(0, -1)));
    const pattern = [...this.entries.keys()].find(covers);
    // A pattern that goes on past the label picks some of its branches, so it says more than the label does.
    const exact = pattern?.startsWith(`${label}@`) ? branches : [...branches, label];
    const key = exact.find((name) => this.entries.has(name)) ?? pattern;
    if (key === undefined) return undefined;
    const list = this.entries.get(key) ?? [];
    const uses = this.uses.get(key) ?? 0;
    this.uses.set(key, uses + 1);
    return scriptedOf(list[Math.min(uses, list.length - 1)]);
  }

  /** A misspelt label would silently walk the wrong branch. */
  unused(): string[] {
    return [...this.entries.keys()]
      .filter((key) => !this.uses.has(key))
      .map(
        (key) =>
          `No call had the label "${oneLine(key, 80)}", so its scripted answer was not used.${suggest(key, [...this.labels])}`,
      );
  }
}

/** A child's whole part in a rehearsal. */
export async function rehearsedAnswer({
  prompt,
  shape,
  scripted,
}: ChildRequest): Promise<{ text?: string; value?: unknown; error?: string }> {
  if (scripted?.error !== undefined) return { error: scripted.error };
  const given = scripted?.value;
  if (!shape)
    return {
      text:
        typeof given === "string"
          ? given
          : (JSON.stringify(given) ?? `[rehearsal] An answer to: ${oneLine(prompt, 100)}`),
    };
  if (scripted) return { value: given };
  if ("choice" in shape) return { value: shape.choice[0] };
  return {
    value: JSON.parse(await compute<string>("sample", "sampleOf", JSON.stringify(shape.schema), SAMPLE_LIMIT_MS)),
  };
}

/** Rehearses without Pi, for tests of a workflow. */
export const rehearsalRunner: ChildRunner = {
  model: REHEARSAL_MODEL_ID,
  rehearsal: true,
  async run(request, signal, host) {
    const { text, value, error } = await rehearsedAnswer(request);
    do await host.beforeTurn();
    while (
      !signal.aborted &&
      request.shape &&
      error === undefined &&
      !(await host.submit({ calls: [{ value }] })).accepted
    );
    return { text, error, model: REHEARSAL_MODEL_ID };
  },
};
