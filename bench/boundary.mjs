// The line between script and host, alone: the host answers at once and keeps no evidence.
import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { isMainThread, MessageChannel, Worker, workerData } from "node:worker_threads";
import { expose, wrap } from "comlink";

const WIDTH = 64;
const CALLS = 2000 * WIDTH;

/** Both contenders run this. The first answer starts the clock, so neither is charged for starting a thread. */
async function lanes({ agent }, input) {
  const [width, calls] = input.split(" ").map(Number);
  let answers = 0;
  const lane = async (id) => {
    for (let n = 0; n < calls / width; n++) if (await agent(`CHILD ${id} ${n}: say ok`)) answers++;
  };
  await Promise.all(Array.from({ length: width }, (_, id) => lane(id)));
  return answers;
}

if (!isMainThread) {
  const host = wrap(workerData);
  await host.done(await lanes({ agent: (prompt) => host.agent(prompt) }, `${WIDTH} ${CALLS}`));
}

async function perRequest(answer) {
  const { port1, port2 } = new MessageChannel();
  const worker = new Worker(new URL(import.meta.url), { workerData: port2, transferList: [port2] });
  let started;
  const agent = () => {
    started ??= performance.now();
    return answer;
  };
  assert.equal(await new Promise((done) => expose({ agent, done }, port1)), CALLS);
  const ms = performance.now() - started;
  port1.close();
  await Promise.all([once(worker, "exit"), worker.terminate()]);
  return ms;
}

async function batched({ Seat, Thread, analyze }, value) {
  const seat = new Seat();
  const script = { code: analyze(`export default ${lanes}`).code, input: `${WIDTH} ${CALLS}`, items: [] };
  const setup = { script, memoryBytes: 2 ** 28, messageBytes: 2 ** 26, aliases: { runIds: [], roots: ["/project"] } };
  let started;
  let thread;
  const ending = await new Promise((onEnd) => {
    const onMessage = ({ t, key }) => {
      started ??= performance.now();
      if (t === "call") thread.send({ t: "reply", key, reply: { value } });
    };
    thread = new Thread(seat, setup, 10_000, { onMessage, onEnd });
  });
  const ms = performance.now() - started;
  assert.deepEqual(ending, { kind: "returned", json: String(CALLS) });
  await thread.exited;
  await seat.release();
  return ms;
}

/** The package does not export these, and they must sit beside its worker. */
async function hostInternals() {
  const { build } = await import("esbuild");
  const outfile = fileURLToPath(new URL("../dist/bench-internals.js", import.meta.url));
  const contents = ["run/pool", "run/thread", "source/analyze"].map((file) => `export * from "./${file}.ts";`).join("");
  const stdin = { contents, resolveDir: fileURLToPath(new URL("../src/host", import.meta.url)) };
  await build({ stdin, outfile, bundle: true, packages: "external", platform: "node", format: "esm" });
  return import(outfile).finally(() => rmSync(outfile));
}

export default async function boundary() {
  const { ANSWER, perSecond, race, row } = await import("./support.mjs");
  const internals = await hostInternals();
  const ms = await race({ ours: () => batched(internals, ANSWER), comlink: () => perRequest(ANSWER) }, 5);
  const beside = `one comlink call per request: ${perSecond(CALLS, ms.comlink)}`;
  return [row(`Boundary, width ${WIDTH}`, perSecond(CALLS, ms.ours), beside, ms.comlink / ms.ours, [">=", 2])];
}
