// One timed run in a process of its own: engine-process.mjs fan|chain CALLS WARM_UP_CALLS
import { fanOut, runInstant } from "./support.mjs";

const CHAIN = `export default async ({ agent }, input) => {
  let answers = 0;
  for (let n = 0; n < Number(input); n++) if (await agent("CHILD " + n + ": say ok")) answers++;
  return answers;
};`;

const [shape, calls, warmUp] = process.argv.slice(2);
const source = { fan: fanOut(), chain: CHAIN }[shape];
await runInstant(source, Number(warmUp));
console.log(JSON.stringify((await runInstant(source, Number(calls))).ms));
