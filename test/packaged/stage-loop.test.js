import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { verifiedArtifacts } from "../support/library.js";
import { observe, rehearse } from "./support.js";

const ROUND = ["implement", "review", "checks", "decision"];

test("a stage that is ready in round 3 is committed after 13 calls", async () => {
  const run = await rehearse("stage-loop", {
    review: ["first review", "second review", "third review"],
    decision: ["needs_fix", "needs_fix", "ready"],
    commit: { outcome: "committed", report: "abc123" },
  });
  expect(run).toMatchObject({ exitCode: 0, result: { name: "stage.md" } });
  expect(run.labels).toEqual([...ROUND, ...ROUND, ...ROUND, "commit"]);
  expect(readFileSync(run.primaryOutputPath, "utf8")).toContain("abc123");
  const round = verifiedArtifacts(run).find(({ name }) => name === "round-2.md");
  expect(round.text).toMatch(/^# Round 2: needs_fix\n.*second review/s);
});

test("every step gets the task and the workspace, and the decision gets the three reports", async () => {
  const run = await observe("stage-loop", { commit: { outcome: "committed", report: "done" } }, { input: "docs/t.md" });
  for (const label of [...ROUND, "commit"]) {
    expect(run.promptOf(label)).toContain(`Workspace: ${run.workspaceDir}\n<request>\ndocs/t.md\n`);
  }
  expect(run.promptOf("decision")).toMatch(/answer of implement.*answer of review.*answer of checks/s);
});

test.each([
  ["gate_blocked", { decision: "blocked" }, "round-1.md", 4],
  ["fix_round_cap", { decision: "needs_fix" }, "round-3.md", 12],
  ["commit_refused", { commit: { outcome: "refused", report: "a hook failed" } }, "stage.md", 5],
])("%s fails the run, with its evidence", async (summary, answers, name, calls) => {
  const run = await rehearse("stage-loop", answers);
  expect(run).toMatchObject({ exitCode: 1, result: { ok: false, status: "blocked", summary, evidence: { name } } });
  expect(run.labels).toHaveLength(calls);
});

test("a decision that is no verdict commits nothing", async () => {
  const run = await rehearse("stage-loop", { decision: "probably fine" });
  expect(run).toMatchObject({ result: { summary: "gate_blocked" }, labels: ROUND });
});
