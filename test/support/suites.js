// Sorts test files by what they import, directly or through support code.
import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";

function reached(file, seen = new Set()) {
  if (seen.has(file)) return seen;
  seen.add(file);
  for (const [, path] of readFileSync(file, "utf8").matchAll(/^(?:import|export) [\w\s,{}*]+ from "(\.[^"]+\.js)";$/gm))
    reached(join(dirname(file), path), seen);
  return seen;
}

function uses(file, ...support) {
  const modules = reached(file);
  return support.some((name) => modules.has(join(import.meta.dirname, name)));
}

/** These build the package anew, fuzz git, wait out real limits, kill processes, or run other people's programs. */
const LONG = [
  ...["steps/new-kind", "trees/property", "faults/slow-servers", "packaged/migrate", "resume/drift-checkout"],
  ...["pi/detach", "pi/processes", "resume/turns-pi", "resume/git-clean"],
  ...["agent/extensions", "cli/report", "pi/llama"],
];
const isLong = (file) => LONG.some((name) => file.endsWith(`/${name}.test.js`));

/** Each says whether a test file, by its absolute path, is in the suite. */
export const SUITES = {
  usual: (file) => !SUITES.long(file) && !SUITES.remote(file),
  long: (file) => (isLong(file) || uses(file, "migration.js", "turn-crashes.js")) && !SUITES.remote(file),
  remote: (file) => uses(file, "valkey.js"),
  local: (file) => !SUITES.remote(file),
  quick: (file) => SUITES.usual(file) && !uses(file, "pi.js", "cli.js", "tmux.js", "git.js"),
  pi: (file) => uses(file, "pi.js") && !SUITES.remote(file),
};
