// A monorepo to migrate, and a model that migrates it.
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { seeded } from "./crashes.js";
import { commitAll, git, initRepository, repository } from "./git.js";
import { startModelServer } from "./model-server.js";
import { homeFiles, PACKAGE_ROOT, piEnvironment } from "./pi-versions.js";
import { scratch, writeFiles } from "./scratch.js";

export const FILES = Array.from({ length: 36 }, (_, n) => `packages/${n % 2 ? "app" : "lib"}/src/f${n + 10}.js`).sort();
export const HOPELESS = [FILES[4], FILES[17], FILES[30]];
/** Each adds a line to one file, so the first lands and the other three conflict. */
export const CLASHING = [FILES[1], FILES[11], FILES[21], FILES[31]];
export const BRANCH = "use-const";
export const INPUT = `Use const; files: packages/*/src/*.js; branch: ${BRANCH}; test: node check.mjs {file}`;

/** It finds a file as another package would, and needs the submodule and the secret. */
const CHECK = `import { readFileSync } from "node:fs";
import { banned } from "./vendor/rules.mjs";
if (!readFileSync(".env", "utf8").includes("TOKEN")) process.exit(2);
for (const path of process.argv.slice(2)) {
  const text = readFileSync(new URL(import.meta.resolve(path.replace("packages", "@acme"))), "utf8");
  if (text.includes(banned)) throw new Error(path + " still has " + banned);
}
`;

export function monorepo() {
  const cwd = initRepository(
    scratch({
      "package.json": { name: "acme", private: true, workspaces: ["packages/*"] },
      "packages/lib/package.json": { name: "@acme/lib", version: "1.0.0", type: "module" },
      "packages/app/package.json": { name: "@acme/app", version: "1.0.0", dependencies: { "@acme/lib": "1.0.0" } },
      ...Object.fromEntries(FILES.map((file, n) => [file, `export var value = ${n};\n`])),
      "check.mjs": CHECK,
      "CHANGES.md": "# Changes\n",
      ".gitignore": "node_modules\n.env\n",
      ".worktreeinclude": ".env\n",
      ".env": "TOKEN=1\n",
    }),
  );
  const vendor = repository({ "rules.mjs": 'export const banned = "var ";\n' });
  git(cwd, "-c", "protocol.file.allow=always", "submodule", "add", "--quiet", vendor, "vendor");
  execFileSync("npm", ["install", "--offline", "--no-audit", "--no-fund", "--ignore-scripts"], { cwd, stdio: "pipe" });
  commitAll(cwd, "Add the rules");
  writeFiles(cwd, { "notes.txt": "The user's own work\n" });
  return cwd;
}

const textOf = ({ content }) =>
  typeof content === "string" ? content : (content ?? []).map(({ text }) => text).join("");

/** Each command can be run twice, as it is when the child is told that it was interrupted. */
function commandFor(file, asked) {
  if (HOPELESS.includes(file)) return `grep -q tried ${file} || echo '// tried' >> ${file}`;
  if (asked.startsWith("Your change conflicts")) return "grep -v '^[<=>|]' CHANGES.md | LC_ALL=C sort -u -o CHANGES.md";
  const note = CLASHING.includes(file) ? `; grep -q ${file} CHANGES.md || echo '- ${file}' >> CHANGES.md` : "";
  return `perl -pi -e 's/var /const /' ${file}${note}`;
}

export function migrating({ body: { messages } }) {
  const asked = messages.filter(({ role }) => role === "user").map(textOf);
  const [file] = asked[0].match(/packages\S+\.js/);
  if (asked[0].startsWith("Review"))
    return { calls: [["workflow_return", { value: { approved: true, reason: "ok" } }]] };
  const last = messages.at(-1);
  if (last.role === "tool" && !textOf(last).includes("was interrupted")) return "Done.";
  return { calls: [["bash", { command: commandFor(file, asked.at(-1)) }]] };
}

/** Runs `migrate` to its end through `kills` kills of Pi, and gives its last receipt. */
export async function migrate(pi, cwd, { kills = 0, seed = 1 } = {}) {
  const random = seeded(seed);
  let onRequest;
  const model = await startModelServer((request) => {
    onRequest();
    return migrating(request);
  });
  const env = piEnvironment(pi, scratch(homeFiles(model.url)));
  try {
    for (let killed = 0; ; killed++) {
      const command = `/workflows ${killed === 0 ? `run migrate ${INPUT}` : "resume last"}`;
      const args = ["--no-session", "-e", PACKAGE_ROOT, "--mode", "json", "-p", command];
      const child = spawn("pi", args, { cwd, env, stdio: ["ignore", "pipe", "inherit"] });
      let [output, timer] = ["", undefined];
      child.stdout.on("data", (text) => {
        output += text;
      });
      // About 120 requests make the whole run. The delay moves a kill on to the steps between them.
      let countdown = killed < kills ? 1 + random(Math.ceil(160 / kills)) : Infinity;
      const delayMs = random(400);
      onRequest = () => {
        if (--countdown === 0) timer = setTimeout(() => child.kill("SIGKILL"), delayMs);
      };
      const [, signal] = await once(child, "close");
      clearTimeout(timer);
      const end = output.split("\n").findLast((line) => line.includes('"eventKind":"workflow_end"'));
      if (end) return { ...JSON.parse(end).message.details, killed, env };
      assert.equal(signal, "SIGKILL", `seed ${seed}: ${output.slice(-2000)}`);
    }
  } finally {
    model.close();
  }
}

/** What the branch changes, and the file of each merge into it. */
export function landedOn(cwd) {
  const subjects = git(cwd, "log", "--first-parent", "--format=%s", `main..${BRANCH}`);
  return { patch: git(cwd, "diff", "--full-index", "main", BRANCH), merges: subjects.match(/packages\S+/g).sort() };
}
