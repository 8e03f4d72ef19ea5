import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sample } from "openapi-sampler";
import { expect, test } from "vitest";
import { journalOf, runSource } from "./support/library.js";
import { PACKAGE_ROOT } from "./support/pi-versions.js";
import { scratch } from "./support/scratch.js";

const pages = ["README.md", ...readdirSync(join(PACKAGE_ROOT, "docs")).map((name) => `docs/${name}`)];
const examples = pages
  .filter((page) => page.endsWith(".md"))
  .flatMap((page) => {
    const text = readFileSync(join(PACKAGE_ROOT, page), "utf8");
    return [...text.matchAll(/^```js\n(.*?)^```$/gms)]
      .filter(([, source]) => source.includes("export default"))
      .map((block) => [`${page}:${text.slice(0, block.index).split("\n").length}`, block[1]]);
  });

async function answer({ shape }, _signal, host) {
  if (shape) await host.submit({ calls: [{ value: shape.choice?.[0] ?? sample(shape.schema) }] });
  return "An answer.";
}

function repository() {
  const cwd = scratch({ ".gitignore": "*\n" });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd });
  git("init", "-q");
  git("commit", "-q", "--allow-empty", "-m", "Start");
  return cwd;
}

test("the README and both references have examples to run", () => {
  expect(examples.map(([place]) => place.split(":")[0])).toEqual(
    expect.arrayContaining(["README.md", "docs/dsl.md", "docs/agents.md"]),
  );
});

test.for(examples)("the script at %s completes, with no lost call or unknown option", async ([, source]) => {
  const run = await runSource(source, { cwd: repository(), answer });
  expect([run.error, run.disposition.status, run.totals.lost]).toEqual([undefined, "completed", 0]);
  expect(journalOf(run).filter(({ message }) => message?.includes("has no option"))).toEqual([]);
});
