import { execFileSync } from "node:child_process";
import { checkSource } from "pi-workflow-host";
import { expect, test } from "vitest";
import { runSource } from "../support/library.js";
import { programs, traced } from "./programs.js";

/** What QuickJS gets wrong by itself. */
const ENGINE_FAULTS = [
  "a: b: for await (x of two()) { t(x); continue a }",
  "a: b: c: for (x of [1, 2]) d: e: while (go()) { t(x); if (fuel % 2) continue d\ncontinue b }",
  "try { throw 1 } catch ([e]) {} finally { t(2) }",
  "try { for await (x of two()) throw undefined } finally { t(2) }",
  "for await (x of async function* () { try { yield 1 } finally { await 0; throw 2 } }()) throw 3",
  "try { for await (const [a] of two()); } finally { t(2) }",
  "const c = 0; try { for await (c of two()); } finally { t(2) }",
  ...[0, 1, 2].flatMap((how) =>
    ["for await (const { a = yield 1 } of two()) t(a)", "for (o[yield 1] of closing()) t(2)"].map(
      (loop) => `await drive(async function* () { ${loop} }(), ${how})`,
    ),
  ),
];

test("a program computes the same in the sandbox as in plain Node, and the checker finds no undefined name", async () => {
  const bodies = [...ENGINE_FAULTS, ...programs(1, 250)];
  expect(bodies.length).toBeGreaterThan(200);
  const all = `[${bodies.map((body) => `await ${traced(body)}`)}]`;
  const input = `console.log(JSON.stringify(${all}))`;
  const expected = JSON.parse(execFileSync(process.execPath, ["--input-type=module"], { input }));

  const source = `export default async () => ${all}`;
  const codes = (await checkSource(source)).diagnostics.map(({ code }) => code);
  expect(codes.filter((code) => code !== "WF_AWAIT_MISSING")).toEqual([]);
  const { error, result } = await runSource(source);
  expect(error).toBeUndefined();
  for (const [n, body] of bodies.entries()) expect(result[n], body).toEqual(expected[n]);
});
