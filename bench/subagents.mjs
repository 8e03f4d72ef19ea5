// Beside pi-subagents in its faster mode, with children in Pi's own process. Both are started by a tool call.
import { join } from "node:path";
import { writeFiles } from "../test/support/scratch.js";
import { installPeers } from "./peers/install.mjs";
import { currentPi, marginal, WIDTH, withPi } from "./real-pi.mjs";
import { ANSWER, fanOut, figure, race, sized, versus } from "./support.mjs";

const [FEW, MANY] = sized([200, 1000], [10, 20]);
/** A call of 30 tokens, from a fast model. */
const WRITING_MS = 300;
const CONFIG = { toolActivation: "eager", globalConcurrencyLimit: WIDTH, maxSubagentSpawnsPerRun: MANY };
const SCRIPT = `
  const child = (_, n) => ({ key: "c" + n, agent: "delegate", task: "CHILD " + n + ": say ok", async: false });
  const results = await runs.all(Array.from({ length: args.calls }, child));
  return "answers=" + results.filter(({ ok, output }) => ok && output.includes("${ANSWER.trim()}")).length + ";";`;

export default function subagents() {
  return withPi(currentPi(), async ({ tool, workflowTool, env }) => {
    const path = join(installPeers(), "node_modules/pi-subagents");
    writeFiles(env.HOME, { ".pi/agent/extensions/subagent/config.json": CONFIG });
    const ours = workflowTool(fanOut());
    const peer = (calls, writingMs) => {
      const call = ["subagent", { workflow: "./w.mjs", args: { calls }, async: false }, writingMs];
      return tool(path, call, calls, SCRIPT, new RegExp(`answers=${calls};`));
    };
    const few = await marginal({ ours, peer }, FEW, 3);
    const many = await marginal({ ours, peer }, MANY, 1);
    const one = await race({ ours: () => ours(1), peer: () => peer(1) }, 5);
    const written = await race({ ours: () => ours(1, WRITING_MS), peer: () => peer(1, WRITING_MS) }, 5);
    return [
      [`One more child, of ${figure(FEW)}`, few, "childMs", " ms", 20],
      [`One more child, of ${figure(MANY)}`, many, "childMs", " ms", 50],
      [`Peak memory, ${figure(MANY)} children`, many, "peakMiB", " MiB", 3],
      ["From the tool call to the first child's request", one, "fromCallMs", " ms", 6],
      [`The same, if the model takes ${WRITING_MS} ms to write its call`, written, "fromCallMs", " ms", 6],
      ["From the shell to the first child's request", one, "fromShellMs", " ms", 3],
    ].map(([work, { ours, peer }, field, unit, goal]) =>
      versus(work, unit, ours[field], ["pi-subagents", peer[field]], [">=", goal]),
    );
  });
}
