// The engine beside LangGraph with its SQLite checkpointer, both on Node 24.
import { join } from "node:path";
import { piEnvironment } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { installPeers } from "./peers/install.mjs";
import { OUR_ENGINE, timeEngine } from "./processes.mjs";
import { currentPi } from "./real-pi.mjs";
import { figure, race, sized, versus } from "./support.mjs";

const WORK = [
  ["fan", sized(10_000, 200), "Fan-out at width 64"],
  ["chain", sized(1000, 50), "Chain"],
];

export default async function langgraph() {
  const env = { ...piEnvironment(currentPi(), scratch()), LANGSMITH_TRACING: "false", LANGCHAIN_TRACING_V2: "false" };
  const peer = join(installPeers(), "langgraph.mjs");
  const rows = [];
  for (const [shape, steps, work] of WORK) {
    const rate = (program, api) => async () => {
      const { ms } = await timeEngine(program, [shape, steps, steps / 10, ...(api ? [api] : [])], {
        node: "node",
        env,
      });
      return (steps * 1000) / ms;
    };
    const contenders = { ours: rate(OUR_ENGINE), graph: rate(peer, "graph"), task: rate(peer, "task") };
    const { ours, graph, task } = await race(contenders, 3);
    const faster = graph > task ? ["LangGraph's graph API", graph] : ["LangGraph's functional API", task];
    rows.push(versus(`${work}, ${figure(steps)} instant calls`, "/s", ours, faster, [">=", 3]));
  }
  return rows;
}
