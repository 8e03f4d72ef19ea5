// The whole host with full evidence, and children that answer at once.
import { fanOut, perSecond, race, row, runInstant } from "./support.mjs";

const SIZES = [1000, 10_000, 100_000];

export default async function engine() {
  const time = async (calls) => (await runInstant(fanOut(), calls)).ms;
  await time(2000);
  const ms = await race(Object.fromEntries([1, ...SIZES].map((calls) => [calls, () => time(calls)])), 3);
  // A one-call run is the cost of starting; the rest is what calls cost.
  const perCall = (calls) => (ms[calls] - ms[1]) / (calls - 1);
  const cheapest = Math.min(...SIZES.map(perCall));
  return SIZES.map((calls) =>
    row(
      `Engine, ${calls.toLocaleString("en-US")} calls`,
      `${perSecond(calls, ms[calls])}, ${Math.round(perCall(calls) * 1000)} µs a call`,
      `the cheapest size: ${Math.round(cheapest * 1000)} µs`,
      perCall(calls) / cheapest,
      ["<=", 1.3],
    ),
  );
}
