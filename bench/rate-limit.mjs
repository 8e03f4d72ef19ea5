// A run that must find a provider's limit, beside one that was told it. Back-off is the default.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { setTimeout } from "node:timers/promises";
import { PACKAGE_ROOT, PIS } from "../test/support/pi-versions.js";
import { scratch } from "../test/support/scratch.js";
import { withPi } from "./real-pi.mjs";
import { ANSWER, fanOut, row, sized } from "./support.mjs";

const LIMIT = 6;
const CONCURRENCY = 32;
const CALLS = sized(120, 12);
const REFUSAL = { status: 429, delayMs: 50, body: { error: { message: "Too many concurrent requests." } } };

/** Calls a second, by the server's clock, which leaves Pi's start out. */
async function throughput(pi, concurrency) {
  let [open, admitted, first, last] = [0, 0];
  async function script() {
    first ??= performance.now();
    if (open === LIMIT) return REFUSAL;
    open++;
    // From half a second to one and a half, in the same order for both runs.
    await setTimeout(500 + ((admitted++ * 618) % 1000));
    open--;
    last = performance.now();
    return ANSWER;
  }
  const run = async ({ env, model }) => {
    const prompt = `/workflows run w.mjs --concurrency ${concurrency} ${CALLS}`;
    const options = { cwd: scratch({ "w.mjs": fanOut() }), env, stdio: ["ignore", "ignore", "inherit"] };
    const [code] = await once(
      spawn("pi", ["--mode", "json", "--no-session", "-e", PACKAGE_ROOT, "-p", prompt], options),
      "close",
    );
    assert.deepEqual({ code, admitted }, { code: 0, admitted: CALLS });
    return { rate: (CALLS * 1000) / (last - first), refused: model.requests.length - CALLS };
  };
  return withPi(pi, run, script);
}

export default async function rateLimit() {
  const rows = [];
  for (const pi of PIS) {
    const [blind, told] = await Promise.all([throughput(pi, CONCURRENCY), throughput(pi, LIMIT)]);
    rows.push(
      row(
        `Concurrency ${CONCURRENCY} against a hidden limit of ${LIMIT}, ${pi.name}`,
        `${blind.rate.toFixed(2)} calls/s, ${blind.refused} refused`,
        `concurrency ${LIMIT}: ${told.rate.toFixed(2)} calls/s`,
        blind.rate / told.rate,
        [">=", 0.85],
      ),
    );
  }
  return rows;
}
