// Kills real host processes at seeded points, and resumes each run to its end: node bench/crashes.mjs [kills]
import { crashAndResume } from "../test/support/crashes.js";
import { isolate } from "./support.mjs";

const wanted = Number(process.argv[2] ?? 200);
const total = { runs: 0, kills: 0, beforeStart: 0, paid: 0, calls: 0 };
const cleanUp = isolate();
try {
  while (total.kills < wanted) {
    const tally = await crashAndResume(++total.runs, Math.min(8, wanted - total.kills));
    for (const [name, count] of Object.entries(tally)) total[name] += count;
  }
} finally {
  cleanUp();
}
console.log(`${total.kills} kills in ${total.runs} runs, ${total.beforeStart} of them before the script had started.`);
console.log("No answer that a script had received was lost or paid for again, and no resume was refused.");
console.log(`${total.calls} calls took ${total.paid} attempts; the rest were in flight at a kill.`);
