// A worker with scripted children: remote-worker.mjs QUEUE SLOTS. The host uses the same runner for its local side.
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { startWorker } from "pi-workflow-host";
import { ANSWER } from "./support.mjs";

const USAGE = { input: 10, output: 5, totalTokens: 15, costTotal: 0 };
const RESULT = "line of a file\n".repeat(140);

/** Says to its host all that Pi's runner does. A prompt is `read N` or `write N`, for N turns with a tool before the last. */
export const scripted = {
  reportsTools: true,
  continues: true,
  steers: true,
  async run({ prompt, cwd, attemptId }, _signal, host) {
    const [name, tools] = prompt.split(" ");
    let entries = 0;
    const say = (role, content) =>
      host.emit({ type: "entry", entry: { type: "message", id: `${entries++}`, message: { role, content } } });
    host.emit({ type: "entry", entry: { type: "session", id: attemptId, cwd } });
    say("user", prompt);
    for (let turn = 0; ; turn++) {
      const last = turn === Number(tools);
      await host.beforeTurn();
      await host.steering(0);
      host.emit({ type: "turn", usage: USAGE, tools: last ? [] : [name] });
      say("assistant", ANSWER);
      if (last) break;
      await host.beforeTool({ name, readOnly: name === "read" });
      if (name === "write") appendFileSync(join(cwd, "file-0.txt"), `${turn}\n`);
      await host.afterTool({});
      say("toolResult", RESULT);
    }
    await host.steering(0, true);
    return { text: ANSWER };
  },
};

if (process.send) {
  const [queue, slots] = process.argv.slice(2);
  const worker = await startWorker({ queue, slots: Number(slots), runner: scripted });
  process.send("ready");
  process.once("disconnect", () => worker.stop(true));
}
