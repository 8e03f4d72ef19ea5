// What the extension costs someone who does not use it: Pi starts, answers one prompt and exits.
import assert from "node:assert/strict";
import { PACKAGE_ROOT, PIS } from "../test/support/pi-versions.js";
import { MOST_ADDED_BYTES, requestBytes } from "../test/support/request-bytes.js";
import { scratch } from "../test/support/scratch.js";
import { extension, withPi } from "./real-pi.mjs";
import { figure, race, row } from "./support.mjs";

export default async function start() {
  const rows = [];
  for (const pi of PIS) {
    const { alone, empty, ours, bytes } = await withPi(pi, async ({ headless, program, model }) => {
      const loading = (extensions) => async () => {
        const { ms } = await headless(extensions, "Say ok", 1);
        assert.equal(model.requests[0].tools.includes("workflow"), extensions.includes(PACKAGE_ROOT));
        return ms;
      };
      const nothing = extension("export default () => {};");
      const contenders = { alone: loading([]), empty: loading([nothing]), ours: loading([PACKAGE_ROOT]) };
      // This round fills the caches of compiled code.
      await race(contenders, 1);
      const cwd = scratch();
      const bytes = await requestBytes(model, (args) => program("pi", args, 1, cwd));
      return { ...(await race(contenders, pi.current ? 31 : 9)), bytes };
    });
    const beside = `Pi alone: ${figure(alone)} ms; with an empty extension: ${figure(empty)} ms`;
    rows.push(row(`Start, loaded and unused, ${pi.name}`, `${figure(ours)} ms`, beside, ours / alone, ["<=", 1.1]));
    const limit = `Limit: ${figure(MOST_ADDED_BYTES)}; Pi alone sends ${figure(bytes.alone)}`;
    rows.push(
      row(`Bytes added to each request, ${pi.name}`, figure(bytes.added), limit, bytes.added / MOST_ADDED_BYTES, [
        "<=",
        1,
      ]),
    );
  }
  return rows;
}
