import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { SCRIPT, storedResult, workflow } from "../support/library.js";
import { PI, piProject } from "../support/pi.js";
import { writeFiles } from "../support/scratch.js";
import { ordinary, standard } from "./cases.js";

test(`a child checks scripts of its own tree and no others, and so does /workflows check, in ${PI.name}`, async () => {
  const body = `return parallel([
    () => agent("draft.mjs", { readOnly: true }),
    () => agent("draft.mjs", { workspaceMode: "temporary-worktree" }),
    () => agent(dsl.projectRoot() + "/draft.mjs", { workspaceMode: "temporary-worktree" }),
    () => agent("typed.workflow.ts", { readOnly: true }),
  ]);`;
  const script = ({ prompt, toolResults: [output] }) =>
    output ?? { calls: [["workflow_check_source", { path: prompt }]] };
  const project = await piProject({ files: { [SCRIPT]: workflow(body), "draft.mjs": standard("") }, script });
  const git = (...args) =>
    execFileSync("git", ["-c", "user.name=t", "-c", "user.email=t@example.com", ...args], { cwd: project.cwd });
  git("init", "-q");
  git("add", ".");
  git("commit", "-qm", "Start");
  writeFiles(project.cwd, {
    "draft.mjs": ordinary("return inptu;"),
    "typed.workflow.ts": 'import { n } from "./n.ts";\nexport default () => n;',
    "n.ts": "export const n: number = nope;",
  });

  const { end, code, stdout, stderr } = await project.headless([
    `/workflows run ${SCRIPT}`,
    "/workflows check live-smoke draft.mjs --mode orchestration-only",
    "/workflows check typed.workflow.ts",
    "/workflows check draft.mjs --mode strict",
  ]);
  expect(storedResult(end).result).toEqual([
    'draft.mjs: ordinary workflow source shape failed:\ndraft.mjs:4:8 [WF_IDENTIFIER] "inptu" is not defined. Did you mean "input"?',
    "draft.mjs: standard workflow source shape passed",
    expect.stringMatching(/^workflow_check_source: .* is outside the project/),
    expect.stringContaining("failed:\nn.ts:1:26 [WF_IDENTIFIER]"),
  ]);
  expect(stdout + stderr).toContain("n.ts:1:26 [WF_IDENTIFIER]");
  expect(stdout + stderr).toMatch(/live-smoke.workflow.mjs: orchestration-only workflow source shape passed/);
  expect(stdout + stderr).toContain("draft.mjs:1:1 [WF_META_PROFILE]");
  expect(stdout + stderr).toContain("--mode takes one of compatibility, orchestration-only");
  expect(code).toBe(1);
});
