// What a schema and a permission gate add to a child.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { currentPi, extension, marginal, reader, runCommand, withPi } from "./real-pi.mjs";
import { ANSWER, compare, fanOut, sized } from "./support.mjs";

const CALLS = sized(1000, 40);
/** With three, one slow spell of the machine can move a ratio by half. */
const ROUNDS = 7;
const GOAL = ["<=", 1.2];
const SCHEMA = { type: "object", required: ["text"], properties: { text: { type: "string" } } };
const GATE = `import { writeFileSync } from "node:fs";
export default (pi) => {
  let allowed = 0;
  pi.on("tool_call", ({ toolName }) => (toolName === "read" ? void allowed++ : { block: true }));
  process.once("exit", () => writeFileSync("allowed", String(allowed)));
};`;

function schema({ workflow }) {
  return marginal(
    { plain: workflow(fanOut()), shaped: workflow(fanOut(JSON.stringify({ schema: SCHEMA }))) },
    CALLS,
    ROUNDS,
  );
}

const submit = ({ tools }) =>
  tools.includes("workflow_return") ? { calls: [["workflow_return", { value: { text: ANSWER } }]] } : ANSWER;

/** A gate sees only tool calls, so these children make one each. */
function gate({ headless }) {
  const gating = extension(GATE);
  const run = (extensions, calls, cwd = scratch({ "w.mjs": fanOut() })) =>
    headless([PACKAGE_ROOT, ...extensions], runCommand(calls), 2 * calls, cwd);
  const gated = async (calls) => {
    const cwd = scratch({ "w.mjs": fanOut() });
    const figures = await run([gating], calls, cwd);
    assert.equal(readFileSync(join(cwd, "allowed"), "utf8"), String(calls));
    return figures;
  };
  return marginal({ open: (calls) => run([], calls), gated }, CALLS / 2, ROUNDS);
}

export default async function options() {
  const { plain, shaped } = await withPi(currentPi(), schema, submit);
  const { open, gated } = await withPi(currentPi(), gate, reader(2));
  return [
    compare("A child with a schema", " ms", shaped.childMs, ["plain text", plain.childMs], GOAL),
    compare("A child whose tool call passes a gate", " ms", gated.childMs, ["no gate", open.childMs], GOAL),
  ];
}
