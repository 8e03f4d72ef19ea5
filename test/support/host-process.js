// A host in a process of its own, to be killed or raced. It prints a JSON line for each thing that happens, and launches
// the request that it reads from its standard input.
import { execSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { writeFileSync, writeSync } from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate, setTimeout } from "node:timers/promises";
import { runWorkflow } from "pi-workflow-host";

const tell = (event) => writeSync(1, `${JSON.stringify(event)}\n`);
const input = createInterface({ input: process.stdin });
const closed = once(input, "close");
tell({ ready: true });
const [line] = await once(input, "line");

const runner = {
  async run({ prompt }) {
    // A test that hears of `hold` may kill at once, and expects the logs to have all that came before.
    if (prompt === "hold") await setImmediate();
    tell({ paid: prompt });
    if (prompt.startsWith("$ ")) return { text: `ran ${execSync(prompt.slice(2), { stdio: "pipe" })}` };
    // `hold` works until the standard input closes.
    await (prompt === "hold" ? closed : setTimeout(1 + Math.random() * 20));
    const text = `${prompt}=${randomUUID()}`;
    if (prompt.startsWith("fix")) writeFileSync(`${prompt}.txt`, text);
    return { text };
  },
};

await runWorkflow({
  ...JSON.parse(line),
  runner,
  onStart: ({ runId }) => tell({ started: runId }),
  onLine: ({ kind, source, message }) => kind === "log" && source === "script" && tell({ logged: message }),
}).then(
  ({ ok, summary, result }) => tell({ ended: { ok, summary, result } }),
  ({ code, message }) => tell({ refused: { code, message } }),
);
input.close();
process.stdin.destroy();
