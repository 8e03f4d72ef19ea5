// Builds dist/. Pi runs it on an install from git with only `dependencies` present, so all that it needs is among them.
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";
import { CompileFlags, EvalFlags, QuickJS } from "quickjs-wasi";

const forNode = {
  outdir: "dist",
  bundle: true,
  // Libraries are built in, which halves the time to a first run. piscina finds a file of its own at run time.
  external: ["piscina"],
  mainFields: ["module", "main"],
  metafile: true,
  platform: "node",
  target: "node20",
};

const modules = (entryPoints) =>
  build({
    ...forNode,
    entryPoints,
    format: "esm",
    splitting: true,
    // Zod's settings are the process's, so a user's locale would reword our errors. Compiling schemas slows a first run.
    define: { "globalThis.__zod_globalConfig": '{ "jitless": true }' },
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });

/** Zod hides the function of a superRefine(). Where refine() keeps its own, an async one is found before a call is paid for. */
const showRefinements = {
  name: "show-refinements",
  setup: ({ onLoad }) =>
    onLoad({ filter: /zod.v4.core.api\.js$/ }, ({ path }) => ({
      contents: readFileSync(path, "utf8").replace(
        /function _superRefine\(.*?(?=return ch;)/s,
        "$&ch._zod.def.fn = fn;",
      ),
    })),
};

rmSync("dist", { recursive: true, force: true });
const built = await Promise.all([
  // These may meet in one process, where they must share their state.
  modules({ library: "src/library.ts", extension: "src/extension/main.ts", bridge: "src/extension/bridge.ts" }),
  // Built with those, the CLI's verbs would cut their code into dozens of chunks, each slow to load.
  modules({ cli: "src/cli/main.ts", helper: "src/worker/helper.ts" }),
  // piscina loads a thread's entry with require(). If that is an ES module and the thread is ended meanwhile, Node aborts.
  build({
    ...forNode,
    entryPoints: {
      worker: "src/worker/main.ts",
      writer: "src/host/store/write-files.ts",
      schema: "src/host/schema/schema.ts",
      sample: "src/host/schema/sample.ts",
      analyze: "src/host/script/analyze.ts",
      glob: "src/host/steps/files/match.ts",
      check: "src/host/check/main.ts",
      "report-excerpts": "src/cli/report/excerpts.ts",
    },
    format: "cjs",
    outExtension: { ".js": ".cjs" },
    define: { "import.meta.url": "entryUrl" },
    banner: { js: '"use strict"; const entryUrl = require("node:url").pathToFileURL(__filename).href;' },
  }),
  build({
    entryPoints: {
      guest: "src/worker/guest/main.ts",
      "guest-intl": "src/worker/guest/builtins/intl.ts",
      "guest-url": "whatwg-url",
    },
    outdir: "dist",
    mainFields: ["main"],
    bundle: true,
    platform: "neutral",
    format: "iife",
    globalName: "guest",
    metafile: true,
    target: "es2023",
  }),
  build({
    stdin: { contents: 'export * from "zod"; export { default } from "zod";', resolveDir: "." },
    outfile: "dist/guest-zod.js",
    plugins: [showRefinements],
    bundle: true,
    format: "esm",
    metafile: true,
    target: "es2023",
    // In the sandbox a branch survives `then`, but no `await` that was not rewritten.
    supported: { "async-await": false },
  }),
  build({
    entryPoints: { "report-page": "src/views/report/page/main.ts", "report-style": "src/views/report/page/style.css" },
    outdir: "dist",
    bundle: true,
    minify: true,
    target: "es2023",
  }),
]);

const vm = await QuickJS.create({ wasm: readFileSync(new URL(import.meta.resolve("quickjs-wasi/quickjs.wasm"))) });
// Parsing these would be most of a VM's start.
const textOf = (name) => readFileSync(`dist/${name}.js`, "utf8");
writeFileSync("dist/guest.bin", vm.compile(`(() => {${textOf("guest")}\nreturn guest.boot; })()`, "host"));
const zod = vm.compile(textOf("guest-zod"), "zod", EvalFlags.TYPE_MODULE, CompileFlags.STRIP_SOURCE);
writeFileSync("dist/guest-zod.bin", zod);
rmSync("dist/guest.js");
vm.dispose();

const inputs = built.flatMap(({ metafile }) => Object.keys(metafile?.inputs ?? {}));
const libraries = new Set(inputs.flatMap((path) => path.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []));
const notices = [...libraries].sort().map((dir) => {
  const { name, version, license } = JSON.parse(readFileSync(`${dir}/package.json`, "utf8"));
  const file = readdirSync(dir).find((each) => /^licen[cs]e/i.test(each));
  return `${name} ${version} (${license})\n\n${file ? readFileSync(`${dir}/${file}`, "utf8") : ""}`;
});
writeFileSync("dist/LICENSES.txt", notices.join("\n\n"));

// Nobody imports the library from Pi's own clone, which has no TypeScript.
if (process.argv.includes("--types") && existsSync("node_modules/typescript")) await import("./build-types.mjs");
