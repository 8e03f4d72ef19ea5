// Runs the runner's tests on a copy of the package in which every runner is behind a MessagePort.
import { spawnSync } from "node:child_process";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildVariant } from "../test/support/variant.js";

const TESTS = [
  "test/agent",
  "test/commands/pi",
  "test/faults",
  "test/runner",
  "test/host/budgets",
  "test/host/holds",
  "test/pi/children",
  "test/resume/turns-pi",
];
const NEAR_ONLY = [
  // The value is too deep to be written as JSON.
  "a slow pattern or a deep value",
  // The second child must answer within its 1 ms, and so without a message.
  "a child that has timed out but is slow to stop",
  // A gate's dialog is the runner's own, and it hears of the stop one message later than the run's question does.
  "that were still waiting are not shown after a stop",
];
const CONNECT = "  const { request, earlier, origin, inputs, inherited } =";

const dir = realpathSync(mkdtempSync(join(tmpdir(), "far-runner-")));
process.once("exit", () => rmSync(dir, { recursive: true, force: true }));
const edits = [
  ["import ", 'import { farRunner } from "../../../test/support/far-runner.js";\nimport '],
  [
    CONNECT,
    `  const { connect } = frontend;\n  frontend.connect = async (needs) => farRunner(await connect(needs));\n${CONNECT}`,
  ],
];
buildVariant(dir, { "src/host/run/prepare.ts": edits }, ["test", "vitest.config.js"]);
const tests = process.argv.length > 2 ? process.argv.slice(2) : TESTS;
const args = ["vitest", "run", "-t", `^(?!.*(${NEAR_ONLY.join("|")}))`, ...tests];
const env = { ...process.env, SUITE: "local" };
process.exitCode = spawnSync("npx", args, { cwd: dir, env, stdio: "inherit" }).status ?? 1;
