import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { sample } from "openapi-sampler";
import { answerHandoff } from "pi-workflow-host";
import { expect, test } from "vitest";
import { repository } from "./support/git.js";
import { journalOf, runSource } from "./support/library.js";
import { PACKAGE_ROOT } from "./support/pi-versions.js";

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

/** An example whose first line names a file is there for the others to invoke. */
const saved = Object.fromEntries(
  examples.flatMap(
    ([, source]) =>
      source
        .match(/^\/\/ (\S+\.workflow\.mjs)\n/)
        ?.slice(1)
        .map((path) => [path, source]) ?? [],
  ),
);

/** The launch that an example's first run leads to, if it has a second half. */
function sequel({ operatorHandoff, runId, result, cwd }) {
  if (result?.artifactId) return { input: JSON.stringify(result) };
  const questions = operatorHandoff?.questions;
  const typed = ({ id, options }) => (questions.length > 1 ? `${id}=` : "") + (options?.[0].label ?? "Yes.");
  return questions && answerHandoff(cwd, runId, questions.map(typed));
}

test("the README and both references have examples to run", () => {
  expect(examples.map(([place]) => place.split(":")[0])).toEqual(
    expect.arrayContaining(["README.md", "docs/dsl.md", "docs/agents.md"]),
  );
});

test.for(examples)("the script at %s completes, with no lost call or unknown option", async ([, source]) => {
  const options = { cwd: repository({ ".gitignore": "*\n", ...saved }), answer, noOperator: false };
  const first = await runSource(source, options);
  const next = sequel(first);
  const run = next ? await runSource(source, { ...options, ...next }) : first;
  expect([run.error, run.disposition.status, run.totals.lost]).toEqual([undefined, "completed", 0]);
  expect(
    [first, run].flatMap((each) => journalOf(each)).filter(({ message }) => message?.includes("has no option")),
  ).toEqual([]);
});
