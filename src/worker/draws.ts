import type { Turn } from "../protocol/messages.js";

type Runs = NonNullable<Turn["draws"]>;

/** The clock and random values of one turn: recorded ones first and in order, then fresh ones. */
export class Draws {
  /** What was served, as pairs of value and repeat count, so that polling the clock stays small. */
  served: Runs | undefined;
  private readonly left: Runs | undefined;

  constructor(recorded: Runs | undefined) {
    this.left = recorded && structuredClone(recorded);
  }

  next(kind: string, fresh: () => number): number {
    const value = this.replay(kind) ?? fresh();
    this.served ??= {};
    this.served[kind] ??= [];
    const runs = this.served[kind];
    if (runs.at(-2) === value) runs.push((runs.pop() ?? 0) + 1);
    else runs.push(value, 1);
    return value;
  }

  private replay(kind: string): number | undefined {
    const runs = this.left?.[kind];
    if (!runs?.length) return undefined;
    const [value, count = 1] = runs;
    if (count > 1) runs[1] = count - 1;
    else runs.splice(0, 2);
    return value;
  }
}
