// The engine beside LangGraph and OpenWorkflow, each with SQLite, all on Node 24.
import { join } from "node:path";
import { piEnvironment } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { installPeers } from "./peers/install.mjs";
import { OUR_ENGINE, timeEngine } from "./processes.mjs";
import { currentPi } from "./real-pi.mjs";
import { compare, figure, race, sized, versus } from "./support.mjs";

const FILES_ALONE = join(import.meta.dirname, "files-process.mjs");

const WORK = [
  ["fan", sized(10_000, 200), "Fan-out at width 64"],
  ["chain", sized(1000, 50), "Chain"],
];

export default async function langgraph() {
  const env = { ...piEnvironment(currentPi(), scratch()), LANGSMITH_TRACING: "false", LANGCHAIN_TRACING_V2: "false" };
  const peer = join(installPeers(), "langgraph.mjs");
  const openWorkflow = join(installPeers(), "openworkflow.mjs");
  const rows = [];
  for (const [shape, steps, work] of WORK) {
    const rate = (program, api) => async () => {
      const { ms } = await timeEngine(program, [shape, steps, steps / 10, ...(api ? [api] : [])], {
        node: "node",
        env,
      });
      return (steps * 1000) / ms;
    };
    const contenders = {
      ours: rate(OUR_ENGINE),
      files: rate(FILES_ALONE),
      graph: rate(peer, "graph"),
      task: rate(peer, "task"),
      open: rate(openWorkflow),
    };
    const { ours, files, graph, task, open } = await race(contenders, 5);
    const faster = graph > task ? ["LangGraph's graph API", graph] : ["LangGraph's functional API", task];
    rows.push(versus(`${work}, ${figure(steps)} instant calls`, "/s", ours, faster, [">=", 3]));
    rows.push(compare(`${work}, the same`, "/s", ours, ["OpenWorkflow", open]));
    rows.push(compare(`Only the files of those ${figure(steps)} calls, in a bare loop`, "/s", files, faster));
  }
  return rows;
}
