import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runBody, storedResult } from "../support/library.js";
import { scratch, writeFiles } from "../support/scratch.js";

test("a prompt file is filled in one pass, and only from inside the script's folder", async () => {
  const outside = join(scratch({ "out.prompt.md": "outside" }), "out.prompt.md");
  const cwd = scratch({
    "p/a.prompt.md": "\uFEFF{{A}} {{B_2}}\r\n{{A}} {{a}} {{ A }} {x}",
    "only.prompt.md": "{{A}}",
    "blank.prompt.md": " \n",
    "wide.prompt.md": Buffer.from("\uFEFFtext", "utf16le"),
    "folder.prompt.md/x": "",
    "notes.md": "x",
  });
  symlinkSync(outside, join(cwd, "out.prompt.md"));
  symlinkSync("only.prompt.md", join(cwd, "in.prompt.md"));
  const filled = [
    [["p/a.prompt.md", { A: "{{B_2}}", B_2: "$&" }], "{{B_2}} $&\n{{B_2}} {{a}} {{ A }} {x}"],
    [["./in.prompt.md", { A: "linked" }], "linked"],
  ];
  const refused = [
    [["only.prompt.md"], "needs the variable A"],
    [["only.prompt.md", { A: "x", B: "y" }], "no placeholder {{B}}"],
    [["only.prompt.md", { A: 1 }], "variables.A"],
    [["only.prompt.md", { A: " " }], "blank"],
    [["blank.prompt.md"], "blank"],
    [["wide.prompt.md"], "UTF-8"],
    [["folder.prompt.md"], "not a file"],
    [["absent.prompt.md"], "no such file"],
    [["notes.md"], "must end in .prompt.md"],
    [[outside], "must be relative"],
    [["../out.prompt.md"], "outside the script's folder"],
    [["out.prompt.md"], "outside the script's folder"],
    [[], "path"],
  ];
  const body = `return parallel(${JSON.stringify([...filled, ...refused])}.map(([args]) => () =>
    dsl.promptFile(...args).catch((error) => [error.message])));`;
  expect((await runBody(body, { cwd })).result).toEqual([
    ...filled.map(([, prompt]) => prompt),
    ...refused.map(([, part]) => [expect.stringContaining(part)]),
  ]);
});

test("a prompt file is read once a run and snapshotted, and a resume sees an edit", async () => {
  const cwd = scratch({ "a.prompt.md": "old" });
  const body =
    'await agent("edit"); const ask = async () => agent(await dsl.promptFile("a.prompt.md")); return [await ask(), await ask()];';
  const answer = ({ prompt }) => {
    if (prompt === "old") writeFiles(cwd, { "a.prompt.md": "new" });
    return prompt;
  };
  const first = await runBody(body, { cwd, answer });
  expect(first.result).toEqual(["old", "old"]);
  const { resourceEvidence } = storedResult(first);
  expect(resourceEvidence.map(({ snapshotPath }) => readFileSync(snapshotPath, "utf8"))).toEqual(["old"]);
  const second = await runBody(body, { cwd, answer, resumeFromRunId: first.runId });
  expect(second.runner.prompts).toEqual(["new", "new"]);
});
