// Tries the limits that are too dear for the tests at their real defaults, just below and just above: node bench/limits.mjs [part of a name]
// Each try is a process of its own, under a cap on memory and time.
import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { rmSync } from "node:fs";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { promisify } from "node:util";
import { runWorkflow } from "pi-workflow-host";
import { runner, sizeLimits } from "../test/support/limits.js";
import { scratch } from "../test/support/scratch.js";
import { isolate } from "./support.mjs";

const MIB = 2 ** 20;
const CAP = { heapMib: 1024, residentMib: 2048, ms: 600_000 };
const DEFAULTS = { memoryBytes: 256 * MIB, scriptBytes: 2 * MIB, messageBytes: 64 * MIB, outputBytes: 1024 * MIB };

const ROWS = [
  // On a slow or busy machine, moving this much would use up the time for computing first.
  ...sizeLimits(DEFAULTS).map((row) => [...row, { computeMs: CAP.ms }]),
  [
    "computing",
    (ms) => `const end = Date.now() + ${ms}; while (Date.now() < end) for (let i = 0; i < 1e5; i++); return 1;`,
    { below: 9000, above: 20_000 },
    /computed for over 10\.0s.*raise limits\.computeMs/,
  ],
  [
    "memory, filled slowly",
    (n) => `let a; for (let i = 0; i < ${n}; i++) a = { a }; return 1;`,
    { below: 1e5, above: 1e9 },
    /memory.*limit of 256 MiB/,
  ],
  [
    "agents of a headless run",
    (n) => `return (await parallel(Array.from({ length: ${n} }, () => () => agent("a")))).length;`,
    { below: 10_000, above: 10_001 },
    /10,?000.*--max-agents/,
  ],
];

async function attempt(cwd) {
  const delay = monitorEventLoopDelay();
  delay.enable();
  const { error, durationMs } = await runWorkflow({ target: "w.mjs", cwd, runner });
  const residentMib = Math.round(process.resourceUsage().maxRSS / 1024);
  console.log(JSON.stringify({ error, durationMs, residentMib, longestStallMs: Math.round(delay.max / 1e6) }));
}

async function inProcess(body, limits = {}) {
  const source = `export default async function (dsl) { const { agent, parallel, log } = dsl;\n${body}\n}`;
  const cwd = scratch({ "w.mjs": source });
  const env = { ...process.env, HOME: scratch({ ".locus-pi/settings.json": { limits } }) };
  const args = [`--max-old-space-size=${CAP.heapMib}`, process.argv[1], "--in", cwd];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env, timeout: CAP.ms, killSignal: "SIGKILL" });
  rmSync(cwd, { recursive: true });
  return JSON.parse(stdout);
}

async function tryAll(only = "") {
  const rows = ROWS.filter(([what]) => what.includes(only));
  assert.ok(rows.length > 0, `Name one of: ${ROWS.map(([what]) => what).join("; ")}`);
  for (const [what, body, sizes, reason, limits] of rows) {
    for (const [side, size] of Object.entries(sizes)) {
      const { error, durationMs, residentMib, longestStallMs } = await inProcess(body(size), limits);
      const held = (side === "below" ? !error : reason.test(error)) && residentMib <= CAP.residentMib;
      const cost = `${durationMs} ms, ${residentMib} MiB resident, longest stall ${longestStallMs} ms`;
      console.log(`${held ? "ok    " : "FAILED"} ${what}, ${side} (${cost}): ${error ?? "completed"}`);
      if (!held) process.exitCode = 1;
    }
  }
}

if (process.argv[2] === "--in") await attempt(process.argv[3]);
else {
  const cleanUp = isolate();
  await tryAll(process.argv[2]).finally(cleanUp);
}
