import { defaultExclude, defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.js"],
    exclude: [...defaultExclude, "test/install/**"],
    setupFiles: ["test/support/setup.js"],
    testTimeout: 90_000,
    hookTimeout: 30_000,
    maxWorkers: 3,
    // Loading the package and warming QuickJS again for each file would be a quarter of the suite's time.
    isolate: false,
    // The built package finds its worker and WebAssembly by real paths, so Node must load it.
    server: { deps: { external: [/\/dist\//] } },
  },
});
