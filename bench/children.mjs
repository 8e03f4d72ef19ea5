// What a real child costs, beside the least that it could.
import { PIS } from "../test/support/pi-versions.js";
import { marginal, withPi } from "./real-pi.mjs";
import { fanOut, sized, versus } from "./support.mjs";

export default async function children() {
  const rows = [];
  for (const pi of PIS) {
    const { ours, bare } = await withPi(pi, ({ workflow, bare }) =>
      marginal({ ours: workflow(fanOut()), bare }, sized(1000, 40), 11),
    );
    rows.push(
      versus(
        `A real child, ${pi.name}`,
        " ms",
        ours.childMs,
        ["a bare SDK loop", bare.childMs],
        ["<=", pi.current ? 1.15 : 1.25],
      ),
    );
  }
  return rows;
}
