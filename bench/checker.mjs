// Checking time at growing sizes, up to the limit on a script.
import assert from "node:assert/strict";
import { checkSource } from "pi-workflow-host";
import { race, row, sized } from "./support.mjs";

const SIZES_KIB = sized([128, 512, 2048], [8, 16, 32]);

// Every step declares names in one scope and uses the last step's, which is what makes a careless checker quadratic.
const step = (n) => `
  const list${n} = await parallel(items().map((item) => () => agent(\`\${item} \${text${n - 1}}\`, { label: "a${n}" })));
  const text${n} = await agent(\`Merge \${list${n}.join(" ")}\`, { label: "b${n}" });`;

function script(profile, bytes) {
  let source = `export const meta = { profile: "${profile}" };
export default async function run({ agent, items, parallel }, text0) {`;
  let n = 0;
  while (source.length + 400 < bytes) source += step(++n);
  return `${source}\n  return text${n};\n}\n`;
}

export default async function checker() {
  const rows = [];
  for (const [profile, name] of [
    ["legacy", "mistakes only"],
    ["standard", "standard grammar"],
  ]) {
    const contenders = SIZES_KIB.map((kib) => {
      const source = script(profile, kib * 1024);
      return [kib, async () => assert.deepEqual((await checkSource(source)).diagnostics, [])];
    });
    await contenders[1][1]();
    const ms = await race(Object.fromEntries(contenders), 3);
    const perKib = (kib) => Math.round((ms[kib] * 1000) / kib);
    const [least, ...larger] = SIZES_KIB;
    for (const kib of larger) {
      const ours = `${Math.round(ms[kib])} ms, ${perKib(kib)} µs a KiB`;
      const beside = `${least} KiB: ${perKib(least)} µs`;
      rows.push(row(`Checker, ${name}, ${kib} KiB`, ours, beside, perKib(kib) / perKib(least), ["<=", 2]));
    }
  }
  return rows;
}
