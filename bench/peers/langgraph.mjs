// LangGraph's side of ../engine-process.mjs: langgraph.mjs fan|chain STEPS WARM_UP_STEPS graph|task
import assert from "node:assert/strict";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Annotation, END, entrypoint, Send, START, StateGraph, task } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";

const ANSWER = "done ".repeat(40);
const WIDTH = 64;
const [shape, steps, warmUp, api] = process.argv.slice(2);
const prompt = (n) => `CHILD ${n}: say ok`;

function graph(steps, checkpointer, work) {
  // The state keeps the last answer only: a list of all would be stored again at every step of a chain.
  const state = Annotation.Root({
    answers: Annotation({ reducer: (sum, more) => sum + more, default: () => 0 }),
    answer: Annotation({ reducer: (_, last) => last }),
  });
  const builder = new StateGraph(state).addNode("step", async () => ({ answers: 1, answer: await work() }));
  if (shape === "fan") {
    const sends = () => Array.from({ length: steps }, (_, n) => new Send("step", { prompt: prompt(n) }));
    builder.addConditionalEdges(START, sends);
  } else {
    builder.addEdge(START, "step").addConditionalEdges("step", ({ answers }) => (answers < steps ? "step" : END));
  }
  return builder.compile({ checkpointer });
}

function tasks(steps, checkpointer, work) {
  const step = task("step", work);
  return entrypoint({ name: "run", checkpointer }, async () => {
    let [next, answers] = [0, 0];
    const lane = async () => {
      while (next < steps) if (await step(prompt(next++))) answers++;
    };
    await Promise.all(Array.from({ length: shape === "fan" ? WIDTH : 1 }, lane));
    return { answers };
  });
}

async function time(steps) {
  const checkpointer = SqliteSaver.fromConnString(join(mkdtempSync(join(tmpdir(), "langgraph-")), "run.db"));
  let worked = 0;
  const app = { graph, task: tasks }[api](steps, checkpointer, async () => {
    worked++;
    return ANSWER;
  });
  const config = { configurable: { thread_id: "run" }, recursionLimit: steps + 10 };
  if (api === "graph" && shape === "fan") config.maxConcurrency = WIDTH;
  const started = performance.now();
  const { answers } = await app.invoke({ answers: 0 }, config);
  const ms = performance.now() - started;
  const stored = checkpointer.db.prepare("select count(*) from writes where instr(value, ?)").pluck().get(ANSWER);
  assert.deepEqual({ worked, answers, stored }, { worked: steps, answers: steps, stored: steps });
  return ms;
}

await time(Number(warmUp));
console.log(JSON.stringify(await time(Number(steps))));
