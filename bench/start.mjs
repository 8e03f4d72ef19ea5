// What the extension costs someone who does not use it: Pi starts, answers one prompt and exits.
import assert from "node:assert/strict";
import { PACKAGE_ROOT, PIS } from "../test/support/pi-versions.js";
import { extension, withPi } from "./real-pi.mjs";
import { figure, race, row } from "./support.mjs";

export default async function start() {
  const rows = [];
  for (const pi of PIS) {
    const { alone, empty, ours } = await withPi(pi, async ({ headless, model }) => {
      const loading = (extensions) => async () => {
        const { ms } = await headless(extensions, "Say ok", 1);
        assert.equal(model.requests[0].tools.includes("workflow"), extensions.includes(PACKAGE_ROOT));
        return ms;
      };
      const nothing = extension("export default () => {};");
      const contenders = { alone: loading([]), empty: loading([nothing]), ours: loading([PACKAGE_ROOT]) };
      // This round fills the caches of compiled code.
      await race(contenders, 1);
      return race(contenders, pi.current ? 31 : 9);
    });
    const beside = `Pi alone: ${figure(alone)} ms; with an empty extension: ${figure(empty)} ms`;
    rows.push(row(`Start, loaded and unused, ${pi.name}`, `${figure(ours)} ms`, beside, ours / alone, ["<=", 1.1]));
  }
  return rows;
}
