import { execFile, spawnSync } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { CLI } from "../support/cli.js";
import { counted, NO_REPEATS } from "../support/losses.js";
import { PI } from "../support/pi.js";
import { NO_VALKEY } from "../support/valkey.js";

/** Nothing on the machine changes, and all that is started inside ends with the first process. */
const PRIVATE = ["--user", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"];
const NO_NAMESPACES = spawnSync("unshare", [...PRIVATE, "ip", "link", "add", "type", "veth"]).status !== 0;
const LIMIT_MS = 240_000;

test.skipIf((NO_VALKEY || NO_NAMESPACES) && !process.env.NO_SKIPS)(
  "a link that is cut briefly costs nothing; past the silence limit the child moves, and its worker serves again later",
  { timeout: LIMIT_MS + 10_000 },
  async () => {
    const program = [process.execPath, join(import.meta.dirname, "../support/cut-link.js"), CLI, PI.name];
    const options = { timeout: LIMIT_MS, killSignal: "SIGKILL" };
    const { stdout } = await promisify(execFile)("unshare", [...PRIVATE, ...program], options);
    const { short, long, after, keys } = JSON.parse(stdout);
    const result = counted(3);
    expect(short).toEqual({ result, placed: [expect.any(String)], repeats: NO_REPEATS });
    expect(long).toMatchObject({ result, repeats: { turns: ["a-1"], tools: [] } });
    expect(long.placed.toSorted()).toEqual(["one", "two"]);
    expect(after).toEqual({ result, placed: [long.placed[0]], repeats: NO_REPEATS });
    expect(keys).toEqual([]);
  },
);
