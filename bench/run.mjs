// npm run bench -- [--quick] [PART…]. Each part that ends replaces its rows in docs/performance.json, and so in the page.
import { cpus, type } from "node:os";
import { HEAD, publish, tableLine } from "./publish.mjs";
import { isolate, QUICK } from "./support.mjs";
import { steps } from "./wide.mjs";

const PARTS = [
  "children",
  "realistic",
  "subagents",
  "options",
  "pause",
  "start",
  "langgraph",
  "boundary",
  "engine",
  "modules",
  "replay",
  "drift",
  "worktrees",
  "commands",
  "remote",
  "schedule",
  "neighbours",
  "rate-limit",
  "crashes",
  "turn-crashes",
  "turns",
  "checker",
  "history",
  "control",
  "steps",
  "wide",
];

const named = process.argv.slice(2).filter((word) => word !== "--quick");
const unknown = named.find((name) => !PARTS.includes(name));
if (unknown) {
  console.error(`There is no part "${unknown}". Give --quick, or any of: ${PARTS.join(", ")}.`);
  process.exit(2);
}

// All are loaded before HOME is replaced.
const parts = [];
for (const name of named.length > 0 ? named : PARTS)
  parts.push([name, name === "steps" ? steps : (await import(`./${name}.mjs`)).default]);

const machine = `${cpus().length} cores of ${cpus()[0].model}, ${type()}, Node ${process.versions.node}`;
console.log(`${machine}${QUICK ? ". These sizes only show that the benchmarks work." : ""}\n\n${HEAD}`);
// A large run leaves gigabytes, so they go after Ctrl-C too. Deleting them sooner would disturb the next part.
process.once("exit", isolate()).once("SIGINT", () => process.exit(130));
for (const [name, measure] of parts) {
  const started = performance.now();
  try {
    const rows = [];
    for await (const row of await measure()) {
      rows.push(row);
      console.log(tableLine(row));
    }
    if (!QUICK) publish(PARTS, { [name]: { machine, rows } });
    console.error(`${name} took ${Math.round((performance.now() - started) / 1000)} s`);
  } catch (error) {
    console.error(`${name} failed, and keeps its earlier rows:`, error);
    process.exitCode = 1;
  }
}
