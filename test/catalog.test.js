import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { fakeRunner, runBody, storedResult, workflow } from "./support/library.js";
import { scratch, writeFiles } from "./support/scratch.js";

const SHELF = ".locus-pi/workflows";
const says = (text) => workflow(`return ${JSON.stringify(text)};`);
const saved = (names, text) =>
  Object.fromEntries(names.map((name) => [`${SHELF}/${name}.workflow.mjs`, says(`${text} ${name}`)]));
const run = async (cwd, target) => storedResult(await runWorkflow({ cwd, target, runner: fakeRunner() }));
const refusal = (cwd, target) =>
  run(cwd, target).then(
    ({ error }) => error,
    ({ code, message }) => `${code}: ${message}`,
  );

test("the nearest project folder wins, then the user's, then the package", async () => {
  const root = scratch({ ".git/HEAD": "", ...saved(["a", "b/b", "b/lint"], "root") });
  const cwd = join(root, "sub");
  writeFiles(cwd, saved(["a"], "near"));
  writeFiles(process.env.HOME, saved(["a", "b", "c"], "user"));
  const found = await Promise.all(["a", "b", "b/lint", "c", "live-smoke"].map((name) => run(cwd, name)));
  expect(found).toMatchObject([
    { result: "near a", target: { kind: "name", source: "project" } },
    { result: "root b/b" },
    { result: "root b/lint" },
    { result: "user c", target: { source: "personal" } },
    { target: { source: "package" } },
  ]);
});

test("a path starts at the project root, and may go through links that stay in the project", async () => {
  const root = scratch({ ".git/HEAD": "", "sub/my flow.mjs": says("ran") });
  const alias = join(scratch(), "alias");
  symlinkSync(root, alias);
  symlinkSync("sub/my flow.mjs", join(root, "link.mjs"));
  const targets = ["sub/my flow.mjs", "./link.mjs", join(root, "link.mjs"), join(alias, "sub/my flow.mjs")];
  const found = await Promise.all(targets.map((target) => run(join(alias, "sub"), target)));
  expect(found.map(({ result, target }) => `${result} ${target.ref}`)).toEqual(
    ["sub/my flow.mjs", "link.mjs", "link.mjs", "sub/my flow.mjs"].map((ref) => `ran ${ref}`),
  );
});

test("a broken or missing target is refused with its cause, and never falls through", async () => {
  const outside = scratch({ "x.mjs": says("outside"), "far.workflow.mjs": says("outside") });
  const cwd = scratch({
    ...saved(["review/review", "group/one", "both", "both/both"], "project"),
    [`${SHELF}/empty/notes.md`]: "",
    [`${SHELF}/folder.workflow.mjs/x`]: "",
  });
  writeFiles(process.env.HOME, saved(["review/extra", "empty", "both", "gone"], "user"));
  const links = {
    "out.mjs": join(outside, "x.mjs"),
    "dangling.mjs": "nowhere",
    [`${SHELF}/far`]: outside,
    [`${SHELF}/gone`]: "nowhere",
    [`${SHELF}/leak.workflow.mjs`]: join(outside, "x.mjs"),
  };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(cwd, name));
  const expected = {
    reveiw: /^workflow_not_found: .*review/,
    Review: /^workflow_not_found: .*review/,
    "review/extra": /has no workflow "review\/extra"/,
    group: /^workflow_group_only: .*group\/one/,
    both: /have the same name/,
    empty: /holds no workflow/,
    folder: /is not a file/,
    far: /links outside/,
    leak: /links outside/,
    gone: /link to nothing/,
    "out.mjs": /links outside the project/,
    "dangling.mjs": /link to nothing/,
    "missing.mjs": /no script at missing\.mjs/,
    "out.mjs/x.mjs": /no script at/,
    "../x.mjs": /outside the project/,
    [join(outside, "x.mjs")]: /outside the project/,
  };
  for (const [target, reason] of Object.entries(expected))
    expect.soft(await refusal(cwd, target), target).toMatch(reason);
});

test("a search folder that is a file or leaves the project is an error", async () => {
  const linked = scratch({ ".locus-pi/keep": "" });
  symlinkSync(scratch(), join(linked, SHELF));
  expect(await refusal(linked, "live-smoke")).toMatch(/links outside/);
  expect(await refusal(scratch({ [SHELF]: "" }), "live-smoke")).toMatch(/not a directory/);
});

test("a script runs up to the size limit and is refused above it", async () => {
  const padded = (size) => `return "${"x".repeat(size)}".length;`;
  expect(storedResult(await runBody(padded(2_000_000))).result).toBe(2_000_000);
  expect((await runBody(padded(2 ** 21))).error).toMatch(/over the limit.*limits\.scriptBytes/);
  expect((await runBody(`return ${"[".repeat(50_000)}`)).error).toMatch(/nested too deeply|stack/i);
});
