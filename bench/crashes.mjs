// Kills real host processes at seeded points, and resumes each run to its end. A lost or repeated answer throws.
import { crashAndResume } from "../test/support/crashes.js";
import { row, sized } from "./support.mjs";

const KILLS = sized(200, 3);

export default async function crashes() {
  const total = { runs: 0, kills: 0, beforeStart: 0, paid: 0, calls: 0 };
  while (total.kills < KILLS) {
    const tally = await crashAndResume(++total.runs, Math.min(8, KILLS - total.kills));
    for (const [name, count] of Object.entries(tally)) total[name] += count;
  }
  const { runs, kills, beforeStart, paid, calls } = total;
  const work = `${kills} kills in ${runs} runs, ${beforeStart} before the script started`;
  return [row(work, `no answer lost, ${paid} attempts`, `without kills: ${calls}`, paid / calls)];
}
