// Prints the table in docs/performance.md. `npm run bench -- engine children` runs only those.
import { cpus } from "node:os";
import { isolate } from "./support.mjs";

const BENCHMARKS = ["boundary", "engine", "replay", "children", "checker", "history", "rate-limit"];

const chosen = process.argv.length > 2 ? process.argv.slice(2) : BENCHMARKS;
const cleanUp = isolate();
console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.version}\n`);
console.log("| Work | pi-workflow-host | Beside | Ratio | Goal |\n|---|---|---|---|---|");
try {
  for (const name of chosen) {
    const { default: measure } = await import(`./${name}.mjs`);
    for (const row of await measure()) console.log(`| ${Object.values(row).join(" | ")} |`);
  }
} finally {
  cleanUp();
}
