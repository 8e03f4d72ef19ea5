import { createHash } from "node:crypto";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { V8 } from "../support/engines.js";
import { snapshotOf } from "../support/layout.js";
import { journalOf, runSource, SCRIPT, workflow } from "../support/library.js";
import { resume } from "../support/resume.js";
import { scratch, writeFiles } from "../support/scratch.js";

const ENTRY_ONLY = 'export const meta = { identityCoverage: "entry-only" };';
const trust = true;

describe("identity", () => {
  test("a script with only Node's modules runs from its snapshot", async () => {
    const source = `import os from "node:os"; export { sep } from "node:path";\r\n${workflow("return [os.EOL, new Error().stack];")}`;
    const { result, scriptIdentity, cwd, runDir } = await runSource(source, { trust });
    const scriptSha256 = createHash("sha256").update(source).digest("hex");
    const snapshotPath = snapshotOf({ runDir }, scriptSha256);
    expect(scriptIdentity).toEqual({
      schemaVersion: 2,
      sourcePath: join(cwd, SCRIPT),
      snapshotPath,
      scriptSha256,
      identityCoverage: "self-contained-static",
      executionSource: "snapshot",
      nodeVersion: process.version,
      platform: process.platform,
      arch: process.arch,
      builtinImports: ["node:os", "node:path"],
      unboundDependencies: [],
    });
    expect(result).toEqual(["\n", expect.stringContaining(snapshotPath)]);
  });

  test("an entry-only script runs where it is, with its own files and packages, and cannot hand off", async () => {
    const cwd = scratch({ "near.mjs": 'export default "near";', "node_modules/far/index.js": 'exports.far = "far";' });
    const body = `const handoff = { title: "t", questions: [{ kind: "text", id: "q", prompt: "Why?" }], continuationArtifactRefs: [dsl.publishArtifact("a", "a")] };
      try { dsl.awaitOperator({ reason: "r", operatorHandoff: handoff }); } catch ({ message }) {
        return [near, (await import("far")).far, new URL(import.meta.url).pathname, process.cwd(), message]; }`;
    const source = `import near from "./near.mjs"; import "node:os"; ${ENTRY_ONLY}\n${workflow(body)}`;
    expect(await runSource(source, { cwd, trust, noOperator: false })).toMatchObject({
      result: ["near", "far", join(cwd, SCRIPT), cwd, expect.stringContaining("entry-only")],
      scriptIdentity: {
        identityCoverage: "entry-only",
        executionSource: "source",
        builtinImports: ["node:os"],
        unboundDependencies: ["./near.mjs", "import()", "import.meta"],
      },
    });
  });

  test("an entry-only script that Node takes for CommonJS is told what to rename", async () => {
    const cwd = scratch({ "package.json": { type: "commonjs" }, "a.js": `${ENTRY_ONLY}\n${workflow("return 1;")}` });
    expect((await runSource("", { cwd, target: "a.js", trust })).error).toMatch(/CommonJS; name it \*.mjs/);
  });

  test.each([
    ['import "lodash";', "lodash"],
    ['export * from "/other.mjs";', "/other.mjs"],
    ['const later = () => import("node:fs");', "import()"],
    ['require("fs");', "require()"],
    ["import.meta.url;", "import.meta"],
    ['import "d"; import "c"; import "b"; import "a";', "d"],
  ])("`%s` is refused unless the script is entry-only", async (line, named) => {
    const { refused, error } = await runSource(`${line}\n${workflow("return 1;")}`, { trust });
    expect([refused, error]).toEqual([
      true,
      expect.stringContaining(`uses ${named}, which the script's hash does not cover`),
    ]);
    expect(error).toContain('"entry-only"');
  });
});

test("an error in a module names the script's line that led there, and so does a bad import", async () => {
  const cwd = scratch({ "near.mjs": '\n\n\nexport default () => { throw new Error("deep"); };' });
  const calls = `import near from "./near.mjs"; ${ENTRY_ONLY}\n${workflow("near();")}`;
  expect((await runSource(calls, { cwd, trust })).failureDiagnostic).toMatchObject({ message: "deep", line: 3 });
  expect((await runSource('\nimport { nope } from "node:os";', { trust })).failureDiagnostic).toMatchObject({
    message: expect.stringContaining("nope"),
    line: 2,
  });
});

test("a branch keeps its phase across Node's I/O, and timers have Node's handles", async () => {
  const run = await runSource(
    `import { readFile } from "node:fs"; import { setTimeout as sleep } from "node:timers/promises";
    ${workflow(`await parallel(["a", "b"].map((own) => async () => {
        phase(own);
        await sleep(1); log(own);
        return new Promise((done) => readFile(${JSON.stringify(SCRIPT)}, () => done(agent(own))));
      }));
      const fired = [];
      clearTimeout(+setTimeout(() => fired.push("cleared by id")));
      setTimeout(() => fired.push("closed")).close();
      await new Promise((done) => {
        const timer = setTimeout(() => fired.push("again") < 2 ? timer.refresh() : done(), 5).unref();
      });
      return fired;`)}`,
    { trust },
  );
  expect([run.error, run.result]).toEqual([undefined, ["again", "again"]]);
  const lines = journalOf(run).filter(({ kind, source }) => kind === "agent_end" || source === "script");
  expect(lines.map(({ phase, message = "call" }) => `${message} in ${phase}`).sort()).toEqual([
    "a in a",
    "b in b",
    "call in a",
    "call in b",
  ]);
});

test("a full-access root runs each saved child on the engine that it needs, and may catch its failure", async () => {
  const probe = workflow("return [typeof process, await agent('p')];");
  const cwd = scratch({
    "boxed.mjs": probe,
    "node.mjs": `import "node:os";${probe}`,
    "detached.mjs": `import "node:os";\n${workflow("Promise.reject(new Error('lost')); await agent('q'); return 1;")}`,
  });
  const run = await V8.runBody(
    `const keys = ["boxed", "node", "detached"];
    return parallel(keys.map((key) => () =>
      dsl.invokeWorkflow({ scriptPath: key + ".mjs", key, keys }).then(({ result }) => result, ({ message }) => message)));`,
    { cwd },
  );
  expect(run.result).toEqual([
    ["undefined", "re: p"],
    ["object", "re: p"],
    expect.stringMatching(/detached.mjs:3.*nothing awaited it: lost/),
  ]);
});

describe("resume", () => {
  const failing = (bad) => ({ answer: ({ prompt }) => (prompt.startsWith(bad) ? { error: "down" } : `re: ${prompt}`) });

  test("pays only for the failed branch, and replays the clock, chance and timers", async () => {
    const first = await V8.runBody(
      `const drawn = [Date.now(), Math.random(), await agent("first")];
      await new Promise((done) => setTimeout(done, 1));
      return parallel(["a", "bad", "c"].map((name) => () => agent([name, drawn, +new Date(), dsl.random()].join())));`,
      failing("bad"),
    );
    const second = await resume(first, { trust });
    expect([first.ok, second.ok, second.totals.replayed]).toEqual([false, true, 3]);
    expect(second.runner.prompts).toEqual(first.runner.prompts.filter((prompt) => prompt.startsWith("bad")));
  });

  test("reuses calls that follow Node's I/O up to the first that differs", async () => {
    const source = `import { readFile } from "node:fs/promises";
      ${workflow('for (const file of ["a", "b", "c", "d"]) await agent(await readFile(file, "utf8"));\nreturn 1;')}`;
    const cwd = scratch({ a: "one", b: "two", c: "three", d: "bad" });
    const first = await runSource(source, { cwd, trust, ...failing("bad") });
    writeFiles(cwd, { b: "edited" });
    const second = await resume(first, { trust });
    expect([second.ok, second.runner.prompts]).toEqual([true, ["edited", "three", "bad"]]);
  });
});
