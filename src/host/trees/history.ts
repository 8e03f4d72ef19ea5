// Bounds the disk that a run's earlier copies of ignored files take. Only a resume that goes back to their step needs them.
import { statfsSync } from "node:fs";
import { attempted } from "../../common/errors.js";

/** Whichever is less. */
const MOST = { bytes: 2 * 2 ** 30, shareOfFree: 0.1 };

export class CopyHistory {
  /** The oldest first. */
  private readonly copies: { bytes: number; drop(): Promise<void> }[] = [];
  private bytes = 0;

  /** A copy on the disk of `dir` has been replaced by a later one, which lacks `bytes` of it. */
  async add(dir: string, bytes: number, drop: () => Promise<void>): Promise<void> {
    this.copies.push({ bytes, drop });
    this.bytes += bytes;
    const disk = attempted(() => statfsSync(dir));
    // Some network disks give no figures.
    const room = disk?.blocks ? Math.min(MOST.bytes, disk.bavail * disk.bsize * MOST.shareOfFree) : MOST.bytes;
    while (this.bytes > room) {
      const oldest = this.copies.shift();
      this.bytes -= oldest?.bytes ?? this.bytes;
      await oldest?.drop().catch(() => "prune removes it with its run");
    }
  }
}
