// A real Valkey on loopback.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { PACKAGE_ROOT } from "./pi-versions.js";

/** Installed by scripts/install-valkey.sh. */
const BIN = join(PACKAGE_ROOT, ".cache/valkey/bin");

export const NO_VALKEY = !existsSync(join(BIN, "valkey-server"));

if (NO_VALKEY && process.env.NO_SKIPS) throw new Error("Run scripts/install-valkey.sh first.");

export async function freePort() {
  const server = createServer();
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}

/** It keeps nothing on disk. `cli` talks to it through a socket in `dir`, whatever `flags` do to its port. */
export async function startValkey(dir, flags = () => []) {
  const port = await freePort();
  const socket = join(dir, "valkey.sock");
  const args = ["--port", port, "--bind", "127.0.0.1", "--save", "", "--unixsocket", socket, ...flags(port)];
  let child;
  const valkey = {
    port,
    url: `redis://127.0.0.1:${port}`,
    cli: (...words) => execFileSync(join(BIN, "valkey-cli"), ["-s", socket, ...words], { encoding: "utf8" }).trim(),
    /** Less the notes for workers that fell silent, which expire. A busy machine can make any worker one. */
    keys: () =>
      valkey
        .cli("keys", "*")
        .split("\n")
        .filter((key) => key && !key.startsWith("pi-workflows:left:")),
    start() {
      child = spawn(join(BIN, "valkey-server"), args, { cwd: dir, stdio: ["ignore", "pipe", "inherit"] });
      let said = "";
      return new Promise((resolve, reject) => {
        child.stdout.on("data", (text) => {
          said += text;
          if (said.includes("Ready to accept connections unix")) resolve();
        });
        child.once("close", () => reject(new Error(said)));
      });
    },
    kill: () => child.kill("SIGKILL") && once(child, "close"),
  };
  await valkey.start();
  return valkey;
}
