// The longest that a key could wait in Pi's TUI while children run.
import { PACKAGE_ROOT } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { probeTerminal } from "./probed.mjs";
import { BARE_LOOP, currentPi, runCommand, WIDTH, withPi } from "./real-pi.mjs";
import { fanOut, figure, race, sized, versus } from "./support.mjs";

const CALLS = sized(1000, 100);
const PANEL = /\d+ more · \/workflows status/;

export default function pause() {
  return withPi(currentPi(), async (pi) => {
    const contender = (extension, command, shows) => () =>
      probeTerminal(pi, { cwd: scratch({ "w.mjs": fanOut() }), extension, command, requests: CALLS, shows });
    const contenders = {
      ours: contender(PACKAGE_ROOT, runCommand(CALLS), [PANEL, /completed/]),
      bare: contender(BARE_LOOP, `/bare ${CALLS} ${WIDTH}`, [/The bare loop has completed/]),
    };
    // These fill the caches of compiled code.
    await pi.workflow(fanOut())(1);
    await pi.bare(1);
    const { ours, bare } = await race(contenders, 9);
    const work = `Longest pause of Pi's thread, ${figure(CALLS)} children, live panel on`;
    return [versus(work, " ms", ours.pauseMs, ["a bare SDK loop", bare.pauseMs], ["<=", 1])];
  });
}
