// Slips in a script, its name or its args that would otherwise give a wrong result and no word of it.
import { describe, expect, test } from "vitest";
import { cli } from "../support/cli.js";
import { fakeRunner, runBody } from "../support/library.js";
import { runClaude } from "./support.js";

const has = (text) => expect.stringContaining(text);
const named = (name, result) => `export const meta = { name: "${name}" };\nreturn "${result}";`;
const saved = (files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`.claude/workflows/${name}`, text]));

describe("a name", () => {
  const runSaved = (target, files) => runClaude("", { target, files: saved(files) });

  test("is the original's, and a copy goes by its file's", async () => {
    const files = {
      "audit copy.js": named("audit", "copy"),
      "audit.bak.js": named("audit", "old"),
      "audit.js": named("audit", "new"),
    };
    const [original, copy] = [await runSaved("audit", files), await runSaved("audit.bak", files)];
    expect([original.result, copy.result]).toEqual(["new", "old"]);
    expect(
      (await cli(copy.cwd, "list")).stdout
        .match(/^\s*audit(\.bak| copy)?/gm)
        .map((name) => name.trim())
        .sort(),
    ).toEqual(["audit", "audit copy", "audit.bak"]);
  });

  test("that two files claim alike is refused", async () => {
    const run = await runSaved("audit", { "a.js": named("audit", "a"), "b.js": named("audit", "b") });
    expect(run.error).toMatch(/a\.js and .*b\.js have the same name/);
  });

  test.each([
    ["an old meta that is commented out", '/*\nexport const meta = { name: "old" }\n*/'],
    ["a glob in a comment", "// Reads src/*.js"],
  ])("is found behind %s", async (_title, before) => {
    expect((await runSaved("new", { "a.js": `${before}\n${named("new", "ran")}` })).result).toBe("ran");
  });

  test("of a .js file among the modules says where that belongs", async () => {
    const run = runClaude("", { target: "plain", files: { ".locus-pi/workflows/plain.js": "return 1" } });
    await expect(run).rejects.toThrow(/Rename .*plain\.js to plain\.workflow\.mjs or/);
  });
});

test.each([
  [`'{"dirs":["lib"]}'`, "no quotes around the whole"],
  ['{dirs:["lib"]}', "not valid JSON"],
  ['{"dirs":["lib",]}', "not valid JSON"],
  ['{"id":1234567890123456789}', "would be rounded"],
])("the input %s is refused", async (input, said) => {
  await expect(runClaude("return args;", { input })).rejects.toThrow(said);
});

test.each(["{name} is a placeholder", "[urgent] look", "fix {a: 1}"])("the input %s stays text", async (input) => {
  expect((await runClaude("return args;", { input })).result).toBe(input);
});

test("parallel() keeps to its concurrency", async () => {
  const source = `let open = 0, most = 0;
    const branch = async () => { most = Math.max(most, ++open); await agent("a"); open--; };
    await parallel([branch, branch, branch], { concurrency: 1, label: "ignored" });
    return most;`;
  expect((await runClaude(source)).result).toBe(1);
});

test("phase() refuses a function, in both dialects", async () => {
  const body = 'await phase("Scan", () => agent("a")); return "done";';
  for (const run of [await runClaude(body), await runBody(body)]) expect(run.error).toEqual(has("takes only a title"));
});

test("a function that is only exported is refused, and a result that is dropped draws a warning", async () => {
  const exported = 'export async function main() { return await agent("a"); }';
  expect((await runClaude(exported)).error).toEqual(has("Nothing calls main()"));
  expect((await runClaude(`${exported}\nawait main();`)).warnings).toEqual([has("Put return before the call")]);
  const good = await runClaude(`${exported}\nreturn main();`, { answer: () => "said" });
  expect([good.result, good.warnings]).toEqual(["said", undefined]);
});

test("effort is read in any letter case, and an unknown one draws a warning", async () => {
  const runner = fakeRunner(({ thinking }) => thinking ?? "none");
  const run = await runClaude('return [await agent("a", { effort: "High" }), await agent("b", { effort: "hihg" })];', {
    runner,
  });
  expect([run.result, run.warnings]).toEqual([["high", "none"], [has('Did you mean "high"')]]);
});
