// These tests are slow and need the npm registry, so `npm test` leaves them out.
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: { include: ["test/install/*.test.js"], testTimeout: 600_000, hookTimeout: 600_000, maxConcurrency: 2 },
});
