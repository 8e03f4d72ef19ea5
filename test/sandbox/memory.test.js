import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { workflow } from "../support/library.js";
import { PACKAGE_ROOT, PIS, piEnvironment } from "../support/pi-versions.js";
import { scratch } from "../support/scratch.js";

const VM_MIB = 200;
const HOST = join(PACKAGE_ROOT, "test/support/large-vm-process.js");
const saved = (name, body) => [`.locus-pi/workflows/${name}.workflow.mjs`, workflow(body)];
const FILES = Object.fromEntries([
  saved("open", `await agent("stay");`),
  saved("large", `globalThis.kept = new Uint8Array(${VM_MIB} * 2 ** 20).fill(1); return agent("full");`),
  saved("parent", `await dsl.invokeWorkflow({ name: "large", key: "a", keys: ["a"] }); await agent("stay");`),
  saved("formats", `for (let n = 0; n < 5000; n++) new Intl.DateTimeFormat("en-x-n" + n); return agent("full");`),
]);

// Node 20 collects in a waiting thread by itself, in the end. Node 24 does not.
describe.each(PIS)("on the Node of $name", (pi) => {
  test.each([
    ["a finished run gives its memory back while another run keeps the threads", "large"],
    ["a finished saved child gives its memory back while its parent goes on", "parent"],
  ])("%s", async (_title, target) => {
    const options = { cwd: scratch(FILES), env: piEnvironment(pi, scratch()) };
    const { stdout } = await promisify(execFile)("node", [HOST, target, VM_MIB / 2], options);
    const { during, after } = JSON.parse(stdout);
    expect(during).toBeGreaterThan(VM_MIB * 0.9);
    expect(after).toBeLessThan(VM_MIB / 2);
  });

  test("the Intl objects that a script has dropped do not pile up outside its VM", async () => {
    const options = { cwd: scratch(FILES), env: piEnvironment(pi, scratch()) };
    const { stdout } = await promisify(execFile)("node", [HOST, "formats", Infinity], options);
    expect(JSON.parse(stdout).during).toBeLessThan(50);
  });
});
