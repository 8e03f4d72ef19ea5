// A program for a private network namespace: a server, a model and a host in it, and two Pi workers in namespaces of their
// own. It cuts a worker's link to the server twice, and prints what came of that.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { runWorkflow } from "pi-workflow-host";
import { repository } from "./git.js";
import { STATE } from "./layout.js";
import { counting, OWN } from "./losses.js";
import { startModelServer } from "./model-server.js";
import { homeFiles, PIS, piEnvironment } from "./pi-versions.js";
import { scratch, writeFiles } from "./scratch.js";
import { startValkey } from "./valkey.js";

const [cli, piName] = process.argv.slice(2);
const [SHORT_MS, SILENCE_MS, MODEL_PORT] = [2000, 10_000, 8000];

const ip = (line) => execFileSync("ip", line.split(" "));

async function until(check) {
  while (!check()) await setTimeout(20);
}

ip("link set lo up");
const valkey = await startValkey(scratch(), () => ["--bind", "0.0.0.0", "--protected-mode", "no"]);
const model = await startModelServer();
const toModel = (socket) => pipeline(socket, connect(new URL(model.url).port, "127.0.0.1"), socket, () => {});
createServer(toModel).listen(MODEL_PORT, "0.0.0.0");

/** It has one link to the server and another to the model, so it works on while the first is cut. */
async function startWorker(name, n) {
  const HOME = scratch(homeFiles(`http://10.${n}.1.1:${MODEL_PORT}/v1`));
  const pi = PIS.find((each) => each.name === piName);
  const env = { ...piEnvironment(pi, HOME), PI_WORKFLOWS_REMOTE: `redis://10.${n}.0.1:${valkey.port}` };
  const words = [process.execPath, cli, "worker", "--queue", "build", "--slots", "1", "--name", name];
  const child = spawn("unshare", ["--net", "sh", "-c", 'echo; read _; exec "$@"', "sh", ...words], { cwd: HOME, env });
  const worker = { name, child, said: "", exited: once(child, "close") };
  child.stderr.on("data", (text) => {
    worker.said += text;
    process.stderr.write(`${name}: ${text}`);
  });
  await once(child.stdout, "data");
  const inside = (line) => execFileSync("nsenter", ["--target", child.pid, "--net", "ip", ...line.split(" ")]);
  for (const link of [0, 1]) {
    ip(`link add ${name}${link} type veth peer name eth${link} netns ${child.pid}`);
    ip(`address add 10.${n}.${link}.1/24 dev ${name}${link}`);
    ip(`link set ${name}${link} up`);
    inside(`address add 10.${n}.${link}.2/24 dev eth${link}`);
    inside(`link set eth${link} up`);
  }
  child.stdin.end("\n");
  await until(() => worker.said.includes("serves the queue") || child.exitCode !== null);
  if (child.exitCode !== null) throw new Error(worker.said);
  return worker;
}

const workers = await Promise.all(["one", "two"].map(startWorker));
const named = (name) => workers.find((each) => each.name === name);
const cwd = repository({ "w.mjs": `export default ({ agent }) => agent("a 3", ${OWN});` });
process.env.PI_WORKFLOWS_REMOTE = valkey.url;
writeFiles(process.env.HOME, { [`${STATE}/settings.json`]: { limits: { workerSilenceMs: SILENCE_MS } } });

/** Cuts the link of a child's worker in its second turn, until `mend` resolves. */
async function run(mend) {
  const placed = [];
  let mended;
  const { repeats } = counting(model, (_name, turn) => {
    // Only its host can tell the cut worker that the child has moved, so the run lasts until it has.
    if (placed.length === 2) return until(() => / has left .*\n$/.test(named(placed[0]).said));
    if (turn !== 1 || mended || !mend) return;
    ip(`link set ${placed[0]}0 down`);
    mended = mend(placed).then(() => ip(`link set ${placed[0]}0 up`));
  });
  const onLine = ({ kind, worker }) => kind === "agent_placed" && placed.push(worker);
  const { result, error } = await runWorkflow({ target: "w.mjs", cwd, remote: "build", onLine });
  await mended;
  return { result, error, placed, repeats: repeats() };
}

const short = await run(() => setTimeout(SHORT_MS));
const long = await run((placed) => until(() => placed.length === 2));
const [cut, other] = long.placed.map(named);
other.child.kill();
await other.exited;
const after = await run();
console.log(JSON.stringify({ short, long, after, keys: valkey.keys() }));
cut.child.kill();
await Promise.all([cut.exited, valkey.kill()]);
process.exit();
