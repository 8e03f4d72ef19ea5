// This process as the host of a remote run.
import { onTestFinished, vi } from "vitest";
import { STATE } from "./layout.js";
import { runBody } from "./library.js";
import { QUEUE } from "./remote.js";
import { writeFiles } from "./scratch.js";

/** Gives the library the server's address until the test ends. */
export function useServer(url) {
  vi.stubEnv("PI_WORKFLOWS_REMOTE", url);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** Runs a script with this process as its host. */
export function hostHere({ cwd, valkey }, body, { limits, ...options } = {}) {
  useServer(valkey.url);
  writeFiles(process.env.HOME, { [`${STATE}/settings.json`]: { limits: { ...limits } } });
  return runBody(body, { cwd, remote: QUEUE, trust: true, ...options });
}
