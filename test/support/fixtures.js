import { cpSync, readdirSync, renameSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { scratch } from "./scratch.js";

/** A new project that holds one of the stored runs in test/fixtures/runs. */
export function projectWith(fixture) {
  const cwd = scratch();
  cpSync(join(import.meta.dirname, "../fixtures/runs", fixture), cwd, { recursive: true });
  // A copy has new times, and a fresh owner.json from another machine is a heartbeat.
  for (const file of readdirSync(cwd, { recursive: true })) utimesSync(join(cwd, file), 1e9, 1e9);
  renameSync(join(cwd, "state"), join(cwd, ".locus-pi"));
  return cwd;
}
