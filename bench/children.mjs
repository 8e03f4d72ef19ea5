import { PIS } from "../test/support/pi-versions.js";
import { marginal, withPi } from "./real-pi.mjs";
import { fanOut, row } from "./support.mjs";

export default async function children() {
  const rows = [];
  for (const pi of PIS) {
    const { ours, bare } = await withPi(pi, ({ workflow, bare }) => marginal({ ours: workflow(fanOut()), bare }, 1000));
    rows.push(
      row(`A real child, ${pi.name}`, `${ours.toFixed(2)} ms`, `a bare SDK loop: ${bare.toFixed(2)} ms`, ours / bare, [
        "<=",
        1.25,
      ]),
    );
  }
  return rows;
}
