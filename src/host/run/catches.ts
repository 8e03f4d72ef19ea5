// Which failed calls the script caught, for `--keep-failures`. A failure escapes if the turn that delivered it ends
// its branch in failure; the group's end then delivers it again, one level up.
import type { Place } from "../../protocol/messages.js";

export class Catches {
  private readonly undelivered = new Set<string>();
  private readonly inGroups = new Map<string, string[]>();
  private inHand: string[] = [];
  private arriving: string[] = [];

  constructor(private readonly onCaught: (keys: string[]) => void) {}

  failed(key: string): void {
    this.undelivered.add(key);
  }

  turn(key: string): void {
    this.settle();
    this.inHand = this.undelivered.delete(key) ? [key] : this.arriving;
    this.arriving = [];
  }

  branchFailed({ script, group }: Place): void {
    const name = `${script} ${group}`;
    const escaped = this.inGroups.get(name) ?? [];
    for (const key of this.inHand) escaped.push(key);
    this.inGroups.set(name, escaped);
    this.inHand = [];
  }

  /** A saved child is a run of its own, and the failure that ended a run is tried again. */
  childFailed(): void {
    this.inHand = [];
  }

  groupEnded(script: number | undefined, group: number): void {
    const name = `${script} ${group}`;
    this.arriving = this.inGroups.get(name) ?? [];
    this.inGroups.delete(name);
  }

  /** The script is still going, or has returned, so what it last got did not escape. */
  settle(): void {
    if (this.inHand.length > 0) this.onCaught(this.inHand);
    this.inHand = [];
  }
}
