import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

export const PACKAGE_ROOT = fileURLToPath(new URL("../..", import.meta.url)).replace(/\/$/, "");

const bin = (...folders) => [...folders, "/usr/bin", "/bin"].join(":");
const cache = join(PACKAGE_ROOT, ".cache");

export const EARLIER_PI = {
  name: "Pi 0.73",
  path: bin(join(PACKAGE_ROOT, "node_modules/.bin"), dirname(process.execPath)),
};

/** Installed by scripts/install-current-pi.sh. */
export const CURRENT_PI = {
  name: "Pi 1.11",
  current: true,
  missing: !existsSync(join(cache, "current-pi/node_modules/.bin/pi")),
  path: bin(join(cache, "current-pi/node_modules/.bin"), join(cache, "node24/bin")),
};

if (CURRENT_PI.missing && process.env.NO_SKIPS) throw new Error("Run scripts/install-current-pi.sh first.");

export const PIS = [EARLIER_PI, CURRENT_PI].filter((pi) => !pi.missing);

/** An environment with no provider keys, in which Pi stays offline. */
export function piEnvironment(pi, home) {
  return {
    PATH: pi.path,
    HOME: home,
    TMPDIR: process.env.TMPDIR,
    LANG: "C.UTF-8",
    PI_OFFLINE: "1",
    PI_TELEMETRY: "0",
    PI_SKIP_VERSION_CHECK: "1",
    NODE_COMPILE_CACHE: join(cache, "compiled"),
  };
}

/** The files of a home whose default model is `mock/m`, served at `url`. */
export function homeFiles(url, models = [{ id: "m" }]) {
  return {
    ".pi/agent/models.json": {
      providers: { mock: { baseUrl: url, api: "openai-completions", apiKey: "mock", models } },
    },
    ".pi/agent/settings.json": {
      defaultProvider: "mock",
      defaultModel: "m",
      enableAnalytics: false,
      cacheWarming: "off",
    },
  };
}
