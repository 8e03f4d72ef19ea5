// The private parts of libraries that we lean on. An update that drops one would only make long scripts slow, or
// misreport a full sandbox, so it has to fail here.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Parser } from "acorn";
import { QuickJS } from "quickjs-wasi";
import { expect, test } from "vitest";

const require = createRequire(import.meta.url);
const manifest = require("../package.json");
const lock = require("../package-lock.json");
const MODULE = { ecmaVersion: 2025, sourceType: "module", ranges: true };

test("acorn keeps a scope's names in three lists, which it only pushes to and searches (host/script/parse.ts)", () => {
  const used = new Set();
  const watched = (list) =>
    new Proxy([], {
      get(names, key) {
        used.add(`${list}.${key}`);
        return names[key].bind(names);
      },
    });
  class Watching extends Parser {
    enterScope(flags) {
      super.enterScope(flags);
      for (const list of ["var", "lexical", "functions"]) this.currentScope()[list] = watched(list);
    }
  }
  Watching.parse("var a; let b; function c() { function d() {} } export { a };", MODULE);
  expect([...used].sort()).toEqual(["functions.indexOf", "lexical.indexOf", "lexical.push", "var.indexOf", "var.push"]);
});

test("quickjs-wasi's _getMemory shows the most that a VM has ever used (worker/quickjs.ts)", async () => {
  const vm = await QuickJS.create({ wasm: readFileSync(require.resolve("quickjs-wasi/quickjs.wasm")) });
  const bytes = () => vm._getMemory().buffer.byteLength;
  expect(bytes()).toBeLessThan(2 ** 23);
  vm.evalCode("void new ArrayBuffer(2 ** 23)").dispose();
  vm.runGC();
  expect(bytes()).toBeGreaterThan(2 ** 23);
  vm.dispose();
});

test("users get the very quickjs-wasi that is tested, since its WebAssembly is not built in", () => {
  expect(manifest.dependencies["quickjs-wasi"]).toBe(lock.packages["node_modules/quickjs-wasi"].version);
});

test("the lock file names no registry", () => {
  expect(Object.values(lock.packages).flatMap(({ resolved }) => resolved ?? [])).toEqual([]);
});
