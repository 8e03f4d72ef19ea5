// What a child like a real one costs in processor time and memory: many turns, streamed in small pieces, and a long context.
import { setImmediate } from "node:timers/promises";
import { openStream } from "../test/support/model-server.js";
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { BARE_LOOP, currentPi, runCommand, WIDTH, withPi } from "./real-pi.mjs";
import { ANSWER, compare, fanOut, race, sized } from "./support.mjs";

const TURNS = sized(30, 3);
const PIECES = 60;
/** Each turn reads this, so the last request has about 100 KB. */
const FILES = { "w.mjs": fanOut(), "notes.txt": "A line of a file, as long as most lines of code are.\n".repeat(56) };
const GOAL = ["<=", 1.1];

async function talker({ turn }, response) {
  const chunk = { id: "c", object: "chat.completion.chunk", choices: [{ index: 0, delta: { content: "word " } }] };
  for (let piece = 0; piece < PIECES; piece++) {
    openStream(response).write(`data: ${JSON.stringify(chunk)}\n\n`);
    await setImmediate();
  }
  return turn < TURNS - 1 ? { calls: [["read", { path: "notes.txt", limit: 1000 + turn }]] } : ANSWER;
}

export default async function realistic() {
  const contenders = ({ headless }) => {
    const run = (path, prompt) => () => headless([path], prompt, WIDTH * TURNS, scratch(FILES));
    return race({ ours: run(PACKAGE_ROOT, runCommand(WIDTH)), bare: run(BARE_LOOP, `/bare ${WIDTH} ${WIDTH}`) }, 5);
  };
  const { ours, bare } = await withPi(currentPi(), contenders, talker);
  const work = `${WIDTH} children of ${TURNS} streamed turns`;
  return [
    compare(`${work}: processor time`, " ms", ours.cpuMs, ["a bare SDK loop", bare.cpuMs], GOAL),
    compare(`${work}: peak memory`, " MiB", ours.peakMiB, ["a bare SDK loop", bare.peakMiB], GOAL),
  ];
}
