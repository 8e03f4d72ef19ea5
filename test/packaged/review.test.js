import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { scratch } from "../support/scratch.js";
import { observe, rehearse } from "./support.js";

const NAME = "post-code-review";
const LANES = ["boundaries", "simplicity", "contracts", "style"];
const VALUES = {
  scope: { outcome: "pinned", summary: "one commit" },
  synthesis: { decision: "CHANGES_REQUIRED", summary: "CHANGES_REQUIRED: C-Q-001" },
};

test("with only a target, a review uses the workspace and the session's model, and says so", async () => {
  const run = await observe(NAME, VALUES, { input: "HEAD~1" });
  expect(run).toMatchObject({ exitCode: 0, result: VALUES.synthesis.summary, summary: VALUES.synthesis.summary });
  expect(readFileSync(run.primaryOutputPath, "utf8")).toContain("C-Q-001");
  expect(run.warnings).toEqual([expect.stringMatching(/"smol" is unassigned, so the session's model/)]);
  const labels = run.requests.map(({ label }) => label);
  expect(labels.toSpliced(1, 5)).toEqual(["scope", "necessity", "synthesis"]);
  expect(labels.slice(1, 6).sort()).toEqual(["admit style criteria", ...LANES].sort());
  for (const { prompt, label } of run.requests) {
    expect(prompt).toContain("<request>\nHEAD~1\n</request>");
    if (label !== "admit style criteria") expect(prompt).toContain(`Workspace: ${run.workspaceDir}\n`);
  }
});

test("an assigned smol role takes every call", async () => {
  const roles = { version: 1, roles: { smol: "acme/tiny" } };
  vi.stubEnv("PI_MODEL_ROLES_HOME", scratch({ "model-roles/config.json": roles }));
  onTestFinished(() => vi.unstubAllEnvs());
  const { requests, warnings } = await observe(NAME, VALUES);
  expect(warnings).toBeUndefined();
  expect(requests.map(({ model }) => model)).toEqual(Array(8).fill("acme/tiny"));
  const deepest = requests.filter(({ thinking }) => thinking === "xhigh").map(({ label }) => label);
  expect(deepest).toEqual(["contracts", "necessity", "synthesis"]);
});

test.each([
  ["a target that cannot be pinned", { scope: { outcome: "blocked", summary: "no such ref" } }, "no such ref", 1],
  ["unusable style criteria", { "admit style criteria": "failed" }, "readable, regular file", 5],
  ["a failed lane", { contracts: { error: "fell over" } }, "fell over", 6],
  ["a BLOCKED decision", { synthesis: { decision: "BLOCKED", summary: "B-Q-001 is open" } }, "B-Q-001 is open", 8],
])("%s fails the review there, with the cause", async (_title, answers, cause, calls) => {
  const run = await rehearse(NAME, answers);
  expect(run).toMatchObject({ exitCode: 1, summary: expect.stringContaining(cause), primaryOutputPath: undefined });
  expect(run.labels).toHaveLength(calls);
});

test("the style step names its reason for a program", async () => {
  const { result } = await rehearse(`${NAME}/style`, { "admit style criteria": "failed" });
  expect(result).toMatchObject({ ok: false, status: "failed", reason: "style_criteria_unavailable" });
});
