import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

/** A new folder inside this test's own, holding `files`. Objects are written as JSON. */
export function scratch(files = {}) {
  const dir = realpathSync(mkdtempSync(join(process.env.TMPDIR, "d-")));
  writeFiles(dir, files);
  return dir;
}

export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    const raw = typeof content === "string" || content instanceof Uint8Array;
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), raw ? content : JSON.stringify(content));
  }
}
