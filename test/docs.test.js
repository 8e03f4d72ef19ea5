import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { answerHandoff, checkFile, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { repository } from "./support/git.js";
import { journalOf, runBody } from "./support/library.js";
import { PACKAGE_ROOT } from "./support/pi-versions.js";
import { scratch, writeFiles } from "./support/scratch.js";

const pages = ["docs", "skills", "examples"]
  .flatMap((dir) => readdirSync(join(PACKAGE_ROOT, dir), { recursive: true }).map((name) => `${dir}/${name}`))
  .concat("README.md")
  .filter((page) => page.endsWith(".md"));

/** Every block of JavaScript is a script, in either dialect, unless it is a program that imports the library. */
const examples = pages.flatMap((page) => {
  const text = readFileSync(join(PACKAGE_ROOT, page), "utf8");
  return [...text.matchAll(/^( *)```(js|mjs|javascript|ts)\b.*?\n(.*?)^\1```$/gms)]
    .filter(([, , language]) => language !== "ts" || page.startsWith("skills/"))
    .filter(([, , , source]) => !source.includes('from "pi-workflow-host"'))
    .map((block) => [`${page}:${text.slice(0, block.index).split("\n").length}`, block[3]]);
});

const pathOf = (source) => source.match(/^\/\/ (\S+\.(?:m?js|ts))\n/)?.[1];

/** An example whose first line names a file is there for the others to invoke. */
const saved = Object.fromEntries(examples.map(([, source]) => [pathOf(source), source]).filter(([path]) => path));

/** One that is saved under lib/ is a helper, which runs with the script that imports it. */
const scripts = examples.filter(([, source]) => !/\/lib\//.test(pathOf(source)));

/** The launch that an example's first run leads to, if it has a second half. */
function sequel({ operatorHandoff, runId, result }, cwd) {
  if (result?.artifactId) return { input: JSON.stringify(result) };
  const questions = operatorHandoff?.questions;
  const typed = ({ id, options }) => (questions.length > 1 ? `${id}=` : "") + (options?.[0].label ?? "Yes.");
  return questions && answerHandoff(cwd, runId, questions.map(typed));
}

test("scripts are found in the README, the docs and the skills", () => {
  const places = new Set(examples.map(([place]) => place.split(/[:/]/)[0]));
  expect([...places]).toEqual(expect.arrayContaining(["README.md", "docs", "skills"]));
});

test("every script passes the checker, and the skills' standard ones in the strictest mode", async () => {
  const problems = [];
  const cwd = scratch();
  for (const [place, source] of scripts) {
    const mode = place.startsWith("skills/") && source.includes('"standard"') ? "orchestration-only" : undefined;
    const path = pathOf(source) ?? "example.js";
    writeFiles(cwd, { ...saved, [path]: source });
    const { diagnostics } = await checkFile(cwd, path, mode);
    const real = diagnostics.filter(({ code, severity }) => code !== "WF_IMPORT" || severity === "error");
    problems.push(...real.map(({ line, message }) => `${place} +${line}: ${message}`));
  }
  // The checker's thread idles for a minute, unless the end of a run closes it.
  await runBody("return 1;");
  expect(problems).toEqual([]);
});

test.for(scripts)("the script at %s rehearses, with no lost call or unknown option", async ([, source]) => {
  const path = pathOf(source) ?? "example.js";
  const cwd = repository({ ".gitignore": "*\n", ...saved, [path]: source });
  // A saved script finds its children by its name.
  const name = path.match(/^\.locus-pi\/workflows\/([^/]+)\/\1\.workflow\.mjs$/)?.[1];
  const options = { cwd, target: name ?? path, rehearse: true, trust: true, noOperator: false };
  // A script in Claude Code's dialect cannot read items.
  const items = source.includes("export default") ? ["src/", "test/"] : undefined;
  const json = source.match(/--input-json '(.*)'/)?.[1];
  const first = await runWorkflow({ ...options, items, inputValue: json && JSON.parse(json) });
  const next = sequel(first, cwd);
  const run = next ? await runWorkflow({ ...options, ...next }) : first;
  expect([run.error, run.disposition.status, run.totals.lost]).toEqual([undefined, "completed", 0]);
  expect(
    [first, run].flatMap((each) => journalOf(each)).filter(({ message }) => message?.includes("has no option")),
  ).toEqual([]);
});
