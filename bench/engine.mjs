// The whole host with full evidence, and children that answer at once.
import { OUR_ENGINE, timeEngine } from "./processes.mjs";
import { compare, figure, perSecond, race, row, sized } from "./support.mjs";

const SIZES = sized([1000, 10_000, 100_000], [200, 400, 800]);
const WARM_UP = sized(1000, 20);

export default async function engine() {
  const contenders = [1, ...SIZES].map((calls) => [calls, () => timeEngine(OUR_ENGINE, ["fan", calls, WARM_UP])]);
  const at = await race(Object.fromEntries(contenders), 3);
  // A one-call run is the cost of starting; the rest is what calls cost.
  const perCall = (calls) => ((at[calls].ms - at[1].ms) * 1000) / (calls - 1);
  const [fewest, , most] = SIZES;
  return [
    ...SIZES.slice(1).map((calls) =>
      row(
        `Engine, ${figure(calls)} calls`,
        `${perSecond(calls, at[calls].ms)}, ${figure(perCall(calls))} µs a call`,
        `${figure(fewest)} calls: ${figure(perCall(fewest))} µs`,
        perCall(calls) / perCall(fewest),
        ["<=", 1.3],
      ),
    ),
    compare(`Peak memory, ${figure(most)} calls`, " MiB", at[most].peakMiB, ["the goal", 600], ["<=", 1]),
  ];
}
