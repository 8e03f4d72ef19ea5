// The line between script and host: the host answers at once and keeps no evidence.
// The first call starts each clock, so nobody is charged for starting a thread.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { MessageChannel, Worker } from "node:worker_threads";
import { expose } from "comlink";
import nodeEndpoint from "comlink/dist/esm/node-adapter.mjs";
import { build } from "esbuild";
import { lanes } from "./boundary-worker.mjs";
import { ANSWER, compare, race, sized, versus } from "./support.mjs";

const WIDTH = 64;
const CALLS = sized(1500, 20) * WIDTH;
const INPUT = `${WIDTH} ${CALLS}`;
const WORKER = new URL("./boundary-worker.mjs", import.meta.url);
/** The package does not export these, and they must sit beside its worker. */
const INTERNALS = new URL("../dist/bench-internals.js", import.meta.url);

async function perRequest() {
  const { port1, port2: port } = new MessageChannel();
  const worker = new Worker(WORKER, { workerData: { port, input: INPUT }, transferList: [port] });
  let started;
  const agent = () => {
    started ??= performance.now();
    return ANSWER;
  };
  assert.equal(await new Promise((done) => expose({ agent, done }, nodeEndpoint(port1))), CALLS);
  const ms = performance.now() - started;
  await worker.terminate();
  return ms;
}

/** Stands in for the pool, with the lanes on V8 as they are for comlink. */
const plainThread = {
  run(task) {
    const workerData = { task, internals: INTERNALS.href, input: INPUT };
    const worker = new Worker(WORKER, { workerData, transferList: [task.port, task.syncPort] });
    return new Promise((resolve, reject) => worker.once("exit", resolve).once("error", reject));
  },
};

async function batched({ Thread, analyze }, home) {
  const script = {
    code: analyze({ bytes: Buffer.from(`export default ${lanes}`), shown: "" }).files.map(({ code }) => code),
    input: INPUT,
    items: [],
    atOnce: [],
  };
  const setup = {
    script,
    memoryBytes: 2 ** 28,
    messageBytes: 2 ** 26,
    repeated: [],
    aliases: { runIds: [], roots: ["/project"] },
  };
  let started;
  let thread;
  const ending = await new Promise((onEnd) => {
    const onMessage = ({ t, key }) => {
      started ??= performance.now();
      if (t === "step") thread.reply(key, JSON.stringify({ value: ANSWER }));
    };
    thread = new Thread(home, setup, 10_000, { onMessage, onEnd, beforeReplies() {} });
  });
  const ms = performance.now() - started;
  assert.deepEqual(ending, { kind: "returned", json: String(CALLS) });
  await thread.exited;
  await home.release?.();
  return ms;
}

export default async function boundary() {
  const files = ["host/run/thread-homes", "host/run/thread", "host/script/analyze", "worker/channel"];
  const contents = files.map((file) => `export * from "./${file}.ts";`).join("");
  const stdin = { contents, resolveDir: fileURLToPath(new URL("../src", import.meta.url)) };
  await build({
    stdin,
    outfile: fileURLToPath(INTERNALS),
    bundle: true,
    packages: "external",
    platform: "node",
    format: "esm",
  });
  const internals = await import(INTERNALS);
  const contenders = {
    comlink: perRequest,
    alone: () => batched(internals, plainThread),
    sandboxed: () => batched(internals, new internals.Reservation()),
  };
  const ms = await race(contenders, 5).finally(() => rmSync(INTERNALS));
  const rate = (name) => (CALLS * 1000) / ms[name];
  const comlink = ["one comlink call per request, on V8", rate("comlink")];
  return [
    versus(`Boundary alone, width ${WIDTH}`, "/s", rate("alone"), comlink, [">=", 2]),
    compare("The same from QuickJS, with keys and event order", "/s", rate("sandboxed"), comlink),
  ];
}
