import type { Step } from "../protocol/thread.js";

interface Starts {
  byIndex: Map<number, Step>;
  byName: Map<string, Step[]>;
}

/** The branch starts of an earlier attempt, for matching today's branches to them. */
export class RecordedBranches {
  private readonly groups = new Map<string, Starts>();
  private readonly claimed = new Set<Step>();

  constructor(steps: Step[]) {
    for (const step of steps) {
      if (!step.branch) continue;
      const { group, name, index } = step.branch;
      const starts: Starts = this.groups.get(group) ?? { byIndex: new Map(), byName: new Map() };
      this.groups.set(group, starts);
      starts.byIndex.set(index, step);
      if (!starts.byName.get(name)?.push(step)) starts.byName.set(name, [step]);
    }
  }

  isClaimed(step: Step): boolean {
    return this.claimed.has(step);
  }

  /** The unclaimed branch with this name and index, else the only one with this name. Nameless, the index decides. */
  find(group: string, name: string | undefined, index: number): Step | undefined {
    const starts = this.groups.get(group);
    const placed = starts?.byIndex.get(index);
    const named = name === undefined ? undefined : starts?.byName.get(name);
    const only = named?.length === 1 ? named[0] : undefined;
    const step = name === undefined || placed?.branch?.name === name ? placed : only;
    return step && !this.claimed.has(step) ? step : undefined;
  }

  claim(group: string, name: string, index: number): Step | undefined {
    const step = this.find(group, name, index);
    if (step) this.claimed.add(step);
    return step;
  }
}
