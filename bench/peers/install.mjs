import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { PACKAGE_ROOT } from "../../test/support/pi-versions.js";

const NODE_24 = join(PACKAGE_ROOT, ".cache/node24");
const PEERS = join(PACKAGE_ROOT, ".cache/peers");
/** The user's own, for npm's settings: the benchmarks replace HOME. */
const ENV = { ...process.env };

/** Copies this folder to .cache/peers, installs it if its manifest has changed, and returns the copy. */
export function installPeers() {
  cpSync(join(PACKAGE_ROOT, "bench/peers"), PEERS, { recursive: true });
  const manifest = readFileSync(join(PEERS, "package.json"), "utf8");
  const stamp = join(PEERS, "node_modules/.installed");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === manifest) return PEERS;
  console.error("Installing the peers. Compiling SQLite takes a few minutes.");
  const env = {
    ...ENV,
    PATH: `${NODE_24}/bin:${ENV.PATH}`,
    // With Node's own headers, better-sqlite3 needs nothing but the registry.
    npm_config_build_from_source: "true",
    npm_config_nodedir: NODE_24,
  };
  const args = ["install", "--prefix", PEERS, "--no-package-lock", "--no-audit", "--no-fund"];
  execFileSync("npm", args, { cwd: PEERS, env, stdio: ["ignore", 2, 2] });
  writeFileSync(stamp, manifest);
  return PEERS;
}
