// Builds dist/. It runs on install from git, where only `dependencies` are present.
import { execFileSync } from "node:child_process";
import { existsSync, rmSync } from "node:fs";
import { build } from "esbuild";

const TSC = "node_modules/typescript/bin/tsc";

rmSync("dist", { recursive: true, force: true });
await Promise.all([
  build({
    entryPoints: {
      library: "src/library.ts",
      extension: "src/extension/main.ts",
      bridge: "src/extension/bridge.ts",
      cli: "src/cli/main.ts",
      helper: "src/worker/helper.ts",
      worker: "src/worker/main.ts",
      schema: "src/host/compute/schema.ts",
      sample: "src/host/compute/sample.ts",
      analyze: "src/host/source/analyze.ts",
      check: "src/host/source/check/main.ts",
    },
    outdir: "dist",
    bundle: true,
    splitting: true,
    packages: "external",
    platform: "node",
    format: "esm",
    target: "node20",
  }),
  build({
    entryPoints: { guest: "src/worker/guest/main.ts", "guest-url": "whatwg-url" },
    outdir: "dist",
    mainFields: ["main"],
    bundle: true,
    platform: "neutral",
    format: "iife",
    globalName: "guest",
    target: "es2023",
  }),
  build({
    entryPoints: { "report-page": "src/views/report/page/main.ts", "report-style": "src/views/report/page/style.css" },
    outdir: "dist",
    bundle: true,
    minify: true,
    target: "es2023",
  }),
]);

if (process.argv.includes("--types") && existsSync(TSC)) {
  execFileSync(
    process.execPath,
    [TSC, "--noEmit", "false", "--emitDeclarationOnly", "--declaration", "--outDir", "dist/types"],
    { stdio: "inherit" },
  );
}
