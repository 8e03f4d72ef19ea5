import { answerHandoff, runStatus, runWorkflow } from "pi-workflow-host";
import { expect, test } from "vitest";
import { projectWith } from "../support/fixtures.js";
import { fakeRunner } from "../support/library.js";
import { resume } from "../support/resume.js";

test.each([
  ["failed", "failed", 6, ["test b", "summary"], [["a", "b"], ["re: test a", "re: test b"], "re: summary"]],
  ["interrupted", "interrupted", 2, ["hold"], "re: hold"],
  ["saved-child", "failed", 1, ["test b"], ["re: fix a", "re: test b"]],
])("the stored run %s is read, and resumed in another folder", async (fixture, status, replayed, fresh, result) => {
  const cwd = projectWith(fixture);
  expect(runStatus("last", cwd)).toBe(status);
  const run = await resume({ cwd, runId: "last" });
  expect(run).toMatchObject({ ok: true, result, totals: { replayed }, runner: { prompts: fresh } });
});

test("a stored run that awaits an operator is continued", async () => {
  const cwd = projectWith("awaiting");
  expect(runStatus("last", cwd)).toBe("awaiting_operator");
  const run = await runWorkflow({ ...answerHandoff(cwd, "last", ["yes"]), cwd, runner: fakeRunner() });
  expect(run.result).toEqual(["yes", "re: plan"]);
});
